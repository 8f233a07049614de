"""Writes a reproduction and runs it once, to check that it shows the failure before anyone reports it."""

import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from goldenstore.model.case import Recording
from goldenstore.model.result import Result
from goldenstore.replay.guards import GUARDED, guarded_variants
from goldenstore.replay.options import ReplayOptions
from goldenstore.triage.repro.folder import SCRIPT
from goldenstore.triage.repro.script import write_repro

_START_SECONDS = 30


def write_proven(
    folder: Path,
    recording: Recording,
    options: ReplayOptions,
    failure: Result,
    environment: Mapping[str, str],
    force: bool = False,
) -> tuple[bool, str]:
    """Returns whether the script fails as the replay did, and what it printed.

    A write out of bounds shows only with guard memory around the output, so each guard layout is tried in turn.
    """
    case, blobs = recording
    forms = [recording]
    if GUARDED in failure.reason:
        guarded = guarded_variants(case.programs[0], blobs)
        forms = [Recording(replace(case, programs=(program,)), more) for program, more in guarded]
    for form in forms:
        write_repro(folder, form, options, failure, environment, force)
        shown, printed = _run(folder / SCRIPT, failure, options.timeout + _START_SECONDS)
        if shown:
            break
    return shown, printed


def _run(script: Path, failure: Result, seconds: float) -> tuple[bool, str]:
    try:
        done = subprocess.run(
            [sys.executable, "-u", str(script)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        return failure.status == "crashed", f"(stopped after {seconds:g} s)"
    # A script that breaks for another reason exits non-zero too, so its output must show the same kind of failure.
    if failure.status == "error":
        shown = failure.reason.partition(":")[0] in done.stdout
    else:
        lines = done.stdout.splitlines()
        shown = "FAILED" in lines or (failure.status != "failed" and "INCONCLUSIVE" not in lines)
    return done.returncode != 0 and shown, f"{done.stdout}(exit status {done.returncode})"

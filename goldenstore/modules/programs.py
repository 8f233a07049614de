"""Runs a user's program in a process of its own, to record or to replay its modules. This does not import torch."""

import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from goldenstore.errors import UsageError
from goldenstore.model.result import Report

Job = tuple[str, str, dict[str, Any]]
"""The name of a function in `blocks`, its bundle, and its other arguments."""


class Program(NamedTuple):
    words: Sequence[str]
    """`SCRIPT ARGS` or `-m MODULE ARGS`."""
    environment: Mapping[str, str]

    def run(self, job: Job, stdout: int | None = None) -> tuple[Report, int]:
        """Returns the job's report, and the program's exit status as a shell would give it."""
        with tempfile.TemporaryDirectory(prefix="golden-") as folder:
            file = Path(folder, "job")
            file.write_bytes(pickle.dumps(job))
            command = [sys.executable, str(Path(__file__).with_name("entry.py")), str(file), *self.words]
            with subprocess.Popen(command, env=self.environment, stdout=stdout) as process:
                # The terminal sends Ctrl-C to the program too, which then hands over the results that it has.
                interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
                terminate = signal.signal(signal.SIGTERM, lambda *_: process.send_signal(signal.SIGINT))
                try:
                    status = process.wait()
                finally:
                    signal.signal(signal.SIGINT, interrupt)
                    signal.signal(signal.SIGTERM, terminate)
            status = status if status >= 0 else 128 - status
            outcome = pickle.loads(file.read_bytes()) if file.exists() else f"the program died with status {status}"
        if not isinstance(outcome, Report):
            raise UsageError(str(outcome))
        return outcome, status


def replay_twice(program: Program, bundle: str, options: dict[str, Any]) -> Report:
    """Runs a program with substitution and then without, and joins the two reports.

    What the program prints goes to standard error, since standard output is the report's. It is shown only once.
    """
    report, status = program.run(("replay_modules", bundle, options), stdout=2)
    if not status and report.complete:
        free, status = program.run(("replay_modules", bundle, options | {"substitute": False}), subprocess.DEVNULL)
        add_free_pass(report, free)
    if status == 128 + signal.SIGINT:
        report.complete, report.stopped_by = False, "interrupted"
    elif status:
        report.complete, report.stopped_by = False, f"the program ended with status {status}"
    return report


def add_free_pass(report: Report, free: Report) -> None:
    """Adds to a report how error built up in the pass without substitution.

    That pass fails an outermost call only if no module has been blamed, because any fault would fail it too.
    """
    results, is_blamed = {result.id: result for result in report.cases}, report.first_bad is not None
    last_of_step = {result.step: result for result in free.cases}
    for found in free.cases:
        result = results[found.id]
        result.drift, result.honest_drift, result.non_finite = found.drift, found.honest_drift, found.non_finite
        if not is_blamed and (
            found.status == "error" or (found.status == "failed" and last_of_step[found.step] is found)
        ):
            result.status, result.reason, result.outputs = found.status, found.reason, found.outputs
            result.headline, result.diagnosis, result.traceback = found.headline, found.diagnosis, found.traceback
            result.add_to_reason("when the model runs on its own values, although each module passes alone: ")
    report.seconds = round(report.seconds + free.seconds, 3)
    if not free.complete:
        report.complete, report.stopped_by = False, f"without substitution, {free.stopped_by}"

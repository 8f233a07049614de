"""Turns the calls in a spool into a bundle.

The references run in worker processes, where the program's own settings cannot affect them.
"""

import contextlib
import functools
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from goldenstore.errors import BundleError, UsageError
from goldenstore.model.progress import Progress
from goldenstore.model.result import Report, Result
from goldenstore.recorders.capture.spool import Entry, Spool
from goldenstore.recorders.drafting.draft import Draft, Plan
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.recording import record_plans


@contextlib.contextmanager
def spool_folder(target: Path) -> Iterator[Path]:
    """Provides a temporary folder for the spool.

    It is made beside the bundle, so that an unwritable destination is reported before the program runs.
    """
    if target.is_dir():
        raise UsageError(f"{target} is a folder; name the bundle to write, such as calls.h5")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.mkdtemp(prefix=f".{target.name}.", dir=target.parent)
    except OSError as error:
        raise BundleError(f"cannot write {target}: {error.strerror}") from error
    owner = os.getpid()
    try:
        yield Path(folder).resolve()
    finally:
        if os.getpid() == owner:  # A forked child may leave through here too.
            shutil.rmtree(folder, ignore_errors=True)


def record_spool(
    spool: Spool, label: str, target: Path, options: RecordOptions, progress: Progress | None = None
) -> Report:
    """Records the spool's calls into the bundle `target`. An empty spool gives an empty report and no bundle."""
    plans = spool_plans(spool)
    if not plans:
        return Report("capture", [])
    return record_plans(plans, [label], target, options, progress, command="capture")


def spool_plans(spool: Spool) -> list[Plan]:
    return [
        Plan(entry.id, entry.op, functools.partial(_build, spool, entry), input_bytes=entry.nbytes)
        for entry in spool.entries()
    ]


def _build(spool: Spool, entry: Entry) -> Iterable[Draft | Result]:
    from goldenstore.recorders.capture.drafting import spooled_drafts

    return [Result(entry.id, entry.op, "skipped", entry.skipped)] if entry.skipped else spooled_drafts(spool, entry)

"""Turns the calls in a spool into a bundle.

The references run in worker processes, where the program's own settings cannot affect them.
"""

import contextlib
import functools
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from goldenstore.errors import BundleError, UsageError
from goldenstore.files.atomic import claim
from goldenstore.model.progress import Progress
from goldenstore.model.result import Report, Result
from goldenstore.recorders.capture.spool import Entry, Spool
from goldenstore.recorders.drafting.draft import Draft, Plan
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.recording import record_plans


@contextlib.contextmanager
def spool_folder(target: Path, resume: bool = False, resumable: bool = False) -> Iterator[Path]:
    """Provides the folder for the spool, and removes it afterwards.

    It is made beside the bundle, so that an unwritable destination is reported before the program runs. Its name is
    fixed, so that the next capture finds whatever a killed one left.

    Args:
        target: The bundle to write.
        resume: Keep what an earlier capture left in the folder. Otherwise that is removed.
        resumable: Leave the folder in place if the work is interrupted or fails, for `--resume`.
    """
    if target.is_dir():
        raise UsageError(f"{target} is a folder; name the bundle to write, such as calls.h5")
    folder, owner = target.absolute().with_name(f".{target.name}.calls"), os.getpid()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError as error:
        raise BundleError(f"cannot write {target}: {error.strerror}") from error
    with contextlib.ExitStack() as held:
        held.callback(os.close, lock)
        if not claim(lock):
            raise BundleError(f"another golden is writing {target}; wait for it, or choose another -o")
        if not resume:
            for leftover in folder.iterdir():
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        elif (status := os.fstat(lock)).st_uid != os.getuid() or status.st_mode & 0o022:
            raise UsageError(f"other users can write to {folder}, so it cannot be trusted; capture without --resume")
        is_finished = False
        try:
            yield folder.resolve()
            is_finished = True
        finally:
            # A forked child may leave through here too.
            if os.getpid() == owner and (is_finished or not resumable or not any(folder.rglob("index.jsonl"))):
                shutil.rmtree(folder, ignore_errors=True)


def bundles_to_write(spool: Spool, target: Path) -> dict[Path, Spool]:
    """The spool of each process that made a call, by its bundle: `run.h5`, `run.rank0.h5` or `run.child1.h5`."""
    bundles = {target: spool} if spool.entries() or spool.left_out() else {}
    children = itertools.count(1)
    for child in spool.children():
        if (entries := child.entries()) or child.left_out():
            rank = entries[-1].rank if entries else None
            if rank is None or (path := beside(target, f"rank{rank}")) in bundles:
                path = beside(target, f"child{next(children)}")
            bundles[path] = child
    return bundles


def beside(target: Path, process: str) -> Path:
    """The name of the bundle of one of several processes."""
    return target.with_name(f"{target.stem}.{process}{target.suffix}")


def record_spool(
    spool: Spool, label: str, target: Path, options: RecordOptions, progress: Progress | None = None, token: str = ""
) -> Report:
    """Records the spool's calls into the bundle `target`. An empty spool gives an empty report and no bundle.

    With the `token` of a run, an interrupted recording of it can be resumed.
    """
    plans = spool_plans(spool, token)
    report = record_plans(plans, [label], target, options, progress, command="capture") if plans else None
    report = report or Report("capture", [])
    report.left_out = spool.left_out()
    return report


def spool_plans(spool: Spool, token: str = "") -> list[Plan]:
    entries = spool.entries()
    calls = len(entries) + sum(spool.left_out().values())
    return [
        Plan(entry.id, entry.op, functools.partial(_build, spool, entry, calls), token, entry.nbytes)
        for entry in entries
    ]


def _build(spool: Spool, entry: Entry, calls: int) -> Iterable[Draft | Result]:
    from goldenstore.recorders.capture.drafting import spooled_drafts

    if entry.skipped:
        return [Result(entry.id, entry.op, "skipped", entry.skipped)]
    return spooled_drafts(spool, entry, calls)

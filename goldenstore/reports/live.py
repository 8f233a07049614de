"""Shows progress while a command runs: a bar on a terminal, or an occasional line in a log."""

import contextlib
import time
from collections.abc import Iterable, Iterator

import rich.progress
from rich.console import Console

from goldenstore.files.sizes import format_size
from goldenstore.model.progress import Progress, Transfer
from goldenstore.model.result import BAD_STATUSES, Result

# Each case counts as this many bytes more than its data. That stands for its fixed cost, so the estimate of the time
# left suits both small and large cases.
_OVERHEAD_BYTES = 1 << 17
_LOG_SECONDS = 30


class _Display(Progress):
    def __init__(self, bar: rich.progress.Progress, verb: str) -> None:
        self._bar, self._verb = bar, verb
        self._task = bar.add_task(verb, total=None, counts="")
        self._ended = self._bad = self._count = 0
        self._logged = time.monotonic()

    def begin(self, sizes: Iterable[int]) -> None:
        weights = [size + _OVERHEAD_BYTES for size in sizes]
        self._count = len(weights)
        self._bar.update(self._task, total=sum(weights))

    def saw(self, result: Result) -> None:
        self._bad += result.status in BAD_STATUSES

    def advance(self, size: int) -> None:
        self._ended += 1
        counts = f"{self._ended:,}/{self._count:,}" + (f", {self._bad:,} bad" if self._bad else "")
        self._bar.update(self._task, advance=size + _OVERHEAD_BYTES, counts=counts)
        if self._bar.disable and time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            remaining = self._bar.tasks[0].time_remaining
            self._bar.console.print(
                f"{self._verb}: {counts}" + (f", about {remaining:.0f} s left" if remaining else "")
            )


@contextlib.contextmanager
def live_progress(verb: str) -> Iterator[Progress]:
    """Shows how many cases are done, labelled with `verb`, until the block ends."""
    with _bar("{task.fields[counts]}") as bar:
        yield _Display(bar, verb)


class _TransferDisplay(Transfer):
    def __init__(self, bar: rich.progress.Progress, verb: str) -> None:
        self._bar, self._verb = bar, verb

    def begin(self, size: int | None, done: int) -> None:
        self._task = self._bar.add_task(self._verb, total=size, completed=done)
        if done:
            self._bar.console.print(f"Resuming after {format_size(done)}.")

    def advance(self, size: int) -> None:
        self._bar.advance(self._task, size)


@contextlib.contextmanager
def live_transfer(verb: str) -> Iterator[Transfer]:
    """Shows the bytes and the speed of a download or an upload until the block ends."""
    with _bar(rich.progress.DownloadColumn(binary_units=True), rich.progress.TransferSpeedColumn()) as bar:
        yield _TransferDisplay(bar, verb)


def _bar(*columns: str | rich.progress.ProgressColumn) -> rich.progress.Progress:
    console = Console(stderr=True, highlight=False)
    return rich.progress.Progress(
        "{task.description}",
        rich.progress.BarColumn(),
        *columns,
        rich.progress.TimeRemainingColumn(),
        "left",
        console=console,
        transient=True,
        disable=not console.is_terminal,
        speed_estimate_period=600,
    )

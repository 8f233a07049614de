"""Progress while a command runs: a bar on a terminal, and a line now and then in a log."""

import contextlib
import time
from collections.abc import Iterable, Iterator

import rich.progress
from rich.console import Console

from goldenstore.progress import Progress
from goldenstore.result import BAD_STATUSES, Result

# What a case costs besides its data, in bytes' worth of time, so that the estimate suits both small and large cases.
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
    console = Console(stderr=True, highlight=False)
    with rich.progress.Progress(
        "{task.description}",
        rich.progress.BarColumn(),
        "{task.fields[counts]}",
        rich.progress.TimeRemainingColumn(),
        "left",
        console=console,
        transient=True,
        disable=not console.is_terminal,
        speed_estimate_period=600,
    ) as bar:
        yield _Display(bar, verb)

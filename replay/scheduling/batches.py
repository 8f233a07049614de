"""Sends cases to workers in batches, so that a worker can read and judge some while the device runs another."""

import contextlib
import functools
import gc
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from goldenstore.errors import BundleError
from goldenstore.execution.error_text import describe_error, format_traceback
from goldenstore.model.case import Recording
from goldenstore.model.result import PASSING_STATUSES, Result
from goldenstore.replay.scheduling.tickets import Ticket
from goldenstore.replay.scheduling.worker import ReplayWorker, unread
from goldenstore.workers import Retire
from goldenstore.workers.serve import line

Batch = list[Ticket]
"""Cases of one bundle."""

Outcome = TypeVar("Outcome")

_MOST_CASES = 512
_MANY_CASES = 64
_STAGED_CASES = 32
_OVERHEAD_BYTES = 1 << 16
_LARGE_BYTES = 1 << 20

# Only cases of these sizes are read and judged on other threads. For smaller ones the hand-over costs more than it
# saves, and three larger ones at once would take too much memory.
_OVERLAPPED_BYTES = range(1 << 17, 1 << 29)
_SLOW_SECONDS = 0.001
_MOST_UNJUDGED = 2


class Ended(NamedTuple):
    """A worker's reply for one case."""

    position: int
    result: Result
    operator_seconds: float
    faulted: bool
    """Whether the device could no longer be trusted after this case."""


def make_batches(tickets: Sequence[Ticket], workers: int) -> Iterator[Batch]:
    """Splits tickets into batches.

    With several workers, the largest cases go first and later batches are smaller, so that all workers finish together.
    """
    remaining = sum(ticket.bytes + _OVERHEAD_BYTES for ticket in tickets)
    batch: Batch = []
    weight = 0
    for ticket in _largest_first(tickets) if workers > 1 else tickets:
        full = len(batch) == _MOST_CASES or (workers > 1 and weight * 4 * workers >= remaining)
        if batch and (full or ticket.bundle != batch[0].bundle):
            yield batch
            batch, weight, remaining = [], 0, remaining - weight
        batch.append(ticket)
        weight += ticket.bytes + _OVERHEAD_BYTES
    if batch:
        yield batch


def _largest_first(tickets: Sequence[Ticket]) -> Iterator[Ticket]:
    """Puts the large cases first. Small ones keep their order, since neighbours share compressed chunks."""
    yield from sorted((ticket for ticket in tickets if ticket.bytes >= _LARGE_BYTES), key=lambda ticket: -ticket.bytes)
    yield from (ticket for ticket in tickets if ticket.bytes < _LARGE_BYTES)


class BatchWorker(ReplayWorker):
    """A worker with one thread that reads ahead and one that judges. Kernels run only on the main thread."""

    def __enter__(self) -> "BatchWorker":
        super().__enter__()
        self._overlaps = not (self._failures or self._options.timed)
        self._reader = ThreadPoolExecutor(1, "golden-read")
        self._judges = ThreadPoolExecutor(1, "golden-judge")
        # Switch threads often, because the device is idle while a helper thread holds the GIL.
        sys.setswitchinterval(0.0005)
        # At Python's own threshold of 700 new objects, those of each stage's cases would be walked again and again.
        gc.set_threshold(5000)
        return self

    def handle(self, batch: Batch) -> Iterator[Result]:  # type: ignore[override]
        """Runs a batch, stopping early if the device faults. Results are sent as they are ready, not returned."""
        self._unjudged: deque[Future[None]] = deque()
        self._readings: dict[int, Callable[[], Recording]] = {}
        many = len(batch) >= _MANY_CASES
        step = _STAGED_CASES if many and self._overlaps else 1
        followed = list(zip(batch, [*batch[1:], None], strict=True))
        for start in range(0, len(batch), step):
            if self._runner.takes_more_cases:
                self._run_in_stages(followed[start : start + step], many)
        for judging in self._unjudged:
            judging.result()
        if not self._runner.takes_more_cases:
            raise Retire
        return iter(())

    def _run_in_stages(self, cases: Sequence[tuple[Ticket, Ticket | None]], many: bool) -> None:
        """Small cases are all read, all run and then all judged, which keeps each stage's code in the CPU's caches."""
        small = [ticket for ticket, _ in cases if len(cases) > 1 and ticket.bytes < _OVERLAPPED_BYTES.start]
        for ticket in small:
            with contextlib.suppress(BundleError, MemoryError):
                # The error is raised again, and reported, when the case runs.
                self._readings[ticket.position] = _known(self._read(ticket, ahead=True))
        quick = []
        for ticket, following in cases:
            quick += self._run_one(ticket, following, many)
            if not self._runner.takes_more_cases:
                break
        for conclude in quick:
            conclude()

    def _run_one(self, ticket: Ticket, following: Ticket | None, many: bool) -> list[Callable[[], None]]:
        """Returns what is left to do for a case that is too quick to be judged on a thread."""
        unjudged, huge = self._unjudged, ticket.bytes >= _OVERLAPPED_BYTES.stop
        while unjudged and (len(unjudged) >= _MOST_UNJUDGED or huge):
            unjudged.popleft().result()
        line().mark(ticket.position)
        fits = self._overlaps and not huge
        if fits and following and following.bytes in _OVERLAPPED_BYTES:
            self._readings[following.position] = self._reader.submit(self._read, following, ahead=True).result
        before = self._runner.operator_seconds
        finish = self._begin(ticket) if self._overlaps else _known(self._run(ticket))
        seconds = self._runner.operator_seconds - before
        conclude = functools.partial(_conclude, ticket, finish, seconds, not self._runner.trusted, many)
        if not fits:
            conclude()
        elif ticket.bytes in _OVERLAPPED_BYTES or seconds > _SLOW_SECONDS:
            unjudged.append(self._judges.submit(conclude))
        else:
            return [conclude]
        return []

    def _begin(self, ticket: Ticket) -> Callable[[], Result]:
        reading = self._readings.pop(ticket.position, None)
        try:
            return self._runner.begin(reading() if reading else self._read(ticket))
        except (BundleError, MemoryError) as error:
            return _known(unread(ticket, error))


def _known(outcome: Outcome) -> Callable[[], Outcome]:
    """Wraps a value that is already known as a function, to stand in for deferred work."""
    return lambda: outcome


def _conclude(ticket: Ticket, finish: Callable[[], Result], seconds: float, faulted: bool, one_of_many: bool) -> None:
    """Finishes judging one case, and sends its result to the supervisor."""
    try:
        result = finish()
    except (BundleError, MemoryError) as error:
        result = unread(ticket, error)
    except Exception as error:  # On a helper thread, it would otherwise be blamed on a later case.
        reason = f"its outputs could not be judged: {describe_error(error)}"
        result = Result(ticket.id, ticket.op, "error", reason, traceback=format_traceback(error))
    may_wait = one_of_many and result.status in PASSING_STATUSES
    line().reply(Ended(ticket.position, result, seconds, faulted), may_wait=may_wait)

"""Cases go to workers in batches, within which reading and judging run beside the device's work."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from goldenstore.case import Recording
from goldenstore.errors import BundleError
from goldenstore.replay.tickets import Ticket
from goldenstore.replay.worker import ReplayWorker, unread
from goldenstore.result import Result
from goldenstore.workers import Retire
from goldenstore.workers.serve import line

Batch = list[Ticket]
"""Cases of one bundle."""

_MOST_CASES = 512
_MANY_CASES = 64
_OVERHEAD_BYTES = 1 << 16
_LARGE_BYTES = 1 << 20

# Handing work to a thread costs more than a small case does, and holding three huge cases at once costs memory.
_OVERLAPPED_BYTES = range(1 << 17, 1 << 29)
_SLOW_SECONDS = 0.001
_MOST_UNJUDGED = 2


class Ended(NamedTuple):
    position: int
    result: Result
    operator_seconds: float
    faulted: bool
    """The device could not be trusted after this case."""


def make_batches(tickets: Sequence[Ticket], workers: int) -> Iterator[Batch]:
    """With several workers, the largest cases go first and batches shrink, so that all end together."""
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
    """Small cases keep their order, since neighbours share chunks."""
    yield from sorted((ticket for ticket in tickets if ticket.bytes >= _LARGE_BYTES), key=lambda ticket: -ticket.bytes)
    yield from (ticket for ticket in tickets if ticket.bytes < _LARGE_BYTES)


class BatchWorker(ReplayWorker):
    """Kernels run on the main thread alone."""

    def __enter__(self) -> "BatchWorker":
        super().__enter__()
        self._reader = ThreadPoolExecutor(1, "golden-read")
        self._judges = ThreadPoolExecutor(1, "golden-judge")
        sys.setswitchinterval(0.0005)  # The device waits for as long as a helper keeps the interpreter.
        return self

    def handle(self, batch: Batch) -> Iterator[Result]:  # type: ignore[override]
        """Replies come out of order, through the line. Stops early if the device faults."""
        unjudged: deque[Future[None]] = deque()
        ahead: Future[Recording] | None = None
        overlaps = not (self._failures or self._options.timed)
        for ticket, following in zip(batch, [*batch[1:], None], strict=True):
            while unjudged and (len(unjudged) >= _MOST_UNJUDGED or ticket.bytes >= _OVERLAPPED_BYTES.stop):
                unjudged.popleft().result()
            line().mark(ticket.position)
            reading, ahead = ahead, None
            fits = overlaps and ticket.bytes < _OVERLAPPED_BYTES.stop
            if fits and following and following.bytes in _OVERLAPPED_BYTES:
                ahead = self._reader.submit(self._read, following, ahead=True)
            before = self._runner.operator_seconds
            finish = self._begin(ticket, reading) if overlaps else _known(self._run(ticket))
            seconds = self._runner.operator_seconds - before
            conclusion = (ticket, finish, seconds, not self._runner.trusted, len(batch) >= _MANY_CASES)
            if fits and (ticket.bytes in _OVERLAPPED_BYTES or seconds > _SLOW_SECONDS):
                unjudged.append(self._judges.submit(_conclude, *conclusion))
            else:
                _conclude(*conclusion)
            del reading, finish, conclusion
            if not self._runner.trusted:
                break
        for judging in unjudged:
            judging.result()
        if not self._runner.trusted:
            raise Retire
        return iter(())

    def _begin(self, ticket: Ticket, reading: Future[Recording] | None) -> Callable[[], Result]:
        try:
            return self._runner.begin(reading.result() if reading else self._read(ticket))
        except (BundleError, MemoryError) as error:
            return _known(unread(ticket, error))


def _known(result: Result) -> Callable[[], Result]:
    return lambda: result


def _conclude(ticket: Ticket, finish: Callable[[], Result], seconds: float, faulted: bool, one_of_many: bool) -> None:
    try:
        result = finish()
    except (BundleError, MemoryError) as error:
        result = unread(ticket, error)
    except Exception as error:  # On a helper thread, it would otherwise be blamed on a later case.
        result = Result(ticket.id, ticket.op, "error", f"its outputs could not be judged: {error!r}")
    line().reply(Ended(ticket.position, result, seconds, faulted), may_wait=one_of_many and result.status == "passed")

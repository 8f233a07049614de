"""Hands single-rank cases to a host's workers, and recovers when a worker crashes or a card fails."""

import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from goldenstore.errors import UsageError
from goldenstore.model.compact_list import CompactList
from goldenstore.model.result import BAD_STATUSES, Result
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.batches import Batch, BatchWorker, Ended, make_batches
from goldenstore.replay.scheduling.isolation import Past
from goldenstore.replay.scheduling.tickets import Ticket
from goldenstore.workers import Done, Gone, Lost, Pool, Ready, Sent, threads


class Dispatcher:
    """Keeps a pool of workers, one for each card or CPU job, supplied with batches of cases.

    `greet` is called with each worker's environment once its device is ready. `retired` lists the cards that went out
    of use, with the reason. `pasts` has, for each bad case that was not its worker's first, what ran before it.
    """

    def __init__(
        self,
        specs: list[DeviceSpec],
        options: ReplayOptions,
        failures: Path | None,
        greet: Callable[[dict[str, str]], None],
    ) -> None:
        if options.jobs > 1 and specs[0].kind != "cpu":
            raise UsageError("--jobs is for --device cpu; an accelerator has one worker for each card")
        self._specs = specs * options.jobs
        self._several_cards = len(specs) > 1
        self._greet = greet
        self.operator_seconds = self._seat_seconds = 0.0
        self.retired: dict[DeviceSpec, str] = {}
        self.pasts: dict[Ticket, Past] = {}
        self._histories: dict[int, CompactList[Ticket]] = {}
        self._last_batches: dict[int, Batch] = {}
        variables = threads.sharing_cores(len(self._specs)) if len(self._specs) > 1 else {}
        openers = [functools.partial(BatchWorker, spec, options, failures) for spec in self._specs]
        self.pool = Pool[Batch](openers, options.timeout, variables, self._several_cards)

    @property
    def busy(self) -> float | None:
        """The share of the time, since the first worker was ready, that the devices spent in operators."""
        return round(self.operator_seconds / self._seat_seconds, 4) if self._seat_seconds else None

    def run(self, tickets: Sequence[Ticket]) -> Iterator[tuple[Ticket, Result]]:
        """Yields exactly one result for each ticket, in the order in which the cases end."""
        waiting: dict[int, Ticket] = {}

        def batches() -> Iterator[Batch]:
            for batch in make_batches(tickets, len(self._specs)):
                waiting.update((ticket.position, ticket) for ticket in batch)
                yield batch

        # When a card faults, either the case or the card is to blame. The result is held back until a new worker finds
        # the card healthy. If the card is not, the case runs again on another.
        suspects: dict[int, tuple[Ticket, Result]] = {}
        last = None
        for event in self.pool.run(batches()):
            now = time.perf_counter()
            self._seat_seconds += (now - (last or now)) * (len(self._specs) - len(self.retired))
            last = now
            ended = None
            if isinstance(event, Ready):
                self._greet(event.greeting)
                self._histories[event.seat] = CompactList(Ticket)
                yield from filter(None, [suspects.pop(event.seat, None)])
            elif isinstance(event, Gone):
                self.retired[self._specs[event.seat]] = event.reason
                if event.seat in suspects:
                    ticket, _ = suspects.pop(event.seat)
                    waiting[ticket.position] = ticket
                    self.pool.put_first([ticket])
            elif isinstance(event, Sent):
                ended = event.reply
                self._remember(event.seat, event.task, ended)
            elif isinstance(event, Lost):
                ended = _crash(event, waiting)
                self._remember(event.seat, event.task, ended)
            if ended:
                self.operator_seconds += ended.operator_seconds
                outcome = waiting.pop(ended.position), ended.result
                if self._several_cards:
                    ended.result.notes["device"] = str(self._specs[event.seat])
                if self._several_cards and ended.faulted and ended.result.status in BAD_STATUSES:
                    suspects[event.seat] = outcome
                else:
                    yield outcome
            if isinstance(event, Done | Lost):
                # Retry the cases before the crash in their own batch. One of them may have corrupted memory, and must
                # be judged before it can crash the worker again.
                runs = itertools.groupby(event.task, lambda ticket: ticket.position in waiting)
                for rest in reversed([list(run) for unanswered, run in runs if unanswered]):
                    self.pool.put_first(rest)

    def _remember(self, seat: int, batch: Batch, ended: Ended | None) -> None:
        """Adds a batch to its worker's history when it is first heard of, and notes the past of a bad case."""
        history = self._histories[seat]
        if self._last_batches.get(seat) is not batch:
            self._last_batches[seat] = batch
            for position, ticket in enumerate(batch, len(history)):
                history.put(position, ticket)
        if ended and ended.result.status in BAD_STATUSES:
            place = [ticket.position for ticket in batch].index(ended.position)
            if earlier := len(history) - len(batch) + place:
                self.pasts[batch[place]] = Past(self._specs[seat], history, earlier)


def _crash(lost: Lost[Batch], waiting: dict[int, Ticket]) -> Ended | None:
    """Blames the case that was on the device. The others of its batch run again."""
    unanswered = [ticket for ticket in lost.task if ticket.position in waiting]
    if not unanswered:
        return None
    culprit = next((ticket for ticket in unanswered if ticket.position == lost.mark), unanswered[0])
    return Ended(
        culprit.position, Result(culprit.id, culprit.op, "crashed", lost.reason, traceback=lost.traceback), 0.0, True
    )

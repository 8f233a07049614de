"""Runs bad cases again in new workers, to find those that fail only because of an earlier case.

A kernel may leave something behind: a stale cache, or memory that it damaged. The case that then fails passes alone, so
its plain rerun command would show nothing, and its sizes would be blamed in vain.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from goldenstore.errors import GoldenError
from goldenstore.model.result import BAD_STATUSES, PASSING_STATUSES, Result
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.batches import Batch, BatchWorker, make_batches
from goldenstore.replay.scheduling.tickets import Ticket
from goldenstore.workers import Lost, Pool, Sent

# A worker takes seconds to start, so a run with thousands of failures cannot afford one for each.
_MOST_WORKERS = 64
_MOST_FAILING_ALONE = 8
_MOST_NAMED = 32
_NAMED_IN_REASON = 3


class Past(NamedTuple):
    """What a worker had run when it came to a case."""

    spec: DeviceSpec
    history: Sequence[Ticket]
    """All the cases that this worker was given, in order. It grows for as long as the worker lives."""
    earlier: int
    """How many of them came before the case."""


class _OutOfWorkers(Exception):
    pass


class Isolator:
    """Finds out, for the bad cases of one run, whether each fails alone.

    Once a case has failed alone, others of its operator that failed in the same way are taken to do so too, unless a
    case of that operator has been found to depend on another.
    """

    def __init__(self, options: ReplayOptions) -> None:
        self._options = options
        self._workers = 0
        self._failing_alone: set[tuple[str, ...]] = set()
        self._culprits: dict[str, list[Ticket]] = {}
        """For each operator, the earlier cases that its last dependent case needed."""

    def examine(self, ticket: Ticket, result: Result, past: Past) -> None:
        """Runs a bad case again. If it passes alone, amends the result's reason and rerun command."""
        symptom = _symptom(result)
        is_settled = symptom in self._failing_alone or len(self._failing_alone) >= _MOST_FAILING_ALONE
        if not _is_worth_running_again(result) or (is_settled and ticket.op not in self._culprits):
            return
        try:
            if self._status_after([], ticket, past.spec) not in PASSING_STATUSES:
                self._failing_alone.add(symptom)
                return
        except (_OutOfWorkers, GoldenError):  # A new worker may be unable to start, which takes no verdict back.
            result.notes["alone"] = "not run again alone"
            return
        result.notes["alone"] = "passes"
        needed = list(itertools.islice(past.history, past.earlier))
        try:
            is_repeatable = self._narrow(needed, ticket, past.spec)
        except (_OutOfWorkers, GoldenError):
            is_repeatable = True  # As far as is known: the case did fail after the cases that are left.
        if is_repeatable:
            self._culprits[ticket.op] = needed
            self._blame(needed, ticket, result)
        else:
            result.add_to_reason("passed when run again, both alone and after the same cases, but at first: ")

    def _narrow(self, needed: list[Ticket], ticket: Ticket, spec: DeviceSpec) -> bool:
        """Cuts `needed` down to few cases after which `ticket` still fails. False if it passes after all of them."""

        def keep_if_enough(cases: list[Ticket]) -> bool:
            if is_enough := self._status_after(cases, ticket, spec) in BAD_STATUSES:
                needed[:] = cases
            return is_enough

        # The likeliest are the last culprit, the case just before, and the one that first filled the kernel's caches.
        known = [one for one in self._culprits.get(ticket.op, ()) if one in needed]
        first = [one for one in needed if one.op == ticket.op][:1]
        guesses = dict.fromkeys(tuple(guess) for guess in (known, needed[-1:], first, needed) if guess)
        if not any(keep_if_enough(list(guess)) for guess in guesses):
            return False
        # Leave out each half in turn, then each quarter, and so on, for as long as the case still fails.
        parts = 2
        while len(needed) > 1 and parts < 2 * len(needed):
            size = -(-len(needed) // parts)
            rests = [needed[:start] + needed[start + size :] for start in range(0, len(needed), size)]
            parts = max(parts - 1, 2) if any(map(keep_if_enough, rests)) else parts * 2
        return True

    def _status_after(self, earlier: list[Ticket], ticket: Ticket, spec: DeviceSpec) -> str:
        """The status of a case in a new worker that runs `earlier` first. Empty if the worker did not get that far."""
        if self._workers >= _MOST_WORKERS:
            raise _OutOfWorkers
        self._workers += 1
        tickets = [one._replace(position=position) for position, one in enumerate([*earlier, ticket])]
        with Pool[Batch]([functools.partial(BatchWorker, spec, self._options)], self._options.timeout) as pool:
            for event in pool.run(make_batches(tickets, workers=1)):
                if isinstance(event, Lost):
                    return "crashed" if event.mark == len(earlier) else ""
                if isinstance(event, Sent) and event.reply.position == len(earlier):
                    return str(event.reply.result.status)
        return ""

    def _blame(self, needed: list[Ticket], ticket: Ticket, result: Result) -> None:
        named = " and ".join(one.id for one in needed[:_NAMED_IN_REASON])
        named += f" and {len(needed) - _NAMED_IN_REASON:,} more" * (len(needed) > _NAMED_IN_REASON)
        result.notes["fails_after"] = named
        result.add_to_reason(f"passes alone, but not after {named}: ")
        cases = [*needed, ticket]
        options = self._options.for_ops({op for one in cases for op in one.ops})
        bundles = list(dict.fromkeys(options.name_of(one.bundle) for one in cases))
        if len(needed) <= _MOST_NAMED:
            result.rerun = options.replay_command(bundles, [one.id for one in cases])
        else:
            result.rerun = options.replay_command(bundles, options.patterns)


def _is_worth_running_again(result: Result) -> bool:
    """A flaky case proves nothing by passing once, and one that hung would take as long again."""
    hung = result.status == "crashed" and result.reason.startswith("timed out")
    return result.status in ("failed", "error", "crashed") and not result.damaged and not hung


def _symptom(result: Result) -> tuple[str, ...]:
    """A key that is the same for cases of one operator that probably share their cause."""
    first = next((finding for finding in result.outputs if finding.problem), None)
    is_stale = "cached" in result.notes
    return result.op, result.status, "cached" if is_stale else (first and first.problem) or result.reason[:12]

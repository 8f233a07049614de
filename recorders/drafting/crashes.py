"""Lets a plan of many cases go on after one call of a reference has killed or hung its worker.

The worker numbers the calls that a plan makes, and tells the supervisor which one is under way. If the worker is lost,
the plan starts again in a new one. That makes the same calls in the same order, but leaves out the fatal ones.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from goldenstore.workers.channel import NO_MARK


@dataclass(frozen=True)
class EarlierRuns:
    """What became of a plan in the workers that it has lost."""

    fatal_calls: Mapping[int, str] = field(default_factory=dict)
    """How the worker ended, by the number of the call that it was making."""
    reported: frozenset[str] = frozenset()
    """The ids that have their result already."""


class FatalCall(Exception):
    """Raised in place of a call that crashed or hung an earlier worker."""


class CrashGuard:
    """Numbers a plan's reference calls, and passes the number of the one under way to `mark`."""

    def __init__(self, earlier: EarlierRuns | None = None, mark: Callable[[int], None] = lambda number: None) -> None:
        self.earlier = earlier or EarlierRuns()
        self._mark = mark
        self._numbers = itertools.count()

    @contextlib.contextmanager
    def call(self) -> Iterator[None]:
        """Surrounds one call that may crash. Raises `FatalCall` instead of making one that did."""
        number = next(self._numbers)
        if number in self.earlier.fatal_calls:
            raise FatalCall(f"the reference did not finish: {self.earlier.fatal_calls[number]}")
        self._mark(number)
        try:
            yield
        finally:
            self._mark(NO_MARK)

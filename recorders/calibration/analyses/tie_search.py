"""Traces a computation again and again with its ties broken in other ways, to find the answers that it can give.

`tie_breaking.py` explains runs, cuts, ways and lanes. The search has four steps:

1. Find the outputs that merely follow the order of an unsorted `topk`. They are compared in sorted order from then on.
2. If there are too many ways, probe for ranks whose order makes no difference, such as those of the dropped groups.
3. Trace once for each way, in all the lanes at once. In a lane that still has too many, only some are tried.
4. Trace a few times with every tie broken at random. This checks that the lanes are independent and that no way was
   missed, and it widens the sample in crowded lanes.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import widened
from goldenstore.recorders.calibration.choices import Ties, Unordered
from goldenstore.recorders.calibration.estimate import Estimate, square
from goldenstore.recorders.calibration.precision import is_continuous
from goldenstore.recorders.calibration.refusal import Refused, may_refuse
from goldenstore.recorders.calibration.rules.ties import FreeOrder, are_alike, free_axis
from goldenstore.recorders.calibration.tie_breaking import Met, Probe, Ranking, TieBreaker
from goldenstore.recorders.calibration.tracing.tracer import Trace
from goldenstore.verdict.floats import agree

_SMALL = 1 << 18
"""A case with fewer elements than this is quick to trace, so more ways are tried for it."""


class TieSearch:
    """What breaking a computation's ties in other ways than its `first` trace does. `again` makes another trace."""

    def __init__(self, first: Trace, again: Callable[[TieBreaker], Trace], elements: int) -> None:
        self.first, self._again = first, again
        self._most_ways, self._shuffles = (32, 4) if elements < _SMALL else (8, 2)
        self._uncut: dict[int, set[int]] = {}
        self._shuffled: list[Trace] = []
        self.free: dict[int, FreeOrder] = {}
        """The outputs, by position, that may come in any order along an axis."""
        self.counted: list[Trace] = []
        """One trace for each way. It is empty if ties can change nothing but the indices that a ranking returns."""
        self.crowded = torch.tensor([False])
        """For each lane, whether some of its ways were not tried."""
        self.swept = torch.tensor([True])
        """For each lane, whether each tied key has at least been tried at each of its ranks, in the only ranking
        that has a tie there."""
        self.longest = torch.ones(1)
        """For each lane, the length of its longest run."""
        self.inners: list[int] = [1]
        """How many lanes may lie side by side in memory, going by the axes that the rankings worked along."""
        met = first.choices.breaker.met
        if not met:
            return
        plain = self._traced(way=0) if self._matters() or any(not x.ranking.ordered for x in met) else first
        for ranking in dict.fromkeys(x.ranking for x in met if not x.ranking.ordered):
            self._find_followers(ranking, plain)
        if self._matters():
            self._count(self._without_needless_cuts(plain))

    def answer(self, trace: Trace, place: int) -> Estimate:
        """One output of a trace, sorted along the axis on which its order is free, if it has one."""
        estimate = trace.estimates[place]
        if place not in self.free or estimate.shape != self.first.estimates[place].shape:
            return estimate
        axis = self.free[place].axis
        order = widened(estimate).argsort(dim=axis, stable=True)
        return estimate.moved(lambda plane: plane.expand(estimate.shape).gather(axis, order))

    def shuffled(self, times: int = 1) -> list[Trace]:
        """Traces with every tie broken at random: the usual number of them, or several `times` as many."""
        count = self._shuffles * times if self.counted else 0
        for seed in range(len(self._shuffled), count):
            self._shuffled.append(self._traced(shuffle=torch.Generator().manual_seed(seed)))
        return self._shuffled[:count]

    def _traced(self, **settings: Any) -> Trace:
        return self._again(TieBreaker(uncut=self._uncut, most_ways=self._most_ways, **settings))

    def _matters(self) -> bool:
        """Whether ties can change an output in a way that a `Selection` rule, or a free axis, does not cover."""
        choices = self.first.choices
        for estimate in self.first.estimates:
            found = choices.behind(estimate.origin)[0]
            if any(isinstance(x, Ties | Unordered) for x in found) and not are_alike(found):
                return True
            if any(isinstance(x, Unordered) for x in found) and free_axis(estimate, choices) is None:
                return True
        return choices.used

    def _probed(self, probe: Probe) -> Trace | None:
        """None if the reference does not take indices in that order."""
        try:
            with may_refuse():
                return self._traced(way=0, probe=probe)
        except Refused:
            return None

    def _find_followers(self, ranking: Ranking, plain: Trace) -> None:
        """Notes the outputs that move round along an axis when an unsorted ranking's results do."""
        moved = self._probed(Probe(ranking.number, 0, ranking.picked - 1))
        for place, (before, after) in enumerate(zip(plain.estimates, moved.estimates if moved else (), strict=False)):
            if plain.random[place] or before.value.is_complex() or before.shape != after.shape:
                continue
            if not differs(after, before).any():
                continue
            for axis in (axis for axis, size in enumerate(before.shape) if size == ranking.picked):
                if not differs(replace(after, value=after.value.roll(-1, axis), variance=None), before).any():
                    self.free[place] = FreeOrder(ranking.number, axis)

    def _without_needless_cuts(self, plain: Trace) -> Trace:
        """Probes the rankings if there are too many ways, and returns the first way with its ways counted afresh."""
        met = [x for x in plain.choices.breaker.met if (x.ways > 1).any()]
        # What a probe does to a random draw is itself a matter of chance, so it would prove nothing.
        if plain.dice.rolls or not met or _per_lane(met, _lanes(met))[0].max() <= self._most_ways // 4:
            return plain
        for ranking in dict.fromkeys(x.ranking for x in met if x.ranking.from_top):
            self._uncut[ranking.number] = self._uncut_ranks(ranking, plain)
        return self._traced(way=0) if any(self._uncut.values()) else plain

    def _uncut_ranks(self, ranking: Ranking, plain: Trace) -> set[int]:
        """Halves the range of ranks until moving them round changes nothing, or there seem to be cuts everywhere."""

        def has_cut(first: int, last: int) -> bool:
            moved = self._probed(Probe(ranking.number, first, last))
            places = range(len(plain.estimates))
            return moved is None or any(differs(self.answer(moved, at), self.answer(plain, at)).any() for at in places)

        if not has_cut(0, ranking.picked):  # This takes in the first key that is not picked. The indices go unused.
            return set(range(ranking.picked))
        uncut: set[int] = set()
        ranges = [(0, ranking.picked - 1)] if ranking.picked > 1 else []
        while 0 < len(ranges) <= 4:
            halves = []
            for first, last in ranges:
                if not has_cut(first, last):
                    uncut.update(range(first, last))
                elif last - first > 1:
                    halves += [(first, (first + last) // 2), ((first + last) // 2, last)]
            ranges = halves
        return uncut

    def _count(self, plain: Trace) -> None:
        """Traces the ways in turn. One way may lead a later ranking to new ties, so their number can grow meanwhile."""
        met = [x for x in plain.choices.breaker.met if (x.ways > 1).any()]
        # If the ways of all the rows together are few, nothing need be assumed about which rows are independent.
        lanes = 1 if _per_lane(met, 1)[0].max() <= self._most_ways else _lanes(met)
        self.inners = sorted({1, lanes, *(x.ranking.inner for x in met if lanes % x.ranking.inner == 0)})
        figures, self.counted = torch.ones(3, lanes, dtype=torch.float64), [plain]
        while True:
            figures = figures.maximum(_per_lane(self.counted[-1].choices.breaker.met, lanes))
            ways, longest, rows = figures
            self.crowded = ways > self._most_ways
            # A crowded lane is worth many traces only if they can sweep it, or if each may add an outcome to a draw.
            is_worth_it = ((rows <= 1) & (longest <= self._most_ways)) | bool(plain.dice.rolls)
            wanted = torch.where(self.crowded, torch.where(is_worth_it, longest, 2), ways)
            if len(self.counted) >= wanted.max().clamp_max(self._most_ways):
                break
            self.counted.append(self._traced(way=len(self.counted), crowded=self.crowded))
        self.swept, self.longest = (rows <= 1) & (longest <= len(self.counted)), longest


def differs(other: Estimate, first: Estimate) -> Tensor:
    """Where one trace's output is further from another's than rounding explains."""
    if other.shape != first.shape:
        return torch.ones(first.shape, dtype=torch.bool)
    different = ~agree(widened(other), widened(first))
    if first.variance is not None and is_continuous(first.value.dtype):
        different &= ~((square(other.wide - first.wide) <= 4 * first.variance) & (other.wide - first.wide).isfinite())
    if other.variance is not None:
        # An element that is exact in the first trace may be rounded in the other, or not be specified at all.
        known = torch.zeros(()) if first.variance is None else first.variance
        different |= ((known == 0) & (other.variance != 0)) | (known.isfinite() & ~other.variance.isfinite())
    return different


def _lanes(met: list[Met]) -> int:
    """The most lanes into which the rows of every ranking divide evenly."""
    return math.gcd(*(x.ranking.rows for x in met))


def _per_lane(met: list[Met], lanes: int) -> Tensor:
    """Three figures for each lane: its number of ways, its longest run, and its number of rows with a tie."""
    ways, longest, rows = figures = torch.ones(3, lanes, dtype=torch.float64)
    rows.zero_()
    for one in met:
        lane = torch.arange(one.ranking.rows) * lanes // one.ranking.rows
        ways.scatter_reduce_(0, lane, one.ways, "prod")
        longest.scatter_reduce_(0, lane, one.longest.double(), "amax")
        rows.index_add_(0, lane, (one.ways > 1).double())
    return figures

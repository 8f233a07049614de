"""Decides how one traced run breaks the ties that its rankings (`sort`, `topk`, `argmax` and their kin) meet.

A ranking sorts each row of its keys. Neighbours that are equal, or closer than their errors, are *linked*, and a *run*
of linked keys may come in any order. A *cut* lies between two ranks whose order makes a difference, such as the last
that `topk` picks and the first that it leaves. Two orders of a run count as different *ways* only if some key ends up
on the other side of a cut.

The rows of all the rankings are dealt into *lanes*, such as the tokens of a batch, that are expected to have no effect
on each other. One traced run can then try one way in every lane at once.
"""

from dataclasses import dataclass, field
from functools import cache
from itertools import combinations, groupby, pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Ranking(NamedTuple):
    """One call of a ranking operator."""

    number: int
    """Its position among the rankings of the run."""
    rows: int
    inner: int
    """The number of elements in the axes after the ranked one."""
    picked: int
    """How many keys it picks from each row."""
    ordered: bool
    from_top: bool
    """Whether the picked keys are the first in sorted order, unlike a median."""


class Met(NamedTuple):
    """The ties that a ranking met. Both tensors have one element for each of its rows."""

    ranking: Ranking
    ways: Tensor
    longest: Tensor
    """The length of the longest run that has a cut in it."""


class Probe(NamedTuple):
    """Moves the keys at ranks `first` to `last` round by one place, tied or not, to learn if their order matters."""

    ranking: int
    first: int
    last: int


@dataclass
class TieBreaker:
    """With its defaults, it breaks ties as torch does on the CPU."""

    way: int | None = None
    """The number of the way to take in each lane. A lane with fewer ways starts again from its first."""
    crowded: Tensor = field(default_factory=lambda: torch.tensor([False]))
    """For each lane, whether it has too many ways to try them all. Its runs are then moved round by `way` places."""
    most_ways: int = 1
    uncut: dict[int, set[int]] = field(default_factory=dict)
    """For each ranking, the ranks that are known to have no cut after them."""
    shuffle: torch.Generator | None = None
    """If set, every run is put into a random order."""
    probe: Probe | None = None
    met: list[Met] = field(default_factory=list)
    rankings: int = 0
    """How many rankings the run has called so far."""
    _digits: dict[int, int] = field(default_factory=dict)
    """For each lane, what is left of `way`. It is read as a number with one digit for each run."""

    def next_ranking(self) -> int:
        self.rankings += 1
        return self.rankings - 1

    def cuts(self, ranking: Ranking, ranks: Tensor, width: int) -> Tensor:
        """Whether there is a cut after each rank but the last, given the ranks that are picked from each row."""
        picked = torch.zeros(len(ranks), width, dtype=torch.bool).scatter_(1, ranks, True)
        cuts = picked[:, :-1] | picked[:, 1:]
        cuts[:, [rank for rank in self.uncut.get(ranking.number, ()) if rank < width - 1]] = False
        return cuts

    def arrange(self, ranking: Ranking, rows: Tensor, links: Tensor, cuts: Tensor) -> Tensor:
        """Breaks the ties in some rows of a ranking. Returns, for each rank, the rank of the key that now goes there.

        `links` and `cuts` have one line for each of `rows`, and one column for each pair of neighbouring ranks.
        """
        ranks = torch.arange(links.shape[1] + 1).expand(len(links), -1)
        first = _run_starts(links)
        size = ranks.shape[1] - _run_starts(links.flip(1)).flip(1) - first
        # A run has as many ways as the multinomial coefficient of the pieces into which it is cut.
        ways = ((ranks - first + 1).double() / (ranks - _run_starts(links & ~cuts) + 1)).prod(1).round()
        longest = (size * F.pad(links & cuts, (0, 1))).amax(1)
        blank = torch.ones(ranking.rows, dtype=torch.float64)
        self.met.append(Met(ranking, blank.index_copy(0, rows, ways), blank.long().index_copy(0, rows, longest)))
        if self.shuffle is not None:
            return (first + torch.rand(first.shape, generator=self.shuffle, dtype=torch.float64)).argsort(1)
        if not self.way:
            return ranks
        lanes = rows * len(self.crowded) // ranking.rows
        counted = (ways <= self.most_ways) & ~self.crowded[lanes]
        arranged = torch.where(counted[:, None], ranks, first + (ranks - first + self.way) % size)
        line, rank = (links & cuts & counted[:, None]).nonzero().T
        found = zip(*(x.tolist() for x in (line, lanes[line], first[line, rank], size[line, rank], rank)), strict=True)
        for (row, lane, start, length), inside in groupby(found, key=lambda cut: cut[:4]):
            edges = [start, *(cut[4] + 1 for cut in inside), start + length]
            orders = _orders(tuple(end - begin for begin, end in pairwise(edges)))
            self._digits[lane], digit = divmod(self._digits.get(lane, self.way), len(orders))
            if digit:
                arranged[row, start : start + length] = torch.tensor(orders[digit]) + start
        return arranged

    def probed(self, ranking: Ranking, width: int) -> Tensor | None:
        """If this ranking is being probed, the rank of the key that goes to each of its first `width` ranks."""
        if self.probe is None or self.probe.ranking != ranking.number:
            return None
        ranks, moved = torch.arange(width), slice(self.probe.first, self.probe.last + 1)
        ranks[moved] = ranks[moved].roll(1)
        return ranks


def _run_starts(links: Tensor) -> Tensor:
    """For each rank, the first rank of its run."""
    return torch.where(F.pad(links, (1, 0)), 0, torch.arange(links.shape[1] + 1)).cummax(1).values


@cache
def _orders(pieces: tuple[int, ...]) -> list[tuple[int, ...]]:
    """One order of a run for each way of dealing its keys into pieces of these sizes. The first changes nothing."""
    if not pieces:
        return [()]
    keys, orders = range(sum(pieces)), []
    for chosen in combinations(keys, pieces[0]):
        rest = [key for key in keys if key not in chosen]
        orders += [(*chosen, *(rest[place] for place in order)) for order in _orders(pieces[1:])]
    return orders

"""The points at which a sound kernel may choose otherwise than the reference: ties, and random draws.

A traced run notes each such point as a choice. A choice has one or more rows, and all the rows of a run are numbered
from 1. When an element is a copy of something that was chosen, its estimate's `origin` holds the number of that row.
That is how we know at the end that an output holds tied indices or draws, however it was reshaped or cast on the way.
"""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from goldenstore.recorders.calibration.tie_breaking import TieBreaker


@dataclass
class Ties:
    """Indices from a ranking such as `topk`. There is one row for each row of keys in which there was a tie."""

    keys: Tensor
    slack: Tensor | None
    """How far each key may be out in a sound kernel. None if the keys are exact."""
    ordered: bool
    """False if the indices may come in any order."""


@dataclass
class WindowTies:
    """Indices from a max pooling or a running maximum. There is one row for each index whose window has a tie."""

    keys: Tensor
    """One row for each plane that the windows slide over, flattened."""
    slack: Tensor | None
    windows: Tensor
    """For each index: its plane, and the indices of the first and the last element of its window."""
    extent: tuple[int, ...]
    """The shape of a plane."""
    dilation: tuple[int, ...]


@dataclass
class Unordered:
    """Values that may come in any order along an axis, as those of an unsorted `topk` may."""

    shape: torch.Size
    axis: int


@dataclass
class Lottery:
    """Draws from a table, as by `multinomial`. There is one row for each row of probabilities."""

    probabilities: Tensor
    outcomes: Tensor | None
    """The value that each column stands for, if that is not the column's index."""
    replacement: bool


@dataclass
class Law:
    """Elements that are all drawn from one distribution, with its bounds where it has any."""

    low: float | None = None
    high: float | None = None
    permutation: bool = False


Choice = Ties | WindowTies | Unordered | Lottery | Law


@dataclass
class Choices:
    """The choices that one traced run has met."""

    breaker: TieBreaker = field(default_factory=TieBreaker)
    """Decides the ties of this run's rankings."""
    used: bool = False
    """Whether something was computed from a choice, and not only copied from it."""
    _numbered: list[tuple[int, int, Choice]] = field(default_factory=list)
    """Each choice, after the number of its first row and the number that follows its last."""

    @property
    def made(self) -> list[Choice]:
        """The choices that may change what is computed later in ways that the variances do not cover.

        A tie in a window is not among them, because its index also carries a variance that spans the tied places.
        """
        return [choice for _, _, choice in self._numbered if not isinstance(choice, WindowTies)]

    def add(self, choice: Choice, rows: int = 1) -> Tensor:
        """Notes a choice, and returns the numbers of its rows."""
        first = self._numbered[-1][1] if self._numbered else 1
        self._numbered.append((first, first + rows, choice))
        return torch.arange(first, first + rows)

    def behind(self, origin: Tensor | None) -> tuple[list[Choice], Tensor]:
        """The choices that a tensor's elements are copies of, and each element's row.

        The rows of those choices are counted together from 0. An element that copies no choice has the row -1.
        """
        if origin is None:
            return [], torch.tensor(-1)
        starts = torch.tensor([first for first, _, _ in self._numbered])
        which = torch.bucketize(origin.contiguous(), starts, right=True) - 1
        found, shifts, rows = [], torch.zeros_like(starts), 0
        for place in which[origin > 0].unique().tolist():
            first, end, choice = self._numbered[place]
            found.append(choice)
            shifts[place] = rows - first
            rows += end - first
        return found, torch.where(origin > 0, origin + shifts[which], -1)

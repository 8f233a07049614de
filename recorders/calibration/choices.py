"""The points at which a sound kernel may choose otherwise than the reference: ties, and random draws."""

from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass
class Ties:
    keys: Tensor
    slack: Tensor | None
    ordered: bool


@dataclass
class Unordered:
    """Values that may come in any order along an axis."""

    shape: torch.Size
    axis: int


@dataclass
class Lottery:
    probabilities: Tensor
    outcomes: Tensor | None
    replacement: bool


@dataclass
class Law:
    """Elements that are drawn alike."""

    low: float | None = None
    high: float | None = None
    permutation: bool = False


Choice = Ties | Unordered | Lottery | Law


@dataclass
class Choices:
    """Each choice has rows, numbered through from 1. An estimate's `origin` holds these numbers."""

    turn: int = 0
    """How many places round each group of tied keys is moved in this run."""
    made: list[tuple[int, int, Choice]] = field(default_factory=list)
    used: bool = False
    """Something was computed from a choice, not only copied from it."""
    largest_tie: int = 1
    crowded_lengths: set[int] = field(default_factory=set)
    """The lengths of the rows in which more keys are equal than there will be turns."""

    def add(self, choice: Choice, rows: int = 1) -> Tensor:
        first = self.made[-1][1] if self.made else 1
        self.made.append((first, first + rows, choice))
        return torch.arange(first, first + rows)

    def behind(self, origin: Tensor | None) -> tuple[list[Choice], Tensor]:
        """The choices that a tensor copies, and each element's row among theirs taken together, or -1."""
        if origin is None:
            return [], torch.tensor(-1)
        starts = torch.tensor([first for first, _, _ in self.made])
        which = torch.bucketize(origin.contiguous(), starts, right=True) - 1
        found, shifts, rows = [], torch.zeros_like(starts), 0
        for place in which[origin > 0].unique().tolist():
            first, end, choice = self.made[place]
            found.append(choice)
            shifts[place] = rows - first
            rows += end - first
        return found, torch.where(origin > 0, origin + shifts[which], -1)

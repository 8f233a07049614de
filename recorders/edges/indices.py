"""Keeps indices and lengths valid when the axes that they refer to change size.

Nothing says which axis an integer tensor refers to, so it is kept within every axis that it could refer to.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch

from goldenstore.recorders.edges.operands import Operand, Shape

_INSPECTED = 1 << 20


class Indices:
    """Draws new values for an integer operand that may hold indices, keeping the range and distinctness of its own."""

    def __init__(self, operand: Operand) -> None:
        self._operand = operand
        whole = operand.values.numel() <= _INSPECTED
        values = operand.values if whole else operand.sample
        self._least, self._greatest = int(values.min()), int(values.max())
        # A scatter with a repeated index has no one right answer, so distinct values must stay distinct.
        self._all_distinct = whole and not _repeats(values.reshape(-1), 0)
        self._distinct_axes = [
            axis for axis, size in enumerate(values.shape) if whole and size > 1 and not _repeats(values, axis)
        ]

    @property
    def repeat_along_every_axis(self) -> bool:
        return not self._all_distinct and not self._distinct_axes

    def draw(self, shape: Shape, axes: Sequence[tuple[int, int]], generator: np.random.Generator) -> torch.Tensor:
        """Indices of this shape that are valid at the new sizes.

        `axes` holds the old and new size of each axis of the other operands.
        """
        operand, count = self._operand, math.prod(shape)
        reach = max(self._greatest, -self._least - 1) if self._least >= -max(axes, default=(0,))[0] else self._greatest
        # An index is below its axis's size, and a length may equal it.
        limits = [new - (old > reach) for old, new in axes if old >= max(reach, 2) and (old > reach or new < old)]
        limit = max(min(limits, default=reach), 0)
        drawn = operand.draw(shape, generator)
        if count == 0:
            return drawn
        if limits:
            drawn = self._folded(drawn, limit, max(axes)[0])
        if self.lost_distinctness(drawn):
            drawn = operand.narrowed(self._distinct(shape, limit, generator, drawn))
        totals = {new for old, new in axes if old == self._greatest}
        if operand.ascending and len(shape) == 1 and len(totals) == 1 and totals != {self._greatest}:
            # Running totals end at the size of the axis that they divide.
            (total,) = totals
            drawn = drawn.clamp(max=total)
            drawn[0], drawn[-1] = drawn[0] * (self._least > 0), total
        return drawn

    def lost_distinctness(self, drawn: torch.Tensor) -> bool:
        """Whether the drawn values repeat where the parent's did not."""
        if self._all_distinct:
            return _repeats(drawn.reshape(-1), 0)
        return any(_repeats(drawn, axis) for axis in self._distinct_axes)

    def _folded(self, drawn: torch.Tensor, limit: int, longest: int) -> torch.Tensor:
        """Wraps the values that are out of range back into it. `limit` is the greatest value allowed."""
        floor = int(self._least > 0 and limit > 0)
        drawn = torch.where(drawn > limit, floor + drawn % (limit + 1 - floor), drawn)
        # A negative number that no axis is long enough for is a marker, such as `ignore_index`.
        drawn = torch.where((drawn < -limit - 1) & (drawn >= -longest), drawn % (limit + 1), drawn)
        return self._operand.narrowed(drawn)

    def _distinct(
        self, shape: Shape, limit: int, generator: np.random.Generator, otherwise: torch.Tensor
    ) -> torch.Tensor:
        count = math.prod(shape)
        if count <= limit + 1:
            return torch.from_numpy(generator.choice(limit + 1, count, replace=False)).view(shape)
        if any(shape[axis] > limit + 1 for axis in self._distinct_axes) or limit > _INSPECTED:
            return otherwise
        # A Latin square: distinct along every axis that is short enough.
        return torch.from_numpy(generator.permutation(limit + 1)[np.indices(shape).sum(axis=0) % (limit + 1)])


def _repeats(values: torch.Tensor, axis: int) -> bool:
    return bool((values.sort(dim=axis).values.diff(dim=axis) == 0).any())

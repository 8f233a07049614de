"""Measures the reference's work on a variant without a clock, so that every machine derives the same cases."""

from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from goldenstore.execution.trees import leaves
from goldenstore.recorders.edges.variants import Parent, Variant

MOST_CALLS = 3000
"""How many operators the reference may run for one variant."""


class Cost(NamedTuple):
    peak: int
    """The number of elements in the largest tensor that the reference makes, such as attention's scores."""
    calls: int
    """The number of operators that it runs, which is large if it loops over rows in Python."""


def cost_of(parent: Parent, variant: Variant) -> Cost | None:
    """Returns the cost of one run of a variant, or None if the reference rejects it."""
    with _Meter() as meter:
        outcome = parent.outcome(variant)
    return Cost(meter.peak, meter.calls) if outcome else None


class _Meter(TorchDispatchMode):
    peak = calls = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports its compiler, which takes seconds, only to switch it off."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.calls += 1
        self.peak = max([self.peak, *(leaf.numel() for leaf in leaves(result) if isinstance(leaf, torch.Tensor))])
        return result

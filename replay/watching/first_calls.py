"""Finds a kernel that is wrong only the first time that it sees a shape.

An autotuner that tries each configuration on the real output is the usual cause. The rehearsal takes that first call,
and there is no expected value for its data. So the call is made again, and the two are held to each other.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch

from goldenstore.execution.trees import leaves
from goldenstore.replay.watching.rehearsal import Trial

# Atomic additions make any two calls differ, so the first must stand out from several later ones.
_LATER_CALLS = 5
_TIMES_THEIR_SPREAD = 8
# A kernel that is compiled after its first call may round otherwise. These are shares of the tensor's largest value.
_ROUNDINGS, _LEAST_SHARE = 4, 2.0**-14


def signature(args: Sequence[Any], kwargs: Mapping[str, Any]) -> int:
    """A hash of all that an autotuner or a compiler may choose by: tensors' layouts, and the other arguments."""
    return hash(tuple(map(_describe, leaves([list(args), dict(kwargs)]))))


def _describe(value: Any) -> Hashable:
    if not isinstance(value, torch.Tensor):
        return repr(value)
    layout = (value.stride(), value.storage_offset()) if value.layout == torch.strided else value.layout
    return value.shape, value.dtype, layout, value.requires_grad


def first_call_fault(first: Trial, call_again: Callable[[], Trial]) -> str:
    """Says how the first call differs from later ones on the same data. Gives "" if that may be honest."""
    later = [call_again()]
    if later[0].error:
        return ""
    if first.error:
        return f"the kernel's first call with these shapes raised {first.error}, and its second did not"
    precisions = [torch.finfo(x.dtype).eps for x in first.tensors.values() if x.is_floating_point()]
    share = max(_ROUNDINGS * max(precisions, default=0.0), _LEAST_SHARE)
    for name, tensor in first.tensors.items():
        second = later[0].tensors.get(name)
        if second is None or not (distance := _distance(tensor, second)):
            continue
        # Rounding moves a quantised value by one step at most.
        is_whole = not (tensor.is_floating_point() or tensor.is_complex())
        rounding = 1 if is_whole else share * _largest(second)
        if distance <= rounding:
            continue
        later += [call_again() for _ in range(_LATER_CALLS - len(later))]
        others = [trial.tensors.get(name) for trial in later]
        spread = max(itertools.starmap(_distance, itertools.combinations(others, 2)))
        if distance > rounding + _TIMES_THEIR_SPREAD * spread:
            return (
                f"the kernel's first call with these shapes differs from its later calls on the same data, by up to "
                f"{distance:.3g} in {name}, whose values reach {_largest(second):.3g}. An autotuner that does not "
                "reset an output between its trials does that"
            )
    return ""


def _distance(one: torch.Tensor | None, other: torch.Tensor | None) -> float:
    """The largest difference between two tensors. It is infinite if their shapes or their NaNs differ."""
    if one is None or other is None or one.shape != other.shape:
        return math.inf
    one, other = _widened(one), _widened(other)
    differs = (one != other) & ~(one.isnan() & other.isnan())
    return float((one - other)[differs].abs().nan_to_num(math.inf, math.inf).max()) if differs.any() else 0.0


def _largest(tensor: torch.Tensor) -> float:
    return float(_widened(tensor).abs().nan_to_num(0.0, 0.0).max()) if tensor.numel() else 0.0


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor.is_complex() else tensor.double()

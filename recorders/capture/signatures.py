"""Says which calls are alike, and which of those has the largest inputs."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import torch

from goldenstore.execution.tensors import dtype_name
from goldenstore.model.dtypes import is_packed
from goldenstore.recorders.capture.snapshot import host_copies


def signature_of(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Hashable, tuple[str, ...]]:
    """All of a call's arguments but its tensors' values. The float arguments are given apart, as the second item."""
    floats: list[str] = []
    return _shape_of([args, sorted(kwargs.items())], floats), tuple(floats)


def largest_magnitude(inputs: Sequence[torch.Tensor]) -> float:
    """The largest finite magnitude among a call's floating inputs.

    Parameters count only if there is nothing else, since a large weight would otherwise make all of its calls equal.
    """
    floating = [x for x in inputs if x.numel() and x.is_floating_point() and not is_packed(dtype_name(x.dtype))]
    activations = [x for x in floating if not isinstance(x, torch.nn.Parameter)] or floating
    copies = (x.float() if x.element_size() == 1 else x for x in host_copies(activations).values())
    return max((float(x.abs().nan_to_num(0, 0, 0).max()) for x in copies), default=-math.inf)


def _shape_of(value: Any, floats: list[str]) -> Hashable:
    """Returns an argument's part of the signature. Float values are left out, and appended to `floats` instead."""
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided or value.is_nested:
            return value.layout, value.dtype
        return tuple(map(str, value.shape)), tuple(map(str, value.stride())), value.dtype, value.device.type
    if isinstance(value, tuple | list):
        return tuple(_shape_of(item, floats) for item in value)
    if isinstance(value, slice):
        return slice, _shape_of((value.start, value.stop, value.step), floats)
    if isinstance(value, float | complex):
        floats.append(repr(value))
        return type(value).__name__
    plain = int | str | torch.dtype | torch.device | torch.memory_format | torch.layout
    return type(value).__name__, value if isinstance(value, plain) else None

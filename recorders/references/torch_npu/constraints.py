"""Argument checks for the references.

`require` and its variants check what the real operator checks, and raise RuntimeError as torch_npu does. `refuse` and
its variants raise `Unsupported` for a call that the operator accepts but the reference does not model. A call with no
single right result is also `Unsupported`.

Tensors are passed by keyword, so that the message can name them: `require_dtype(HALVES, query=query)`.
"""

from collections.abc import Collection, Sequence
from typing import TypeAlias

import torch
from torch import Tensor

from goldenstore.errors import Unsupported

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32)
INDICES = (torch.int32, torch.int64)

DtypeArgument: TypeAlias = torch.dtype | int | None
"""Many schemas declare a dtype as `int`, and take either a torch dtype or its number in c10::ScalarType."""

_SCALAR_TYPES = {
    0: torch.uint8,
    1: torch.int8,
    3: torch.int32,
    5: torch.float16,
    6: torch.float32,
    12: torch.qint8,
    13: torch.quint8,
    14: torch.qint32,
    15: torch.bfloat16,
    16: torch.quint4x2,
}


def require(condition: object, message: str) -> None:
    if not condition:
        raise RuntimeError(message)


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    require(value in choices, f"{name} must be one of {', '.join(map(str, choices))}, not {value}")


def require_dtype(dtypes: Collection[torch.dtype], **tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        if tensor is None or tensor.dtype in dtypes:
            continue
        if "float8" in str(tensor.dtype) or "float4" in str(tensor.dtype):
            raise Unsupported(f"the reference does not model {name} of {tensor.dtype}")
        require_choice(f"the dtype of {name}", tensor.dtype, dtypes)


def require_shape(shape: Sequence[int], **tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        if tensor is not None:
            require(tensor.shape == tuple(shape), f"{name} must have shape {list(shape)}, not {list(tensor.shape)}")


def require_rank(low: int, high: int, **tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        wanted = low if low == high else f"{low} to {high}"
        require(low <= tensor.dim() <= high, f"{name} must have {wanted} dimensions, not {tensor.dim()}")


def require_like(model: Tensor, **tensors: Tensor | None) -> None:
    """Checks that each tensor that is given has the dtype and shape of `model`."""
    require_dtype([model.dtype], **tensors)
    require_shape(model.shape, **tensors)


def require_elements(**tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        require(tensor.numel(), f"{name} must not be empty")


def require_alike_except(axes: Collection[int], **tensors: Tensor) -> None:
    """Checks that the tensors have one shape, apart from their sizes on `axes`, which count from 0."""
    shapes = {tuple(-1 if axis in axes else size for axis, size in enumerate(x.shape)) for x in tensors.values()}
    given = " and ".join(f"{name} {list(x.shape)}" for name, x in tensors.items())
    require(len(shapes) == 1, f"{given} may differ only in dimension {' or '.join(map(str, axes))}")


def require_within(name: str, indices: Tensor, low: int, end: int) -> None:
    require(((indices >= low) & (indices < end)).all(), f"{name} must lie in [{low}, {end})")


def require_distinct(name: str, indices: Tensor) -> None:
    """Raises `Unsupported` if an index repeats. The device's cores write in no fixed order, so either write may win."""
    if len(set(indices.flatten().tolist())) != indices.numel():
        raise Unsupported(f"the result is undefined when {name} repeats a place")


def require_finite(**tensors: Tensor | None) -> None:
    """Raises `Unsupported` for an infinity or a NaN, in an operator whose documentation gives them no result."""
    for name, tensor in tensors.items():
        if tensor is not None and not tensor.float().isfinite().all():
            raise Unsupported(f"the result is undefined when {name} has an infinity or a NaN")


def refuse(**arguments: object) -> None:
    """Raises `Unsupported` if any of these arguments is in use: anything but None, False or an empty list."""
    for name, value in arguments.items():
        if value is not None and value is not False and not (isinstance(value, list | tuple) and not value):
            raise Unsupported(f"the reference does not model {name}")


def refuse_empty(**tensors: Tensor) -> None:
    """Raises `Unsupported` for an empty tensor, where chips or releases differ on whether they take one."""
    refuse(**{f"an empty {name}": not tensor.numel() for name, tensor in tensors.items()})


def refuse_unless(name: str, value: object, modelled: Collection[object]) -> None:
    """Raises `Unsupported` unless the argument `name` has one of the `modelled` values."""
    if value not in modelled:
        raise Unsupported(f"the reference does not model {name}={value}")


def chosen_dtype(name: str, value: DtypeArgument, modelled: Sequence[torch.dtype]) -> torch.dtype:
    """The dtype that an argument names. None stands for the first of `modelled`."""
    dtype = modelled[0] if value is None else _SCALAR_TYPES.get(value, value) if isinstance(value, int) else value
    refuse_unless(name, dtype, modelled)
    assert isinstance(dtype, torch.dtype)
    return dtype

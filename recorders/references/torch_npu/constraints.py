"""What an operator rejects (RuntimeError, as torch_npu raises) and what its reference does not model (Unsupported)."""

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
    require_dtype([model.dtype], **tensors)
    require_shape(model.shape, **tensors)


def require_within(name: str, indices: Tensor, low: int, end: int) -> None:
    require(((indices >= low) & (indices < end)).all(), f"{name} must lie in [{low}, {end})")


def require_distinct(name: str, indices: Tensor) -> None:
    """Cores write in no fixed order, so a repeated place has no one right result."""
    if len(set(indices.flatten().tolist())) != indices.numel():
        raise Unsupported(f"the result is undefined when {name} repeats a place")


def refuse(**arguments: object) -> None:
    """Refuses each of these arguments that is given: anything but None, False and an empty list."""
    for name, value in arguments.items():
        if value is not None and value is not False and not (isinstance(value, list | tuple) and not value):
            raise Unsupported(f"the reference does not model {name}")


def refuse_unless(name: str, value: object, modelled: Collection[object]) -> None:
    if value not in modelled:
        raise Unsupported(f"the reference does not model {name}={value}")


def chosen_dtype(name: str, value: DtypeArgument, modelled: Sequence[torch.dtype]) -> torch.dtype:
    """The dtype that an argument names. None stands for the first of `modelled`."""
    dtype = modelled[0] if value is None else _SCALAR_TYPES.get(value, value) if isinstance(value, int) else value
    refuse_unless(name, dtype, modelled)
    assert isinstance(dtype, torch.dtype)
    return dtype

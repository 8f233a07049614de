"""Operations on floating elements that calibration, the standards and the diagnosis share."""

from typing import TypeVar

import numpy as np
import torch

from goldenstore.verdict.elements import Array

_Elements = TypeVar("_Elements", torch.Tensor, Array)


def widen(tensor: torch.Tensor) -> torch.Tensor:
    """Converts to float64, or to complex128 if the tensor is complex."""
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def tolerances(top_bits: torch.Tensor) -> torch.Tensor:
    """Stored tolerances as float64. See `Budget.permitted`."""
    return top_bits.double() if top_bits.dtype == torch.bfloat16 else (top_bits.long() << 48).view(torch.float64)


def agree(actual: _Elements, expected: _Elements) -> _Elements:
    """Where the values are equal, or both NaN."""
    return (actual == expected) | ((actual != actual) & (expected != expected))


def spacing(numbers: Array, dtype: torch.dtype) -> Array:
    """One unit in the last place (ULP) of `dtype` at each number."""
    limits = torch.finfo(dtype)
    return np.ldexp(limits.eps, np.frexp(np.maximum(np.abs(numbers), limits.tiny))[1] - 1)

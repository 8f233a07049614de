"""Tells calibration where a kernel rounds to 16 bits, and where it does not."""

import contextlib

import torch
from torch import Tensor

from goldenstore.recorders.calibration import in_float32
from goldenstore.recorders.references.maths import widen


def rounded_to(dtype: torch.dtype, x: Tensor) -> Tensor:
    """Rounds an intermediate to `dtype` and widens it again.

    Calibration adds the room for one rounding, so a kernel passes whether or not it rounds here.
    """
    return widen(x.to(dtype))


def in_float32_if(condition: bool) -> contextlib.AbstractContextManager[None]:
    """Marks a stage that some of an operator's kernels compute in float32. The others may round at every step."""
    return in_float32() if condition else contextlib.nullcontext()

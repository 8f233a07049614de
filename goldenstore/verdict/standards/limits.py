"""The thresholds, for each dtype, that Ascend's ecosystem and commercial standards share."""

from typing import NamedTuple

import torch

from goldenstore.execution.tensors import dtype_name


class Limits(NamedTuple):
    threshold: float
    """Bounds the mean relative error, and is both tolerances of the mixed form."""
    small: float
    """Where the reference is smaller than this, errors above `small_error` are counted and no relative error is taken.
    """
    small_error: float
    cap: float
    """The mixed form's fixed bound on the largest error."""
    fraction_bits: int
    min_exponent: int


_LIMITS = {
    "float16": Limits(2**-10, 2**-11, 2**-16, 0.1, 10, -14),
    "bfloat16": Limits(2**-7, 2**-8, 2**-16, 0.1, 7, -126),
    "float32": Limits(2**-13, 2**-14, 2**-30, 0.01, 23, -126),
    "float8_e4m3fn": Limits(2**-3, 2**-4, 2**-6, 1, 3, -6),
    "float8_e5m2": Limits(2**-2, 2**-3, 2**-5, 1, 2, -14),
}


def ascend_limits(dtype: torch.dtype) -> Limits:
    """The standards have no row for float64 or complex numbers, which take the nearest one."""
    name = dtype_name(dtype)
    nearest = {"complex32": "float16", "float8_e4m3fnuz": "float8_e4m3fn", "float8_e5m2fnuz": "float8_e5m2"}
    return _LIMITS.get(nearest.get(name, name), _LIMITS["float32"])

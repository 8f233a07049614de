"""Linear quantisation, and the ways in which Ascend operators pack its operands."""

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references.maths import widen
from goldenstore.recorders.references.maths.rounding import rounded_to


def saturate(
    x: Tensor, low: int = -128, high: int = 127, dtype: torch.dtype = torch.int8, *, via_float16: bool = False
) -> Tensor:
    """Rounds half to even and clamps.

    The vector unit converts to int8 only from float16. Kernels that do not round to a wider integer first therefore
    round twice, which `via_float16` allows.
    """
    return torch.round(rounded_to(torch.float16, x) if via_float16 else widen(x)).clamp(low, high).to(dtype)


def quantise(
    x: Tensor, scale: Tensor, offset: Tensor | None = None, *, divide: bool = True, via_float16: bool = False
) -> Tensor:
    """`x / scale + offset`, or `x * scale + offset`, as int8."""
    scaled = widen(x) / widen(scale) if divide else widen(x) * widen(scale)
    return saturate(scaled if offset is None else scaled + widen(offset), via_float16=via_float16)


def dynamic_quantise(x: Tensor, *, high: int = 127, via_float16: bool = False) -> tuple[Tensor, Tensor]:
    """Symmetric int8 values, and the scale of each row. A row of zeros has scale 0 and stays zero."""
    x = widen(x)
    scale = x.abs().amax(-1, keepdim=True) / high
    return saturate(x / _nonzero(scale), -high - 1, high, via_float16=via_float16), scale.squeeze(-1)


def dynamic_quantise_asymmetric(x: Tensor, *, low: int = -128, high: int = 127) -> tuple[Tensor, Tensor, Tensor]:
    """Int8 values that span `low` to `high` in each row, with the row's scale and offset."""
    x = widen(x)
    largest = x.amax(-1, keepdim=True)
    scale = (largest - x.amin(-1, keepdim=True)) / (high - low)
    offset = high - largest / _nonzero(scale)
    return saturate(x / _nonzero(scale) + offset, low, high), scale.squeeze(-1), offset.squeeze(-1)


def to_float8(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Rounds to a float8 dtype. Values beyond its range become its largest."""
    highest = torch.finfo(dtype).max
    return widen(x).clamp(-highest, highest).to(dtype)


def dynamic_quantise_float8(x: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Float8 values that reach the dtype's largest in each row, and the rows' scales."""
    x = widen(x)
    scale = x.abs().amax(-1, keepdim=True) / torch.finfo(dtype).max
    # The kernels divide a row of zeros by its scale of 0, and unlike int8, float8 can hold the NaN.
    return unspecified(to_float8(x / _nonzero(scale), dtype), scale == 0), scale.squeeze(-1)


def in_blocks(x: Tensor, size: int) -> Tensor:
    """Splits the last dimension into blocks, and fills the last block up with zeros."""
    return torch.cat((x, x.new_zeros(*x.shape[:-1], -x.shape[-1] % size)), -1).unflatten(-1, (-1, size))


def _nonzero(scale: Tensor) -> Tensor:
    return scale.masked_fill(scale == 0, 1)


def dequantise(x: Tensor, scale: Tensor, offset: Tensor | None = None) -> Tensor:
    """`(x + offset) * scale`. An operator that subtracts its offset passes the negative."""
    return (widen(x) if offset is None else widen(x) + widen(offset)) * widen(scale)


def integer_matmul(left: Tensor, right: Tensor) -> Tensor:
    """The exact int32 product of int8 or int4 values."""
    # Sums of such products stay far below 2**53, and the CPU multiplies float64 many times faster than integers.
    return (left.double() @ right.double()).to(torch.int32)


def pack_int4(values: Tensor, dtype: torch.dtype = torch.int32) -> Tensor:
    """Packs -8..7 along the last dimension, first value in the lowest bits: two to an int8, eight to an int32."""
    nibbles = values.to(torch.int64).unflatten(-1, (-1, 2 * dtype.itemsize)) & 0xF
    return (nibbles << 4 * torch.arange(2 * dtype.itemsize)).sum(-1).to(dtype)


def unpack_int4(packed: Tensor) -> Tensor:
    """The inverse of `pack_int4`, as int8."""
    nibbles = (packed.to(torch.int64).unsqueeze(-1) >> 4 * torch.arange(2 * packed.dtype.itemsize)) & 0xF
    return ((nibbles ^ 8) - 8).to(torch.int8).flatten(-2)


def unpack_scale(packed: Tensor) -> Tensor:
    """The float32 scale in the low half of a 64-bit quantisation parameter, of which the hardware reads 19 bits."""
    return (packed.view(torch.int64) & 0xFFFFE000).to(torch.int32).view(torch.float32)

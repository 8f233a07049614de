"""The instructions that the kernels are built from.

Exp, log, square root and division are taken to be correctly rounded, and subnormals are kept. The sources do not show
how an instruction adds internally, so a vector reduction is taken to add neighbours in pairs, and the matrix unit to
add the exact sum of 16 products to a float32 accumulator.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

LANES = 64
"""The float32 values in one vector."""


def exp(x: Tensor) -> Tensor:
    return x.double().exp().to(x.dtype)


def log(x: Tensor) -> Tensor:
    return x.double().log().to(x.dtype)


def divide(numerator: Tensor | float, denominator: Tensor) -> Tensor:
    """One rounding. For a number over a tensor, torch's own `/` multiplies by a rounded reciprocal."""
    return (torch.as_tensor(numerator).double() / denominator.double()).to(denominator.dtype)


def inverse_root(x: Tensor) -> Tensor:
    """A square root and then a division, each rounded."""
    return divide(1, x.double().sqrt().to(x.dtype))


def times(x: Tensor, factor: float) -> Tensor:
    """Multiplies by a number that is first rounded to the dtype of `x`, as every scalar operand is."""
    return x * torch.tensor(factor, dtype=x.dtype)


def multiply_add(x: Tensor, factor: float, addend: Tensor) -> Tensor:
    """The Axpy instruction, taken to round once."""
    return (x.double() * torch.tensor(factor, dtype=x.dtype).double() + addend.double()).to(x.dtype)


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """Horner's rule from the highest power down, with each product and each sum rounded."""
    value = torch.full_like(x, coefficients[0])
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value


def cast_away(x: Tensor, dtype: torch.dtype) -> Tensor:
    """A cast in the mode CAST_ROUND, where a tie goes away from zero."""
    nearest = x.to(dtype)
    mirrored = 2 * x.double() - nearest.double()
    tie_went_down = (mirrored.to(dtype).double() == mirrored) & (mirrored.abs() > nearest.double().abs())
    return torch.where(tie_went_down & nearest.isfinite(), mirrored.to(dtype), nearest)


def to_int8(x: Tensor) -> Tensor:
    return x.round().clamp(-128, 127).to(torch.int8)


def pairwise_sum(x: Tensor) -> Tensor:
    """Adds neighbours until one value is left. Like the other sums, it keeps the last dimension."""
    while x.shape[-1] > 1:
        x = pad(x, (0, x.shape[-1] % 2))
        x = x[..., ::2] + x[..., 1::2]
    return x


def lane_sum(x: Tensor) -> Tensor:
    """Adds one vector after another into an accumulator, and then reduces that."""
    vectors = pad(x, (0, -x.shape[-1] % LANES)).split(LANES, dim=-1)
    return pairwise_sum(sum(vectors[1:], start=vectors[0]))


def folded_sum(x: Tensor) -> Tensor:
    """Adds the upper half of a row to its lower half until one vector is left, and then reduces that."""
    x = pad(x, (0, (1 << (x.shape[-1] - 1).bit_length()) - x.shape[-1]))
    while x.shape[-1] > LANES:
        lower, upper = x.chunk(2, dim=-1)
        x = lower + upper
    return pairwise_sum(x)


def cube(left: Tensor, right: Tensor) -> Tensor:
    """The matrix unit's float32 product of 16-bit operands."""
    total = torch.zeros(())
    for columns, rows in zip(left.double().split(16, dim=-1), right.double().split(16, dim=-2), strict=True):
        total = (total.double() + columns @ rows).float()
    return total


def integer_cube(left: Tensor, right: Tensor) -> Tensor:
    """The exact product of int8 operands, cast to float32."""
    return (left.double() @ right.double()).float()

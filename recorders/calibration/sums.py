"""Sums and sums of products, accumulated in float32 or better, in any order."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from goldenstore.recorders.calibration.estimate import (
    UNDERFLOW,
    UNSPECIFIED,
    Estimate,
    fits,
    rounding,
    sample,
    spanning,
    square,
    total,
)
from goldenstore.recorders.calibration.precision import FLOAT16, FLOAT32, Precision

Linear = Callable[..., Tensor]

_SIMULATED = 16
"""How many outputs are really summed one term after another."""
_SHORT = 32
"""A shorter sum cannot err by much more than chance says, whatever its terms."""


def add_up(
    function: Linear, terms: Sequence[Estimate], length: int | None = None, rows: Callable[[], Tensor] | None = None
) -> Estimate:
    """`function` adds up elements of its arguments, each with weight 1. `rows` gives the terms of a few outputs."""
    precision = terms[0].precision
    value = function(*(x.wide for x in terms))
    lengths = function(*(torch.ones(x.shape, dtype=torch.float64) for x in terms)) if length is None else length
    longest = int(lengths.max()) if isinstance(lengths, Tensor) and lengths.numel() else length or 0
    precision.seen.reduction = max(precision.seen.reduction, longest)
    variance = None
    if any(x.variance is not None for x in terms):
        variance = function(*(_variance(x) for x in terms))
    if all(x.is_whole() for x in terms) and fits(function(*(x.wide.abs() for x in terms)), precision):
        if variance is None:
            return Estimate(precision, value)
        ends = [function(*(x.span[end] if x.span else x.wide for x in terms)) for end in (0, 1)]
        return spanning(precision, value, ends, variance)
    if any(x.shared for x in terms):
        variance = total(variance, square(function(*(_leaning(x) for x in terms))))
    serial = _serial(precision, longest, rows or (lambda: _stand_in(longest, terms[-1].wide)))
    own = function(*(x.squared for x in terms)) * (precision.unit**2 + serial * lengths / 2)
    own = own + square(value) * (serial * lengths / 3) + rounding(value, precision)
    return Estimate(precision, value, total(variance, own * (lengths > 1)), shared=any(x.shared for x in terms))


def contract(
    function: Linear, left: Estimate, right: Estimate, length: int, rows: Callable[[], Tensor] | None = None
) -> Estimate:
    """`function` gives sums of up to `length` products of an element of `left` and one of `right`."""
    precision = left.precision
    precision.seen.reduction = max(precision.seen.reduction, length)
    value = function(left.wide, right.wide)
    counted = _is_counted(function, left, right)
    if counted and left.variance is None and right.variance is None:
        return Estimate(precision, value)
    serial = 0.0 if counted else _serial(precision, length, rows or (lambda: _stand_in(length, left.wide, right.wide)))
    each = 0.0 if counted else precision.unit**2 + serial * length / 2
    spread = total(left.squared * each, left.variance)
    rounded = None if counted else _matrix_unit(left, right)
    if rounded is not None:
        spread = spread + _mode_variance(left)
    variance = function(spread, right.squared)
    if (other := total(right.variance, None if rounded is None else _mode_variance(right))) is not None:
        variance += function(total(left.squared, left.variance), other)
    if rounded is not None:  # Equal operands round alike, and their errors do not average out.
        variance += square(function(*rounded) - value, 1.5)
    if left.shared:
        variance += square(function(_leaning(left), right.wide))
    if right.shared:
        variance += square(function(left.wide, _leaning(right)))
    if not counted:
        variance += rounding(value, precision, (1 + serial * length / 3 / precision.unit**2) ** 0.5)
        variance = _with_underflow(variance, precision, length)
    return Estimate(precision, value, variance, shared=left.shared or right.shared)


def sum_over(x: Estimate, dims: Sequence[int] | int | None, keepdim: bool = True) -> Estimate:
    axes = axes_of(x, dims)
    length = int(np.prod([x.shape[axis] for axis in axes]))

    def rows() -> Tensor:
        moved = x.wide.movedim(axes, list(range(-len(axes), 0)))
        return moved[_some(moved.shape[: -len(axes)])].reshape(-1, length)

    return add_up(lambda terms: terms.sum(axes, keepdim=keepdim), [x], length, rows)


def mean_over(x: Estimate, dims: Sequence[int] | int | None, keepdim: bool = True, correction: float = 0) -> Estimate:
    length = int(np.prod([x.shape[axis] for axis in axes_of(x, dims)]))
    whole = sum_over(x, dims, keepdim)
    # A kernel may divide each term, so a mean of whole numbers is not exact as their sum is.
    mean = (whole if whole.variance is not None else _as_rounded(x, dims, keepdim)) / max(length - correction, 0)
    mean.variance = None if mean.variance is None else _with_underflow(mean.variance, x.precision, length)
    return mean


def _with_underflow(variance: Tensor, precision: Precision, length: int) -> Tensor:
    """Where the terms are subnormal in float32, each is rounded by itself."""
    if precision.unit < FLOAT32 or not variance.numel() or sample(variance, 16).max() > UNDERFLOW * 2.0**60:
        return variance
    return variance + (variance > 0).double() * (UNDERFLOW * length)


def _as_rounded(x: Estimate, dims: Sequence[int] | int | None, keepdim: bool) -> Estimate:
    return sum_over(Estimate(x.precision, x.wide, torch.zeros(x.shape, dtype=torch.float64)), dims, keepdim)


def matmul(left: Estimate, right: Estimate) -> Estimate:
    """Of matrices, or of batches of them."""

    def rows() -> Tensor:
        batch = (
            torch.broadcast_shapes(left.shape[:-2], right.shape[:-2]) if left.shape[:-2] != right.shape[:-2] else None
        )
        first, second = left.wide, right.wide.mT
        if batch is not None:
            first, second = first.expand(*batch, -1, -1), second.expand(*batch, -1, -1)
        *leading, row, column = _some((*first.shape[:-1], second.shape[-2]))
        return first[(*leading, row)] * second[(*leading, column)]

    return contract(torch.matmul, left, right, left.shape[-1], rows)


def onto(product: Estimate, addend: Estimate, length: int) -> Estimate:
    """A sum of products plus a bias, which a kernel may start its accumulator from."""
    result = product + addend
    if result.variance is not None and result.span is None:
        result.variance = result.variance + addend.squared * (product.precision.accumulator**2 * length)
    return result


def axes_of(x: Estimate, dims: Sequence[int] | int | None) -> list[int]:
    if x.value.dim() == 0:
        return []
    dims = [dims] if isinstance(dims, int) else dims or range(x.value.dim())
    return sorted(dim % x.value.dim() for dim in dims)


def _variance(x: Estimate) -> Tensor:
    return torch.zeros(x.shape, dtype=torch.float64) if x.variance is None else x.variance.expand(x.shape)


def _leaning(x: Estimate) -> Tensor:
    """The part of each error that is taken to go the same way as the rest."""
    return _variance(x).sqrt().mul_(0.5 if x.shared else 0.0) * x.wide.sgn().nan_to_num(0.0)


def _is_counted(function: Linear, left: Estimate, right: Estimate) -> bool:
    """Whole operands, whose sums are exact in any order."""
    if not (left.is_whole() and right.is_whole()):
        return False
    return left.precision.counts_to > 2**50 or fits(function(left.wide.abs(), right.wide.abs()), left.precision)


def _some(shape: Sequence[int]) -> tuple[Tensor, ...]:
    random = np.random.default_rng(0)
    return tuple(torch.from_numpy(random.integers(size, size=_SIMULATED)) for size in shape)


def _stand_in(length: int, *factors: Tensor) -> Tensor:
    """Terms like those of a sum whose own are hard to pick out."""
    places = torch.arange(min(_SIMULATED, (1 << 20) // length + 1) * length)
    terms = torch.ones(len(places), dtype=torch.float64)
    for factor in factors:
        terms = terms * factor.take(places % factor.numel())
    return terms.view(-1, length)


def _serial(precision: Precision, length: int, rows: Callable[[], Tensor]) -> float:
    """The relative variance of one addition to the accumulator.

    Constant, sorted or very long data errs by more than chance says, so a few of the sums are really done.
    """
    unit = precision.accumulator
    precision.seen.leans |= precision.unit < FLOAT16 or length > 1 << 14
    if length < _SHORT or (precision.unit > FLOAT32 and length < 1024):
        return unit**2
    try:
        terms = rows().real.numpy()
    except (IndexError, ValueError):  # There are no outputs.
        return unit**2
    terms = terms[np.isfinite(terms).all(1)]
    if not terms.any():
        return unit**2
    terms = np.ldexp(terms, -np.frexp(np.abs(terms).max(1, keepdims=True))[1]).astype(np.float32)
    exact = terms.sum(1, dtype=np.float64)
    predicted = length * (exact**2 / 3 + np.square(terms, dtype=np.float64).sum(1) / 2) + 1e-300
    excess = 1.0
    for ordered in (terms, terms[:, ::-1]):
        errors = ((np.cumsum(ordered, 1, dtype=np.float32)[:, -1] - exact) / FLOAT32) ** 2 / predicted
        partial = np.square(np.cumsum(ordered, 1, dtype=np.float64)).sum(1) / predicted
        excess = max(excess, 2.5 * errors.mean(), errors.max() / 2, partial.mean() / 1.5)
    return unit**2 * float(excess)


def _matrix_unit(left: Estimate, right: Estimate) -> tuple[Tensor, Tensor] | None:
    """The operands as a matrix unit rounds them, in a pass that is about such a mode."""
    precision = left.precision
    if precision.mode is None:
        for x in (left, right):
            sizes = sample(x.wide, 4096).abs().nan_to_num(0.0, 0.0)
            if len(sizes):
                precision.seen.strains_float16 |= not (sizes.mean() > 2**-6 and sizes.max() < 2**12)
        precision.seen.matrix_unit = True
        return None
    if left.value.is_complex():
        return left.wide, right.wide
    return _to_11_bits(left.wide), _to_11_bits(right.wide)


def _to_11_bits(x: Tensor) -> Tensor:
    """As many as float16 has. HF32 is taken to have no fewer."""
    mantissa, exponent = torch.frexp(x)
    return torch.ldexp((mantissa / FLOAT16).round() * FLOAT16, exponent.double())


def _mode_variance(x: Estimate) -> Tensor:
    variance = square(x.wide, FLOAT16)
    if x.precision.mode != "float16":
        return variance
    variance = variance + 2.0**-50 * (variance > 0).double()
    return variance.masked_fill(x.squared > 65504.0**2, UNSPECIFIED)

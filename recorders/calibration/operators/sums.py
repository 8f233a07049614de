"""The error of sums and of sums of products, for a kernel that accumulates in float32 or better, in any order."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from goldenstore.recorders.calibration.estimate import (
    UNDERFLOW,
    Estimate,
    fits,
    rounding,
    sample,
    spanning,
    square,
    total,
)
from goldenstore.recorders.calibration.operators.accumulator import (
    can_swing,
    half_negated,
    serial_variance,
    some_outputs,
    stand_in,
    swing_variance,
)
from goldenstore.recorders.calibration.operators.matrix_unit import mode_variance, rounded_operands
from goldenstore.recorders.calibration.passes import greatest, root
from goldenstore.recorders.calibration.precision import FLOAT32, Precision

Linear = Callable[..., Tensor]


def add_up(
    function: Linear,
    terms: Sequence[Estimate],
    axes: Sequence[int],
    length: int | None = None,
    rows: Callable[[], Tensor] | None = None,
) -> Estimate:
    """`function` adds up elements of its arguments, each with weight 1.

    Its sums may run along `axes` of the last argument. `rows` gives the terms of a few outputs.
    """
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
    some_rows = rows or (lambda: stand_in(longest, terms[-1].wide))
    serial = serial_variance(precision, longest, some_rows) if value.numel() else 0.0
    squares = function(*(x.squared for x in terms))
    own = squares * (precision.unit**2 + serial * lengths / 2)
    own = own + square(value) * (serial * lengths / 3) + rounding(value, precision)
    for axis in axes if can_swing(precision, longest) else ():
        swing = function(*(x.wide for x in terms[:-1]), half_negated(terms[-1].wide, axis))
        own = own.maximum(swing_variance(precision, swing, value, squares) * lengths)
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
    serial = (
        0.0
        if counted or not value.numel()
        else serial_variance(precision, length, rows or (lambda: stand_in(length, left.wide, right.wide)))
    )
    each = 0.0 if counted else precision.unit**2 + serial * length / 2
    spread = total(left.squared * each, left.variance)
    rounded = None if counted else rounded_operands(left, right)
    if rounded is not None:
        spread = spread + mode_variance(left)
    variance = function(spread, right.squared)
    if (other := total(right.variance, None if rounded is None else mode_variance(right))) is not None:
        variance += function(total(left.squared, left.variance), other)
    if rounded is not None:  # Equal operands round alike, so add the error that rounding these ones gives.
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
    length = math.prod(x.shape[axis] for axis in axes)

    def rows() -> Tensor:
        moved = x.wide.movedim(axes, list(range(-len(axes), 0)))
        return moved[some_outputs(moved.shape[: -len(axes)])].reshape(-1, length)

    return add_up(lambda terms: terms.sum(axes, keepdim=keepdim), [x], axes, length, rows)


def mean_over(x: Estimate, dims: Sequence[int] | int | None, keepdim: bool = True, correction: float = 0) -> Estimate:
    length = math.prod(x.shape[axis] for axis in axes_of(x, dims))
    whole = sum_over(x, dims, keepdim)
    # A kernel may divide each term, so a mean of whole numbers is not exact as their sum is.
    mean = (whole if whole.variance is not None else _as_rounded(x, dims, keepdim)) / max(length - correction, 0)
    mean.variance = None if mean.variance is None else _with_underflow(mean.variance, x.precision, length)
    return mean


def _with_underflow(variance: Tensor, precision: Precision, length: int) -> Tensor:
    """Where the terms are subnormal in float32, each is rounded by itself."""
    if precision.unit < FLOAT32 or not variance.numel() or greatest(sample(variance, 16)) > UNDERFLOW * 2.0**60:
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
        *leading, row, column = some_outputs((*first.shape[:-1], second.shape[-2]))
        return first[(*leading, row)] * second[(*leading, column)]

    length = left.shape[-1]
    result = contract(torch.matmul, left, right, length, rows)
    # A running total that climbs and falls back errs by more than its result suggests. Finding that takes two more
    # matrix products, so look only if one operand alone shows the pattern.
    if result.variance is not None and can_swing(left.precision, length) and (_swings(left, -1) or _swings(right, -2)):
        swing, squares = half_negated(left.wide, -1) @ right.wide, left.squared @ right.squared
        result.variance = result.variance.maximum(swing_variance(left.precision, swing, result.value, squares) * length)
    return result


def _swings(x: Estimate, axis: int) -> bool:
    first, second = (half.sum(axis) for half in x.wide.tensor_split(2, axis))
    return bool(swing_variance(x.precision, first - second, first + second, x.squared.sum(axis)).any())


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
    return root(_variance(x)).mul_(0.5 if x.shared else 0.0) * x.wide.sgn().nan_to_num(0.0)


def _is_counted(function: Linear, left: Estimate, right: Estimate) -> bool:
    """Whether the operands are whole numbers so small that their sums are exact in any order."""
    if not (left.is_whole() and right.is_whole()):
        return False
    return left.precision.counts_to > 2**50 or fits(function(left.wide.abs(), right.wide.abs()), left.precision)

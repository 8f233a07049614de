"""An estimate is a tensor's true value together with the variance of an honest kernel's error in each element.

Estimates can be added, multiplied and divided. Each operation hands on its operands' variances and adds that of its own
rounding, so an operator's error follows from writing down its textbook formula with them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from goldenstore.recorders.calibration.passes import greatest, in_blocks, larger, least, root, smaller, surely_finite
from goldenstore.recorders.calibration.precision import FLOAT16, FLOAT32, REACH, Precision, roundoff
from goldenstore.verdict.floats import widen

UNSPECIFIED = math.inf
"""The variance of an element that may hold anything. NaN means the same, so that it survives a product with 0."""

UNDERFLOW = 2.0**-300
"""The variance of rounding to a subnormal float32. No kernel is expected to keep its intermediates in a wider range."""

MOST_CONSTANTS = 2
"""With more constants than this, a budget does not list the factors by which rounding them can scale the output."""

_ILL_CONDITIONED = 1e200
"""The variance of an element that may hold any number."""

_ZERO = torch.zeros((), dtype=torch.float64, device="cpu")


@dataclass
class Estimate:
    precision: Precision
    value: Tensor
    """In float64 once a floating value has been rounded. Until then, and for integers, in its own dtype."""
    variance: Tensor | None = None
    """None when every honest kernel has exactly `value`."""
    span: tuple[Tensor, Tensor] | None = None
    """The least and greatest that a whole number, or a float8, can be."""
    origin: Tensor | None = None
    """Which tied or random choice each element is a copy of, or 0."""
    shared: bool = False
    """One rounding has gone into many elements, so their errors do not average out in a sum."""
    addends: tuple[Tensor, Tensor] | None = None
    """The terms, when this is a sum that a kernel may regroup with the next operation."""
    dtype: torch.dtype = torch.float64
    """That of the tensor which this was read from."""
    errors: list[Tensor] | None = None
    """The error of each element in each run of the ensemble, if there is one."""

    @cached_property
    def wide(self) -> Tensor:
        return widen(self.value)

    @cached_property
    def squared(self) -> Tensor:
        return square(self.wide)

    @property
    def shape(self) -> torch.Size:
        return self.value.shape

    @property
    def is_exact(self) -> bool:
        return self.variance is None and self.origin is None

    def moved(self, move: Callable[[Tensor], Tensor]) -> Estimate:
        """After a rearrangement, in which anything added is zero."""
        variance = None if self.variance is None else move(self.variance)
        return Estimate(self.precision, move(self.value), variance, shared=self.shared)

    def rounded(self, times: float = 1.0) -> Estimate:
        return replace(self, variance=total(self.variance, rounding(self.wide, self.precision, times)), span=None)

    def rounded_past_whole(self) -> Estimate:
        """Adds a rounding only if these whole numbers are too large for the working precision to hold."""
        return self if fits(self.wide.nan_to_num(0.0, 0.0, 0.0), self.precision) else self.rounded()

    def operand(self, other: Any) -> Estimate:
        """Makes an estimate of a tensor or a Python number. A kernel may round a lone number to its own precision."""
        if not isinstance(other, Estimate):
            kind = torch.complex128 if isinstance(other, complex) else torch.float64
            other = Estimate(self.precision, other if isinstance(other, Tensor) else torch.tensor(other, dtype=kind))
        if other.variance is not None or other.value.numel() != 1:
            return other
        if len(self.precision.seen.constants) <= MOST_CONSTANTS:
            self.precision.seen.constants.add(abs(other.value.item()))
        if other._is_held():
            return other
        self.precision.seen.leans = True
        return Estimate(self.precision, other.wide, square(other.wide, self.precision.unit), shared=True)

    def __neg__(self) -> Estimate:
        span = None if self.span is None else (-self.span[1], -self.span[0])
        return replace(self, value=-self.wide, span=span, origin=None)

    def __add__(self, other: Any) -> Estimate:
        first, second = self.operand(self), self.operand(other)
        value = first.wide + second.wide
        if (whole := first._whole_result(second, value, torch.add)) is not None:
            return whole
        variance = total(first._regrouped(), second._regrouped())
        for term in (first, second):
            if term.variance is None and not term._is_held():
                variance = total(variance, square(term.wide, self.precision.unit))
        result = first._rounded_result(second, value, variance)
        result.addends = (first.wide, second.wide)
        return result

    def __sub__(self, other: Any) -> Estimate:
        return self + (-self.operand(other) if isinstance(other, Estimate | Tensor) else -other)

    def __rsub__(self, other: Any) -> Estimate:
        return -self + other

    def __mul__(self, other: Any) -> Estimate:
        if isinstance(other, int | float) and other == 1:
            return self
        first, second = self.operand(self), self.operand(other)
        value = first.wide * second.wide
        if (whole := first._whole_result(second, value, torch.mul)) is not None:
            return whole
        left, right = first._regrouped(), second._regrouped()
        variance = None if left is None else left * total(second.squared, right)
        variance = total(variance, None if right is None else right * first.squared)
        return first._rounded_result(second, value, variance)

    def __truediv__(self, other: Any) -> Estimate:
        first, second = self.operand(self), self.operand(other)
        value, inverse = first.wide / second.wide, square(second.wide.reciprocal())
        halves = isinstance(other, int | float) and other >= 1 and math.frexp(other)[0] == 0.5
        if halves and first.variance is None and first.is_whole() and fits(first.wide, self.precision):
            return Estimate(self.precision, value)
        # A kernel may multiply by the divisor's reciprocal, which is one more rounding unless it is a power of two.
        relative: Any = 0.0 if halves else self.precision.unit**2
        if second.variance is not None:
            spread = second.variance * inverse
            relative = relative + spread / (1 - REACH * spread.sqrt()).clamp_min(1e-3) ** 2
        numerator = first._regrouped()
        variance = square(value).mul_(relative)
        if numerator is not None:
            variance.addcmul_(numerator, inverse)
        if not halves and second.variance is None:
            second = replace(second, variance=inverse, shared=second.value.numel() == 1)
        return first._rounded_result(second, value, variance)

    def __rtruediv__(self, other: Any) -> Estimate:
        return self.operand(other) / self

    __radd__ = __add__
    __rmul__ = __mul__

    def through(self, function: Callable[[Tensor], Tensor], rounds_argument: bool = False) -> Estimate:
        """The error that an elementwise function hands on from its argument, without any of its own."""
        value = function(self.wide)

        def handed_on(argument: Tensor, result: Tensor, variance: Tensor | None = None) -> Tensor:
            if rounds_argument:
                own = square(argument, self.precision.unit)
                variance = own if variance is None else torch.maximum(variance, own)
            assert variance is not None
            return response(function, argument, variance, result)

        if self.variance is None and not rounds_argument:
            return Estimate(self.precision, value, shared=self.shared)
        variances = [] if self.variance is None else [self.variance]
        return Estimate(self.precision, value, in_blocks(handed_on, self.wide, value, *variances), shared=self.shared)

    def _regrouped(self) -> Tensor | None:
        """The variance of a sum `a + b`, with room for a kernel that regroups it with the next operation.

        It may compute `a + (b + c)` or `a * c + b * c`, and then rounds terms that would have cancelled.
        """
        if self.addends is None:
            return self.variance
        first, second = self.addends
        cancelled = (first * second.conj()).real.nan_to_num_(0.0, 0.0, 0.0).clamp_max_(0)
        return total(self.variance, cancelled.mul_(-(self.precision.unit**2)))

    def _rounded_result(self, other: Estimate, value: Tensor, variance: Tensor | None) -> Estimate:
        seen, shared = self.precision.seen, self.shared or other.shared
        for operand in (self, other):
            count = operand.value.numel()
            if operand.variance is not None and count < value.numel():
                shared = seen.leans = True
                if operand.value.dim():  # A rounded constant is not counted, as the bias limit has room for one.
                    seen.shared_draws = min(seen.shared_draws, count)
        own = rounding(value, self.precision)
        return Estimate(self.precision, value, own if variance is None else own.add_(variance), shared=shared)

    def _whole_result(self, other: Estimate, value: Tensor, function: Callable[..., Tensor]) -> Estimate | None:
        """The result if both operands are small whole numbers, as masks and counts are. No kernel rounds those."""
        if not (self.is_whole() and other.is_whole() and fits(value, self.precision)):
            return None
        if self.variance is None and other.variance is None:
            return Estimate(self.precision, value)
        corners = [function(a, b) for a in self.span or [self.wide] for b in other.span or [other.wide]]
        return spanning(self.precision, value, corners, total(self.variance, other.variance))

    def is_whole(self) -> bool:
        if self.variance is not None and self.span is None:
            return False
        if not self.value.is_floating_point():
            return not self.value.is_complex()
        return all(torch.equal(part, part.round()) for part in (sample(self.wide, 16), self.wide))

    def _is_held(self) -> bool:
        """Whether the working precision holds these values, going by a sample."""
        if roundoff(self.value.dtype) >= self.precision.unit:
            return True
        if roundoff(self.value.dtype) == FLOAT32 and self.value.dim():  # A float32 operand may not be cut to 16 bits.
            return True
        values = widen(sample(self.value, 32))
        parts = torch.view_as_real(values.resolve_conj()).flatten() if values.is_complex() else values
        return all(
            not math.isfinite(x)
            or (math.frexp(x)[0] / self.precision.unit) % 1 == 0
            or (x % 1 == 0 and abs(x) <= self.precision.counts_to)
            for x in parts.tolist()
        )


def fits(whole: Tensor, precision: Precision) -> bool:
    """Whether the working precision holds all of these whole numbers exactly."""
    return greatest(whole.abs()) <= precision.largest_whole


def spanning(precision: Precision, value: Tensor, corners: list[Tensor], variance: Tensor | None) -> Estimate:
    """The estimate of a value that changes in steps, and may be any of `corners` or lie between them.

    `variance` is read only to see which elements are unspecified.
    """
    low = high = widen(value)
    for corner in corners:
        low, high = smaller(low, widen(corner)), larger(high, widen(corner))
    # Jumps are rare but large. Counting half a jump as one sigma leaves room for several of them in a later sum.
    jumps = square(high - low, 0.5)
    return Estimate(precision, value, jumps if variance is None else jumps + variance * 0, (low, high))


def extremes(estimate: Estimate) -> tuple[Tensor, Tensor]:
    """The least and greatest real values that an honest kernel may have. Infinite where it may have any."""
    value = estimate.wide.real
    if estimate.variance is None:
        return value, value
    reach = root(estimate.variance).mul_(REACH).nan_to_num_(math.inf, math.inf)
    if estimate.span is None:
        return value - reach, value + reach
    endless = torch.where(reach.isinf(), reach, 0.0)
    return estimate.span[0] - endless, estimate.span[1] + endless


def square(value: Tensor, scale: float = 1.0) -> Tensor:
    """(scale * |value|) ** 2, but 0 at NaN and infinity, which carry no error."""
    size = value.abs() if value.is_complex() else value
    return (size * size if scale == 1 else torch.addcmul(_ZERO, size, size, value=scale**2)).nan_to_num_(0.0, 0.0, 0.0)


def total(first: Tensor | None, second: Tensor | None) -> Any:
    """Adds two variances, where None stands for an exact value."""
    return first if second is None else second if first is None else first + second


def sample(tensor: Tensor, count: int) -> Tensor:
    """About `count` elements, spread evenly."""
    if tensor.is_contiguous() or tensor.numel() <= count:
        return tensor.reshape(-1)[:: tensor.numel() // count | 1]
    return tensor.take(torch.arange(0, tensor.numel(), tensor.numel() // count | 1))


def rounding(value: Tensor, precision: Precision, times: float = 1.0) -> Tensor:
    """The variance of rounding an intermediate."""
    variance = square(value, precision.unit * times)
    if precision.unit == FLOAT16 and value.dim() and value.numel():
        # A row's small elements may be rounded to float16's subnormal numbers. A row that is tiny throughout gets
        # no such room, because a sound kernel scales it or works in float32.
        floor = variance.mean(-1, keepdim=True).clamp_max_(2.0**-50 * times**2)
        variance = variance.add_(floor) if least(variance) > 0 else variance.addcmul_(variance.sign(), floor)
    elif precision.unit < FLOAT32:  # In float64 the variance can underflow to 0, which would mean exact.
        variance.add_(value.abs().nan_to_num_(0.0, 0.0).sign_(), alpha=1e-305)
    elif value.numel() and 0 < greatest(sample(variance, 16)) < UNDERFLOW * 2.0**40:
        variance.add_(variance.sign(), alpha=UNDERFLOW * times**2)
    return variance


def response(function: Callable[[Tensor], Tensor], argument: Tensor, variance: Tensor, value: Tensor) -> Tensor:
    """The variance of `function` from that of one argument, by differences over the whole permitted error."""
    reach = root(variance).mul_(REACH)
    # A step too small for float64 to resolve is taken longer, and its effect scaled back.
    step = torch.maximum(reach, argument.abs().mul_(2.0**-40)).nan_to_num_(0.0, 0.0)
    change = larger((function(argument + step) - value).abs(), (function(argument - step) - value).abs())
    change = change.mul_((reach / step).nan_to_num_(0.0, 0.0))
    change = torch.addcmul(_ZERO, change, change, value=REACH**-2).nan_to_num_(0.0, _ILL_CONDITIONED)
    if not surely_finite(value):
        change.mul_(value.isfinite())
    return change if surely_finite(variance) else change.add_(variance * 0)

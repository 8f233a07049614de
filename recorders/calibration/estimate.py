"""A tensor's true value with the variance of an honest kernel's error, and the arithmetic that carries both."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from goldenstore.recorders.calibration.precision import FLOAT16, REACH, Precision, widen

UNSPECIFIED = math.inf
"""The variance of an element that may hold anything. NaN means the same, so that it survives a product with 0."""

_ILL_CONDITIONED = 1e200
"""The variance of an element that may hold any number."""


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

    def constant(self, number: Any) -> Estimate:
        """A Python number, which a kernel may round to the working precision."""
        if isinstance(number, Estimate):
            return number
        if isinstance(number, Tensor):
            return Estimate(self.precision, number)
        value = torch.tensor(number, dtype=torch.complex128 if isinstance(number, complex) else torch.float64)
        if not isinstance(number, complex) and (math.frexp(number)[0] / self.precision.unit) % 1 == 0:
            return Estimate(self.precision, value)
        if not math.isfinite(abs(number)):
            return Estimate(self.precision, value)
        self.precision.seen.leans = True
        return Estimate(self.precision, value, square(value, self.precision.unit), shared=True)

    def __neg__(self) -> Estimate:
        span = None if self.span is None else (-self.span[1], -self.span[0])
        return replace(self, value=-self.wide, span=span, origin=None)

    def __add__(self, other: Any) -> Estimate:
        other = self.constant(other)
        variance = total(self._regrouped(), other._regrouped())
        result = self._result(other, self.wide + other.wide, variance, torch.add)
        if result.variance is not None and result.span is None:
            result.addends = (self.wide, other.wide)
        return result

    def __sub__(self, other: Any) -> Estimate:
        return self + -self.constant(other)

    def __rsub__(self, other: Any) -> Estimate:
        return -self + other

    def __mul__(self, other: Any) -> Estimate:
        if isinstance(other, int | float) and other == 1:
            return self
        other = self.constant(other)
        first, second = self._regrouped(), other._regrouped()
        variance = None if first is None else first * total(other.squared, second)
        variance = total(variance, None if second is None else second * self.squared)
        return self._result(other, self.wide * other.wide, variance, torch.mul)

    def __truediv__(self, other: Any) -> Estimate:
        other = self.constant(other)
        value, inverse = self.wide / other.wide, square(other.wide.reciprocal())
        # The divisor's reciprocal may be rounded too.
        relative = self.precision.unit**2 + torch.zeros_like(inverse)
        if other.variance is not None:
            spread = other.variance * inverse
            relative = relative + spread / (1 - REACH * spread.sqrt()).clamp_min(1e-3) ** 2
        numerator = self._regrouped()
        variance = total(square(value) * relative, None if numerator is None else numerator * inverse)
        self.precision.seen.leans |= other.value.numel() < value.numel()
        result = self._result(other, value, variance)
        result.shared |= other.value.numel() < value.numel()
        return result

    def __rtruediv__(self, other: Any) -> Estimate:
        return self.constant(other) / self

    __radd__ = __add__
    __rmul__ = __mul__

    def through(self, function: Callable[[Tensor], Tensor], rounds_argument: bool = False) -> Estimate:
        """The error that a function hands on from its argument, without any of its own."""
        value, variance = function(self.wide), self.variance
        if rounds_argument:
            own = square(self.wide, self.precision.unit)
            variance = own if variance is None else torch.maximum(variance, own)
        if variance is not None:
            variance = response(function, self.wide, variance, value)
        return Estimate(self.precision, value, variance, shared=self.shared)

    def _regrouped(self) -> Tensor | None:
        """(a + b) + c may be a + (b + c), and (a + b) * c may be a * c + b * c, where a and b do not cancel first."""
        if self.addends is None:
            return self.variance
        first, second = self.addends
        cancelled = (first * second.conj()).real.nan_to_num(0.0, 0.0, 0.0).clamp_max(0)
        return total(self.variance, cancelled.mul_(-(self.precision.unit**2)))

    def _result(
        self, other: Estimate, value: Tensor, variance: Tensor | None, exact: Callable[..., Tensor] | None = None
    ) -> Estimate:
        precision, shared = self.precision, self.shared or other.shared
        precision.seen.computed = True
        for operand in (self, other):
            if operand.variance is not None and operand.value.numel() < value.numel():
                shared = precision.seen.leans = True
                if operand.value.dim() or not operand.shared:
                    precision.seen.shared_draws = min(precision.seen.shared_draws, operand.value.numel())
        if exact is not None and self._is_whole() and other._is_whole() and _are_small(value, precision):
            # Masks, counts and quantised values: no kernel rounds these.
            if variance is None:
                return Estimate(precision, value)
            corners = [exact(a, b) for a in self.span or [self.wide] for b in other.span or [other.wide]]
            return spanning(precision, value, corners, variance)
        return Estimate(precision, value, total(variance, rounding(value, precision)), shared=shared)

    def _is_whole(self) -> bool:
        if self.value.is_complex() or (self.variance is not None and self.span is None):
            return False
        return all(bool((part == part.round()).all()) for part in (sample(self.wide, 16), self.wide))


def _are_small(value: Tensor, precision: Precision) -> bool:
    return bool((value.abs() <= 1 / precision.unit).all())


def spanning(precision: Precision, value: Tensor, corners: list[Tensor], variance: Tensor | None) -> Estimate:
    """A value that jumps. `variance` only tells where it is unspecified."""
    low = high = widen(value)
    for corner in corners:
        low, high = torch.fmin(low, widen(corner)), torch.fmax(high, widen(corner))
    # Jumps are rare and large, so half of one counts as a sigma: several in one sum are then allowed for.
    jumps = square(high - low, 0.5)
    return Estimate(precision, value, jumps if variance is None else jumps + variance * 0, (low, high))


def square(value: Tensor, scale: float = 1.0) -> Tensor:
    """(scale * |value|) ** 2, but 0 at NaN and infinity, which carry no error."""
    size = value.abs() if value.is_complex() else value
    return (size * size if scale == 1 else (size * scale).square_()).nan_to_num_(0.0, 0.0, 0.0)


def total(first: Tensor | None, second: Tensor | None) -> Any:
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
        # The small ones of a row may be subnormal. A row that is tiny throughout must be scaled, not flushed.
        variance += variance.mean(-1, keepdim=True).clamp_max_(2.0**-50) * (variance > 0)
    return variance


def response(function: Callable[[Tensor], Tensor], argument: Tensor, variance: Tensor, value: Tensor) -> Tensor:
    """The variance of `function` from that of one argument, by differences over the whole permitted error."""
    reach = variance.sqrt().mul_(REACH)
    # A step too small for float64 to resolve is taken longer, and its effect scaled back.
    step = torch.maximum(reach, square(argument, 2.0**-40).sqrt_() * (reach > 0)).nan_to_num_(0.0, 0.0)
    change = torch.fmax((function(argument + step) - value).abs(), (function(argument - step) - value).abs())
    change = change.mul_((reach / (REACH * step)).nan_to_num_(0.0, 0.0)).square_()
    return change.nan_to_num_(0.0, _ILL_CONDITIONED).mul_(value.isfinite()).add_(variance * 0)

"""The error of elementwise operators: library functions, comparisons, roundings and thresholds."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import TracedCall, names, widened
from goldenstore.recorders.calibration.estimate import (
    UNSPECIFIED,
    Estimate,
    extremes,
    response,
    rounding,
    sample,
    spanning,
    square,
    total,
)
from goldenstore.recorders.calibration.passes import surely_finite
from goldenstore.recorders.calibration.precision import FLOAT32, Precision, is_continuous, is_inexact
from goldenstore.verdict.floats import widen

STEPS = frozenset({"ceil", "floor", "heaviside", "round", "sign", "trunc"})
JUMPS = names("""
    copysign frac hardshrink hardshrink_backward hardtanh_backward softshrink_backward threshold threshold_backward
    """)
UNROUNDED = STEPS | JUMPS
UNROUNDED |= names("""
    _conj_physical abs clamp clamp_max clamp_min complex conj_physical fmax fmin frexp hardtanh maximum minimum
    nan_to_num neg nextafter relu sgn
    """)
"""Given exact operands, these have one right answer, which is the one in their own dtype."""

_TAKE_ARGUMENT_AS_IT_IS = names("cos log log10 log2 log1p reciprocal rsqrt sin sqrt tan leaky_relu leaky_relu_backward")
_RELATIVE = names("""
    abs cosh deg2rad exp exp2 expm1 hypot ldexp leaky_relu leaky_relu_backward log1p pow rad2deg reciprocal rsqrt sgn
    sigmoid_backward softshrink sqrt tanh_backward
    """)
"""No sound formula for these subtracts nearly equal numbers."""
_THRESHOLDS = {
    **dict.fromkeys(("hardshrink", "hardshrink_backward", "softshrink_backward"), ("lambd",)),
    **dict.fromkeys(("logit", "logit_backward"), ("eps",)),
    **dict.fromkeys(("softplus", "softplus_backward", "threshold", "threshold_backward"), ("threshold",)),
    "hardtanh_backward": ("min_val", "max_val"),
}
"""The numbers at which an operator changes from one formula to another."""
_COMPARISONS = frozenset({"eq", "ge", "gt", "le", "lt", "ne"})


def approximation(value: Tensor, precision: Precision, floor: float = 0.0) -> Tensor:
    """The variance of a library function's own error.

    Formulas such as tanh(x) = 2 sigmoid(2x) - 1 lose digits near a zero of the function. `floor` is the roundoff in
    which they are allowed to, as long as the results are of ordinary size on the whole.
    """
    precision.seen.leans = True
    variance = rounding(value, precision, 1.5 if precision.unit > FLOAT32 else 5.0)
    if floor and value.numel():
        sizes = sample(value, 1024).abs()
        sizes = sizes[sizes.isfinite() & (sizes > 0)]
        if len(sizes):
            level = floor * (1.5 if floor > FLOAT32 else 4.0)
            lost = (level * min(1.0, 8 * float(sizes.median()))) ** 2
            variance += lost if surely_finite(value) else lost * value.isfinite().double()
    return variance


def elementary(function: Callable[[Tensor], Tensor], x: Estimate, floor: float | None = None) -> Estimate:
    """Applies a library function such as `torch.exp` inside a formula, with the error that its operator has."""
    name = function.__name__
    result = x.through(function, rounds_argument=name not in _TAKE_ARGUMENT_AS_IT_IS)
    if floor is None:
        floor = 0.0 if name in _RELATIVE else x.precision.accumulator
    own = approximation(result.value, x.precision, floor)
    result.variance = own if result.variance is None else own.add_(result.variance)
    return result


def pointwise(call: TracedCall) -> list[Estimate]:
    own = call.own[0]
    complex_operands = any(x.value.is_complex() for x in call.operands())
    unrounded = call.name in UNROUNDED and not (complex_operands and call.name in ("abs", "sgn"))
    if not is_continuous(own.dtype) or (unrounded and call.name in STEPS):
        return call.as_given() if call.is_exact() else [_stepped(call)]
    if unrounded and call.is_exact():
        jumps = _across_thresholds(call, own)
        return call.as_given() if jumps is None else [Estimate(call.precision, widen(own), jumps)]
    if call.name == "nan_to_num":
        limits = torch.finfo(own.dtype)
        call.given |= {"posinf": call.get("posinf", limits.max), "neginf": call.get("neginf", limits.min)}
    if unrounded and all(x.is_whole() for x in call.operands()):
        return [_stepped(call)]
    values = [widen(x) for x in call.run()]
    results = []
    for place, value in enumerate(values):
        variance = _handed_on(call, place, value, rounds=not unrounded and call.name not in _TAKE_ARGUMENT_AS_IT_IS)
        if unrounded:
            # A bound that was given as a Python number is rounded as the dtype says.
            value = torch.where(variance == 0, widen(value.to(call.own[place].dtype)), value)
            variance = variance * 4 if call.name in JUMPS else variance
        else:
            floor = 0.0 if call.name in _RELATIVE else call.precision.accumulator
            variance = total(variance, approximation(value, call.precision, floor))
            if call.name == "pow":  # As exp(y log x).
                variance = variance + square(value * value.abs().log(), call.precision.unit)
        variance = total(variance, _across_thresholds(call, value))
        results.append(Estimate(call.precision, value, variance, shared=any(x.shared for x in call.operands())))
    return results


def _across_thresholds(call: TracedCall, value: Tensor) -> Tensor | None:
    """A kernel may hold a threshold in its operands' dtype or in float32, and an element may lie between the two.

    torch's own CPU kernels do the one for `hardshrink` and the other for `threshold`.
    """
    given = {name: call[name] for name in _THRESHOLDS.get(call.name, ()) if call[name] is not None}
    if all(torch.tensor(x, dtype=torch.float64).to(call.own[0].dtype).item() == x for x in given.values()):
        return None
    jumps = torch.zeros(value.shape, dtype=torch.float64)
    for dtype in {call.own[0].dtype, torch.promote_types(call.own[0].dtype, torch.float32)}:
        held = {name: torch.tensor(x, dtype=torch.float64).to(dtype) for name, x in given.items()}
        other = call.run(**{name: x.item() for name, x in held.items()})[0]
        if "eps" in held:  # The upper threshold, 1 - eps, is rounded by itself.
            other = torch.where(call["self"].wide > 0.5, call.run(eps=1 - (1 - held["eps"]).item())[0], other)
        if call.name in UNROUNDED:
            other, value = other.to(call.own[0].dtype), value.to(call.own[0].dtype)
        jumps = torch.maximum(jumps, square(widen(other) - widen(value)))
    if not jumps.any():
        return None
    # These elements all jump the same way. A gradient's jumps differ in size, so its limits on the mean and RMS error
    # take them for independent, and they need more room each.
    call.precision.seen.leans = True
    return jumps * (1.5 if call.name.endswith("backward") else 0.5) ** 2


def _handed_on(call: TracedCall, place: int, value: Tensor, rounds: bool) -> Tensor:
    result = torch.zeros((), dtype=torch.float64)
    for operand in call.operands():
        variance = operand.variance
        if not is_inexact(operand.value.dtype):
            if variance is not None:
                ends = [call.run_with([operand], [_like(x, operand)])[place] for x in extremes(operand)]
                result = result + square(ends[1] - ends[0], 0.5) + variance * 0
            continue
        if rounds:
            own = square(operand.wide, call.precision.unit)
            variance = own if variance is None else torch.maximum(variance, own)
        if variance is None:
            continue

        def function(argument: Tensor, operand: Estimate = operand) -> Tensor:
            return call.run_with([operand], [argument])[place]

        result = result + response(function, operand.wide, variance, value)
        if operand.value.is_complex():
            result = result + response(lambda turned: function(turned * 1j), operand.wide * -1j, variance, value)
    return result.expand(value.shape)


def _like(bound: Tensor, operand: Estimate) -> Tensor:
    if is_inexact(operand.value.dtype):
        return bound.to(operand.wide.dtype)
    assert operand.variance is not None
    doubtful = (operand.variance > 0) & bound.isfinite()
    return torch.where(doubtful, bound.nan_to_num(0, 0, 0).round().to(operand.value.dtype), operand.value)


def _stepped(call: TracedCall) -> Estimate:
    """For an integer or boolean result: the range of its values as each operand goes to either of its extremes."""
    doubtful = [x for x in call.operands() if x.variance is not None]
    value = call.run()[0]
    ends = [[_like(bound, x) for bound in extremes(x)] for x in doubtful]
    corners = [call.run_with(doubtful, list(corner))[0] for corner in itertools.product(*ends)]
    variance = sum(x.variance for x in doubtful if x.variance is not None)
    assert isinstance(variance, Tensor)
    if call.name in _COMPARISONS:
        first = call["self"]
        second = first.operand(call["other"])
        (low, high), (other_low, other_high) = extremes(first), extremes(second)
        corners.append(value ^ ((low < other_high) & (other_low < high) & (call.name in ("eq", "ne"))))
        if len(doubtful) == 2:  # Operands equal to the last bit are one quantity, such as a row's maximum.
            corners = [torch.where(widened(first) == widened(second), value, corner) for corner in corners]
    elif value.dtype != torch.bool and call.name.startswith(("bitwise", "__", "remainder", "fmod")):
        variance = torch.where(variance != 0, UNSPECIFIED, variance)
    elif call.name == "abs":
        low, high = extremes(call["self"])
        corners.append(value * ~((low < 0) & (high > 0)))
    return spanning(call.precision, value, corners, variance)

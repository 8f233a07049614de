"""Error formulas for elementwise arithmetic."""

from typing import Any

import torch

from goldenstore.recorders.calibration.call import TracedCall
from goldenstore.recorders.calibration.estimate import Estimate, extremes, spanning, square, total
from goldenstore.recorders.calibration.operators.formulas.table import formula
from goldenstore.recorders.calibration.operators.pointwise import elementary, pointwise
from goldenstore.verdict.floats import widen


def _pair(call: TracedCall) -> tuple[Estimate, Any]:
    """Either operand of a binary operator may be a Python number."""
    first = call["self"]
    return first if isinstance(first, Estimate) else Estimate(call.precision, call.own[0]).operand(first), call["other"]


@formula("add", "sub", "rsub", checked=False)
def _add(call: TracedCall) -> Estimate:
    first, second = _pair(call)
    if call.name == "rsub":
        return -(first * call["alpha"]) + second
    second = second if call["alpha"] == 1 else first.operand(second) * call["alpha"]
    return first + second if call.name == "add" else first - second


@formula("mul", checked=False)
def _mul(call: TracedCall) -> Estimate:
    first, second = _pair(call)
    return first * second


@formula("div", "floor_divide", checked=False)
def _div(call: TracedCall) -> Any:
    first, second = _pair(call)
    mode = "floor" if call.name == "floor_divide" else call.get("rounding_mode")
    if mode is None:
        return first / second
    if call.is_exact() and first.is_whole() and first.operand(second).is_whole():
        return call.as_given()
    quotient = first / second
    corners = [getattr(torch, mode)(end) for end in extremes(quotient)]
    return spanning(call.precision, call.run()[0], corners, quotient.variance).rounded_past_whole()


@formula("remainder", "fmod", checked=False)
def _remainder(call: TracedCall) -> Any:
    first, second = _pair(call)
    if call.is_exact() and first.is_whole() and first.operand(second).is_whole():
        return call.as_given()
    result = pointwise(call)[0]
    times = square(first.wide - result.wide) * (first.operand(second).variance is not None)
    result.variance = total(result.variance, (first.squared + times) * call.precision.unit**2)
    return result


@formula("round", checked=False)
def _round(call: TracedCall) -> Any:
    if not call.get("decimals"):
        return pointwise(call)
    scaled = (call["self"] * 10.0 ** call["decimals"]).rounded()
    whole = spanning(call.precision, scaled.wide.round(), [end.round() for end in extremes(scaled)], scaled.variance)
    return whole / 10.0 ** call["decimals"]


@formula("pow", checked=False)
def _pow(call: TracedCall) -> Any:
    base, exponent = call["self"], call["exponent"]
    if isinstance(exponent, Estimate) or exponent not in (2, 3, 0.5, -0.5, -1) or base.value.is_complex():
        return pointwise(call)
    if exponent in (2, 3):
        return squared(base) if exponent == 2 else squared(base) * base
    return elementary({0.5: torch.sqrt, -0.5: torch.rsqrt, -1: torch.reciprocal}[exponent], base)


def squared(x: Estimate) -> Estimate:
    """|x|**2, in which both factors have the same error."""
    if x.value.is_complex():
        x = Estimate(x.precision, x.wide.abs(), x.variance, shared=x.shared)
    result = x * x
    if x.variance is not None and result.span is None:
        result.variance = total(result.variance, 2 * x.variance * x.squared)
    return result


@formula("addcmul", "addcdiv")
def _addc(call: TracedCall) -> Estimate:
    first, second = call["tensor1"], call["tensor2"]
    return call["self"] + (first * second if call.name == "addcmul" else first / second) * call["value"]


@formula("lerp")
def _lerp(call: TracedCall) -> Estimate:
    start, end, weight = call["self"], call["end"], call["self"].operand(call["weight"])
    result, other = start + (end - start) * weight, start * (1 - weight) + end * weight
    result.variance = total(result.variance, other.variance)
    return result


@formula("arange", "linspace", checked=False)
def _ramp(call: TracedCall) -> Any:
    ramp = Estimate(
        call.precision, widen(call.run(dtype=torch.float64)[0] if "out" not in call.given else call.run()[0])
    )
    if ramp.is_whole() and call.name == "arange":
        return call.as_given()
    ends = ramp.squared[:1] + (ramp.squared[-1:] if call.name == "linspace" else 0)
    return Estimate(call.precision, ramp.wide, (2 * ramp.squared + ends) * call.precision.unit**2)

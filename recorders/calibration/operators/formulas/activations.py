"""Error formulas for activations and their gradients."""

import math

import torch

from goldenstore.recorders.calibration.call import TracedCall
from goldenstore.recorders.calibration.estimate import Estimate, total
from goldenstore.recorders.calibration.operators.formulas.arithmetic import squared
from goldenstore.recorders.calibration.operators.formulas.table import formula
from goldenstore.recorders.calibration.operators.pointwise import approximation, elementary, pointwise


def _gelu_argument(x: Estimate) -> Estimate:
    return (x + squared(x) * x * 0.044715) * math.sqrt(2 / math.pi)


def _twice_gelu_gate(x: Estimate, approximate: str) -> Estimate:
    if approximate == "tanh":
        return 1 + elementary(torch.tanh, _gelu_argument(x))
    return 1 + elementary(torch.erf, x * math.sqrt(0.5))


def _half(x: Estimate) -> Estimate:
    return Estimate(x.precision, x.wide / 2, None if x.variance is None else x.variance / 4, shared=x.shared)


formula("gelu")(lambda call: _half(call["self"] * _twice_gelu_gate(call["self"], call["approximate"])))


@formula("gelu_backward")
def _gelu_backward(call: TracedCall) -> Estimate:
    x = call["self"]
    if call["approximate"] == "tanh":
        slope = (1 + squared(x) * (3 * 0.044715)) * math.sqrt(2 / math.pi)
        density = _half(1 - squared(elementary(torch.tanh, _gelu_argument(x)))) * slope
    else:
        density = elementary(torch.exp, -_half(squared(x))) * (1 / math.sqrt(2 * math.pi))
    return call["grad_output"] * (_half(_twice_gelu_gate(x, call["approximate"])) + x * density)


formula("silu")(lambda call: call["self"] * elementary(torch.sigmoid, call["self"]))


@formula("silu_backward")
def _silu_backward(call: TracedCall) -> Estimate:
    x = call["self"]
    gate = elementary(torch.sigmoid, x)
    return call["grad_output"] * gate * (1 + x * (1 - gate))


@formula("glu")
def _glu(call: TracedCall) -> Estimate:
    first, second = (call["self"].moved(lambda x, half=half: x.chunk(2, call["dim"])[half]) for half in (0, 1))
    return first * elementary(torch.sigmoid, second)


@formula("elu", "celu", "softplus", "mish", "hardsigmoid", "hardswish", "logaddexp", checked=False)
def _with_cancellation(call: TracedCall) -> Estimate:
    """Their textbook formulas add or subtract 1, such as log(1 + exp(x)), in the working precision."""
    result = pointwise(call)[0]
    floor = approximation(result.value, call.precision, call.precision.unit)
    if call.name in ("mish", "hardswish"):
        floor = floor * call["self"].squared.clamp_min(1)
    result.variance = total(result.variance, floor)
    return result


@formula("log_sigmoid_forward", checked=False)
def _log_sigmoid(call: TracedCall) -> list[Estimate]:
    saved = elementary(torch.exp, call["self"].through(lambda x: -x.abs()))
    return [elementary(torch.nn.functional.logsigmoid, call["self"], call.precision.unit), saved]

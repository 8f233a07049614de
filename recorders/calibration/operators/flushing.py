"""How operators compute on a chip whose Exp, Ln, Sqrt and Div flush subnormal operands and results to zero.

Each operator that needs those instructions is written out with them. Any other operator, such as an addition or a copy,
keeps its subnormal numbers on every chip.
"""

import math
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import TracedCall, names
from goldenstore.recorders.calibration.estimate import Estimate
from goldenstore.recorders.calibration.passes import least, surely_finite
from goldenstore.recorders.calibration.precision import FLOAT16, FLOAT32, Precision, working_limits
from goldenstore.verdict.calibrated.flushing import flush
from goldenstore.verdict.elements import BLOCK

Division = Literal["as written", "by reciprocal", "regrouped"]
"""How a kernel divides. It may follow the reference, multiply by a reciprocal where the reference divides, or divide
where the reference multiplies by a reciprocal, as in `x / (1 + exp(-x))` for `x * sigmoid(x)`."""

_RECIPROCALS = names("reciprocal rsqrt sigmoid")
_NORMS = names("native_group_norm native_layer_norm")
_TAKE_ROOT_OF_SUM = names("hypot linalg_vector_norm std")
_GATES = names("gelu glu silu")
_SUM_EXPONENTIALS = names("_log_softmax logsumexp")
_DIVIDE = names("_safe_softmax _softmax addcdiv div")


class Flushing:
    """Gives the results of each call in one run on such a chip. It serves as `Precision.simulation`."""

    def __init__(self, division: Division) -> None:
        self._division = division
        self._reciprocals: list[Tensor] = []
        """The latest results of the operators in `_RECIPROCALS`, which show that a later product is a division."""
        self._tiny = 0.0

    def __call__(self, call: TracedCall) -> list[Tensor]:
        results = call.run()
        if not _may_flush(call):
            return results
        self._tiny = working_limits(call.precision).tiny
        if call.name in _NORMS:
            return self._norm(call, *results)
        if call.name in _FORMULAS:
            results[0] = _FORMULAS[call.name](self, call, results[0])
        if call.name in _RECIPROCALS:
            self._reciprocals = [*self._reciprocals[-3:], results[0]]
        return results

    def _flush(self, x: Any) -> Tensor:
        """Flushes a tensor, an estimate or a Python number."""
        return flush(x.wide if isinstance(x, Estimate) else torch.as_tensor(x, dtype=torch.float64), self._tiny)

    def _divide(self, numerator: Tensor, divisor: Any) -> Tensor:
        if self._division == "by reciprocal":
            return numerator * self._flush(1 / self._flush(divisor))
        return self._flush(self._flush(numerator) / self._flush(divisor))

    def _result(self, call: TracedCall, true: Tensor) -> Tensor:
        return self._flush(true)

    def _operand_and_result(self, call: TracedCall, true: Tensor) -> Tensor:
        return self._flush(call.run(self._flush)[0])

    def _div(self, call: TracedCall, true: Tensor) -> Tensor:
        if call.get("rounding_mode") or not isinstance(call["self"], Estimate):
            return true
        return self._divide(call["self"].wide, call["other"])

    def _addcdiv(self, call: TracedCall, true: Tensor) -> Tensor:
        return call["self"].wide + self._divide(call["tensor1"].wide, call["tensor2"]) * call["value"]

    def _mul(self, call: TracedCall, true: Tensor) -> Tensor:
        operands = [x.wide for x in call.operands()]
        if self._division == "regrouped" and len(operands) == 2:
            for factor, other in (operands, operands[::-1]):
                if any(torch.equal(factor.flatten(), known.flatten()) for known in self._reciprocals):
                    return self._flush(self._flush(other) * factor)
        return true

    def _pow(self, call: TracedCall, true: Tensor) -> Tensor:
        """A whole power from 0 up is a product. Any other is a root, a quotient, or exp(y ln x)."""
        exponent = call["exponent"]
        is_product = isinstance(exponent, int | float) and exponent >= 0 and exponent % 1 == 0
        return true if is_product else self._operand_and_result(call, true)

    def _sigmoid(self, call: TracedCall, true: Tensor) -> Tensor:
        """A kernel that regroups never forms the sigmoid itself, unless it is so small that exp(-x) overflows."""
        return flush(true, self._tiny / 4 if self._division == "regrouped" else self._tiny)

    def _gated(self, call: TracedCall, true: Tensor) -> Tensor:
        """A product of `x` and a gate between 0 and 1, which comes from a division."""
        x = call["self"].wide.chunk(2, call["dim"])[0] if call.name == "glu" else call["self"].wide
        gated = x * self._sigmoid(call, true / x)
        if not surely_finite(gated):
            gated = torch.where(x == 0, true, gated)
        return self._flush(gated) if self._division == "regrouped" else gated

    def _exponentials(self, call: TracedCall) -> tuple[Tensor, Tensor, Tensor]:
        """exp(x - max), its sum, and the maximum."""
        x = call["self"].wide
        peak = x.amax(call["dim"], keepdim=True).nan_to_num(0.0, 0.0, 0.0)
        weights = self._flush((x - peak).exp_())
        return weights, weights.sum(call["dim"], keepdim=True), peak

    def _softmax(self, call: TracedCall, true: Tensor) -> Tensor:
        weights, total, _ = self._exponentials(call)
        flushed = self._divide(weights, total)
        return flushed if least(total) > 0 else torch.where(total > 0, flushed, true)

    def _log_sum_exp(self, call: TracedCall, true: Tensor) -> Tensor:
        _, total, peak = self._exponentials(call)
        logarithm = total.log() + peak
        return logarithm.view(true.shape) if call.name == "logsumexp" else call["self"].wide - logarithm

    def _root_of_sum(self, call: TracedCall, true: Tensor) -> Tensor:
        return flush(true, math.sqrt(self._tiny)) if call.get("ord", 2) == 2 else true

    def _norm(self, call: TracedCall, output: Tensor, mean: Tensor, scale: Tensor) -> list[Tensor]:
        """A layer or group norm, whose `scale` is the reciprocal square root of each row's variance plus epsilon."""
        x = call["input"].wide
        centred = x.reshape(mean.numel(), -1) - mean.reshape(-1, 1)
        root = self._flush(scale**-2).sqrt()
        normalised = self._divide(centred, root.reshape(-1, 1)).view(x.shape)
        trailing = [1] * (x.dim() - 2) if call.name == "native_group_norm" else []
        weight, bias = (
            default if call[name] is None else call[name].wide.reshape(*call[name].shape, *trailing)
            for name, default in (("weight", 1.0), ("bias", 0.0))
        )
        return [normalised * weight + bias, mean, 1 / root]


_FORMULAS: dict[str, Callable[[Flushing, TracedCall, Tensor], Tensor]] = {
    **dict.fromkeys(names("exp exp2"), Flushing._result),
    **dict.fromkeys(names("log log10 log2 reciprocal rsqrt sqrt"), Flushing._operand_and_result),
    **dict.fromkeys(_GATES, Flushing._gated),
    **dict.fromkeys(_SUM_EXPONENTIALS, Flushing._log_sum_exp),
    **dict.fromkeys(_TAKE_ROOT_OF_SUM, Flushing._root_of_sum),
    **dict.fromkeys(names("_safe_softmax _softmax"), Flushing._softmax),
    "addcdiv": Flushing._addcdiv,
    "div": Flushing._div,
    "mul": Flushing._mul,
    "pow": Flushing._pow,
    "sigmoid": Flushing._sigmoid,
}
"""Each takes the call and its true first result, and gives the flushed one."""


def note_subnormals(call: TracedCall, results: list[Estimate]) -> None:
    """Notes, during the ordinary analysis, the ways of dividing in which flushing may change this call's results.

    Only those ways are simulated afterwards, so a case that has no subnormal number here pays for nothing more.
    """
    seen, name = call.precision.seen, call.name
    seen.takes_reciprocal |= name in _RECIPROCALS
    if not (name in _FORMULAS or name in _NORMS) or (name == "mul" and not seen.takes_reciprocal):
        return
    ways: set[Division] = {"regrouped"} if name == "mul" else {"as written"}
    if name in _DIVIDE | _NORMS:
        ways.add("by reciprocal")
    elif name in _GATES:
        ways.add("regrouped")
    if not ways <= seen.flushed_divisions and _may_flush(call) and _meets_subnormals(call, results):
        seen.flushed_divisions |= ways


def _may_flush(call: TracedCall) -> bool:
    """Complex and float64 arithmetic are left out, since the documentation does not describe them."""
    tensors = [*call.own, *(x.value for x in call.operands())]
    return (
        call.precision.unit >= FLOAT32 and call.own[0].is_floating_point() and not any(map(torch.is_complex, tensors))
    )


def _meets_subnormals(call: TracedCall, results: list[Estimate]) -> bool:
    precision, name, result = call.precision, call.name, results[0].value
    tiny = working_limits(precision).tiny
    if name in _TAKE_ROOT_OF_SUM:
        return bool(((result > 0) & (result < math.sqrt(tiny))).any())
    if name in _SUM_EXPONENTIALS:  # Beside the largest term, which is 1, only float16's subnormals can add up to much.
        x = call["self"].value
        return precision.unit == FLOAT16 and bool(x.numel() and x.min() - x.max() < math.log(tiny))
    if name in _NORMS and (results[2].value > tiny**-0.5).any():
        return True
    if name in _GATES and (call["self"].value < math.log(tiny)).any():
        return True
    operands = [] if "softmax" in name or name.startswith("exp") else call.operands()
    return any(_has_subnormals(x, precision) for x in (result, *(operand.value for operand in operands)))


def _has_subnormals(values: Tensor, precision: Precision) -> bool:
    """Values too small even to be subnormal do not count, since they round to zero on every chip."""
    if not values.is_floating_point() or not values.numel():
        return False
    tiny = working_limits(precision).tiny

    def holds_one(part: Tensor) -> bool:
        sizes = (part if part.element_size() > 2 else part.float()).abs().numpy()
        return bool(((sizes < tiny) & (sizes > tiny * precision.unit / 4)).any())

    return any(map(holds_one, values.reshape(-1).split(BLOCK)))

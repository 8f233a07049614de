"""Judges an output from a chip whose Exp, Ln, Sqrt and Div flush subnormal numbers to zero.

Recording stores what flushing turns each affected element into. An element that is within tolerance of such a value is
moved to the same distance from the reference, and the output is then judged as any other. So flushing excuses those
values and no others, and the limits on the mean and on rows still apply.
"""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from goldenstore.errors import BundleError
from goldenstore.execution.tensors import load
from goldenstore.model.expectation import Budget, Exact, Interval, Value
from goldenstore.model.result import Finding
from goldenstore.verdict import Context
from goldenstore.verdict.calibrated.standard import CalibratedStandard, permitted_error, structure_finding

Inputs = Callable[[], Mapping[str, Tensor]]

_ONE_INSTRUCTION: dict[str, Callable[..., Tensor]] = {
    name: getattr(torch, name)
    for name in ("div", "divide", "exp", "log", "log10", "log2", "reciprocal", "rsqrt", "sqrt", "true_divide")
}
_ENDS_IN_INSTRUCTION = frozenset({"div", "divide", "exp", "exp2", "sigmoid", "softmax", "_softmax", "true_divide"})


def flush(values: Tensor, tiny: float) -> Tensor:
    """Replaces the values below `tiny`, which is the least normal number, with zeros of the same sign."""
    return values * values.abs().ge_(tiny)  # A product with ones and zeros is many times quicker than `where`.


def judge_flushed(
    failed: Finding, actual: Tensor, value: Value, context: Context, inputs: Inputs
) -> tuple[Finding, Tensor]:
    """Judges again an output that failed by IEEE arithmetic.

    Returns:
        The new finding, and the output with the effects of flushing undone, which is the one to diagnose.
    """
    rule = value.rule
    if not isinstance(rule, Budget | Exact | Interval) or rule.any_order is not None:
        return failed, actual
    if actual.is_complex() or structure_finding(actual, value):
        return failed, actual
    expected = load(value.expected, context.blobs)
    if rule.flushed is not None:
        mask, ways = load(rule.flushed.mask, context.blobs).bool(), load(rule.flushed.values, context.blobs)
        if mask.shape != actual.shape or ways.shape[1:] != (int(mask.sum()),):
            raise BundleError(f"the flushed values of {value.name} do not fit it; record the case again")
    elif found := _from_operator_name(expected, actual.dtype, context.op, inputs):
        mask, ways = found
    else:
        return failed, actual
    # torch cannot index every narrow dtype, and float64 holds all the values of each one but int64.
    restored = actual.detach().to(actual.dtype if actual.dtype == torch.int64 else torch.float64, copy=True)
    given, true = restored[mask].double(), expected.double()[mask]
    permitted = permitted_error(value, context)[mask].double()
    excused, errors = _nearest_errors(given, true, ways.double(), permitted)
    if not excused.any():
        return failed, actual
    restored[mask] = torch.where(excused, true + errors * isinstance(rule, Budget), given).to(restored.dtype)
    restored = restored.to(actual.dtype)
    finding = CalibratedStandard().judge(restored, value, context)
    finding.figures = {**finding.figures, "flushed": int(excused.sum())}
    return finding, restored


def _nearest_errors(given: Tensor, true: Tensor, ways: Tensor, permitted: Tensor) -> tuple[Tensor, Tensor]:
    """Which elements are better explained by a flushed value than by the true one, and their errors from that value."""
    errors = (given - true).nan_to_num(torch.inf)
    excused = torch.zeros(given.shape, dtype=torch.bool)
    for flushed in ways:
        same = (given == flushed) | (given.isnan() & flushed.isnan())
        # A flushed divisor can make a result much larger, and its rounding errors grow with it.
        growth = (flushed / true).abs().nan_to_num(1.0, 1.0).clamp_min(1)
        error = torch.where(same, 0.0, (given - flushed) / growth)
        better = (error.abs() <= permitted) & (error.abs() < errors.abs())
        excused, errors = excused | better, torch.where(better, error, errors)
    return excused, errors


def _from_operator_name(expected: Tensor, dtype: torch.dtype, op: str, inputs: Inputs) -> tuple[Tensor, Tensor] | None:
    """The mask and the flushed values for a bundle that stores none, as format 1 does not.

    Without the reference they can be worked out only for those torch operators that are, or end in, one instruction.
    """
    parts = op.split(".")
    name = (parts[3] if parts[:3] == ["torch", "ops", "aten"] and len(parts) > 3 else parts[-1]).removesuffix("_")
    if parts[0] not in ("torch", "Tensor") or dtype not in (torch.float16, torch.bfloat16, torch.float32):
        return None
    tiny, true = torch.finfo(dtype).tiny, expected.double()
    ways = [flush(true, tiny)] if name in _ENDS_IN_INSTRUCTION else []
    if name in _ONE_INSTRUCTION:
        ways += _with_flushed_operands(name, [x.double() for x in inputs().values()], true, tiny)
    if not ways:
        return None
    stacked = torch.stack(ways)
    mask = (stacked != true).any(0)
    return mask, stacked[:, mask]


def _with_flushed_operands(name: str, operands: list[Tensor], true: Tensor, tiny: float) -> list[Tensor]:
    """The result of one instruction on the case's first inputs, or nothing if those are not its operands."""
    function, count = _ONE_INSTRUCTION[name], 2 if "div" in name else 1
    operands = operands[:count]
    if count == 2 and len(operands) == 1 and operands[0].shape == true.shape:  # The divisor is a Python number.
        return [torch.where(operands[0].abs() < tiny, true * 0, true)]
    try:
        plain = function(*operands) if len(operands) == count else None
    except RuntimeError:  # The inputs do not broadcast together.
        return []
    if plain is None or plain.shape != true.shape:
        return []
    # This leaves out the other outputs of the case, such as gradients. A result past the dtype's range is infinite.
    if not (torch.isclose(plain, true, rtol=1e-2, atol=tiny, equal_nan=True) | true.isinf()).all():
        return []
    return [flush(function(*(flush(x, tiny) for x in operands)), tiny)]

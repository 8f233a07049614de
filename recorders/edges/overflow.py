"""Finds the variants whose answer an honest kernel would lose because an intermediate overflows.

Such a kernel may hold each intermediate in the output's dtype, or in float32 inside a float32 stage. Attention scores
of a million give ordinary outputs in exact arithmetic, but in float16 they become infinite and the outputs NaN. So the
reference is traced twice, once with intermediates that overflow, and the results are compared. An overflow that does no
harm, as in 1 / (1 + exp(1000)) or in a mask, is not held against a variant. Nor is one in a result itself.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import TracedCall, names, widened
from goldenstore.recorders.calibration.estimate import Estimate
from goldenstore.recorders.calibration.precision import (
    Observations,
    Precision,
    is_continuous,
    roundoff,
    working_limits,
    working_roundoff,
)
from goldenstore.recorders.edges import operands
from goldenstore.recorders.edges.variants import Outcome, Parent, Variant

HEADROOM = 16
"""Values must stay this factor below overflow, since a kernel may apply a scale later than the reference does."""


def headroom_of(parent: Parent, base: Variant, own: Outcome) -> float | None:
    """The headroom to ask of a parent's variants, which is no more than its own data leaves."""
    return next((room for room in (HEADROOM, 1) if not _changes_results(parent, base, own, room)), None)


def overflows(parent: Parent, variant: Variant) -> bool:
    """Whether an honest kernel could get the variant wrong because an intermediate overflows."""
    own = parent.outcome(variant)
    return own is not None and parent.headroom is not None and _changes_results(parent, variant, own, parent.headroom)


def _changes_results(parent: Parent, variant: Variant, own: Outcome, headroom: float) -> bool:
    """Whether the results change if intermediates within `headroom` of overflow become infinite.

    `own` is the variant's outcome in its own dtypes.
    """
    models, inputs = [*own.outputs, *own.gradients], [tensor.dtype for tensor in variant.tensors]
    unit = max((working_roundoff(model.dtype, inputs) for model in models), default=0.0)
    overflowing = _Overflowing(headroom)
    narrow = parent.simulated(variant, Precision(Observations(), unit, simulation=overflowing))
    if narrow is None:
        return _loses_finite_values(own, parent.outcome(variant, torch.float64))
    if not overflowing.happened:
        return False
    true = parent.simulated(variant, Precision(Observations(), unit, simulation=TracedCall.run)) or []
    return any(_differ(first, second) for first, second in zip(narrow, true, strict=False))


class _Overflowing:
    """Gives each call's results when its computed operands overflow. It serves as `Precision.simulation`."""

    def __init__(self, headroom: float) -> None:
        self._headroom = headroom
        self._head_size = 1
        """The length of the sums in the latest batched product, which attention's scores come from."""
        self.happened = False

    def __call__(self, call: TracedCall) -> list[Tensor]:
        if call.name == "_to_copy":  # An explicit cast overflows where its dtype does, in a float32 stage too.
            return [self._bounded(call.run()[0], torch.finfo(call.own[0].dtype).max)]
        largest, headroom = working_limits(call.precision).max, self._headroom
        if call.name == "bmm":
            self._head_size = call["self"].shape[-1]
        elif "softmax" in call.name and headroom > 1:
            # A reference may scale the queries first, where a kernel divides the scores by this root afterwards.
            headroom = max(headroom, self._head_size**0.5)

        def held(operand: Estimate) -> Tensor:
            is_computed = operand.variance is not None and is_continuous(operand.value.dtype)
            return self._bounded(operand.wide, largest / headroom) if is_computed else widened(operand)

        results = call.run(held)
        if call.name in _INSIDE and (_INSIDE[call.name](call).nan_to_num(0.0, 0.0, 0.0).abs() > largest).any():
            self.happened = True
            return [result * torch.nan for result in results]
        return results

    def _bounded(self, values: Tensor, largest: float) -> Tensor:
        beyond = (values.abs() > largest) & values.isfinite()
        if not beyond.any():
            return values
        self.happened = True
        return torch.where(beyond, values * torch.inf, values)


def _squared_deviations(call: TracedCall) -> Tensor:
    """A bound on the squares that a variance adds up, whichever axes it is taken over."""
    x = call.operands()[0].wide
    x = x[x.isfinite()]
    return (x - x.mean()).abs().square()


def _unscaled_product(call: TracedCall) -> Tensor:
    return call.run(alpha=1, beta=0)[0]


_INSIDE: dict[str, Callable[[TracedCall], Tensor]] = {
    **dict.fromkeys(
        names("_native_batch_norm_legit native_batch_norm native_group_norm native_layer_norm std std_mean"),
        _squared_deviations,
    ),
    **dict.fromkeys(names("addbmm addmm addmv baddbmm"), _unscaled_product),
    "addcmul": lambda call: call["tensor1"].wide * call["tensor2"].wide,
    "addcdiv": lambda call: call["tensor1"].wide / call["tensor2"].wide,
    "mse_loss": lambda call: (call["self"].wide - call["target"].wide).square(),
}
"""The largest intermediates of the operators that the tracer sees as one step. A running sum is not among them, since
an honest kernel keeps that in float32."""


def _differ(narrow: Estimate, true: Estimate) -> bool:
    """Whether two values of one result are more than a rounding apart in its dtype."""
    if narrow.shape != true.shape:
        return True
    first, second = (operands.widened(result.value.to(true.dtype)) for result in (narrow, true))
    unit = roundoff(true.dtype)
    step = torch.finfo(true.dtype).tiny * 2 * unit if unit else 0.0
    return not torch.allclose(first, second, rtol=2 * unit, atol=step, equal_nan=True)


def _loses_finite_values(own: Outcome, wide: Outcome | None) -> bool:
    """For a reference that cannot be traced: whether its own run has NaN or infinity where float64 has neither."""
    return wide is not None and any(
        bool((operands.widened(true.to(model.dtype)).isfinite() & ~operands.widened(model).isfinite()).any())
        for model, true in zip(own.outputs, wide.outputs, strict=False)
        if is_continuous(model.dtype) and model.shape == true.shape
    )

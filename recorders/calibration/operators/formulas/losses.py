"""Error formulas for loss functions."""

from goldenstore.recorders.calibration.call import TracedCall
from goldenstore.recorders.calibration.estimate import Estimate, total
from goldenstore.recorders.calibration.operators.formulas.arithmetic import squared
from goldenstore.recorders.calibration.operators.formulas.table import formula
from goldenstore.recorders.calibration.operators.pointwise import pointwise
from goldenstore.recorders.calibration.operators.sums import mean_over, sum_over

_MEAN = 1
"""torch's number for `reduction="mean"`; 0 is "none" and 2 is "sum"."""


def _reduced(losses: Estimate, reduction: int) -> Estimate:
    return losses if not reduction else mean_over(losses, None) if reduction == _MEAN else sum_over(losses, None)


formula("mse_loss")(lambda call: _reduced(squared(call["self"] - call["target"]), call["reduction"]))


@formula("smooth_l1_loss", "huber_loss", "soft_margin_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits")
def _loss(call: TracedCall) -> Estimate:
    losses = pointwise(call.changed(reduction=0))[0]
    if call.name.startswith(("binary", "soft")):
        sizes = call["self"].squared if call.name.endswith("logits") else 0
        weights = 1.0 if call.get("weight") is None else call["weight"].squared
        losses.variance = total(losses.variance, (1 + sizes + 0 * losses.squared) * weights * call.precision.unit**2)
    return _reduced(losses, call["reduction"])


@formula("nll_loss_forward", "nll_loss2d_forward")
def _nll_loss(call: TracedCall) -> list[Estimate]:
    x, target = call["self"], call["target"].value.long()
    kept = target != call["ignore_index"]
    axis, classes = min(x.value.dim() - 1, 1), target * kept
    losses = -x.moved(lambda plane: plane.gather(axis, classes.unsqueeze(axis)).squeeze(axis).where(kept, 0))
    weights = Estimate(call.precision, kept.double())
    if call["weight"] is not None:
        weights = call["weight"].moved(lambda plane: plane[classes] * kept)
        losses = losses * weights
    if not call["reduction"] and x.value.dim() > 1:
        return [losses, call.as_given()[1]]
    loss, weight = sum_over(losses, None), sum_over(weights, None)
    return [loss / weight if call["reduction"] == _MEAN else loss, weight]

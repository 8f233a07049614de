"""Error formulas for softmax, log-sum-exp and their gradients."""

from typing import Any

import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import TracedCall
from goldenstore.recorders.calibration.estimate import Estimate, square, total
from goldenstore.recorders.calibration.operators.formulas.table import formula
from goldenstore.recorders.calibration.operators.pointwise import elementary
from goldenstore.recorders.calibration.operators.sums import axes_of, sum_over
from goldenstore.recorders.calibration.passes import greatest


def _shifted_exp(x: Estimate, dims: Any) -> tuple[Estimate, Tensor]:
    """exp(x - max), and the maximum, whose own error cancels."""
    peak = x.wide.amax(axes_of(x, dims), keepdim=True).nan_to_num(0.0, 0.0, 0.0)
    # A kernel may scale x and the maximum by log2(e), in float32, before it subtracts them.
    variance = total(x.variance, square(x.wide, x.precision.accumulator))
    return elementary(torch.exp, Estimate(x.precision, x.wide - peak, variance, shared=x.shared)), peak


def _softmax(x: Estimate, dim: int) -> Estimate:
    weights, _ = _shifted_exp(x, dim)
    result = weights / sum_over(weights, dim)
    assert result.variance is not None
    if not greatest(result.variance) <= 0.25:
        result.variance = torch.where(result.variance.isfinite(), result.variance.clamp_max(0.25), result.variance)
    return result


def _log_sum_exp(x: Estimate, dims: Any) -> Estimate:
    weights, peak = _shifted_exp(x, dims)
    return elementary(torch.log, sum_over(weights, dims)) + peak


formula("_softmax", "_safe_softmax")(lambda call: _softmax(call["self"], call["dim"]))
formula("_log_softmax")(lambda call: call["self"] - _log_sum_exp(call["self"], call["dim"]))
formula("logsumexp")(lambda call: _log_sum_exp(call["self"], call["dim"]))


def _with_residue(gradient: Estimate, terms: Estimate, output: Estimate, dim: int) -> Estimate:
    """Autograd through x - max(x) hands the largest element the sum of its row, which is zero but for rounding."""
    residue = terms.squared.sum(dim, keepdim=True) + square(terms.wide.sum(dim, keepdim=True))
    largest = output.wide == output.wide.amax(dim, keepdim=True)
    gradient.variance = total(gradient.variance, residue * largest * (4 * gradient.precision.unit**2))
    return gradient


@formula("_softmax_backward_data")
def _softmax_backward(call: TracedCall) -> Estimate:
    upstream, output, dim = call["grad_output"], call["output"], call["dim"]
    terms = upstream * output
    return _with_residue(output * (upstream - sum_over(terms, dim)), terms, output, dim)


@formula("_log_softmax_backward_data")
def _log_softmax_backward(call: TracedCall) -> Estimate:
    upstream, output, dim = call["grad_output"], call["output"], call["dim"]
    return _with_residue(upstream - elementary(torch.exp, output) * sum_over(upstream, dim), upstream, output, dim)

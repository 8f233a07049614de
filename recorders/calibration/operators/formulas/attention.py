"""Softmax and attention, and their gradients."""

import math
from typing import Any

import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import Call
from goldenstore.recorders.calibration.estimate import Estimate, square, total
from goldenstore.recorders.calibration.operators.formulas.table import formula
from goldenstore.recorders.calibration.operators.pointwise import elementary
from goldenstore.recorders.calibration.operators.sums import axes_of, matmul, sum_over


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
def _softmax_backward(call: Call) -> Estimate:
    upstream, output, dim = call["grad_output"], call["output"], call["dim"]
    terms = upstream * output
    return _with_residue(output * (upstream - sum_over(terms, dim)), terms, output, dim)


@formula("_log_softmax_backward_data")
def _log_softmax_backward(call: Call) -> Estimate:
    upstream, output, dim = call["grad_output"], call["output"], call["dim"]
    return _with_residue(upstream - elementary(torch.exp, output) * sum_over(upstream, dim), upstream, output, dim)


def _transposed(x: Estimate) -> Estimate:
    return x.moved(lambda plane: plane.mT)


def _attention_inputs(call: Call) -> tuple[Estimate, Estimate, Estimate, float]:
    """The scores, the keys and values repeated for each query head, and the scale."""
    query = call["query"]
    repeats = query.shape[1] // call["key"].shape[1]
    key, value = (call[name].moved(lambda x: x.repeat_interleave(repeats, 1)) for name in ("key", "value"))
    scale = call.get("scale", query.shape[-1] ** -0.5)
    scores = matmul(query, _transposed(key)) * scale
    if call.get("attn_mask") is not None:
        scores = scores + call["attn_mask"]
    if call["is_causal"]:
        hidden = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
        scores = Estimate(call.precision, scores.wide.masked_fill(hidden, -math.inf), scores.variance)
    return scores, key, value, scale


def _seen_weights(scores: Estimate) -> Estimate:
    """A query that sees no key has no weights."""
    weights = _softmax(scores, -1)
    return Estimate(scores.precision, weights.wide.nan_to_num(0.0), weights.variance, shared=True)


# torch 2.1 has the shorter names, and returns placeholders beside the results.
@formula("_scaled_dot_product_flash_attention_for_cpu", "_scaled_dot_product_flash_attention")
def _attention(call: Call) -> list[Estimate]:
    scores, _, value, _ = _attention_inputs(call)
    return [matmul(_seen_weights(scores), value), _log_sum_exp(scores, -1), *call.as_given()[2:]]


@formula("_scaled_dot_product_flash_attention_for_cpu_backward", "_scaled_dot_product_flash_attention_backward")
def _attention_backward(call: Call) -> list[Estimate]:
    scores, key, value, scale = _attention_inputs(call)
    upstream, weights = call["grad_out"], _seen_weights(scores)
    again = elementary(torch.exp, scores - call["logsumexp"].moved(lambda x: x.unsqueeze(-1)))
    weights.variance = torch.maximum(total(weights.variance, None), total(again.variance, None))
    centre = sum_over(upstream * call["out"], -1)
    slopes = weights * (matmul(upstream, _transposed(value)) - centre) * scale

    def per_key_head(x: Estimate) -> Estimate:
        return sum_over(x.moved(lambda plane: plane.unflatten(1, (call["key"].shape[1], -1))), 2)

    return [
        matmul(slopes, key),
        per_key_head(matmul(_transposed(slopes), call["query"])),
        per_key_head(matmul(_transposed(weights), upstream)),
    ]

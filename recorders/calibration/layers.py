"""Textbook formulas for the fused kernels of neural networks, and for their gradients."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import Call
from goldenstore.recorders.calibration.estimate import Estimate, square, total
from goldenstore.recorders.calibration.formulas import formula, spread_over, squared
from goldenstore.recorders.calibration.pointwise import approximation, elementary, pointwise
from goldenstore.recorders.calibration.sums import axes_of, matmul, mean_over, sum_over

_MEAN = 1
"""torch's number for `reduction="mean"`; 0 is "none" and 2 is "sum"."""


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
def _gelu_backward(call: Call) -> Estimate:
    x = call["self"]
    if call["approximate"] == "tanh":
        slope = (1 + squared(x) * (3 * 0.044715)) * math.sqrt(2 / math.pi)
        density = _half(1 - squared(elementary(torch.tanh, _gelu_argument(x)))) * slope
    else:
        density = elementary(torch.exp, -_half(squared(x))) * (1 / math.sqrt(2 * math.pi))
    return call["grad_output"] * (_half(_twice_gelu_gate(x, call["approximate"])) + x * density)


formula("silu")(lambda call: call["self"] * elementary(torch.sigmoid, call["self"]))


@formula("silu_backward")
def _silu_backward(call: Call) -> Estimate:
    x = call["self"]
    gate = elementary(torch.sigmoid, x)
    return call["grad_output"] * gate * (1 + x * (1 - gate))


@formula("glu")
def _glu(call: Call) -> Estimate:
    first, second = (call["self"].moved(lambda x, half=half: x.chunk(2, call["dim"])[half]) for half in (0, 1))
    return first * elementary(torch.sigmoid, second)


@formula("elu", "celu", "softplus", "mish", "hardsigmoid", "hardswish", "logaddexp", checked=False)
def _with_cancellation(call: Call) -> Estimate:
    """Their textbook formulas add or subtract 1, such as log(1 + exp(x)), in the working precision."""
    result = pointwise(call)[0]
    floor = approximation(result.value, call.precision, call.precision.unit)
    if call.name in ("mish", "hardswish"):
        floor = floor * call["self"].squared.clamp_min(1)
    result.variance = total(result.variance, floor)
    return result


@formula("log_sigmoid_forward", checked=False)
def _log_sigmoid(call: Call) -> list[Estimate]:
    def log_sigmoid(x: Tensor) -> Tensor:
        return torch.nn.functional.logsigmoid(x)

    saved = elementary(torch.exp, call["self"].through(lambda x: -x.abs()))
    return [elementary(log_sigmoid, call["self"], call.precision.unit), saved]


def _statistics(x: Estimate, dims: Sequence[int], eps: float) -> tuple[Estimate, Estimate, Estimate]:
    """The mean, the variance and the reciprocal deviation."""
    mean = mean_over(x, dims)
    spread = spread_over(x, mean, dims)
    return mean, spread, elementary(torch.rsqrt, spread + eps)


def _affine(x: Estimate, weight: Estimate | None, bias: Estimate | None) -> Estimate:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _normalised(x: Estimate, mean: Estimate, scale: Estimate) -> Estimate:
    result = (x - mean) * scale
    # x * scale - mean * scale rounds both products.
    result.variance = total(result.variance, square(mean.wide * scale.wide, x.precision.unit))
    return result


def _shaped(x: Estimate | None, *shape: int) -> Any:
    return None if x is None else x.moved(lambda plane: plane.reshape(shape))


def _input_gradient(upstream: Estimate, normalised: Estimate, scale: Estimate, dims: Sequence[int]) -> Estimate:
    return (upstream - mean_over(upstream, dims) - normalised * mean_over(upstream * normalised, dims)) * scale


def _norm_gradients(
    call: Call, shape: Sequence[int], statistics: tuple[Estimate, Estimate], over: Sequence[int], across: Sequence[int]
) -> list[Estimate]:
    """Statistics were taken `over` some axes of `shape`, and each weight is used `across` some."""
    upstream, x = _shaped(call["grad_out"], *shape), _shaped(call["input"], *shape)
    mean, scale = (_shaped(s, *[1 if axis in over else n for axis, n in enumerate(shape)]) for s in statistics)
    weight = _shaped(call["weight"], *[1 if axis in across else n for axis, n in enumerate(shape)])
    normalised, weighted = _normalised(x, mean, scale), _affine(upstream, weight, None)
    parts = (
        lambda: _input_gradient(weighted, normalised, scale, over) if call.get("train", True) else weighted * scale,
        lambda: sum_over(upstream * normalised, across),
        lambda: sum_over(upstream, across),
    )
    return [part() for part, wanted in zip(parts, call["output_mask"], strict=True) if wanted]


@formula("native_layer_norm")
def _layer_norm(call: Call) -> list[Estimate]:
    x, dims = call["input"], range(-len(call["normalized_shape"]), 0)
    mean, _, scale = _statistics(x, dims, call["eps"])
    return [_affine(_normalised(x, mean, scale), call["weight"], call["bias"]), mean, scale]


@formula("native_layer_norm_backward")
def _layer_norm_backward(call: Call) -> list[Estimate]:
    width = math.prod(call["normalized_shape"])
    shape = (call["input"].value.numel() // width, width)
    return _norm_gradients(call, shape, (call["mean"], call["rstd"]), over=[1], across=[0])


def _grouped(call: Call) -> tuple[int, int, int, int]:
    return call["N"], call["group"], call["C"] // call["group"], call["HxW"]


@formula("native_group_norm")
def _group_norm(call: Call) -> list[Estimate]:
    shape = _grouped(call)
    x = _shaped(call["input"], *shape)
    mean, _, scale = _statistics(x, [2, 3], call["eps"])
    weight, bias = (_shaped(call[name], *shape[1:3], 1) for name in ("weight", "bias"))
    return [_affine(_normalised(x, mean, scale), weight, bias), mean, scale]


@formula("native_group_norm_backward")
def _group_norm_backward(call: Call) -> list[Estimate]:
    return _norm_gradients(call, _grouped(call), (call["mean"], call["rstd"]), over=[2, 3], across=[0, 3])


def _by_channel(x: Estimate) -> tuple[int, int, int]:
    return x.shape[0], x.shape[1], math.prod(x.shape[2:])


@formula("native_batch_norm", "_native_batch_norm_legit", "_native_batch_norm_legit_no_training")
def _batch_norm(call: Call) -> list[Estimate]:
    shape = _by_channel(call["input"])
    x = _shaped(call["input"], *shape)
    weight, bias, *running = (
        _shaped(call.get(name), -1, 1) for name in ("weight", "bias", "running_mean", "running_var")
    )
    if not call.get("training"):
        scale = elementary(torch.rsqrt, running[1] + call["eps"])
        return [_affine(_normalised(x, running[0], scale), weight, bias), *call.as_given()[1:]]
    mean, spread, scale = _statistics(x, [0, 2], call["eps"])
    count, momentum = shape[0] * shape[2], call["momentum"]
    updated = [
        old * (1 - momentum) + new * momentum
        for old, new in zip(running, (mean, spread * (count / (count - 1))), strict=True)
        if old is not None
    ]
    return [_affine(_normalised(x, mean, scale), weight, bias), mean, scale, *updated]


@formula("native_batch_norm_backward")
def _batch_norm_backward(call: Call) -> list[Estimate]:
    statistics = call["save_mean"], call["save_invstd"]
    if not call["train"]:
        statistics = call["running_mean"], elementary(torch.rsqrt, call["running_var"] + call["eps"])
    return _norm_gradients(call, _by_channel(call["input"]), statistics, over=[0, 2], across=[0, 2])


def _transposed(x: Estimate) -> Estimate:
    return x.moved(lambda plane: plane.mT)


def _attention_inputs(call: Call) -> tuple[Estimate, Estimate, Estimate, float]:
    """The scores, the keys and values repeated for each query head, and the scale."""
    query = call["query"]
    repeats = query.shape[1] // call["key"].shape[1]
    key, value = (call[name].moved(lambda x: x.repeat_interleave(repeats, 1)) for name in ("key", "value"))
    scale = call.get("scale", query.shape[-1] ** -0.5)
    scores = _affine(matmul(query, _transposed(key)) * scale, None, call["attn_mask"])
    if call["is_causal"]:
        hidden = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
        scores = Estimate(call.precision, scores.wide.masked_fill(hidden, -math.inf), scores.variance)
    return scores, key, value, scale


def _seen_weights(scores: Estimate) -> Estimate:
    """A query that sees no key has no weights."""
    weights = _softmax(scores, -1)
    return Estimate(scores.precision, weights.wide.nan_to_num(0.0), weights.variance, shared=True)


@formula("_scaled_dot_product_flash_attention_for_cpu")
def _attention(call: Call) -> list[Estimate]:
    scores, _, value, _ = _attention_inputs(call)
    return [matmul(_seen_weights(scores), value), _log_sum_exp(scores, -1)]


@formula("_scaled_dot_product_flash_attention_for_cpu_backward")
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


def _reduced(losses: Estimate, reduction: int) -> Estimate:
    return losses if not reduction else mean_over(losses, None) if reduction == _MEAN else sum_over(losses, None)


formula("mse_loss")(lambda call: _reduced(squared(call["self"] - call["target"]), call["reduction"]))


@formula("smooth_l1_loss", "huber_loss", "soft_margin_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits")
def _loss(call: Call) -> Estimate:
    each = Call(call.operator, call.given | {"reduction": 0}, call.own, call.precision)
    losses = pointwise(each)[0]
    if call.name.startswith(("binary", "soft")):
        sizes = call["self"].squared if call.name.endswith("logits") else 0
        weights = 1.0 if call.get("weight") is None else call["weight"].squared
        losses.variance = total(losses.variance, (1 + sizes + 0 * losses.squared) * weights * call.precision.unit**2)
    return _reduced(losses, call["reduction"])


@formula("nll_loss_forward", "nll_loss2d_forward")
def _nll_loss(call: Call) -> list[Estimate]:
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

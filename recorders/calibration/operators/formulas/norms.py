"""Error formulas for layer, group and batch norms, and their gradients."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from goldenstore.recorders.calibration.call import TracedCall
from goldenstore.recorders.calibration.estimate import Estimate, square, total
from goldenstore.recorders.calibration.operators.formulas.reductions import spread_over
from goldenstore.recorders.calibration.operators.formulas.table import formula
from goldenstore.recorders.calibration.operators.pointwise import elementary
from goldenstore.recorders.calibration.operators.sums import mean_over, sum_over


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
    call: TracedCall,
    shape: Sequence[int],
    statistics: tuple[Estimate, Estimate],
    over: Sequence[int],
    across: Sequence[int],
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
def _layer_norm(call: TracedCall) -> list[Estimate]:
    x, dims = call["input"], range(-len(call["normalized_shape"]), 0)
    mean, _, scale = _statistics(x, dims, call["eps"])
    return [_affine(_normalised(x, mean, scale), call["weight"], call["bias"]), mean, scale]


@formula("native_layer_norm_backward")
def _layer_norm_backward(call: TracedCall) -> list[Estimate]:
    width = math.prod(call["normalized_shape"])
    shape = (call["input"].value.numel() // width, width)
    return _norm_gradients(call, shape, (call["mean"], call["rstd"]), over=[1], across=[0])


def _grouped(call: TracedCall) -> tuple[int, int, int, int]:
    return call["N"], call["group"], call["C"] // call["group"], call["HxW"]


@formula("native_group_norm")
def _group_norm(call: TracedCall) -> list[Estimate]:
    shape = _grouped(call)
    x = _shaped(call["input"], *shape)
    mean, _, scale = _statistics(x, [2, 3], call["eps"])
    weight, bias = (_shaped(call[name], *shape[1:3], 1) for name in ("weight", "bias"))
    return [_affine(_normalised(x, mean, scale), weight, bias), mean, scale]


@formula("native_group_norm_backward")
def _group_norm_backward(call: TracedCall) -> list[Estimate]:
    return _norm_gradients(call, _grouped(call), (call["mean"], call["rstd"]), over=[2, 3], across=[0, 3])


def _by_channel(x: Estimate) -> tuple[int, int, int]:
    return x.shape[0], x.shape[1], math.prod(x.shape[2:])


@formula("native_batch_norm", "_native_batch_norm_legit", "_native_batch_norm_legit_no_training")
def _batch_norm(call: TracedCall) -> list[Estimate]:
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
def _batch_norm_backward(call: TracedCall) -> list[Estimate]:
    statistics = call["save_mean"], call["save_invstd"]
    if not call["train"]:
        statistics = call["running_mean"], elementary(torch.rsqrt, call["running_var"] + call["eps"])
    return _norm_gradients(call, _by_channel(call["input"]), statistics, over=[0, 2], across=[0, 2])

"""RMS, layer and group normalisation."""

from collections.abc import Sequence

import torch
from torch import Tensor

from benchmarks.cann_kernels.activations import swish
from benchmarks.cann_kernels.arithmetic import cast_away, folded_sum, inverse_root, lane_sum, multiply_add, pairwise_sum
from benchmarks.cann_kernels.entry import FLOATS, HALVES, Call, Data, Entry, call

SHAPES = ((16, 256), (3, 2880))


def folded_rstd(x: Tensor) -> Tensor:
    """The reciprocal RMS, where the sum of squares is divided by the length."""
    return inverse_root(folded_sum(x * x) * (1 / x.shape[-1]) + 1e-6)


def lane_rstd(x: Tensor) -> Tensor:
    """The reciprocal RMS, where each square is divided by the length."""
    return inverse_root(lane_sum(x * x * (1 / x.shape[-1])) + 1e-6)


def rms_norm(x: Tensor, gamma: Tensor) -> tuple[Tensor, Tensor]:
    rstd = folded_rstd(x.float())
    return (x.float() * rstd * gamma.float()).to(x.dtype), rstd


def rms_norm_gradient(upstream: Tensor, outputs: Sequence[Tensor], x: Tensor, gamma: Tensor) -> tuple[Tensor, Tensor]:
    rstd = outputs[1]
    normalised, weighted = x.float() * rstd, upstream.float() * gamma.float()
    projection = folded_sum(weighted * normalised) * (1 / x.shape[-1])
    gamma_gradient = sum(upstream.float() * normalised, start=torch.zeros(gamma.shape))
    return ((weighted - normalised * projection) * rstd).to(x.dtype), gamma_gradient.to(gamma.dtype)


def gemma_rms_norm(x: Tensor, gamma: Tensor) -> tuple[Tensor, Tensor]:
    return rms_norm(x, gamma.float() + 1)


def add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The normalised row is rounded before gamma scales it. In bfloat16 the sum is used as it was before rounding."""
    total = x1.float() + x2.float() if x1.dtype == torch.bfloat16 else (x1 + x2).float()
    rstd = lane_rstd(total)
    return (total * rstd).to(x1.dtype) * gamma, rstd, total.to(x1.dtype)


def add_rms_norm_cast(x1: Tensor, x2: Tensor, gamma: Tensor) -> tuple[Tensor, ...]:
    """In bfloat16 nothing is rounded on the way. The float32 result is a copy of the rounded one."""
    output, rstd, total = add_rms_norm(x1, x2, gamma)
    if x1.dtype == torch.bfloat16:
        output = ((x1.float() + x2.float()) * rstd * gamma.float()).bfloat16()
    return output.float(), output, rstd, total


def _two_pass_layer_norm(x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """Each term is divided by the length before it is added."""
    share = 1 / x.shape[-1]
    mean = pairwise_sum(x * share)
    centred = x - mean
    rstd = inverse_root(pairwise_sum(centred * centred * share) + epsilon)
    return centred * rstd * gamma.float() + beta.float(), mean, rstd


def add_layer_norm(
    x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor, *, additional_output: bool
) -> tuple[Tensor, ...]:
    total = x1.float() + x2.float()
    output, mean, rstd = _two_pass_layer_norm(total, gamma, beta, 1e-5)
    return output.to(x1.dtype), mean, rstd, total.to(x1.dtype)


def layer_norm(x: Tensor, shape: Sequence[int], gamma: Tensor, beta: Tensor) -> Tensor:
    output = _two_pass_layer_norm(x.float(), gamma, beta, 1e-5)[0]
    return cast_away(output, x.dtype) if x.dtype == torch.bfloat16 else output.to(x.dtype)


def deep_norm(x: Tensor, gx: Tensor, beta: Tensor, gamma: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    total, share = multiply_add(x.float(), 0.3, gx.float()), 1 / x.shape[-1]
    mean = pairwise_sum(total) * share
    centred = total - mean
    rstd = inverse_root(pairwise_sum(centred * centred) * share + 1e-6)
    return mean, rstd, (centred * rstd * gamma.float() + beta.float()).to(x.dtype)


def group_norm_silu(x: Tensor, gamma: Tensor, beta: Tensor, groups: int) -> tuple[Tensor, Tensor, Tensor]:
    """The variance is the mean square less the squared mean, and the whole norm is folded into one scale and bias."""
    rows = x.float().reshape(len(x), groups, -1)
    share = 1 / rows.shape[-1]
    mean = pairwise_sum(rows) * share
    rstd = inverse_root(pairwise_sum(rows * rows) * share - mean * mean + 1e-5)
    scale = rstd * gamma.float().reshape(groups, -1)
    bias = -scale * mean + beta.float().reshape(groups, -1)
    output = swish(rows.reshape(*scale.shape, -1) * scale[..., None] + bias[..., None])
    return output.reshape(x.shape).to(x.dtype), mean[..., 0].to(x.dtype), rstd[..., 0].to(x.dtype)


def _rms_calls(data: Data) -> list[Call]:
    return [call(data.normal(rows, size), data.gain(size)) for rows, size in SHAPES]


def residual_calls(data: Data) -> list[Call]:
    return [call(data.normal(rows, size), data.normal(rows, size), data.gain(size)) for rows, size in SHAPES]


def _add_layer_norm_calls(data: Data) -> list[Call]:
    return [call(*args, data.normal(len(args[2])), additional_output=True) for args, _ in residual_calls(data)]


def _layer_norm_calls(data: Data) -> list[Call]:
    return [
        call(data.normal(rows, size, mean=0.5), [size], data.gain(size), data.normal(size)) for rows, size in SHAPES
    ]


def _deep_norm_calls(data: Data) -> list[Call]:
    return [call(x, gx, data.normal(len(gamma)), gamma) for (x, gx, gamma), _ in residual_calls(data)]


def _group_norm_calls(data: Data) -> list[Call]:
    return [call(data.normal(2, 16, side, side, mean=0.5), data.gain(16), data.normal(16), 4) for side in (8, 16)]


_NN = "hicann/ops-nn norm/"

ENTRIES = [
    Entry("torch_npu.npu_rms_norm", rms_norm, FLOATS, _NN + "rms_norm/op_kernel/rms_norm.h", _rms_calls),
    Entry("torch_npu.npu_rms_norm", rms_norm, FLOATS,
          _NN + "rms_norm_grad/op_kernel/rms_norm_grad_split_n_high_precision.h", _rms_calls,
          backward=rms_norm_gradient, variables=2),
    Entry("torch_npu.npu_gemma_rms_norm", gemma_rms_norm, FLOATS, _NN + "rms_norm/op_kernel/rms_norm.h", _rms_calls,
          held_out=True),
    Entry("torch_npu.npu_add_rms_norm", add_rms_norm, FLOATS, _NN + "add_rms_norm/op_kernel/add_rms_norm.h",
          residual_calls),
    Entry("torch_npu.npu_add_layer_norm", add_layer_norm, FLOATS,
          _NN + "add_layer_norm/op_kernel/add_layer_norm_kernel.h", _add_layer_norm_calls),
    Entry("torch_npu.npu_add_rms_norm_cast", add_rms_norm_cast, HALVES,
          _NN + "add_rms_norm_cast/op_kernel/add_rms_norm_cast.h", residual_calls, held_out=True),
    Entry("torch.nn.functional.layer_norm", layer_norm, FLOATS,
          _NN + "layer_norm_v4/op_kernel/layer_norm_v4_single_read.h", _layer_norm_calls),
    Entry("torch_npu.npu_group_norm_silu", group_norm_silu, HALVES,
          _NN + "group_norm_silu/op_kernel/group_norm_silu_b16.h", _group_norm_calls),
    Entry("torch_npu.npu_deep_norm", deep_norm, FLOATS, _NN + "deep_norm/op_kernel/deep_norm.cpp", _deep_norm_calls,
          held_out=True),
]  # fmt: skip

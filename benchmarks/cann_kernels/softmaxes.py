"""Softmaxes and losses."""

from collections.abc import Sequence

import torch
from torch import Tensor

from benchmarks.cann_kernels.arithmetic import divide, exp, folded_sum, lane_sum, log, pairwise_sum, times
from benchmarks.cann_kernels.entry import FLOATS, Call, Data, Entry, call


def below_maximum(x: Tensor) -> Tensor:
    return x.float() - x.float().amax(-1, keepdim=True)


def library_softmax(x: Tensor) -> Tensor:
    """The Ascend C library's softmax, which works in float32 whatever it is given."""
    weights = exp(below_maximum(x))
    return divide(weights, lane_sum(weights))


def softmax(x: Tensor, dim: int) -> Tensor:
    weights = exp(below_maximum(x))
    return divide(weights, folded_sum(weights)).to(x.dtype)


def log_softmax(x: Tensor, dim: int) -> Tensor:
    shifted = below_maximum(x)
    return (shifted - log(folded_sum(exp(shifted)))).to(x.dtype)


def scaled_masked_softmax(x: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Only bfloat16 is widened before it is scaled."""
    scaled = times(x.float() if x.dtype == torch.bfloat16 else x, scale)
    return library_softmax(scaled.float().masked_fill(mask, -10000)).to(x.dtype)


def scaled_masked_softmax_gradient(
    upstream: Tensor, outputs: Sequence[Tensor], x: Tensor, mask: Tensor, scale: float
) -> tuple[Tensor]:
    """It starts from the probabilities as they were returned, which are rounded."""
    probabilities, upstream = outputs[0].float(), upstream.float()
    gradient = (upstream - lane_sum(upstream * probabilities)) * probabilities
    return ((gradient * scale).masked_fill(mask, 0).to(x.dtype),)


def cross_entropy(x: Tensor, target: Tensor, *, reduction: str) -> tuple[Tensor, ...]:
    """The maximum is added to the logarithm before either is subtracted. The loss is taken before any rounding."""
    log_probabilities = x.float() - (log(pairwise_sum(exp(below_maximum(x)))) + x.float().amax(-1, keepdim=True))
    loss = -log_probabilities.gather(1, target[:, None])[:, 0]
    if reduction == "mean":
        loss = divide(pairwise_sum(loss), torch.tensor(float(len(x))))
    return loss.to(x.dtype), log_probabilities.to(x.dtype), x.new_zeros(0), x.new_zeros(0)


def cross_entropy_gradient(
    upstream: Tensor, outputs: Sequence[Tensor], x: Tensor, target: Tensor, *, reduction: str
) -> tuple[Tensor]:
    """It starts from the log probabilities as they were returned, which are rounded."""
    share = divide(upstream, torch.tensor(float(len(x) if reduction == "mean" else 1))).expand(len(x))[:, None]
    return ((exp(outputs[1].float()) * share).scatter_add(1, target[:, None], -share).to(x.dtype),)


def squared_error(x: Tensor, target: Tensor, *, reduction: str) -> Tensor:
    difference = x.float() - target.float()
    return (difference * difference).to(x.dtype)


def _softmax_calls(data: Data) -> list[Call]:
    return [call(data.normal(16, 256), -1), call(data.normal(4, 3000, deviation=3), -1)]


def _masked_calls(data: Data) -> list[Call]:
    causal = torch.ones(1, 1, 64, 64, dtype=torch.bool).triu(1)
    return [
        call(data.normal(1, 2, 64, 64, deviation=8), causal, 128**-0.5),
        call(data.normal(1, 2, 32, 256), data.uniform(1, 1, 32, 256) < 0.2, 1.0),
    ]


def _cross_entropy_calls(data: Data) -> list[Call]:
    return [
        call(
            data.normal(rows, size, deviation=2),
            data.integers(rows, low=0, high=size, dtype=torch.int64),
            reduction=how,
        )
        for rows, size, how in ((16, 1000, "mean"), (64, 100, "none"))
    ]


def _squared_error_calls(data: Data) -> list[Call]:
    return [call(data.normal(*shape), data.normal(*shape), reduction="none") for shape in ((16, 256), (1000,))]


_NN = "hicann/ops-nn "

ENTRIES = [
    Entry("torch.log_softmax", log_softmax, FLOATS,
          _NN + "activation/log_softmax_v2/op_kernel/arch35/log_softmax_v2_ar_full_load.h", _softmax_calls,
          held_out=True),
    Entry("torch.softmax", softmax, FLOATS, _NN + "activation/softmax_v2/op_kernel/arch35/softmax_v2_ar_full_load.h",
          _softmax_calls),
    Entry("torch_npu.npu_scaled_masked_softmax", scaled_masked_softmax, FLOATS,
          _NN + "vfusion/scaled_masked_softmax_v2/op_kernel/scaled_masked_softmax_v2.h", _masked_calls),
    Entry("torch_npu.npu_scaled_masked_softmax", scaled_masked_softmax, FLOATS,
          _NN + "vfusion/scaled_masked_softmax_grad_v2/op_kernel/scaled_masked_softmax_grad_v2_norm_headdim.h",
          _masked_calls, backward=scaled_masked_softmax_gradient, held_out=True),
    Entry("torch_npu.npu_cross_entropy_loss", cross_entropy, FLOATS,
          _NN + "loss/cross_entropy_loss/op_kernel/cross_entropy_loss.h", _cross_entropy_calls),
    Entry("torch_npu.npu_cross_entropy_loss", cross_entropy, FLOATS,
          _NN + "loss/cross_entropy_loss_grad/op_kernel/cross_entropy_loss_grad_weight_none.h", _cross_entropy_calls,
          backward=cross_entropy_gradient),
    Entry("torch.nn.functional.mse_loss", squared_error, FLOATS, _NN + "loss/mse_loss/op_kernel/arch35/mse_loss_dag.h",
          _squared_error_calls, held_out=True),
]  # fmt: skip

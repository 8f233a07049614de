"""The choice of experts in a mixture, and the joining of their results."""

import torch
from torch import Tensor

from benchmarks.cann_kernels.arithmetic import cast_away, divide, pairwise_sum
from benchmarks.cann_kernels.entry import FLOATS, Call, Data, Entry, call
from benchmarks.cann_kernels.library import sigmoid
from benchmarks.cann_kernels.softmaxes import library_softmax


def _best(merit: Tensor, k: int) -> Tensor:
    return merit.sort(descending=True, stable=True).indices[:, :k]


def gating_top_k_softmax(x: Tensor, *, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """In float16 the experts are ranked by their rounded probabilities, and otherwise by float32 ones."""
    probabilities = library_softmax(x)
    rounded = cast_away(probabilities, x.dtype)
    experts = _best(rounded if x.dtype == torch.float16 else probabilities, k)
    rows = torch.arange(len(x))[:, None] + len(x) * torch.arange(k)
    return rounded.gather(1, experts), experts.int(), rows.int()


def gating_top_k(
    x: Tensor, k: int, *, bias: Tensor, norm_type: int, out_flag: bool, routed_scaling_factor: float
) -> tuple[Tensor, Tensor, Tensor]:
    scores = sigmoid(x.float())
    experts = _best(scores + bias.float(), k)
    chosen = scores.gather(1, experts)
    return (divide(chosen, pairwise_sum(chosen) + 1e-20) * routed_scaling_factor).to(x.dtype), experts.int(), scores


def token_unpermute(rows: Tensor, places: Tensor, weights: Tensor) -> Tensor:
    terms = (rows[places.long()].float().unflatten(0, weights.shape) * weights.float()[..., None]).unbind(1)
    return sum(terms[1:], start=terms[0]).to(rows.dtype)


def finalize_routing(
    rows: Tensor, skip1: Tensor, skip2: None, bias: Tensor, weights: Tensor, places: Tensor, experts: Tensor
) -> Tensor:
    """Only bfloat16 is widened, so in float16 every sum and product is rounded."""
    working = torch.float32 if rows.dtype == torch.bfloat16 else rows.dtype
    total = skip1.to(working)
    for place, expert, weight in zip(places.long().view(-1, len(skip1)), experts.long().T, weights.T, strict=True):
        total = total + (rows[place].to(working) + bias[expert].to(working)) * weight.to(working)[:, None]
    return total.to(rows.dtype)


def _softmax_gating_calls(data: Data) -> list[Call]:
    return [call(data.normal(32, experts), k=k) for experts, k in ((8, 2), (64, 4))]


def _sigmoid_gating_calls(data: Data) -> list[Call]:
    options = {"norm_type": 1, "out_flag": True, "routed_scaling_factor": 2.5}
    return [call(data.normal(16, size), 8, bias=data.normal(size, deviation=0.1), **options) for size in (64, 256)]


def _unpermute_calls(data: Data) -> list[Call]:
    return [call(data.normal(8 * k, 256), data.permutation(8 * k), data.uniform(8, k)) for k in (2, 8)]


def _finalize_calls(data: Data) -> list[Call]:
    calls = []
    for (rows, places, weights), _ in _unpermute_calls(data):
        experts = data.integers(*weights.shape, low=0, high=16, dtype=torch.int32)
        calls.append(call(rows, data.normal(8, 256), None, data.normal(16, 256), weights, places, experts))
    return calls


_MOE = "hicann/ops-transformer moe/"

ENTRIES = [
    Entry("torch_npu.npu_moe_gating_top_k_softmax", gating_top_k_softmax, FLOATS,
          _MOE + "moe_gating_top_k_softmax/op_kernel/moe_gating_top_k_softmax_e_k_fullload.h", _softmax_gating_calls),
    Entry("torch_npu.npu_moe_gating_top_k", gating_top_k, FLOATS,
          _MOE + "moe_gating_top_k/op_kernel/moe_gating_top_k_without_group.h", _sigmoid_gating_calls, held_out=True),
    Entry("torch_npu.npu_moe_token_unpermute", token_unpermute, FLOATS,
          _MOE + "moe_token_unpermute/op_kernel/moe_token_unpermute.h", _unpermute_calls),
    Entry("torch_npu.npu_moe_finalize_routing", finalize_routing, FLOATS,
          _MOE + "moe_finalize_routing_v2/op_kernel/moe_finalize_routing_v2_fp_cuth.h", _finalize_calls),
]  # fmt: skip

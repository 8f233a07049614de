"""References for the gates of mixture-of-experts layers, which choose the experts for each token."""

import math

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import widen
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    HALVES,
    refuse,
    refuse_unless,
    require,
    require_choice,
    require_dtype,
    require_elements,
    require_finite,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.unrequested import unrequested


def _outside_best_groups(scores: Tensor, groups: int, kept: int, summed: int) -> Tensor:
    """True for the experts outside the `kept` groups whose `summed` best scores add up highest."""
    require(groups > 0 and scores.shape[1] % groups == 0, "the groups must divide the experts")
    require(1 <= kept <= groups, "between one and all of the groups must be kept")
    grouped = widen(scores).unflatten(1, (groups, -1))
    merit = grouped.topk(summed).values.sum(-1)
    best = merit.sort(descending=True, stable=True).indices[:, :kept]
    dropped = torch.ones(merit.shape, dtype=torch.bool).scatter(1, best, False)
    return dropped.repeat_interleave(grouped.shape[2], dim=1)


def _require_logits(x: Tensor, k: int, finished: Tensor | None) -> None:
    require_dtype(FLOATS, x=x)
    require_dtype([torch.bool], finished=finished)
    require_rank(2, 3, x=x)
    require_elements(x=x)
    require_shape(x.shape[:-1], finished=finished)
    require(0 < k <= min(x.shape[-1], 1024), "k must be at least 1, and at most 1024 and the number of experts")


def _best_experts(merit: Tensor, k: int, finished: Tensor | None) -> tuple[Tensor, Tensor]:
    """Returns the k experts of the highest merit, then those experts as the operator reports them.

    For a `finished` row it reports the number of experts, which is one past the last valid index.
    """
    experts = merit.sort(descending=True, stable=True).indices[..., :k]
    reported = experts if finished is None else experts.masked_fill(finished.unsqueeze(-1), merit.shape[-1])
    return experts, reported.int()


@reference("torch_npu.npu_moe_gating_top_k_softmax", intermediates="float32")
def npu_moe_gating_top_k_softmax(
    x: Tensor, finished: Tensor | None = None, k: int = 1
) -> tuple[Tensor, Tensor, Tensor]:
    """The k largest softmax weights, their experts, and row numbers for `npu_moe_init_routing`.

    Modes: finished rows; a batch dimension.
    """
    _require_logits(x, k, finished)
    weights = widen(x).softmax(-1).to(x.dtype)
    experts, reported = _best_experts(x, k, finished)
    if x.dtype == torch.float16:
        # This kernel ranks the weights after rounding them, so it may swap two experts whose logits differ.
        _, reported = _best_experts(weights, k, finished)
    rows = torch.arange(experts.numel(), dtype=torch.int32).reshape(k, -1).T.reshape(experts.shape).contiguous()
    return weights.gather(-1, experts), reported, rows


@reference("torch_npu.npu_moe_gating_top_k_softmax_v2", intermediates="float32")
def npu_moe_gating_top_k_softmax_v2(
    x: Tensor,
    *,
    k: int = 1,
    finished: Tensor | None = None,
    renorm: int | None = 0,
    output_softmax: bool | None = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """The k largest softmax weights, their experts, and the whole softmax.

    Modes: softmax before or after the choice; finished rows; output_softmax.
    """
    require_choice("renorm", renorm, [None, 0, 1])
    _require_logits(x, k, finished)
    experts, reported = _best_experts(x, k, finished)
    if renorm:
        return widen(x).gather(-1, experts).softmax(-1).to(x.dtype), reported, unrequested(torch.zeros(0))
    weights = widen(x).softmax(-1)
    return weights.gather(-1, experts).to(x.dtype), reported, weights if output_softmax else unrequested(torch.zeros(0))


@reference("torch_npu.npu_moe_gating_top_k", intermediates="float32 forward")
def npu_moe_gating_top_k(
    x: Tensor,
    k: int,
    *,
    bias: Tensor | None = None,
    input_ids: Tensor | None = None,
    tid2eid: Tensor | None = None,
    k_group: int = 1,
    group_count: int = 1,
    group_select_mode: int = 0,
    renorm: int = 0,
    norm_type: int = 0,
    out_flag: bool = False,
    routed_scaling_factor: float = 1.0,
    eps: float = 1e-20,
) -> tuple[Tensor, Tensor, Tensor]:
    """DeepSeek's router: the best experts of the best groups, chosen with a bias and weighed without it.

    Modes: softmax and sigmoid; renorm; groups ranked by their best one or two; out_flag; gradients with sigmoid.

    Refuses: experts from a hash table; other norm types.
    """
    refuse(input_ids=input_ids, tid2eid=tid2eid)
    refuse_unless("norm_type", norm_type, [0, 1])
    require_choice("renorm", renorm, [0, 1])
    require_choice("group_select_mode", group_select_mode, [0, 1])
    require_dtype(FLOATS, x=x)
    require_dtype([x.dtype], bias=bias)
    require_rank(2, 2, x=x)
    require_elements(x=x)
    require_shape(x.shape[1:], bias=bias)
    require(x.shape[1] <= 2048, "there may be at most 2048 experts")
    require(k >= 1 and k * group_count <= x.shape[1] * k_group, "the kept groups must hold at least k experts")
    require(1 <= k_group <= group_count, "between one and all of the groups must be kept")
    require(x.shape[1] > group_count * group_select_mode, "a group that is ranked by its best two needs two experts")
    if k_group != group_count != x.shape[1]:
        padded = -(-x.shape[1] // group_count // 32) * 32
        require(group_count * padded <= 2048, "the groups, each padded to a multiple of 32, may hold at most 2048")
    weights = torch.sigmoid(widen(x)) if norm_type else widen(x).softmax(-1)
    merit = (weights if bias is None else weights + widen(bias)).detach()
    if group_count != 1:
        merit = merit.masked_fill(_outside_best_groups(merit, group_count, k_group, group_select_mode + 1), -math.inf)
    experts = merit.sort(descending=True, stable=True).indices[:, :k]
    chosen = weights.gather(1, experts)
    if norm_type or renorm:
        chosen = chosen / (chosen.sum(-1, keepdim=True) + eps)
    everything = weights.detach() if out_flag else unrequested(torch.zeros(x.shape))
    return (chosen * routed_scaling_factor).to(x.dtype), experts.int(), everything


@reference("torch_npu._npu_group_topk")
def _npu_group_topk(self: Tensor, k: int = 0, group_num: int = 1, n: int = 1) -> None:
    """Zeroes, in place, the scores outside the k groups whose n best scores add up highest.

    Refuses: infinities and NaNs.
    """
    require_dtype(HALVES, self=self)
    require_rank(2, 2, self=self)
    require_elements(self=self)
    require_finite(self=self)
    require(n >= 1 and n * group_num <= self.shape[1] <= 1024, "n must fit in a group, of at most 1024 experts in all")
    self.masked_fill_(_outside_best_groups(self, group_num, k, n), 0)

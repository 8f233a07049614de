"""References for expert parallelism: dispatch sends each token to its experts' ranks, and combine brings it back.

A rank receives its tokens expert by expert, within an expert rank by rank, and within a rank in the tokens' order.
"""

from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references.collectives import Exchange, collective
from goldenstore.recorders.references.maths import quantisation, widen
from goldenstore.recorders.references.torch_npu.constraints import (
    HALVES,
    DtypeArgument,
    refuse,
    refuse_unless,
    require,
    require_choice,
    require_dtype,
    require_rank,
    require_shape,
    require_within,
)
from goldenstore.recorders.references.torch_npu.groups import pad_rows
from goldenstore.recorders.references.torch_npu.parallel_matmul import require_group
from goldenstore.recorders.references.unrequested import unrequested

_NOT_SENT = -1
_FULL_MESH = ["", "fullmesh", "fullmesh_v1", "fullmesh_v2"]
_ASSIST_WORDS = 128
"""The int32 words that assist_info_for_combine has for each row of expand_x."""


class _Group(NamedTuple):
    """The arguments on which all ranks must agree."""

    name: str
    ranks: int
    experts: int
    global_bs: int

    @property
    def local_experts(self) -> int:
        return self.experts // self.ranks


class _Message(NamedTuple):
    """What one rank tells the others."""

    group: _Group
    rank: int
    choices: list[list[int]]
    """Each token's experts, with `_NOT_SENT` for those that are masked."""
    rows: Tensor


class _Arrival(NamedTuple):
    """A row of expand_x: its expert, and where it came from."""

    expert: int
    rank: int
    token: int
    choice: int


def _choices(group: _Group, expert_ids: Tensor, mask: Tensor | None, free_experts: int) -> list[list[int]]:
    """Checks one rank's routing, and returns it. `free_experts` follow the real ones, and get no tokens sent."""
    require_group("group_ep", group.name)
    require(0 < group.experts <= 1024 and group.ranks > 1, "there must be 1 to 1024 experts, on several ranks")
    require(group.experts % group.ranks == 0, "ep_world_size must divide moe_expert_num")
    require_dtype([torch.int32], expert_ids=expert_ids)
    require_rank(2, 2, expert_ids=expert_ids)
    require(
        0 < len(expert_ids) <= 512 and 0 < expert_ids.shape[1] <= 16, "a rank takes 1 to 512 tokens of 1 to 16 experts"
    )
    require_within("expert_ids", expert_ids, 0, group.experts + free_experts)
    require(all(len(set(row)) == len(row) for row in expert_ids.tolist()), "a token must not choose an expert twice")
    if mask is None:
        return expert_ids.tolist()
    require_dtype([torch.bool], x_active_mask=mask)
    require_choice("the shape of x_active_mask", mask.shape, [expert_ids.shape[:1], expert_ids.shape])
    require(mask.dim() == 2 or not (mask[1:] & ~mask[:-1]).any(), "x_active_mask must have its active tokens first")
    return expert_ids.masked_fill(~mask.reshape(len(mask), -1), _NOT_SENT).tolist()


def _require_hidden_size(rows: Tensor) -> None:
    size = rows.shape[1]
    fits_a2, fits_a3 = 0 < size <= 10240 and size % 32 == 0, 1024 <= size <= 8192
    require(fits_a2 or fits_a3, "the hidden size must be a multiple of 32 up to 10240, or from 1024 to 8192")
    # A reference does not know the chip, and an edge case would otherwise take a size that its chip refuses.
    refuse(**{"a hidden size that only one of the A2 and A3 takes": not (fits_a2 and fits_a3)})


def _capacity(messages: list[_Message]) -> int:
    """Checks that the ranks' calls fit one another, and returns the number of rows of expand_x."""
    group, rows, top_k = messages[0].group, messages[0].rows, len(messages[0].choices[0])
    require(
        [one.rank for one in messages] == list(range(group.ranks)), "ep_rank_id must number the case's ranks in order"
    )
    alike = {(one.group, len(one.choices[0]), one.rows.shape[1], one.rows.dtype) for one in messages}
    require(alike == {(group, top_k, rows.shape[1], rows.dtype)}, "the ranks must agree in all but their tokens")
    batches = {len(one.choices) for one in messages}
    global_bs = max(batches) * group.ranks
    if len(batches) > 1:
        require(group.global_bs == global_bs, "global_bs must be the largest batch times ep_world_size")
        is_masked = any(_NOT_SENT in row for one in messages for row in one.choices)
        require(not is_masked, "ranks with different batches must have no masked token")
    require_choice("global_bs", group.global_bs, [0, global_bs])
    return global_bs * min(group.local_experts, top_k)


def _arrivals(messages: list[_Message], rank: int) -> list[_Arrival]:
    """The tokens that `rank` receives, in their order in its expand_x."""
    local = messages[0].group.local_experts
    return sorted(
        _Arrival(expert, sender.rank, token, choice)
        for sender in messages
        for token, experts in enumerate(sender.choices)
        for choice, expert in enumerate(experts)
        if expert // local == rank
    )


def _counts(group: _Group, arrivals: list[_Arrival]) -> Tensor:
    """How many tokens each of a rank's experts receives from each rank."""
    places = [one.expert % group.local_experts * group.ranks + one.rank for one in arrivals]
    return torch.tensor([places.count(place) for place in range(group.experts)]).view(group.local_experts, group.ranks)


def _assist_info(arrivals: list[_Arrival], capacity: int, hidden_size: int) -> Tensor:
    """The size of a row and where each came from. Only this module's combine reads it, so any layout would do."""
    words = [hidden_size] + [word for arrival in arrivals for word in arrival]
    return torch.tensor(words + [0] * (capacity * _ASSIST_WORDS - len(words)), dtype=torch.int32)


@collective("torch_npu.npu_moe_distribute_dispatch_v2")
def npu_moe_distribute_dispatch_v2(
    x: Tensor,
    expert_ids: Tensor,
    group_ep: str,
    ep_world_size: int,
    ep_rank_id: int,
    moe_expert_num: int,
    *,
    scales: Tensor | None = None,
    x_active_mask: Tensor | None = None,
    expert_scales: Tensor | None = None,
    elastic_info: Tensor | None = None,
    performance_info: Tensor | None = None,
    group_tp: str = "",
    tp_world_size: int = 0,
    tp_rank_id: int = 0,
    expert_shard_type: int = 0,
    shared_expert_num: int = 1,
    shared_expert_rank_num: int = 0,
    quant_mode: int = 0,
    global_bs: int = 0,
    expert_token_nums_type: int = 1,
    comm_alg: str = "",
    zero_expert_num: int = 0,
    copy_expert_num: int = 0,
    const_expert_num: int = 0,
    y_dtype: DtypeArgument = None,
    x_dtype: DtypeArgument = None,
    scales_dtype: DtypeArgument = None,
) -> Exchange[_Message, tuple[Tensor, ...]]:
    """The tokens that all ranks send to this rank's experts, their scales, and how many each expert gets.

    The other four results are for combine alone. Chips and releases fill them differently, so they are not judged.

    Modes: 16-bit tokens, and int8 ones with a scale each; smoothing by expert; masks by token or choice; unequal
    batches; zero and copy experts.

    Refuses: the hierarchical algorithm; ranks for shared experts; tensor parallelism; constant experts; elastic_info;
    performance_info; the 950's other quantisers; a hidden size that is not a multiple of 32 from 1024 to 8192.
    """
    refuse(elastic_info=elastic_info, performance_info=performance_info)
    refuse(
        y_dtype=y_dtype, x_dtype=x_dtype, scales_dtype=scales_dtype, **{"packed int4 tokens": x.dtype == torch.int32}
    )
    refuse_unless("comm_alg", comm_alg, _FULL_MESH)
    refuse_unless("tp_world_size", tp_world_size, [0, 1])
    refuse_unless("shared_expert_rank_num", shared_expert_rank_num, [0])
    refuse_unless("const_expert_num", const_expert_num, [0])
    refuse_unless("quant_mode", quant_mode, [0, 2])
    _require_no_shared_ranks(tp_rank_id, expert_shard_type, shared_expert_num)
    require_choice("expert_token_nums_type", expert_token_nums_type, [0, 1])
    require(min(zero_expert_num, copy_expert_num) >= 0, "the numbers of zero and copy experts must not be negative")
    group = _Group(group_ep, ep_world_size, moe_expert_num, global_bs)
    choices = _choices(group, expert_ids, x_active_mask, zero_expert_num + copy_expert_num)
    require_dtype(HALVES, x=x)
    require_rank(2, 2, x=x)
    require(len(x) == len(expert_ids), "x and expert_ids must have a row for each token")
    _require_hidden_size(x)
    require(scales is None or quant_mode, "scales needs quant_mode 2")
    require_dtype([torch.float32], scales=scales, expert_scales=expert_scales)
    require_shape([moe_expert_num, x.shape[1]], scales=scales)
    require_shape(expert_ids.shape, expert_scales=expert_scales)

    # Each choice of each token is a row of its own, since the sender smooths it for that expert.
    sent = x.repeat_interleave(expert_ids.shape[1], 0)
    if scales is not None:
        sent = widen(sent) * scales[expert_ids.flatten().long().clamp(max=moe_expert_num - 1)]
    messages = yield _Message(group, ep_rank_id, choices, sent)
    capacity, arrivals = _capacity(messages), _arrivals(messages, ep_rank_id)
    starts = [0, *accumulate(len(one.rows) for one in messages)]
    places = [starts[one.rank] + one.token * expert_ids.shape[1] + one.choice for one in arrivals]
    received = torch.cat([one.rows for one in messages])[torch.tensor(places, dtype=torch.int64)]
    token_scales = unrequested(torch.zeros(capacity))
    if quant_mode:
        received, scale = quantisation.dynamic_quantise(received)
        token_scales = pad_rows(scale, capacity)
    counts = _counts(group, arrivals)
    # With expert_scales, torch_npu makes room after the counts for what the hierarchical algorithm would note there.
    notes = (
        0
        if expert_scales is None
        else 2 * (global_bs or len(x) * ep_world_size) * len(choices[0]) * (ep_world_size // 8)
    )
    return (
        pad_rows(received, capacity),
        token_scales,
        unrequested(_assist_info(arrivals, capacity, x.shape[1])),
        counts.sum(1) if expert_token_nums_type else counts.sum(1).cumsum(0),
        unrequested(torch.cat((counts.flatten().cumsum(0), counts.new_zeros(notes))).int()),
        unrequested(torch.zeros(tp_world_size, dtype=torch.int32)),
        unrequested(torch.zeros(capacity)),
    )


def _require_no_shared_ranks(tp_rank_id: int, expert_shard_type: int, shared_expert_num: int) -> None:
    require_choice("tp_rank_id", tp_rank_id, [0])
    require_choice("expert_shard_type", expert_shard_type, [0])
    require_choice("shared_expert_num", shared_expert_num, [0, 1])


@collective("torch_npu.npu_moe_distribute_combine_v2")
def npu_moe_distribute_combine_v2(
    expand_x: Tensor,
    expert_ids: Tensor,
    assist_info_for_combine: Tensor,
    ep_send_counts: Tensor,
    expert_scales: Tensor,
    group_ep: str,
    ep_world_size: int,
    ep_rank_id: int,
    moe_expert_num: int,
    *,
    tp_send_counts: Tensor | None = None,
    x_active_mask: Tensor | None = None,
    expand_scales: Tensor | None = None,
    shared_expert_x: Tensor | None = None,
    elastic_info: Tensor | None = None,
    ori_x: Tensor | None = None,
    const_expert_alpha_1: Tensor | None = None,
    const_expert_alpha_2: Tensor | None = None,
    const_expert_v: Tensor | None = None,
    performance_info: Tensor | None = None,
    group_tp: str = "",
    tp_world_size: int = 0,
    tp_rank_id: int = 0,
    expert_shard_type: int = 0,
    shared_expert_num: int = 1,
    shared_expert_rank_num: int = 0,
    global_bs: int = 0,
    comm_quant_mode: int = 0,
    comm_alg: str = "",
    zero_expert_num: int = 0,
    copy_expert_num: int = 0,
    const_expert_num: int = 0,
) -> Exchange[_Message, Tensor]:
    """Each token's weighted sum of what its experts made of it. The counts and assist info must be dispatch's.

    Modes: masks by token or choice; unequal batches; zero and copy experts; shared_expert_x.

    Refuses: quantised communication; the hierarchical algorithm; ranks for shared experts; tensor parallelism;
    constant experts; elastic_info; performance_info; a hidden size that dispatch refuses.
    """
    refuse(elastic_info=elastic_info, performance_info=performance_info, const_expert_v=const_expert_v)
    refuse(const_expert_alpha_1=const_expert_alpha_1, const_expert_alpha_2=const_expert_alpha_2)
    refuse_unless("comm_alg", comm_alg, _FULL_MESH)
    refuse_unless("tp_world_size", tp_world_size, [0, 1])
    refuse_unless("shared_expert_rank_num", shared_expert_rank_num, [0])
    refuse_unless("const_expert_num", const_expert_num, [0])
    refuse_unless("comm_quant_mode", comm_quant_mode, [0])
    _require_no_shared_ranks(tp_rank_id, expert_shard_type, shared_expert_num)
    require(min(zero_expert_num, copy_expert_num) >= 0, "the numbers of zero and copy experts must not be negative")
    group = _Group(group_ep, ep_world_size, moe_expert_num, global_bs)
    choices = _choices(group, expert_ids, x_active_mask, zero_expert_num + copy_expert_num)
    require_dtype(HALVES, expand_x=expand_x)
    require_rank(2, 2, expand_x=expand_x)
    _require_hidden_size(expand_x)
    require_dtype([torch.float32], expert_scales=expert_scales)
    require_shape(expert_ids.shape, expert_scales=expert_scales)
    require(ori_x is not None or not copy_expert_num, "copy experts need ori_x")
    shape = (len(expert_ids), expand_x.shape[1])
    require_dtype([expand_x.dtype], ori_x=ori_x, shared_expert_x=shared_expert_x)
    require_shape(
        shape, ori_x=ori_x, shared_expert_x=None if shared_expert_x is None else shared_expert_x.flatten(0, -2)
    )

    messages = yield _Message(group, ep_rank_id, choices, expand_x)
    capacity = _capacity(messages)
    require_shape([capacity, shape[1]], expand_x=expand_x)
    require_shape([capacity * _ASSIST_WORDS], assist_info_for_combine=assist_info_for_combine)
    # A device returns each row by these two tensors, and may hang if they tell of another routing than expert_ids does.
    arrivals = _arrivals(messages, ep_rank_id)
    is_from_dispatch = (
        assist_info_for_combine.tolist() == _assist_info(arrivals, capacity, shape[1]).tolist()
        and ep_send_counts[:moe_expert_num].tolist() == _counts(group, arrivals).flatten().cumsum(0).tolist()
    )
    require(
        is_from_dispatch,
        "assist_info_for_combine and ep_send_counts must come from a dispatch of the same routing and size",
    )

    answers = expand_x.new_zeros(*expert_ids.shape, shape[1])
    for expert_rank in messages:
        for row, arrival in enumerate(_arrivals(messages, expert_rank.rank)):
            if arrival.rank == ep_rank_id:
                answers[arrival.token, arrival.choice] = expert_rank.rows[row]
    if ori_x is not None:
        is_copied = torch.tensor(choices) >= moe_expert_num + zero_expert_num
        answers = torch.where(is_copied.unsqueeze(-1), ori_x.unsqueeze(1), answers)
    total = (widen(answers) * expert_scales.unsqueeze(-1)).sum(1)
    if shared_expert_x is not None:
        total = total + widen(shared_expert_x).reshape(shape)
    is_idle = torch.tensor([[max(row) == _NOT_SENT] for row in choices])
    return unspecified(total.to(expand_x.dtype), is_idle)

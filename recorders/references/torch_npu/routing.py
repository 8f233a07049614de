"""References for mixture-of-experts routing: sorting tokens by expert, and combining the experts' results again."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.calibration import in_float32, unspecified
from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import quantisation, widen
from goldenstore.recorders.references.maths.rounding import in_float32_if
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    HALVES,
    INDICES,
    DtypeArgument,
    refuse,
    refuse_unless,
    require,
    require_choice,
    require_distinct,
    require_dtype,
    require_rank,
    require_shape,
    require_within,
)
from goldenstore.recorders.references.torch_npu.groups import pad_rows, row_groups
from goldenstore.recorders.references.unrequested import unrequested


def _places(order: Tensor, count: int) -> Tensor:
    """Returns the position in `order` of each of `count` items, or -1 for an item that is not in it."""
    return torch.full((count,), -1).scatter(0, order, torch.arange(len(order))).int()


def _rows_or_zeros(x: Tensor, rows: Tensor) -> Tensor:
    present = (rows >= 0) & (rows < len(x))
    return x[rows.long().masked_fill(~present, 0)].masked_fill(~present.reshape(*rows.shape, *[1] * (x.dim() - 1)), 0)


@reference("torch_npu.npu_moe_init_routing")
def npu_moe_init_routing(
    x: Tensor, row_idx: Tensor, expert_idx: Tensor, active_num: int
) -> tuple[Tensor, Tensor, Tensor]:
    """A copy of each token for each of its experts, sorted by expert; the place of each copy; the sorted experts."""
    require_dtype(FLOATS, x=x)
    require_dtype([torch.int32], row_idx=row_idx, expert_idx=expert_idx)
    require_rank(2, 2, x=x, expert_idx=expert_idx)
    require_shape([len(x), expert_idx.shape[1]], row_idx=row_idx, expert_idx=expert_idx)
    require(active_num >= 0, "active_num must not be negative")
    require_within("row_idx", row_idx, 0, row_idx.numel())
    require_distinct("row_idx", row_idx)
    experts, order = expert_idx.flatten().sort(stable=True)
    sources = row_idx.flatten().long()[order]
    return x[sources[: min(active_num, len(x)) * row_idx.shape[1]] % len(x)], _places(sources, len(sources)), experts


def _expert_tally(counts: Tensor, first: int, kind: int, experts: int) -> Tensor:
    """Reports the tokens of each expert as running totals (`kind` 0), counts (1), or (expert, count) pairs (2)."""
    if kind < 2:
        return counts if kind else counts.cumsum(0)
    used = counts.nonzero().flatten()
    # A row of zeros ends the list of (expert, count) pairs, if there is room.
    pairs = torch.cat((torch.stack((used + first, counts[used]), dim=1), counts.new_zeros(1, 2)))
    return pad_rows(pairs[:experts], experts)


@reference("torch_npu.npu_moe_init_routing_v2")
def npu_moe_init_routing_v2(
    x: Tensor,
    expert_idx: Tensor,
    *,
    scale: Tensor | None = None,
    offset: Tensor | None = None,
    active_num: int = -1,
    expert_capacity: int = -1,
    expert_num: int = -1,
    drop_pad_mode: int = 0,
    expert_tokens_num_type: int = 0,
    expert_tokens_num_flag: bool = False,
    quant_mode: int = -1,
    active_expert_range: Sequence[int] = (),
    row_idx_type: int = 0,
    x_dtype: DtypeArgument = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """A copy of each token for each of its local experts, sorted by expert; indices; token counts; scales.

    Modes: a range of experts; active_num; a capacity for each expert; gather and scatter indices; counts, running
    totals and pairs; static and dynamic int8.

    Refuses: float8, float4 and int4 tokens.
    """
    refuse(x_dtype=x_dtype)
    refuse_unless("quant_mode", quant_mode, [-1, 0, 1])
    require_dtype([*FLOATS, torch.int8] if quant_mode < 0 else FLOATS, x=x)
    require_dtype([torch.int32], expert_idx=expert_idx)
    require_rank(2, 2, x=x, expert_idx=expert_idx)
    require(len(x) == len(expert_idx), "x and expert_idx must have a row for each token")
    require_choice("drop_pad_mode", drop_pad_mode, [0, 1])
    require_choice("expert_tokens_num_type", expert_tokens_num_type, [0, 1, 2])
    require_choice("row_idx_type", row_idx_type, [0, 1])
    require_dtype([torch.float32], scale=scale, offset=offset)
    require(active_num >= -1, "active_num must be at least -1")
    first, end = active_expert_range or (0, expert_num)
    require(0 <= first < end, "expert_num or active_expert_range must name some experts")
    copies, k = expert_idx.numel(), expert_idx.shape[1]
    choices = expert_idx.flatten().long()
    experts, whole_order = choices.masked_fill(choices < first, 2**31).sort(stable=True)
    local = experts < end
    experts, order = experts[local] - first, whole_order[local]
    counts = torch.bincount(experts, minlength=end - first)
    tally = _expert_tally(counts, first, 1 if drop_pad_mode else expert_tokens_num_type, expert_num)

    if drop_pad_mode:
        require((first, end, row_idx_type) == (0, expert_num, 0), "a capacity needs all experts and gather indices")
        require(0 < expert_capacity <= len(x), "expert_capacity must lie between 1 and the number of tokens")
        rank = torch.arange(len(order)) - (counts.cumsum(0) - counts)[experts]
        kept = rank < expert_capacity
        order, places = order[kept], (experts * expert_capacity + rank)[kept]
        indices = torch.full((copies,), -1).scatter(0, order, places).int()
        sources = _places(places, expert_num * expert_capacity)
    else:
        indices = unspecified(whole_order.int(), ~local) if row_idx_type else _places(order, copies)
        rows = copies if active_num <= 0 else min(active_num, copies)
        kept = torch.arange(len(order)) < rows
        order = order[kept]

    tokens, scales = x[order // k], None
    if quant_mode == 0:
        require(scale is not None and offset is not None, "static quantisation needs scale and offset")
        assert scale is not None and offset is not None
        require_shape([1], scale=scale, offset=offset)
        # The kernel works in float16.
        tokens = quantisation.saturate(tokens.half() * scale.half() + offset.half())
    elif quant_mode == 1:
        if scale is not None and len(x):
            fits = scale.shape in ((1, x.shape[1]), (end - first, x.shape[1]))
            require(fits, "scale must have a row for each local expert, or one for all")
        smooth = torch.ones(1) if scale is None or not len(x) else scale if len(scale) == 1 else scale[experts[kept]]
        with in_float32():
            tokens, scales = quantisation.dynamic_quantise(widen(tokens) * smooth, via_float16=True)
    elif scale is not None:
        require_shape([len(x)], scale=scale)
        scales = scale[order // k]

    if drop_pad_mode:
        rows = len(sources)
        tokens = _rows_or_zeros(tokens, sources).unflatten(0, (expert_num, expert_capacity))
        scales = None if scales is None else unspecified(_rows_or_zeros(scales, sources), sources < 0)
    else:
        tokens = pad_rows(tokens, rows)
    scales = pad_rows(torch.zeros(0) if scales is None else scales, rows)
    return tokens, indices, tally if expert_tokens_num_flag else unrequested(tally), scales


@reference("torch_npu.npu_moe_compute_expert_tokens")
def npu_moe_compute_expert_tokens(sorted_expert_for_source_row: Tensor, num_expert: int) -> Tensor:
    """Where each expert's rows end."""
    experts = sorted_expert_for_source_row
    require_dtype([torch.int32], sorted_expert_for_source_row=experts)
    require_rank(1, 1, sorted_expert_for_source_row=experts)
    require(0 < num_expert <= 2048, "num_expert must be 1 to 2048")
    # A finished row names the expert after the last.
    require_within("the experts", experts, 0, num_expert + 1)
    require((experts.diff() >= 0).all(), "the experts must be sorted")
    return torch.bincount(experts, minlength=num_expert)[:num_expert].cumsum(0).int()


@reference("torch_npu.npu_moe_re_routing")
def npu_moe_re_routing(
    tokens: Tensor,
    expert_token_num_per_rank: Tensor,
    *,
    per_token_scales: Tensor | None = None,
    expert_token_num_type: int = 1,
    idx_type: int = 0,
    tokens_dtype: DtypeArgument = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Sorts by expert the tokens that arrived sorted by rank; their scales; their old places; the counts.

    Refuses: running totals; scatter indices; float8 and float4 tokens.
    """
    refuse(tokens_dtype=tokens_dtype)
    refuse_unless("expert_token_num_type", expert_token_num_type, [1])
    refuse_unless("idx_type", idx_type, [0])
    counts = expert_token_num_per_rank
    require_dtype([*HALVES, torch.int8], tokens=tokens)
    require_dtype(INDICES, expert_token_num_per_rank=counts)
    require_rank(2, 2, tokens=tokens, expert_token_num_per_rank=counts)
    require_shape([len(tokens)], per_token_scales=per_token_scales)
    require_dtype([torch.float32], per_token_scales=per_token_scales)
    require(0 < tokens.shape[1] <= 16384, "a token must have 1 to 16384 values")
    require(counts.sum() == len(tokens), "the counts must add up to the number of tokens")
    order = (row_groups(counts.flatten().tolist()) % counts.shape[1]).argsort(stable=True)
    scales = unrequested(torch.zeros(len(tokens))) if per_token_scales is None else per_token_scales[order]
    return tokens[order], scales, order.int(), counts.sum(0).to(counts.dtype)


@reference("torch_npu.npu_moe_token_permute", intermediates="float32")
def npu_moe_token_permute(
    tokens: Tensor, indices: Tensor, num_out_tokens: int | None = None, padded_mode: bool = False
) -> tuple[Tensor, Tensor]:
    """A copy of each token for each of its experts, sorted by expert, and the place of each copy.

    Modes: num_out_tokens; gradients.

    Refuses: padded_mode.
    """
    refuse(padded_mode=padded_mode)
    require_dtype([*FLOATS, torch.int8], tokens=tokens)
    require_dtype(INDICES, indices=indices)
    require_rank(2, 2, tokens=tokens)
    require_rank(1, 2, indices=indices)
    k = indices.shape[1:].numel()
    require(len(indices) == len(tokens) and 1 <= k <= 512, "indices must name 1 to 512 experts for each token")
    order = indices.flatten().argsort(stable=True)
    # The backward kernel adds up the gradients of a token's copies in float32.
    copies = (widen(tokens) if tokens.requires_grad else tokens)[order[: num_out_tokens or None] // k]
    return copies.to(tokens.dtype), _places(order, len(order))


@reference("torch_npu.npu_moe_token_unpermute", intermediates="float32")
def npu_moe_token_unpermute(
    permuted_tokens: Tensor,
    sorted_indices: Tensor,
    probs: Tensor | None = None,
    padded_mode: bool = False,
    restore_shape: Sequence[int] | None = None,
) -> Tensor:
    """The weighted sum of each token's copies.

    Modes: with or without probs; gradients.

    Refuses: padded_mode; dropped copies.
    """
    refuse(padded_mode=padded_mode, **{"dropped copies": len(permuted_tokens) != sorted_indices.numel()})
    require_dtype(FLOATS, permuted_tokens=permuted_tokens, probs=probs)
    require_dtype(INDICES, sorted_indices=sorted_indices)
    require_rank(2, 2, permuted_tokens=permuted_tokens)
    require_within("sorted_indices", sorted_indices, 0, len(permuted_tokens))
    copies = permuted_tokens[sorted_indices.flatten().long()]
    if probs is None:
        return copies
    require(probs.dim() == 2 and probs.numel() == len(copies), "probs must have a row for each token")
    require(probs.shape[1] <= 512, "a token may have at most 512 copies")
    return (widen(copies).unflatten(0, probs.shape) * widen(probs).unsqueeze(-1)).sum(1).to(copies.dtype)


@reference("torch_npu.npu_moe_finalize_routing")
def npu_moe_finalize_routing(
    expanded_permuted_rows: Tensor,
    skip1: Tensor | None,
    skip2: Tensor | None,
    bias: Tensor | None,
    scales: Tensor | None,
    expanded_src_to_dst_row: Tensor,
    export_for_source_row: Tensor | None,
    drop_pad_mode: int | None = 0,
    k: int | None = 1,
) -> Tensor:
    """The weighted sum of each token's copies and their experts' biases, plus residuals.

    Modes: indices by column or by row; dropped copies.

    Refuses: k without scales; a bias for dropped copies.
    """
    rows, places, experts = expanded_permuted_rows, expanded_src_to_dst_row, export_for_source_row
    refuse(**{"k without scales": scales is None and k not in (None, 1)})
    require_choice("drop_pad_mode", drop_pad_mode, [None, 0, 1, 2, 3])
    dropping, by_row = drop_pad_mode in (1, 3), drop_pad_mode in (2, 3)
    require_dtype(FLOATS, expanded_permuted_rows=rows, scales=scales)
    require_dtype([rows.dtype], skip1=skip1, skip2=skip2, bias=bias)
    require_dtype([torch.int32], expanded_src_to_dst_row=places, expert_for_source_row=experts)
    require_rank(2 + dropping, 2 + dropping, expanded_permuted_rows=rows)
    require(skip1 is not None or skip2 is None, "skip2 needs skip1")
    rows = rows.flatten(0, -2)
    require_within("expanded_src_to_dst_row", places, -1 if dropping else 0, len(rows))
    require(dropping or len(rows) <= places.numel(), "expanded_permuted_rows must have at most a row for each copy")
    k = 1 if scales is None else scales.shape[1]
    places = places.reshape(-1, k) if by_row else places.reshape(k, -1).T
    require_shape(places.shape, scales=scales, expert_for_source_row=experts)
    require_shape([len(places), rows.shape[1]], skip1=skip1, skip2=skip2)
    if bias is not None:
        require(experts is not None, "bias needs expert_for_source_row")
        assert experts is not None
        require(bias.shape[1:] == rows.shape[1:] and len(bias) >= k, "bias must have a row for each expert")
        refuse(**{"a bias for dropped copies": bool((places < 0).any())})
        require_within("expert_for_source_row", experts, 0, len(bias))
    # The float16 kernel rounds every sum and product. The bfloat16 one works in float32.
    working = torch.float32 if rows.dtype == torch.bfloat16 else rows.dtype
    with in_float32_if(working == torch.float32):
        copies = _rows_or_zeros(rows, places).to(working)
        if bias is not None and experts is not None:
            copies = copies + bias[experts.long()]
        if scales is not None:
            copies = (copies * scales.unsqueeze(-1)).to(working)
        terms = [*(skip.to(working) for skip in (skip1, skip2) if skip is not None), *copies.unbind(1)]
        return sum(terms[1:], start=terms[0]).to(rows.dtype)

"""References for mixture-of-experts routing, which copies tokens and sorts the copies by expert."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.calibration import in_float32, unspecified
from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import quantisation, widen
from goldenstore.recorders.references.torch_npu.block_quantisation import npu_dynamic_mx_quant
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    HALVES,
    INDICES,
    DtypeArgument,
    refuse,
    refuse_empty,
    refuse_unless,
    require,
    require_choice,
    require_distinct,
    require_dtype,
    require_finite,
    require_rank,
    require_shape,
    require_within,
)
from goldenstore.recorders.references.torch_npu.groups import pad_rows, row_groups
from goldenstore.recorders.references.torch_npu.number_formats import FLOAT8, named_dtype
from goldenstore.recorders.references.unrequested import unrequested

# torch has no dtype for HiFloat8 or for pairs of float4, so they travel as bytes, beside torch_npu's number for them.
_HIFLOAT8, _FLOAT4 = 290, 296
_MX_RESULTS: dict[int, DtypeArgument] = {2: torch.float8_e5m2, 3: torch.float8_e4m3fn, 9: _FLOAT4}
"""The type of the elements that each of `npu_moe_init_routing_v2`'s MX modes gives."""


def _places(order: Tensor, count: int) -> Tensor:
    """Returns the position in `order` of each of `count` items, or -1 for an item that is not in it."""
    return torch.full((count,), -1).scatter(0, order, torch.arange(len(order))).int()


def rows_or_zeros(x: Tensor, rows: Tensor) -> Tensor:
    """The rows of `x` with these numbers, and zeros for a number that lies outside it."""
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
    refuse_empty(x=x, expert_idx=expert_idx)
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


def _require_tokens(x: Tensor, x_dtype: DtypeArgument, quant_mode: int) -> None:
    if x_dtype in (_HIFLOAT8, _FLOAT4):
        require(quant_mode < 0, "HiFloat8 and float4 tokens cannot be quantised again")
        require(x.element_size() == 1, "HiFloat8 and float4 tokens must be given as bytes")
    else:
        named_dtype("x_dtype", x_dtype, [x.dtype])
        unquantised = [*FLOATS, torch.int8, *FLOAT8]
        require_dtype(unquantised if quant_mode < 0 else HALVES if quant_mode in _MX_RESULTS else FLOATS, x=x)
    if x.dtype in FLOATS:
        require_finite(x=x)


def _copied_block_scales(scale: Tensor, x: Tensor, x_dtype: DtypeArgument, sources: Tensor) -> Tensor:
    """Copies the scales of tokens that are already in an MX format: a pair of exponents for each 64 values."""
    values = x.shape[1] * (2 if x_dtype == _FLOAT4 else 1)
    require_shape([len(x), -(-values // 64), 2], scale=scale)
    require(scale.element_size() == 1, "the scales of float8 and float4 tokens must be E8M0 bytes")
    return scale.view(torch.uint8)[sources]


def _quantised_to_mx(x: Tensor, quant_mode: int, sources: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """The copies of the tokens in MXFP8 or MXFP4, and their scales, each padded to `rows` rows."""
    values, scales = npu_dynamic_mx_quant(x, dst_type=_MX_RESULTS[quant_mode])
    values, scales = _copied_bytes(values, sources, rows), pad_rows(scales[sources], rows)
    if _MX_RESULTS[quant_mode] == _FLOAT4:
        return values, scales
    # torch_npu has these modes only from torch 2.7, where the scales have a dtype of their own.
    refuse(**{"MXFP8 before torch 2.7": not hasattr(torch, "float8_e8m0fnu")})
    return values, scales.flatten(1).view(torch.float8_e8m0fnu)


def _copied_bytes(x: Tensor, sources: Tensor, rows: int) -> Tensor:
    """Copies rows of a one-byte dtype bit for bit, since torch's CPU has few operators for float8."""
    return pad_rows(x.view(torch.uint8)[sources], rows).view(x.dtype)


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
    totals and pairs; static and dynamic int8; MXFP8 and MXFP4 results; float8, HiFloat8 and float4 tokens, with their
    scales.

    Refuses: HiFloat8, int4 and block-wise float8 results; infinities and NaNs.
    """
    refuse_unless("quant_mode", quant_mode, [-1, 0, 1, 2, 3, 9])
    _require_tokens(x, x_dtype, quant_mode)
    has_block_scales = x.dtype in FLOAT8 or x_dtype == _FLOAT4
    require_dtype([torch.int32], expert_idx=expert_idx)
    require_rank(2, 2, x=x, expert_idx=expert_idx)
    require(len(x) == len(expert_idx), "x and expert_idx must have a row for each token")
    require_choice("drop_pad_mode", drop_pad_mode, [0, 1])
    require_choice("expert_tokens_num_type", expert_tokens_num_type, [0, 1, 2])
    require_choice("row_idx_type", row_idx_type, [0, 1])
    require_dtype([torch.float32], scale=None if has_block_scales else scale, offset=offset)
    require(active_num >= -1, "active_num must be at least -1")
    first, end = active_expert_range or (0, expert_num)
    require(0 <= first < end <= expert_num, "active_expert_range must name some of the expert_num experts")
    most_experts = 5120 if expert_tokens_num_type == 2 else 10240
    require(end <= most_experts, f"there may be at most {most_experts} experts")
    copies, k = expert_idx.numel(), expert_idx.shape[1]
    choices = expert_idx.flatten().long()
    experts, whole_order = choices.masked_fill(choices < first, 2**31).sort(stable=True)
    local = experts < end
    experts, order = experts[local] - first, whole_order[local]
    counts = torch.bincount(experts, minlength=end - first)
    tally = _expert_tally(counts, first, 1 if drop_pad_mode else expert_tokens_num_type, expert_num)
    tally = tally if expert_tokens_num_flag else unrequested(tally)

    if drop_pad_mode:
        require((first, end, row_idx_type) == (0, expert_num, 0), "a capacity needs all experts and gather indices")
        require(expert_tokens_num_type == 1 or not expert_tokens_num_flag, "with a capacity, tokens are only counted")
        require(quant_mode not in _MX_RESULTS and not has_block_scales, "the MX formats take no capacity")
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

    if quant_mode in _MX_RESULTS:
        refuse(**{"a scale in an MX mode": scale})
        values, exponents = _quantised_to_mx(x, quant_mode, order // k, rows)
        return values, indices, tally, exponents
    if has_block_scales:
        exponents = torch.zeros(0) if scale is None else _copied_block_scales(scale, x, x_dtype, order // k)
        return _copied_bytes(x, order // k, rows), indices, tally, pad_rows(exponents, rows)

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
        tokens = rows_or_zeros(tokens, sources).unflatten(0, (expert_num, expert_capacity))
        scales = None if scales is None else unspecified(rows_or_zeros(scales, sources), sources < 0)
    else:
        tokens = pad_rows(tokens, rows)
    scales = pad_rows(torch.zeros(0) if scales is None else scales, rows)
    return tokens, indices, tally, scales


@reference("torch_npu.npu_moe_compute_expert_tokens")
def npu_moe_compute_expert_tokens(sorted_expert_for_source_row: Tensor, num_expert: int) -> Tensor:
    """Where each expert's rows end."""
    experts = sorted_expert_for_source_row
    require_dtype([torch.int32], sorted_expert_for_source_row=experts)
    require_rank(1, 1, sorted_expert_for_source_row=experts)
    require(0 < num_expert <= 2048, "num_expert must be 1 to 2048")
    require(len(experts) < 2**24, "there must be fewer than 2**24 rows")
    refuse_empty(sorted_expert_for_source_row=experts)
    # A finished row names the expert after the last. The operator's page leaves that out, but op-plugin's test has it.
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
    require(tokens.shape[1], "a token must not be empty")
    require(counts.numel() and (counts >= 0).all(), "there must be counts, and no negative one")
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
    refuse_empty(tokens=tokens)
    order = indices.flatten().argsort(stable=True)
    # The backward kernel adds up the gradients of a token's copies in float32.
    copies = (widen(tokens) if tokens.requires_grad else tokens)[order[: num_out_tokens or None] // k]
    return copies.to(tokens.dtype), _places(order, len(order))

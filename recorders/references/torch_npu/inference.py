"""The computation that the prompt, incremental and fused inference attention operators share.

`inference_attention` maps the arguments of each operator onto `infer`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references.maths import attention, quantisation, widen
from goldenstore.recorders.references.maths.rounding import in_float32_if, rounded_to
from goldenstore.recorders.references.torch_npu.attention_inputs import (
    Masking,
    batch_lengths,
    corner,
    from_bnsd,
    require_batch,
    require_heads,
    to_bnsd,
)
from goldenstore.recorders.references.torch_npu.caches import read_blocks
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    HALVES,
    refuse,
    refuse_unless,
    require,
    require_alike_except,
    require_choice,
    require_dtype,
    require_like,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes

# The layout of the inputs, then that of the result if it differs.
LAYOUTS = (
    *("BSH", "BSND", "BNSD", "TND", "NTD"),
    *("BNSD_BSND", "BSH_BNSD", "BSND_BNSD", "BSH_NBSD", "BSND_NBSD", "BNSD_NBSD", "TND_NTD", "NTD_TND"),
)

# The fewest keys that the float16 prompt kernel is taken to sum at a time. Shorter tiles round more often.
_FLOAT16_TILE = 256


class Scaling(NamedTuple):
    """A scale and an offset for a whole tensor, or for each channel of each head."""

    scale: Tensor | None = None
    offset: Tensor | None = None

    def by_head(self, heads: int, head_size: int) -> tuple[Tensor, Tensor | None]:
        assert self.scale is not None
        refuse(**{"scales by token or by head": self.scale.numel() not in (1, heads * head_size)})
        require_dtype(FLOATS, scale=self.scale)
        require_like(self.scale, offset=self.offset)
        shape = (1, 1, 1) if self.scale.numel() == 1 else (heads, 1, head_size)
        return self.scale.reshape(shape), None if self.offset is None else self.offset.reshape(shape)


UNSCALED = Scaling()


def key_and_value_scalings(scale: Tensor | None, offset: Tensor | None) -> tuple[Scaling, Scaling]:
    """Splits a scale and an offset whose first dimension holds the key's values, then the value's."""
    if scale is None:
        return UNSCALED, UNSCALED
    require(len(scale) == 2, "antiquant_scale must hold the key's scale, then the value's")
    require_like(scale, antiquant_offset=offset)
    key_offset, value_offset = (None, None) if offset is None else (offset[0], offset[1])
    return Scaling(scale[0], key_offset), Scaling(scale[1], value_offset)


def _dequantised(x: Tensor, scaling: Scaling, dtype: torch.dtype) -> Tensor:
    if scaling.scale is None:
        require_dtype([dtype], **{"key and value": x})
        return x
    refuse(**{"keys and values that are not int8 under a scale": x.dtype != torch.int8})
    return quantisation.dequantise(x, *scaling.by_head(x.shape[0], x.shape[2])).to(dtype)


def _cache_by_token(cache: Tensor, heads: int, block_size: int) -> Tensor:
    """A paged cache as (blocks, block size, heads, head size)."""
    require_rank(3, 5, cache=cache)
    # It comes as (blocks, block size, hidden), as (blocks, heads, block size, head size)
    # or in NZ order as (blocks, heads, head size / 16, block size, 16).
    cache = cache.unflatten(-1, (heads, -1)) if cache.dim() == 3 else cache.movedim(-2, 1).flatten(3)
    require(cache.shape[1:3] == (block_size, heads), f"a cache must have blocks of {block_size} and {heads} heads")
    return cache


def _sequences(
    name: str, x: Tensor, layout: str, heads: int, lengths: Sequence[int] | None, table: Tensor | None, block_size: int
) -> list[Tensor]:
    """Each sequence without its padding, as (heads, tokens, head size)."""
    if table is not None:
        require(lengths, f"a paged cache needs {name}")
        require_dtype([torch.int32], block_table=table)
        require_rank(2, 2, block_table=table)
        cache = _cache_by_token(x, heads, block_size)
        # These lengths are not running totals, even when the queries are packed.
        sizes = batch_lengths(name, lengths, len(table), table.shape[1] * block_size)
        return [read_blocks(cache, row, size).transpose(0, 1) for row, size in zip(table, sizes, strict=True)]
    x = to_bnsd(x, layout, heads)
    require(x.shape[1] == heads, f"a tensor has {x.shape[1]} heads where {heads} were declared")
    if "T" not in layout:
        return [row[:, :size] for row, size in zip(x, batch_lengths(name, lengths, len(x), x.shape[2]), strict=True)]
    require(lengths, f"a packed layout needs {name}")
    sizes = group_sizes(name, lengths or [], x.shape[2], cumulative=True)
    return list(x[0, :, : sum(sizes)].split(sizes, dim=1))


def _require_same_tokens(layout: str | None, **tensors: Tensor | None) -> None:
    """Checks that the given tensors differ only in their head size. Without a `layout`, they are paged caches."""
    given = {name: x for name, x in tensors.items() if x is not None}
    rank = next(iter(given.values())).dim()
    is_nz = layout is None and rank == 5
    require_alike_except([2 if is_nz else rank - 1], **given)


def _padded(x: Tensor, tokens: int) -> Tensor:
    """Pads a sequence to `tokens` tokens. The padding is marked as unspecified, so it is not compared."""
    beyond = torch.arange(tokens).unsqueeze(1) >= x.shape[1]
    return x if x.shape[1] == tokens else unspecified(functional.pad(x, (0, 0, 0, tokens - x.shape[1])), beyond)


def infer(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    layout: str,
    heads: int,
    key_heads: int,
    scale: float,
    masking: Masking,
    bias: Tensor | None,
    query_lengths: Sequence[int] | None,
    key_lengths: Sequence[int] | None,
    inner_precise: int,
    block_table: Tensor | None = None,
    block_size: int = 0,
    query_rope: Tensor | None = None,
    key_rope: Tensor | None = None,
    key_scaling: Scaling = UNSCALED,
    value_scaling: Scaling = UNSCALED,
    output_scaling: Scaling = UNSCALED,
    sink: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Computes attention sequence by sequence, and returns the output with its log-sum-exp.

    Args:
        query, key, value: The inputs, in the first layout that `layout` names.
        layout: One of `LAYOUTS`.
        heads: The number of query heads.
        key_heads: The number of key and value heads, or 0 for as many as `heads`.
        scale: The factor on the scores.
        masking: Which keys each query may not see.
        bias: What is added to the scaled scores.
        query_lengths, key_lengths: Each sequence's length, or running totals for a tensor in a packed layout.
        inner_precise: torch_npu's precision mode. With float16 inputs, odd modes trade accuracy for speed.
        block_table, block_size: With a table, `key` and `value` are paged caches with blocks of this size.
        query_rope, key_rope: The rotary parts of latent attention, which are appended to each head.
        key_scaling, value_scaling: How to dequantise int8 keys and values.
        output_scaling: How to quantise the output to int8.
        sink: One more score for each head, which takes part in the softmax but has no value.
    """
    refuse_unless("input_layout", layout, LAYOUTS)
    require_choice("inner_precise", inner_precise, range(4))
    refuse(**{"an int8 query": query.dtype == torch.int8})
    require_dtype(HALVES, query=query)
    require((query_rope is None) == (key_rope is None), "query_rope and key_rope must be given together")
    source, target = layout.split("_")[0], layout.split("_")[-1]
    packed, key_heads = "T" in source, key_heads or heads
    batch, _, tokens, head_size = to_bnsd(query, source, heads).shape
    require(heads <= 256 and head_size <= 512, "there may be at most 256 heads, of size at most 512")
    if query_rope is None:
        require(heads <= 64 * key_heads, "at most 64 query heads may share a key head")
    else:
        require(head_size in (128, 512), "with query_rope, the head size must be 128 or 512")
        require(to_bnsd(query_rope, source, heads).shape[3] == 64, "query_rope must have a head size of 64")
        require(head_size == 128 or heads in [key_heads << n for n in range(8)], "a power of 2 heads must share a key")
    if block_table is not None:
        require(block_size <= 1024, "block_size must be at most 1024")
        require(block_size * key.element_size() % 32 == 0, "block_size must be a multiple of 16, or of 32 for int8")
    if tokens == 1 and not packed:
        query_lengths = None
        if query_rope is None:
            # A decoding step ignores sparse_mode, and a mask of two dimensions has a row for each sequence.
            mask = masking.mask
            if mask is not None and mask.shape[:2] == (1, 1):
                require(mask.shape[2] in (1, batch), f"atten_mask must have a row for each of the {batch} sequences")
            masking = Masking(mask.transpose(0, 2) if mask is not None and mask.shape[:3] == (1, 1, batch) else mask)
    require(masking.mask is not None or masking.sparse_mode == 0, f"sparse_mode {masking.sparse_mode} needs atten_mask")

    def of_queries(x: Tensor) -> list[Tensor]:
        return _sequences("the query lengths", x, source, heads, query_lengths, None, 0)

    def of_keys(x: Tensor, scaling: Scaling = UNSCALED) -> list[Tensor]:
        sequences = _sequences("the key lengths", x, source, key_heads, key_lengths, block_table, block_size)
        return [_dequantised(sequence, scaling, query.dtype) for sequence in sequences]

    queries, keys, values = of_queries(query), of_keys(key, key_scaling), of_keys(value, value_scaling)
    require(len(queries) == len(keys), "query and key must have the same number of sequences")
    require_batch("atten_mask", masking.mask, len(queries), heads)
    require_batch("pse_shift", bias, len(queries), heads)
    require_dtype([query.dtype], pse_shift=bias, query_rope=query_rope)
    require_shape([heads], learnable_sink=sink)
    require(bias is None or bias.shape[1] == heads, f"pse_shift must have {heads} heads")
    require_dtype(HALVES, learnable_sink=sink)
    _require_same_tokens(source if block_table is None else None, key=key, value=value, key_rope=key_rope)
    _require_same_tokens(source, query=query, query_rope=query_rope)
    if query_rope is not None and key_rope is not None:
        queries = [torch.cat(parts, dim=-1) for parts in zip(queries, of_queries(query_rope), strict=True)]
        keys = [torch.cat(parts, dim=-1) for parts in zip(keys, of_keys(key_rope), strict=True)]

    # The high-performance mode keeps its scores in float16 and, for a prompt, its running output too.
    is_fast = inner_precise % 2 == 1 and query.dtype == torch.float16
    float16_tile = _FLOAT16_TILE if is_fast and tokens > 1 else 0
    # The kernels for int8 caches restore them in 16 bits, or split the other operand into int8 terms.
    is_float32 = not float16_tile and key_scaling.scale is None and value_scaling.scale is None
    output_scale_dtypes = [torch.float32] if query.dtype == torch.float16 else [torch.float32, torch.bfloat16]
    outputs, log_sum_exps = [], []
    for index, (q, k, v) in enumerate(zip(queries, keys, values, strict=True)):
        require_heads(q, k, v, heads)
        is_latent_prefill = (k.shape[2], v.shape[2]) == (192, 128)
        require(v.shape[2] == head_size or is_latent_prefill, "value must have the key's head size, or 128 for its 192")
        size = q.shape[1], k.shape[1]
        with in_float32_if(is_float32):
            scores = attention.score(q, k, scale)
            if is_fast:
                scores = rounded_to(torch.float16, scores)
            if bias is not None:
                scores = scores + widen(corner(bias, index, *size))
            hidden = masking.hidden(index, *size)
            part = attention.weigh(scores, v, hidden=hidden, operand_dtype=query.dtype, float16_tile=float16_tile)
            output, log_sum_exp, blind = part.output, part.log_sum_exp, part.row_sum == 0
            if sink is not None:
                # A sink is one more score in each row, with no value.
                output = output * torch.sigmoid(log_sum_exp - widen(sink).reshape(heads, 1, 1))
        if output_scaling.scale is None:
            output = output.to(query.dtype)
        else:
            require_dtype(output_scale_dtypes, quant_scale2=output_scaling.scale)
            output = quantisation.quantise(output, *output_scaling.by_head(heads, v.shape[2]), divide=False)
        # Zeros are promised for a sequence with no keys, but not for a query whose keys are all masked.
        outputs.append(unspecified(output, blind) if k.shape[1] else output)
        log_sum_exps.append(unspecified(log_sum_exp, blind))

    def joined(parts: list[Tensor]) -> Tensor:
        return torch.stack([_padded(part, tokens) for part in ([torch.cat(parts, dim=1)] if packed else parts)])

    return from_bnsd(joined(outputs), target), from_bnsd(joined(log_sum_exps), "TND" if packed else "BNSD")

"""References for the attention over paged caches that torch_npu takes from ATB. They write the result to `out`.

The A2 and A3 take plain caches, and the 310P takes NZ caches of float16.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import attention, paged_cache, widen
from goldenstore.recorders.references.maths.rounding import in_float32_if, rounded_to
from goldenstore.recorders.references.torch_npu.atb_masks import as_matrices, require_triangle
from goldenstore.recorders.references.torch_npu.attention_inputs import require_heads
from goldenstore.recorders.references.torch_npu.caches import is_nz, overwrite_scratch, read_blocks, require_contiguous
from goldenstore.recorders.references.torch_npu.constraints import (
    HALVES,
    refuse,
    require,
    require_alike_except,
    require_choice,
    require_dtype,
    require_elements,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes

_COMPRESSED_MASK_TYPE = 5
_LARGEST_TILE = 128 * 128
"""The most elements of one head that the kernels hold for a block."""


class _Caches:
    """A call's keys and values as (blocks, block size, heads, head size), with the table and the lengths to read by."""

    def __init__(self, query: Tensor, keys: Tensor, values: Tensor, heads: int, table: Tensor, lengths: Tensor) -> None:
        require_rank(3, 3, query=query)
        require_rank(4, 4, key_cache=keys, value_cache=values)
        require_rank(2, 2, block_table=table)
        require_dtype(HALVES, query=query)
        require_dtype([query.dtype], key_cache=keys, value_cache=values)
        require_dtype([torch.int32], block_table=table, context_lens=lengths)
        require_elements(query=query, key_cache=keys, value_cache=values, block_table=table)
        require_shape([len(table)], context_lens=lengths)
        require_alike_except([3], key_cache=keys, value_cache=values)
        head_size = query.shape[2]
        self.is_nz = is_nz(keys, heads, head_size)
        if self.is_nz:
            require_dtype([torch.float16], **{"an NZ cache": keys})
            require_shape(keys.shape, value_cache=values)
            require(head_size % 16 == 0, "the head size of an NZ cache must be a multiple of 16")
            keys, values = (paged_cache.from_nz(x).flatten(2).unflatten(2, (heads, -1)) for x in (keys, values))
        require_shape([*keys.shape[:2], heads, head_size], key_cache=keys)
        require(keys.shape[1] % 16 == 0, "the block size must be a multiple of 16")
        self.keys, self.values, self.table, self.lengths = keys, values, table, lengths.tolist()
        self.block_size, self.head_sizes = keys.shape[1], (head_size, values.shape[3])
        if self.is_nz:
            self.require_small_heads()

    def require_small_heads(self) -> None:
        """Checks the limits of the kernels that have no path for latent attention."""
        key_size, value_size = self.head_sizes
        require(key_size == value_size <= 256, "key and value must have one head size, of at most 256")
        require(key_size * self.block_size <= _LARGEST_TILE, "the head size times the block size must be at most 16384")

    def check_for_decoding(self, takes_long_blocks: bool) -> None:
        require(max(self.head_sizes) <= 576, "the head size must be at most 576")
        if max(self.head_sizes) > 256:
            is_long = takes_long_blocks and self.block_size == 256 and self.head_sizes == (576, 512)
            require(self.block_size <= 128 or is_long, "such heads take blocks of up to 128")
        elif self.head_sizes == (256, 256) and self.block_size >= 128:
            require(self.block_size % 128 == 0, "heads of 256 take blocks of up to 128, or multiples of it")
        elif self.head_sizes[0] == self.head_sizes[1]:
            self.require_small_heads()


def _attend(
    queries: Sequence[Tensor],
    caches: _Caches,
    heads: int,
    scale: float,
    out: Tensor,
    bias_of: Callable[[int], Tensor] | None = None,
) -> None:
    """Attends with each sequence's queries. `bias_of` gives what is added to the scores of the sequence of an index."""
    dtype = caches.keys.dtype
    require(len(queries) == len(caches.table), "block_table must have a row for each sequence")
    require_dtype([dtype], out=out)
    require_shape([sum(map(len, queries)), heads, caches.head_sizes[1]], out=out)
    require_contiguous(out=out)
    # The 310P's kernels keep their scores in float16, and so does that of the A2 for several float16 queries.
    is_float16 = caches.is_nz or (bias_of is not None and dtype == torch.float16)
    outputs = []
    for index, (query, blocks, length) in enumerate(zip(queries, caches.table, caches.lengths, strict=True)):
        key, value = (read_blocks(cache, blocks, length).transpose(0, 1) for cache in (caches.keys, caches.values))
        require_heads(query.transpose(0, 1), key, value, heads)
        with in_float32_if(not is_float16):
            scores = attention.score(query.transpose(0, 1), key, scale)
            if is_float16:
                scores = rounded_to(torch.float16, scores)
            if bias_of is not None:
                scores = scores + bias_of(index)
            part = attention.weigh(scores, value, operand_dtype=dtype)
            outputs.append(unspecified(part.output.to(dtype), part.row_sum == 0).transpose(0, 1))
    out.copy_(torch.cat(outputs))


def _chunks(query: Tensor, seq_len: Tensor, caches: _Caches) -> tuple[Tensor, ...]:
    """Checks a call with several queries to a sequence, and returns each sequence's queries."""
    require_dtype([torch.int32], seq_len=seq_len)
    require_shape([len(caches.table)], seq_len=seq_len)
    caches.require_small_heads()
    require(caches.block_size <= 128, "the block size must be at most 128")
    require(query.shape[1:].numel() <= _LARGEST_TILE, "the hidden size of query must be at most 16384")
    sizes = group_sizes("seq_len", seq_len, len(query), cumulative=False)
    require(sum(sizes) == len(query), "seq_len must add up to the number of queries")
    fits = all(0 < size <= length for size, length in zip(sizes, caches.lengths, strict=True))
    require(fits, "each sequence must have at least one query, and no more queries than keys")
    return query.split(sizes)


@reference("torch_npu._npu_paged_attention")
def _npu_paged_attention(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    num_kv_heads: int,
    num_heads: int,
    scale_value: float,
    block_table: Tensor,
    context_lens: Tensor,
    out: Tensor,
    *,
    workspace: Tensor | None = None,
) -> None:
    """Attention for one new token of each sequence, over paged caches.

    Modes: grouped heads; values of another head size; NZ caches.
    """
    caches = _Caches(query, key_cache, value_cache, num_kv_heads or num_heads, block_table, context_lens)
    caches.check_for_decoding(takes_long_blocks=False)
    _attend(query.split(1), caches, num_heads, scale_value, out)
    overwrite_scratch(workspace)


@reference("torch_npu._npu_paged_attention_mla")
def _npu_paged_attention_mla(
    query: Tensor,
    key_cache: Tensor,
    num_kv_heads: int,
    num_heads: int,
    scale_value: float,
    block_table: Tensor,
    context_lens: Tensor,
    mla_vheadsize: int,
    out: Tensor,
) -> None:
    """Paged attention whose values are the leading part of its keys, as in DeepSeek's latent attention."""
    require(num_kv_heads == 1, "latent attention has one key head")
    require(key_cache.shape[2:] == (1, query.shape[-1]), "key_cache must have one head, of the query's head size")
    require(0 < mla_vheadsize <= key_cache.shape[-1], "mla_vheadsize must be at most the key's head size")
    require(len(query) <= 8192, "there may be at most 8192 sequences")
    caches = _Caches(query, key_cache, key_cache[..., :mla_vheadsize], 1, block_table, context_lens)
    caches.check_for_decoding(takes_long_blocks=num_heads in (16, 32))
    _attend(query.split(1), caches, num_heads, scale_value, out)


@reference("torch_npu._npu_paged_attention_splitfuse")
def _npu_paged_attention_splitfuse(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    block_table: Tensor,
    context_lens: Tensor,
    mask: Tensor,
    seq_len: Tensor,
    num_kv_heads: int,
    num_heads: int,
    scale_value: float,
    out: Tensor,
) -> None:
    """Attention for several new tokens of each sequence, over paged caches. The mask has a row to add for each token.

    Modes: grouped heads; NZ caches, with an NZ mask.
    """
    caches = _Caches(query, key_cache, value_cache, num_kv_heads or num_heads, block_table, context_lens)
    queries = _chunks(query, seq_len, caches)
    require_dtype([query.dtype], mask=mask)
    require(mask.dim() == (4 if caches.is_nz else 2), "mask must be a matrix, in NZ order if the caches are")
    matrices = as_matrices(mask)
    covers = len(matrices) == 1 and matrices.shape[1] >= len(query) and matrices.shape[2] >= max(caches.lengths)
    require(covers, "mask must have a row for each query, and a column for each key of the longest sequence")
    rows = matrices[0, : len(query)].split([len(chunk) for chunk in queries])
    _attend(queries, caches, num_heads, scale_value, out, lambda index: widen(rows[index][:, : caches.lengths[index]]))


@reference("torch_npu._npu_paged_attention_splitfuse_v2")
def _npu_paged_attention_splitfuse_v2(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    block_table: Tensor,
    context_lens: Tensor,
    mask: Tensor,
    seq_len: Tensor,
    num_kv_heads: int,
    num_heads: int,
    scale_value: float,
    *,
    mask_type: int | None = _COMPRESSED_MASK_TYPE,
    out: Tensor,
) -> None:
    """Causal attention for the last tokens of each sequence, over the 310P's NZ caches. The mask is a fixed triangle.

    Modes: grouped heads; a plain or NZ mask.

    Refuses: sequences of more than 2048 tokens.
    """
    require_choice("mask_type", mask_type, [None, _COMPRESSED_MASK_TYPE])
    caches = _Caches(query, key_cache, value_cache, num_kv_heads or num_heads, block_table, context_lens)
    require(caches.is_nz, "the caches must be in NZ order")
    queries = _chunks(query, seq_len, caches)
    require_dtype([torch.float16], mask=mask)
    triangle = as_matrices(mask[0] if mask.shape[:2] == (1, 1) else mask)
    require_triangle(triangle, [2048])
    refuse(**{"sequences of more than 2048 tokens": max(caches.lengths) > 2048})

    def last_rows(index: int) -> Tensor:
        length = caches.lengths[index]
        return widen(triangle[0, length - len(queries[index]) : length, :length])

    _attend(queries, caches, num_heads, scale_value, out, last_rows)

"""References for the attention operators that torch_npu takes from ATB.

Their sequences are packed end to end, and they write the result to `out`.
"""

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import attention, widen
from goldenstore.recorders.references.maths.rounding import in_float32_if, rounded_to
from goldenstore.recorders.references.torch_npu.attention_inputs import require_heads
from goldenstore.recorders.references.torch_npu.caches import read_blocks
from goldenstore.recorders.references.torch_npu.constraints import (
    HALVES,
    refuse,
    require,
    require_alike_except,
    require_dtype,
    require_elements,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes, pad_rows, split_rows


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float,
    heads: int,
    mask: Tensor | None = None,
    score_dtype: torch.dtype = torch.float32,
) -> Tensor:
    """Computes attention for one sequence. The inputs and the result have the shape (tokens, heads, head size)."""
    require_dtype(HALVES, query=query)
    require_dtype([query.dtype], key=key, value=value, mask=mask)
    query, key, value = (x.transpose(0, 1) for x in (query, key, value))
    require_heads(query, key, value, heads)
    require(max(key.shape[-1], value.shape[-1]) <= 1024, "the head size must be at most 1024")
    scores = rounded_to(score_dtype, attention.score(query, key, scale))
    hidden = None
    if mask is not None and mask.dtype == torch.float16:
        scores = scores + widen(mask)
    elif mask is not None:
        # A bfloat16 mask is multiplied by a huge negative number, so a 1 hides its key.
        hidden = mask == 1
        refuse(**{"a bfloat16 mask of other values than 0 and 1": not (hidden | (mask == 0)).all()})
    output = attention.weigh(scores, value, hidden=hidden, operand_dtype=query.dtype).output
    return output.transpose(0, 1).to(query.dtype)


@reference("torch_npu._npu_paged_attention", intermediates="float32")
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

    Modes: grouped heads; values of another head size.

    Refuses: NZ caches.
    """
    require_rank(3, 3, query=query)
    require_rank(4, 4, key_cache=key_cache, value_cache=value_cache)
    require_dtype([torch.int32], block_table=block_table, context_lens=context_lens)
    refuse(**{"an NZ cache": key_cache.shape[2:] != (num_kv_heads, query.shape[2])})
    require_shape(query.shape[:1], context_lens=context_lens)
    require_shape([*query.shape[:2], value_cache.shape[3]], out=out)
    require(len(block_table) == len(query), "block_table must have a row for each sequence")
    require_rank(2, 2, block_table=block_table)
    require_alike_except([3], key_cache=key_cache, value_cache=value_cache)
    block_size, head_sizes = key_cache.shape[1], (key_cache.shape[3], value_cache.shape[3])
    require(max(head_sizes) <= 576, "the head size must be at most 576")
    longest_block = 256 if head_sizes == (576, 512) else 128
    require(max(head_sizes) <= 256 or block_size <= longest_block, f"such heads take blocks of up to {longest_block}")
    require_dtype([query.dtype], out=out)
    require_elements(query=query, key_cache=key_cache, value_cache=value_cache, block_table=block_table)
    rows = []
    for token, blocks, length in zip(query.split(1), block_table, context_lens.tolist(), strict=True):
        key, value = read_blocks(key_cache, blocks, length), read_blocks(value_cache, blocks, length)
        row = _attend(token, key, value, scale_value, num_heads)
        rows.append(row if length else unspecified(row))
    out.copy_(torch.cat(rows))


@reference("torch_npu._npu_paged_attention_mla", intermediates="float32")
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
    """Paged attention whose values are the leading part of its keys, as in DeepSeek's latent attention.

    Refuses: NZ caches.
    """
    require(0 < mla_vheadsize <= key_cache.shape[-1], "mla_vheadsize must be at most the key's head size")
    values = key_cache[..., :mla_vheadsize]
    _npu_paged_attention(query, key_cache, values, num_kv_heads, num_heads, scale_value, block_table, context_lens, out)


def _prefill(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    seq_len: Tensor,
    scale: float,
    heads: int,
    key_heads: int,
    out: Tensor,
) -> None:
    require_dtype([torch.int32], seq_len=seq_len)
    require_rank(1, 1, seq_len=seq_len)
    require_dtype([query.dtype], out=out)
    require_elements(query=query, key=key, value=value, seq_len=seq_len)
    for name, x, count in (("query", query, heads), ("key", key, key_heads), ("value", value, key_heads)):
        require_rank(2, 3, **{name: x})
        require(len(x) == len(query), f"{name} must have as many tokens as query, which has {len(query)}")
        require(count > 0 and x.shape[1] % count == 0, f"{name} must have {count} heads")
        require(x.dim() == 2 or x.shape[1] == count, f"{name} must have {count} heads")
    require(len(out) == len(query), "out must have a row for each token")
    lengths = group_sizes("seq_len", seq_len, len(query), cumulative=False)
    if mask is not None:
        refuse(**{"a mask for each sequence or head": mask.dim() != 2})
        require(len(mask) == mask.shape[1], "mask must be square")
        refuse(**{"a compressed mask": min(mask.shape) < max(lengths)})
    parts = (
        split_rows(x.reshape(len(query), count, -1), lengths)
        for x, count in ((query, heads), (key, key_heads), (value, key_heads))
    )
    # The float16 kernel keeps its scores in float16, and also subtracts their maximum and divides in it.
    score_dtype = torch.float16 if query.dtype == torch.float16 else torch.float32
    with in_float32_if(score_dtype == torch.float32):
        outputs = [
            _attend(q, k, v, scale, heads, None if mask is None else mask[: len(q), : len(q)], score_dtype)
            for q, k, v in zip(*parts, strict=True)
        ]
    out.copy_(pad_rows(torch.cat(outputs), len(query)).reshape(out.shape))


@reference("torch_npu._npu_flash_attention")
def _npu_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    seq_len: Tensor,
    scale_value: float,
    num_heads: int,
    num_kv_heads: int,
    out: Tensor,
) -> None:
    """Self-attention over packed prompts. A float16 mask is added to the scores; in bfloat16 a 1 hides its key.

    Modes: grouped heads; values of another head size.

    Refuses: a mask for each sequence or head; compressed masks.
    """
    _prefill(query, key, value, mask, seq_len, scale_value, num_heads, num_kv_heads, out)


@reference("torch_npu._npu_flash_attention_unpad")
def _npu_flash_attention_unpad(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seq_len: Tensor,
    scale_value: float,
    num_heads: int,
    num_kv_heads: int,
    out: Tensor,
) -> None:
    """Unmasked self-attention over packed sequences, as in a vision encoder.

    Modes: grouped heads; values of another head size.
    """
    _prefill(query, key, value, None, seq_len, scale_value, num_heads, num_kv_heads, out)

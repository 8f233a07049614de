"""References for vllm-ascend's own builds of CANN's sparse attention and indexers, whose arguments differ a little."""

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.torch_npu import indexers, sparse_attention
from goldenstore.recorders.references.torch_npu.constraints import refuse, require, require_choice, require_dtype
from goldenstore.recorders.references.torch_npu.sparse_sequences import NO_LIMIT, Sequences, require_no_window

reference("torch.ops._C_ascend.npu_lightning_indexer", intermediates="float32")(indexers.npu_lightning_indexer)


@reference("torch.ops._C_ascend.npu_lightning_indexer_quant", intermediates="float32")
def npu_lightning_indexer_quant(
    query: Tensor,
    key: Tensor,
    weights: Tensor,
    query_dequant_scale: Tensor,
    key_dequant_scale: Tensor,
    *,
    actual_seq_lengths_query: Tensor | None = None,
    actual_seq_lengths_key: Tensor | None = None,
    block_table: Tensor | None = None,
    query_quant_mode: int = 0,
    key_quant_mode: int = 0,
    layout_query: str = "BSND",
    layout_key: str = "BSND",
    sparse_count: int = 2048,
    sparse_mode: int = 3,
) -> Tensor:
    """torch_npu's `npu_quant_lightning_indexer`, in int8 alone.

    Modes: BSND, TND and paged keys; causal and unmasked.

    Refuses: negative scales; a product of weight and scale that overflows float16.
    """
    require_dtype([torch.int8], query=query)
    return indexers.npu_quant_lightning_indexer(
        query,
        key,
        weights,
        query_dequant_scale,
        key_dequant_scale,
        query_quant_mode,
        key_quant_mode,
        actual_seq_lengths_query=actual_seq_lengths_query,
        actual_seq_lengths_key=actual_seq_lengths_key,
        block_table=block_table,
        layout_query=layout_query,
        layout_key=layout_key,
        sparse_count=sparse_count,
        sparse_mode=sparse_mode,
    )


@reference("torch.ops._C_ascend.npu_sparse_flash_attention", intermediates="float32")
def npu_sparse_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_indices: Tensor,
    scale_value: float,
    *,
    block_table: Tensor | None = None,
    actual_seq_lengths_query: Tensor | None = None,
    actual_seq_lengths_kv: Tensor | None = None,
    query_rope: Tensor | None = None,
    key_rope: Tensor | None = None,
    sparse_block_size: int = 1,
    layout_query: str = "BSND",
    layout_kv: str = "BSND",
    sparse_mode: int = 3,
    pre_tokens: int = NO_LIMIT,
    next_tokens: int = NO_LIMIT,
    attention_mode: int = 2,
    return_softmax_lse: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """torch_npu's operator of this name, with any number of heads up to 64, and return_softmax_lse for paged keys too.

    Modes: BSND, TND and paged keys; causal and unmasked; blocks of several tokens; return_softmax_lse.

    Refuses: a value that differs from key.
    """
    require_choice("attention_mode", attention_mode, [2])
    require_no_window(pre_tokens, next_tokens)
    query, key = sparse_attention.with_rope_parts(query, key, value, query_rope, key_rope)
    require(query.shape[-2] <= 64 or query.shape[-2] == 128, "there may be up to 64 heads, or 128")
    sequences = Sequences(
        layout_query, actual_seq_lengths_query, layout_kv, actual_seq_lengths_kv, block_table, sparse_mode
    )
    return sparse_attention.attend_sparsely(
        query, key, sparse_indices, scale_value, sequences, sparse_block_size, return_softmax_lse
    )


@reference("torch.ops._C_ascend.npu_kv_quant_sparse_flash_attention", intermediates="float32")
def npu_kv_quant_sparse_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_indices: Tensor,
    scale_value: float,
    *,
    key_quant_mode: int = 1,
    value_quant_mode: int = 1,
    key_dequant_scale: Tensor | None = None,
    value_dequant_scale: Tensor | None = None,
    block_table: Tensor | None = None,
    actual_seq_lengths_query: Tensor | None = None,
    actual_seq_lengths_kv: Tensor | None = None,
    sparse_block_size: int = 1,
    layout_query: str = "BSND",
    layout_kv: str = "BSND",
    sparse_mode: int = 3,
    pre_tokens: int = NO_LIMIT,
    next_tokens: int = NO_LIMIT,
    attention_mode: int = 2,
    quant_scale_repo_mode: int = 1,
    tile_size: int = 128,
    rope_head_dim: int = 64,
    return_softmax_lse: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """torch_npu's operator of this name, which can also give each softmax's largest score and sum of exponentials.

    Modes: BSND, TND and paged keys; causal and unmasked; blocks of several tokens; return_softmax_lse.

    Refuses: scales outside the cache; a value that differs from key.
    """
    refuse(key_dequant_scale=key_dequant_scale, value_dequant_scale=value_dequant_scale)
    require_no_window(pre_tokens, next_tokens)
    modes = (key_quant_mode, value_quant_mode)
    sparse_attention.require_packing(
        modes, attention_mode, quant_scale_repo_mode, tile_size, rope_head_dim, sparse_block_size
    )
    sequences = Sequences(
        layout_query, actual_seq_lengths_query, layout_kv, actual_seq_lengths_kv, block_table, sparse_mode
    )
    keys = sparse_attention.unpacked_keys(query, key, value)
    return sparse_attention.attend_sparsely(
        query, keys, sparse_indices, scale_value, sequences, sparse_block_size, return_softmax_lse
    )

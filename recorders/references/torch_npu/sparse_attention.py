"""References for DeepSeek's sparse attention, in which each query reads only the keys that an indexer picked for it."""

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import attention, widen
from goldenstore.recorders.references.torch_npu.constraints import (
    HALVES,
    DtypeArgument,
    refuse,
    require,
    require_choice,
    require_dtype,
    require_elements,
    require_like,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.sparse_sequences import (
    NO_LIMIT,
    Sequences,
    refuse_strided_cache,
    require_no_window,
)
from goldenstore.recorders.references.unrequested import unrequested

LATENT_SIZE, ROPE_SIZE, TILE_SIZE = 512, 64, 128
PACKED_SIZE = LATENT_SIZE + 2 * ROPE_SIZE + 4 * LATENT_SIZE // TILE_SIZE
"""The bytes of a token in a quantised cache: its latent values, its 16-bit rope part, and a float32 scale a tile."""
POWERS_OF_TWO = (1, 2, 4, 8, 16, 32, 64, 128)


def attend_sparsely(
    query: Tensor, key: Tensor, indices: Tensor, scale: float, sequences: Sequences, block_size: int, with_lse: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Attention over the blocks of keys that `indices` names, and each softmax's largest score and sum of exponentials.

    `query` and `key` end with their rope parts. The rest of a key is also its value.
    """
    require_choice("sparse_block_size", block_size, POWERS_OF_TWO)
    is_paged = sequences.block_table is not None
    require(not is_paged or key.shape[1] % block_size == 0, "sparse_block_size must divide the cache's block size")
    require_dtype([torch.int32], sparse_indices=indices)
    require_elements(sparse_indices=indices)
    require_shape([*query.shape[:-2], 1, *indices.shape[-1:]], sparse_indices=indices)
    queries, selections = query.flatten(0, -3), indices.flatten(0, -2).long()
    output = unspecified(query.new_zeros(*queries.shape[:2], LATENT_SIZE))
    statistics = unspecified(widen(output.new_zeros(2, *output.shape[:2])))
    for row, keys in sequences.visible(query, key):
        blocks = selections[row][selections[row] >= 0]
        is_padded = (selections[row, len(blocks) :] == -1).all()
        require(is_padded, "sparse_indices must have its valid entries first, and -1 after them")
        places = (blocks.unsqueeze(-1) * block_size + torch.arange(block_size)).flatten()
        read = keys[places[places < len(keys)]].unsqueeze(0)
        # The kernels read no more entries than the query sees blocks, so one that lies later may or may not count.
        is_in_doubt = (blocks[-(-len(keys) // block_size) :] * block_size < len(keys)).any()
        if read.numel() and not is_in_doubt:
            attended = attention.attend(queries[row].unsqueeze(0), read, read[..., :LATENT_SIZE], scale)
            output[row] = attended.output[0].to(query.dtype)
            statistics[:, row] = torch.cat((attended.row_max, attended.row_sum)).squeeze(-1)
    output = output.reshape(*query.shape[:-1], LATENT_SIZE)
    if not with_lse:
        return output, unrequested(torch.zeros(0)), unrequested(torch.zeros(0))
    largest, total = (one.reshape(query.shape[:-1]).unsqueeze(-3).clone() for one in statistics)
    return output, largest, total


def with_rope_parts(
    query: Tensor, key: Tensor, value: Tensor | None, query_rope: Tensor | None, key_rope: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Checks the operands of unquantised attention, and returns query and key with their rope parts joined on."""
    require(query_rope is not None and key_rope is not None, "query_rope and key_rope must be given")
    assert query_rope is not None and key_rope is not None
    require_dtype(HALVES, query=query)
    require_dtype([query.dtype], key=key, query_rope=query_rope, key_rope=key_rope)
    require_rank(3, 4, query=query, key=key)
    require_like(key, value=value)
    # The documented mode has one latent cache as both key and value, and a kernel may read it through either.
    refuse(**{"a value that differs from key": value is not None and not torch.equal(key, value)})
    require(query.shape[-1] == key.shape[-1] == LATENT_SIZE, "query and key must have a head size of 512")
    require_shape([*query.shape[:-1], ROPE_SIZE], query_rope=query_rope)
    require_shape([*key.shape[:-1], ROPE_SIZE], key_rope=key_rope)
    refuse_strided_cache(key, key_rope)
    return torch.cat((query, query_rope), -1), torch.cat((key, key_rope), -1)


def unpacked_keys(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Checks the operands of attention on a quantised cache, and returns its keys in the query's dtype."""
    require_dtype(HALVES, query=query)
    require_dtype([torch.int8, torch.float8_e4m3fn], key=key)
    require_dtype([key.dtype], value=value)
    require_rank(3, 4, query=query, key=key)
    require_choice("the number of heads", query.shape[-2], POWERS_OF_TWO)
    require(query.shape[-1] == LATENT_SIZE + ROPE_SIZE, "query must have a head size of 576")
    require(key.shape[-1] == PACKED_SIZE, f"key must have {PACKED_SIZE} bytes for each token")
    require_choice("the shape of value", value.shape, [key.shape, (*key.shape[:-1], LATENT_SIZE)])
    refuse_strided_cache(key)
    octets, value_octets = key.view(torch.uint8), value.view(torch.uint8)
    refuse(**{"a value that differs from key": not torch.equal(octets[..., : value.shape[-1]], value_octets)})
    scales_start = LATENT_SIZE + 2 * ROPE_SIZE
    rope = octets[..., LATENT_SIZE:scales_start].contiguous().view(query.dtype)
    scales = octets[..., scales_start:].contiguous().view(torch.float32)
    latent = widen(key[..., :LATENT_SIZE]) * scales.repeat_interleave(TILE_SIZE, -1)
    return torch.cat((latent.to(query.dtype), rope), -1)


def require_packing(
    quant_modes: tuple[int, int], attention_mode: int, repo_mode: int, tile_size: int, rope_size: int, block_size: int
) -> None:
    """Checks the arguments that describe a quantised cache, each of which the kernel takes at one value alone."""
    require(quant_modes == (2, 2), "key_quant_mode and value_quant_mode must be 2")
    require_choice("attention_mode", attention_mode, [2])
    require_choice("quant_scale_repo_mode", repo_mode, [1])
    require_choice("tile_size", tile_size, [TILE_SIZE])
    require_choice("rope_head_dim", rope_size, [ROPE_SIZE])
    require_choice("sparse_block_size", block_size, [1, 2, 4, 8, 16])


@reference("torch_npu.npu_sparse_flash_attention", intermediates="float32")
def npu_sparse_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor | None,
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
    attention_mode: int = 0,
    return_softmax_lse: bool = False,
    sinks: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Absorbed multi-head latent attention of each query over the blocks of keys that sparse_indices names.

    Modes: BSND, TND and paged keys; causal and unmasked; blocks of several tokens; return_softmax_lse.

    Refuses: sinks; a value that differs from key.
    """
    refuse(sinks=sinks)
    require(not return_softmax_lse or layout_kv != "PA_BSND", "return_softmax_lse does not go with paged keys")
    require_choice("attention_mode", attention_mode, [2])
    require_no_window(pre_tokens, next_tokens)
    query, key = with_rope_parts(query, key, value, query_rope, key_rope)
    require_choice("the number of heads", query.shape[-2], POWERS_OF_TWO)
    sequences = Sequences(
        layout_query, actual_seq_lengths_query, layout_kv, actual_seq_lengths_kv, block_table, sparse_mode
    )
    return attend_sparsely(query, key, sparse_indices, scale_value, sequences, sparse_block_size, return_softmax_lse)


@reference("torch_npu.npu_kv_quant_sparse_flash_attention", intermediates="float32")
def npu_kv_quant_sparse_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_indices: Tensor,
    scale_value: float,
    key_quant_mode: int,
    value_quant_mode: int,
    *,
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
    attention_mode: int = 0,
    quant_scale_repo_mode: int = 1,
    tile_size: int = 128,
    rope_head_dim: int = 64,
    key_dtype: DtypeArgument = None,
    value_dtype: DtypeArgument = None,
) -> Tensor:
    """`npu_sparse_flash_attention` on a cache that packs each token's quantised values, rope part and scales.

    Modes: int8 and float8 caches; BSND, TND and paged keys; causal and unmasked; blocks of several tokens.

    Refuses: hifloat8; scales outside the cache; a value that differs from key.
    """
    refuse(key_dequant_scale=key_dequant_scale, value_dequant_scale=value_dequant_scale)
    refuse(key_dtype=key_dtype, value_dtype=value_dtype)
    require_no_window(pre_tokens, next_tokens)
    modes = (key_quant_mode, value_quant_mode)
    require_packing(modes, attention_mode, quant_scale_repo_mode, tile_size, rope_head_dim, sparse_block_size)
    sequences = Sequences(
        layout_query, actual_seq_lengths_query, layout_kv, actual_seq_lengths_kv, block_table, sparse_mode
    )
    keys = unpacked_keys(query, key, value)
    return attend_sparsely(query, keys, sparse_indices, scale_value, sequences, sparse_block_size, False)[0]

"""References for DeepSeek's lightning indexer, which picks the keys that each query of sparse attention reads."""

from collections.abc import Callable

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import widen
from goldenstore.recorders.references.maths.rounding import rounded_to
from goldenstore.recorders.references.torch_npu.constraints import (
    HALVES,
    DtypeArgument,
    refuse,
    require,
    require_choice,
    require_dtype,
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

_HEAD_SIZE = 128


def _require_heads(query: Tensor, key: Tensor, weights: Tensor) -> None:
    require_rank(3, 4, query=query, key=key)
    require_dtype([query.dtype], key=key)
    require(query.shape[-1] == key.shape[-1] == _HEAD_SIZE, "query and key must have a head size of 128")
    require(query.shape[-2] <= 64, "there may be up to 64 heads")
    require_shape(query.shape[:-1], weights=weights)
    refuse_strided_cache(key)


def _best_keys(
    sequences: Sequences, query: Tensor, key: Tensor, count: int, merit: Callable[[int, Tensor], Tensor]
) -> Tensor:
    """Each query's `count` best keys, followed by -1. `merit` takes a query's row and the keys that it may see."""
    chosen = torch.full((query.shape[:-2].numel(), count), -1, dtype=torch.int32)
    end = 0
    for row, keys in sequences.visible(query, key):
        best = merit(row, keys).topk(min(count, len(keys))).indices
        chosen[row, : len(best)], end = best.int(), row + 1
    if sequences.query_layout == "TND":
        # The kernel fills a padded batch with -1, but not the rows after the last sequence.
        unspecified(chosen[end:])
    return chosen.reshape(*query.shape[:-2], 1, count)


@reference("torch_npu.npu_lightning_indexer", intermediates="float32")
def npu_lightning_indexer(
    query: Tensor,
    key: Tensor,
    weights: Tensor,
    *,
    actual_seq_lengths_query: Tensor | None = None,
    actual_seq_lengths_key: Tensor | None = None,
    block_table: Tensor | None = None,
    layout_query: str = "BSND",
    layout_key: str = "BSND",
    sparse_count: int = 2048,
    sparse_mode: int = 3,
    pre_tokens: int = NO_LIMIT,
    next_tokens: int = NO_LIMIT,
    return_value: bool = False,
) -> tuple[Tensor, Tensor]:
    """Each query's best keys, best first, by the weighted sum of its heads' positive scores. -1 fills the rest.

    Modes: BSND, TND and paged keys; causal and unmasked.

    Refuses: return_value.
    """
    refuse(return_value=return_value)
    require_no_window(pre_tokens, next_tokens)
    require_dtype(HALVES, query=query)
    require_dtype([query.dtype, torch.float32], weights=weights)
    _require_heads(query, key, weights)
    require(0 < sparse_count <= 2048 or sparse_count in range(3072, 8193, 1024), "sparse_count is out of range")
    queries, head_weights = widen(query).flatten(0, -3), widen(weights).flatten(0, -2)

    def merit(row: int, keys: Tensor) -> Tensor:
        return ((queries[row] @ widen(keys).T).relu() * head_weights[row].unsqueeze(-1)).sum(0)

    sequences = Sequences(
        layout_query, actual_seq_lengths_query, layout_key, actual_seq_lengths_key, block_table, sparse_mode
    )
    return _best_keys(sequences, query, key, sparse_count, merit), unrequested(query.new_zeros(0))


@reference("torch_npu.npu_quant_lightning_indexer", intermediates="float32")
def npu_quant_lightning_indexer(
    query: Tensor,
    key: Tensor,
    weights: Tensor,
    query_dequant_scale: Tensor,
    key_dequant_scale: Tensor,
    query_quant_mode: int,
    key_quant_mode: int,
    *,
    actual_seq_lengths_query: Tensor | None = None,
    actual_seq_lengths_key: Tensor | None = None,
    block_table: Tensor | None = None,
    layout_query: str = "BSND",
    layout_key: str = "BSND",
    sparse_count: int = 2048,
    sparse_mode: int = 3,
    pre_tokens: int = NO_LIMIT,
    next_tokens: int = NO_LIMIT,
    query_dtype: DtypeArgument = None,
    key_dtype: DtypeArgument = None,
) -> Tensor:
    """`npu_lightning_indexer` on quantised queries and keys, with a scale for each head of each token.

    Modes: int8 and float8; BSND, TND and paged keys; causal and unmasked.

    Refuses: hifloat8; negative scales; a product of weight and scale that overflows float16.
    """
    refuse(query_dtype=query_dtype, key_dtype=key_dtype)
    require_no_window(pre_tokens, next_tokens)
    require_choice("query_quant_mode", query_quant_mode, [0])
    require_choice("key_quant_mode", key_quant_mode, [0])
    require_dtype([torch.int8, torch.float8_e4m3fn], query=query)
    _require_heads(query, key, weights)
    is_int8 = query.dtype == torch.int8
    require(is_int8 or query.shape[-2] in (8, 16, 24, 32, 64), "float8 needs 8, 16, 24, 32 or 64 heads")
    require_dtype([torch.float16] if is_int8 else HALVES, weights=weights)
    scale_dtype = torch.float16 if weights.dtype == torch.float16 else torch.float32
    require_dtype([scale_dtype], query_dequant_scale=query_dequant_scale, key_dequant_scale=key_dequant_scale)
    require_shape(query.shape[:-1], query_dequant_scale=query_dequant_scale)
    require_shape(key.shape[:-1], key_dequant_scale=key_dequant_scale)
    refuse_strided_cache(key_dequant_scale)
    require(0 < sparse_count <= 2048, "sparse_count is out of range")
    # The documented formula scales before the ReLU and the kernels after it, which is the same for positive scales.
    refuse(**{"negative scales": bool((query_dequant_scale < 0).any() or (key_dequant_scale < 0).any())})
    queries, head_weights = widen(query).flatten(0, -3), (widen(weights) * widen(query_dequant_scale)).flatten(0, -2)
    refuse(**{"weights that overflow float16 when scaled": bool((head_weights.abs() > 65504).any())})

    def merit(row: int, keys: Tensor) -> Tensor:
        scores = (queries[row] @ keys[:, :_HEAD_SIZE].T).relu()
        if is_int8:
            # The heads are weighed by a second matrix product, in float16. The scores are shrunk to fit that.
            total = rounded_to(torch.float16, head_weights[row]) @ rounded_to(torch.float16, scores / 1024)
            return total * keys[:, _HEAD_SIZE]
        return rounded_to(torch.bfloat16, head_weights[row] @ scores * keys[:, _HEAD_SIZE])

    sequences = Sequences(
        layout_query, actual_seq_lengths_query, layout_key, actual_seq_lengths_key, block_table, sparse_mode
    )
    keys_and_scales = torch.cat((widen(key), widen(key_dequant_scale).unsqueeze(-1)), -1)
    return _best_keys(sequences, query, keys_and_scales, sparse_count, merit)

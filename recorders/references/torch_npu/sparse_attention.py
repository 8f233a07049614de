"""References for DeepSeek's sparse attention: an indexer picks each query's keys, and attention reads only those."""

from itertools import accumulate, pairwise

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import attention, widen
from goldenstore.recorders.references.torch_npu.caches import read_blocks
from goldenstore.recorders.references.torch_npu.constraints import (
    HALVES,
    refuse,
    refuse_unless,
    require,
    require_choice,
    require_dtype,
    require_rank,
    require_shape,
    require_within,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes, split_rows
from goldenstore.recorders.references.unrequested import unrequested

NO_LIMIT = 2**63 - 1


def _query_rows(query: Tensor, layout: str, lengths: Tensor | None) -> list[range]:
    """The rows of each sequence among the query's tokens, once its batch and sequence dimensions are flattened."""
    require_choice("layout_query", layout, ["BSND", "TND"])
    require_rank(len(layout), len(layout), query=query)
    if layout == "TND":
        require(lengths is not None, "the TND layout needs actual_seq_lengths_query")
        assert lengths is not None
        sizes = group_sizes("actual_seq_lengths_query", lengths, len(query), cumulative=True)
        return [range(*bounds) for bounds in pairwise([0, *accumulate(sizes)])]
    room = query.shape[1]
    return [range(n * room, n * room + size) for n, size in enumerate(_padded_lengths(query, lengths))]


def _padded_lengths(batch: Tensor, lengths: Tensor | None) -> list[int]:
    if lengths is None:
        return [batch.shape[1]] * len(batch)
    require_shape([len(batch)], lengths=lengths)
    require_within("a sequence's length", lengths, 0, batch.shape[1] + 1)
    return lengths.tolist()


def _sequences(
    keys: Tensor, layout: str, query_layout: str, lengths: Tensor | None, table: Tensor | None
) -> list[Tensor]:
    """Each sequence's keys or values, of shape (tokens, head size). These operators have a single key head."""
    require_choice("the layout of the keys", layout, [query_layout, "PA_BSND"])
    rank = 3 if layout == "TND" else 4
    require_rank(rank, rank, key=keys)
    require(keys.shape[-2] == 1, "there must be one key head")
    keys = keys.squeeze(-2)
    if layout == "BSND":
        return [keys[n, :length] for n, length in enumerate(_padded_lengths(keys, lengths))]
    require(lengths is not None, f"the {layout} layout needs the lengths of the keys")
    assert lengths is not None
    if layout == "TND":
        return list(split_rows(keys, group_sizes("the lengths of the keys", lengths, len(keys), cumulative=True)))
    require(table is not None and len(table) == len(lengths), "block_table must have a row for each sequence")
    assert table is not None
    return [read_blocks(keys, blocks, length) for blocks, length in zip(table, lengths.tolist(), strict=True)]


def _visible_keys(rows: range, row: int, keys: int, sparse_mode: int) -> int:
    """How many of its sequence's first keys a query may see. In the causal mode, the last query sees them all."""
    return max(keys - (rows.stop - 1 - row), 0) if sparse_mode == 3 else keys


def _require_masking(sparse_mode: int, pre_tokens: int, next_tokens: int) -> None:
    require_choice("sparse_mode", sparse_mode, [0, 3])
    require(pre_tokens == next_tokens == NO_LIMIT, "pre_tokens and next_tokens must keep their defaults")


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
    _require_masking(sparse_mode, pre_tokens, next_tokens)
    require_dtype(HALVES, query=query)
    require_dtype([query.dtype], key=key)
    require_dtype([query.dtype, torch.float32], weights=weights)
    sequences = _query_rows(query, layout_query, actual_seq_lengths_query)
    require_shape(query.shape[:-1], weights=weights)
    require(query.shape[-1] == key.shape[-1] == 128 and query.shape[-2] <= 64, "there may be 64 heads, of size 128")
    require(0 < sparse_count <= 2048 or sparse_count in range(3072, 8193, 1024), "sparse_count is out of range")
    keys = _sequences(key, layout_key, layout_query, actual_seq_lengths_key, block_table)
    require(len(keys) == len(sequences), "query and key must have the same number of sequences")
    queries, weights = query.flatten(0, -3), weights.flatten(0, -2)
    chosen = torch.full((len(queries), sparse_count), -1, dtype=torch.int32)
    if layout_query == "TND":  # The kernel fills a padded batch with -1, but not the rows after the last sequence.
        unspecified(chosen[sequences[-1].stop :])
    for rows, candidates in zip(sequences, keys, strict=True):
        for row in rows:
            visible = candidates[: _visible_keys(rows, row, len(candidates), sparse_mode)]
            merit = ((widen(queries[row]) @ widen(visible).T).relu() * widen(weights[row]).unsqueeze(-1)).sum(0)
            best = merit.topk(min(sparse_count, len(visible))).indices
            chosen[row, : len(best)] = best.int()
    return chosen.reshape(*query.shape[:-2], 1, sparse_count), unrequested(query.new_zeros(0))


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

    Refuses: sinks; return_softmax_lse with paged keys; a value that differs from key; a call without the rope parts.
    """
    refuse(sinks=sinks, **{"return_softmax_lse with paged keys": return_softmax_lse and layout_kv == "PA_BSND"})
    return attend_sparsely(
        query,
        key,
        value,
        sparse_indices,
        scale_value,
        block_table=block_table,
        actual_seq_lengths_query=actual_seq_lengths_query,
        actual_seq_lengths_kv=actual_seq_lengths_kv,
        query_rope=query_rope,
        key_rope=key_rope,
        sparse_block_size=sparse_block_size,
        layout_query=layout_query,
        layout_kv=layout_kv,
        sparse_mode=sparse_mode,
        pre_tokens=pre_tokens,
        next_tokens=next_tokens,
        attention_mode=attention_mode,
        return_softmax_lse=return_softmax_lse,
    )


def attend_sparsely(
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
    attention_mode: int = 2,
    return_softmax_lse: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Attention over the keys that sparse_indices names, and each softmax's largest score and sum of exponentials.

    Modes: BSND, TND and paged keys; causal and unmasked; blocks of several tokens; return_softmax_lse.

    Refuses: a value that differs from key; a call without the rope parts.
    """
    refuse_unless("attention_mode", attention_mode, [2])
    refuse(**{"a call without the rope parts": query_rope is None or key_rope is None})
    # The documented mode has one latent cache as both key and value, and a kernel may read it through either.
    refuse(**{"a value that differs from key": value is not None and not torch.equal(key, value)})
    assert query_rope is not None and key_rope is not None
    _require_masking(sparse_mode, pre_tokens, next_tokens)
    require_choice("sparse_block_size", sparse_block_size, [1, 2, 4, 8, 16, 32, 64, 128])
    require_dtype(HALVES, query=query)
    require_dtype([query.dtype], key=key, query_rope=query_rope, key_rope=key_rope)
    require_dtype([torch.int32], sparse_indices=sparse_indices)
    sequences = _query_rows(query, layout_query, actual_seq_lengths_query)
    require(query.shape[-1] == key.shape[-1] == 512, "query and key must have a head size of 512")
    require_shape([*query.shape[:-1], 64], query_rope=query_rope)
    require_shape([*key.shape[:-1], 64], key_rope=key_rope)
    require_shape([*query.shape[:-2], 1, sparse_indices.shape[-1]], sparse_indices=sparse_indices)
    keys = _sequences(torch.cat((key, key_rope), -1), layout_kv, layout_query, actual_seq_lengths_kv, block_table)
    require(len(keys) == len(sequences), "query and key must have the same number of sequences")
    queries, selections = torch.cat((query, query_rope), -1).flatten(0, -3), sparse_indices.flatten(0, -2).long()
    output = unspecified(torch.zeros_like(query.flatten(0, -3)))
    statistics = unspecified(widen(output.new_zeros(2, *output.shape[:2])))
    for rows, candidates in zip(sequences, keys, strict=True):
        for row in rows:
            blocks = selections[row][selections[row] >= 0]
            require((selections[row, : len(blocks)] >= 0).all(), "sparse_indices must have its valid entries first")
            places = (blocks.unsqueeze(-1) * sparse_block_size + torch.arange(sparse_block_size)).flatten()
            read = candidates[places[places < _visible_keys(rows, row, len(candidates), sparse_mode)]].unsqueeze(0)
            if read.numel():
                attended = attention.attend(queries[row].unsqueeze(0), read, read[..., :512], scale_value)
                output[row] = attended.output[0].to(query.dtype)
                statistics[:, row] = torch.cat((attended.row_max, attended.row_sum)).squeeze(-1)
    if not return_softmax_lse:
        return output.reshape(query.shape), unrequested(torch.zeros(0)), unrequested(torch.zeros(0))
    largest, total = (one.reshape(query.shape[:-1]).unsqueeze(-3).clone() for one in statistics)
    return output.reshape(query.shape), largest, total

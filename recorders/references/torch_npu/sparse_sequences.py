"""Finds each sequence's queries and keys in the layouts that DeepSeek's indexers and sparse attention share."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from goldenstore.recorders.references.torch_npu.caches import read_blocks
from goldenstore.recorders.references.torch_npu.constraints import (
    refuse,
    require,
    require_choice,
    require_dtype,
    require_elements,
    require_rank,
    require_shape,
    require_within,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes, split_rows

NO_LIMIT = 2**63 - 1


@dataclass(frozen=True)
class Sequences:
    """The arguments of a call that say where its sequences lie, and which keys each query may see."""

    query_layout: str
    query_lengths: Tensor | None
    key_layout: str
    key_lengths: Tensor | None
    block_table: Tensor | None
    sparse_mode: int

    def visible(self, query: Tensor, key: Tensor) -> Iterator[tuple[int, Tensor]]:
        """Checks the layouts, then yields each query's row and the keys that it may see, as (tokens, head size).

        Rows count the query's tokens with its batch and sequence dimensions flattened. Padding is left out.
        """
        require_choice("sparse_mode", self.sparse_mode, [0, 3])
        require_elements(query=query, key=key)
        require_dtype([torch.int32], query_lengths=self.query_lengths, key_lengths=self.key_lengths)
        require_dtype([torch.int32], block_table=self.block_table)
        each_rows, each_keys = self._query_rows(query), self._keys(key)
        require(0 < len(each_rows) == len(each_keys), "query and key must have the same number of sequences")
        for rows, keys in zip(each_rows, each_keys, strict=True):
            for row in rows:
                # In the causal mode the last query sees every key, and each one before it sees one fewer.
                hidden = rows.stop - 1 - row if self.sparse_mode == 3 else 0
                yield row, keys[: max(len(keys) - hidden, 0)]

    def _query_rows(self, query: Tensor) -> list[range]:
        layout, lengths = self.query_layout, self.query_lengths
        require_choice("layout_query", layout, ["BSND", "TND"])
        require_rank(len(layout), len(layout), query=query)
        if layout == "TND":
            require(lengths is not None and lengths.dim() == 1, "the TND layout needs actual_seq_lengths_query")
            assert lengths is not None
            sizes = group_sizes("actual_seq_lengths_query", lengths, len(query), cumulative=True)
            return [range(*bounds) for bounds in pairwise([0, *accumulate(sizes)])]
        room = query.shape[1]
        return [range(n * room, n * room + size) for n, size in enumerate(_padded_lengths(query, lengths))]

    def _keys(self, key: Tensor) -> list[Tensor]:
        layout, lengths, table = self.key_layout, self.key_lengths, self.block_table
        require_choice("the layout of the keys", layout, [self.query_layout, "PA_BSND"])
        require((table is not None) == (layout == "PA_BSND"), "block_table goes with the PA_BSND layout")
        rank = 3 if layout == "TND" else 4
        require_rank(rank, rank, key=key)
        require(key.shape[-2] == 1, "there must be one key head")
        key = key.squeeze(-2)
        if layout == "BSND":
            return [key[n, :length] for n, length in enumerate(_padded_lengths(key, lengths))]
        require(lengths is not None and lengths.dim() == 1, f"the {layout} layout needs the lengths of the keys")
        assert lengths is not None
        if table is None:
            return list(split_rows(key, group_sizes("the lengths of the keys", lengths, len(key), cumulative=True)))
        require(key.shape[1] in range(16, 1025, 16), "a block must hold a multiple of 16 tokens, up to 1024")
        require(table.dim() == 2 and len(table) == len(lengths), "block_table must have a row for each sequence")
        require((lengths >= 0).all(), "the lengths of the keys must not be negative")
        return [read_blocks(key, blocks, length) for blocks, length in zip(table, lengths.tolist(), strict=True)]


def require_no_window(pre_tokens: int, next_tokens: int) -> None:
    require(pre_tokens == next_tokens == NO_LIMIT, "pre_tokens and next_tokens must keep their defaults")


def refuse_strided_cache(*caches: Tensor) -> None:
    """A cache is read in place, and chips and releases differ in the strides that they heed."""
    refuse(**{"keys with other strides": not all(cache.is_contiguous() for cache in caches)})


def _padded_lengths(batch: Tensor, lengths: Tensor | None) -> list[int]:
    if lengths is None:
        return [batch.shape[1]] * len(batch)
    require_shape([len(batch)], lengths=lengths)
    require_within("a sequence's length", lengths, 0, batch.shape[1] + 1)
    return lengths.tolist()

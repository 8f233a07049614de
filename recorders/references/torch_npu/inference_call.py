"""One description of a call to any of the prompt, incremental and fused inference attention operators."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from goldenstore.recorders.references.torch_npu.attention_inputs import Masking, to_bnsd
from goldenstore.recorders.references.torch_npu.cache_scales import CacheScales, KeyExtent
from goldenstore.recorders.references.torch_npu.constraints import require, require_rank


@dataclass(frozen=True)
class InferenceCall:
    """The arguments that the operators share, under one set of names, and the sizes that follow from them."""

    query: Tensor
    key: Tensor
    value: Tensor
    layout: str
    """The layout of the inputs and then, after an underscore, that of the result if it differs."""
    heads: int
    key_heads: int
    scale: float
    masking: Masking
    bias: Tensor | None
    """What is added to the scaled scores."""
    query_lengths: Sequence[int] | None
    key_lengths: Sequence[int] | None
    """Each sequence's length, or running totals for a tensor in a packed layout."""
    inner_precise: int
    """torch_npu's precision mode. With float16 inputs, odd modes trade accuracy for speed."""
    block_table: Tensor | None = None
    """With a table, `key` and `value` are paged caches with blocks of `block_size`."""
    block_size: int = 0
    query_rope: Tensor | None = None
    key_rope: Tensor | None = None
    """The rotary parts of latent attention, which are appended to each head."""
    query_scale: Tensor | None = None
    """The scale of each head of each int8 query."""
    cache_scales: CacheScales | None = None
    output_scale: Tensor | None = None
    """With this factor and `output_offset`, the output is quantised to int8."""
    output_offset: Tensor | None = None
    sink: Tensor | None = None
    """One more score for each head, which takes part in the softmax but has no value."""
    wants_log_sum_exp: bool = False

    @property
    def source_layout(self) -> str:
        return self.layout.split("_")[0]

    @property
    def result_layout(self) -> str:
        return self.layout.split("_")[-1]

    @property
    def is_packed(self) -> bool:
        return "T" in self.source_layout

    @property
    def is_nz(self) -> bool:
        return self.block_table is not None and self.key.dim() == 5

    @property
    def is_int4(self) -> bool:
        """Whether the keys and values are int4, of which torch packs eight into an int32."""
        return self.key.dtype == torch.int32

    @property
    def batch(self) -> int:
        return len(self.query_lengths or ()) if self.is_packed else len(self._query_by_head)

    @property
    def tokens(self) -> int:
        """The number of queries in each padded sequence or, in a packed layout, in all the sequences."""
        return self._query_by_head.shape[2]

    @property
    def longest_query(self) -> int:
        ends = [0, *(self.query_lengths or ())] if self.is_packed else [0, self.tokens]
        return max((end - start for start, end in pairwise(ends)), default=0)

    @property
    def is_decoding(self) -> bool:
        """Whether each sequence has one query, in a padded layout. CANN has kernels of its own for that."""
        return self.tokens == 1 and not self.is_packed

    @property
    def head_size(self) -> int:
        return self._query_by_head.shape[3]

    @property
    def value_size(self) -> int:
        return self.by_token(self.value).shape[3] * (8 if self.is_int4 else 1)

    @property
    def keys(self) -> KeyExtent:
        rows, tokens = self.by_token(self.key).shape[:2]
        if self.block_table is None:
            return KeyExtent(self.batch, self.key_heads, tokens, self.head_size, None)
        return KeyExtent(self.batch, self.key_heads, self.block_table.shape[1] * tokens, self.head_size, (rows, tokens))

    def by_token(self, x: Tensor) -> Tensor:
        """Returns the key, the value or the key's rotary part as (sequences or blocks, tokens, heads, head size)."""
        heads = self.key_heads
        if self.block_table is None:
            x = to_bnsd(x, self.source_layout, heads).transpose(1, 2)
            require(x.shape[2] == heads, f"a tensor has {x.shape[2]} heads where {heads} were declared")
            return x
        require_rank(3, 5, cache=x)
        # A cache comes as (blocks, block size, hidden), as (blocks, heads, block size, head size)
        # or in NZ order as (blocks, heads, head size / tile, block size, tile).
        x = to_bnsd(x, "BSH", heads).transpose(1, 2) if x.dim() == 3 else x.movedim(-2, 1).flatten(3)
        wanted = self.block_size, heads
        require(x.shape[1:3] == wanted, f"a cache must have blocks of {self.block_size} and {heads} heads")
        return x

    @property
    def _query_by_head(self) -> Tensor:
        return to_bnsd(self.query, self.source_layout, self.heads)

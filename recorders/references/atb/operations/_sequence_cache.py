"""The cache that KvCache and SelfAttention append to, which has room for each sequence in each layer."""

import torch
from torch import Tensor

from goldenstore.recorders.references.atb.operation import Rules
from goldenstore.recorders.references.atb.rules.row import A2
from goldenstore.recorders.references.atb.rules.shapes import Size
from goldenstore.recorders.references.atb.rules.statements import MAX_INPUT_BYTES


def cache_shape(c: Rules, sequences: int, hidden: int, longest: int) -> list[int | Size]:
    """[layers, sequences, room, hidden] or, on the chips that tile it, [layers, sequences, hidden / 16, room, 16]."""
    # One call touches one layer, so a row that declares too much is repaired by dropping layers.
    too_large = c.choose([False, True], lambda inputs: sum(tensor.nbytes for tensor in inputs) > MAX_INPUT_BYTES)
    room = Size(longest, multiple=1 if c.chip == A2 else 16, draw=range(longest, 2 * longest + 17))
    layer: list[int | Size] = [room, hidden] if c.chip == A2 else [hidden // 16, room, 16]
    return [Size(high=2 if too_large else None, draw=(1, 2, 3)), sequences, *layer]


def by_position(cache: Tensor, layer: int) -> Tensor:
    """A view of one layer, as [sequences, room, ...]."""
    return cache[layer].transpose(1, 2) if cache.dim() == 5 else cache[layer]


def appended(cache: Tensor, tokens: Tensor, layer: int, ends: Tensor, lengths: Tensor) -> Tensor:
    """A copy of the cache, in which each sequence's new tokens finish at its entry of `ends`."""
    lengths = lengths.long()
    sequences = torch.repeat_interleave(lengths)
    positions = torch.arange(len(sequences)) + (ends - lengths.cumsum(0))[sequences]
    cache = cache.clone()
    rows = by_position(cache, layer)
    rows[sequences, positions] = tokens.reshape(len(sequences), *rows.shape[2:])
    return cache

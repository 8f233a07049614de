"""Reads and writes paged key and value caches, of shape (blocks, block size, ...). The dtype is kept."""

import torch
from torch import Tensor


def gather(cache: Tensor, blocks: Tensor, length: int, start: int = 0) -> Tensor:
    """`length` tokens from position `start` of the sequence whose row of the block table is `blocks`."""
    positions = torch.arange(start, start + length)
    block_size = cache.shape[1]
    return cache[blocks.long()[positions // block_size], positions % block_size]


def scatter_(cache: Tensor, slots: Tensor, tokens: Tensor) -> None:
    """Writes each token to its slot, counted over all blocks. A negative slot marks padding, which is not written."""
    kept = slots >= 0
    slots = slots[kept].long()
    block_size = cache.shape[1]
    cache[slots // block_size, slots % block_size] = tokens[kept].reshape(len(slots), *cache.shape[2:])


def from_nz(cache: Tensor) -> Tensor:
    """A view of an NZ cache (blocks, hidden / tile, block size, tile) that `gather` and `scatter_` can use."""
    return cache.transpose(1, 2)

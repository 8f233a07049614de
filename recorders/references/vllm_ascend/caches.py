"""References for the operators with which vllm-ascend fills and rearranges its caches."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.torch_npu.constraints import (
    HALVES,
    INDICES,
    require,
    require_distinct,
    require_dtype,
    require_elements,
    require_like,
    require_rank,
    require_shape,
    require_within,
)
from goldenstore.recorders.references.torch_npu.scatter import npu_scatter_nd_update_
from goldenstore.recorders.references.vllm_ascend.layouts import refuse_strided


@reference("torch.ops._C_ascend.npu_scatter_nd_update_v2")
def npu_scatter_nd_update_v2(var: Tensor, indices: Tensor, update: Tensor) -> None:
    """Replaces, in place, the slices whose leading coordinates are the rows of indices.

    Modes: a strided var; padding rows, whose first coordinate is negative.

    Refuses: repeated indices.
    """
    require_dtype(INDICES, indices=indices)
    require_rank(2, 8, indices=indices)
    depth = indices.shape[-1]
    require(0 < depth <= var.dim(), "the last dimension of indices must be at most the rank of var")
    # The operator is told var's strides, but writes each slice as one run of memory.
    refuse_strided(**{"each slice of var": var[(slice(1),) * depth]})
    rows, slice_shape = indices.reshape(-1, depth), var.shape[depth:]
    require(update.numel() == len(rows) * slice_shape.numel(), "update must hold one slice of var for each index")
    kept = rows[:, 0] >= 0
    npu_scatter_nd_update_(var, rows[kept], update.reshape(len(rows), *slice_shape)[kept])


@reference("torch.ops._C_ascend.transpose_kv_cache_by_block")
def transpose_kv_cache_by_block(
    kCache: Sequence[Tensor],
    vCache: Sequence[Tensor],
    blockIDs: Tensor,
    blockSize: int,
    headNum: int,
    headDim: int,
    splitNum: int,
    layerNum: int,
) -> None:
    """Reorders, in place, cache blocks that hold the heads of several ranks one after another, to be token by token.

    Refuses: repeated blocks.
    """
    require(len(kCache) == len(vCache) == layerNum, "kCache and vCache must have a tensor for each layer")
    require(splitNum > 0 and headNum % splitNum == 0, "splitNum must divide headNum")
    require_dtype([torch.int64], blockIDs=blockIDs)
    require_rank(1, 1, blockIDs=blockIDs)
    require_elements(blockIDs=blockIDs)
    require_distinct("blockIDs", blockIDs)
    require(headDim % 16 == 0, "headDim must be a multiple of 16")
    for cache in (*kCache, *vCache):
        require_dtype(HALVES, cache=cache)
        require_like(kCache[0], cache=cache)
        refuse_strided(cache=cache, blockIDs=blockIDs)
        require_shape([len(cache), blockSize, headNum, headDim], cache=cache)
        require_within("blockIDs", blockIDs, 0, len(cache))
        by_rank = cache[blockIDs].reshape(len(blockIDs), splitNum, blockSize, headNum // splitNum, headDim)
        cache[blockIDs] = by_rank.transpose(1, 2).flatten(2, 3)


@reference("torch.ops._C_ascend.store_kv_block")
def store_kv_block(
    key_in: Tensor,
    key_cache_in: Tensor,
    group_len: Tensor,
    group_key_idx: Tensor,
    group_key_cache_idx: Tensor,
    block_size: int = 0,
) -> None:
    """Copies runs of consecutive tokens to consecutive slots of a cache. Each run has a length, a token and a slot.

    Modes: runs that are skipped, which are empty or have a negative token or slot.

    Refuses: runs that overlap in the cache.
    """
    require_dtype([torch.int8, *HALVES], key_in=key_in)
    require_dtype([key_in.dtype], key_cache_in=key_cache_in)
    require_rank(2, 7, key_in=key_in, key_cache_in=key_cache_in)
    require_dtype([torch.int32], group_len=group_len)
    require_rank(1, 1, group_len=group_len)
    require_like(group_len, group_key_idx=group_key_idx, group_key_cache_idx=group_key_cache_idx)
    require_elements(key_in=key_in, key_cache_in=key_cache_in, group_len=group_len)
    refuse_strided(key_cache_in=key_cache_in)
    tokens = key_in.flatten(1)
    require(key_cache_in.shape[2:].numel() == tokens.shape[1], "a token must be the size of a slot of the cache")
    require(0 < block_size * tokens[0].nbytes <= 180 * 1024, "block_size tokens must fit in 180 KiB")
    slots = key_cache_in.view(-1, tokens.shape[1])
    written: list[int] = []
    for length, token, slot in zip(
        group_len.tolist(), group_key_idx.tolist(), group_key_cache_idx.tolist(), strict=True
    ):
        if length > 0 and token >= 0 and slot >= 0:
            require(length <= block_size, "a run must be no longer than block_size")
            require(token + length <= len(tokens) and slot + length <= len(slots), "a run must lie within both tensors")
            slots[slot : slot + length] = tokens[token : token + length]
            written += range(slot, slot + length)
    require_distinct("group_key_cache_idx", torch.tensor(written))

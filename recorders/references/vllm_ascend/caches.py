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
    require_rank,
    require_shape,
    require_within,
)
from goldenstore.recorders.references.torch_npu.scatter import npu_scatter_nd_update_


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
    require_distinct("blockIDs", blockIDs)
    for cache in (*kCache, *vCache):
        require_dtype(HALVES, cache=cache)
        require_shape([len(cache), blockSize, headNum, headDim], cache=cache)
        require_within("blockIDs", blockIDs, 0, len(cache))
        by_rank = cache[blockIDs].reshape(len(blockIDs), splitNum, blockSize, headNum // splitNum, headDim)
        cache[blockIDs] = by_rank.transpose(1, 2).flatten(2, 3)

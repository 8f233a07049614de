"""References for vllm-ascend's operators around softmax attention: rotary embedding and sparse attention."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import rotary
from goldenstore.recorders.references.torch_npu import sparse_attention
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    refuse_unless,
    require,
    require_dtype,
    require_like,
    require_rank,
)


@reference("torch.ops._C_ascend.inplace_partial_rotary_mul", intermediates="float32")
def inplace_partial_rotary_mul(
    x: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str, partial_slice: Sequence[int]
) -> None:
    """Rotary embedding, in place, of a slice of each head. r1 has the cosines and r2 the sines.

    Modes: interleaved pairs; tables in x's dtype or float32.

    Refuses: other rotary modes, which the A2 and A3 lack.
    """
    refuse_unless("rotary_mode", rotary_mode, ["interleave"])
    require_dtype(FLOATS, x=x)
    require_dtype([x.dtype, torch.float32], r1=r1)
    require_like(r1, r2=r2)
    require_rank(4, 4, x=x, r1=r1)
    require(len(partial_slice) == 2, "partial_slice must be a start and an end")
    start, end = partial_slice
    require(0 <= start < end <= x.shape[3] and (end - start) % 2 == 0, "partial_slice must be whole pairs of a head")
    require(r1.shape[3] == end - start, "r1 and r2 must be as wide as partial_slice")
    require(all(r1.shape[axis] in (1, x.shape[axis]) for axis in range(3)), "r1 and r2 must broadcast to x")
    part = x[..., start:end]
    part.copy_(rotary.embed(part, r1, r2, interleaved=True).to(x.dtype))


# vllm-ascend builds its own copies of CANN's kernels for these two operators.
reference("torch.ops._C_ascend.npu_lightning_indexer", intermediates="float32")(sparse_attention.npu_lightning_indexer)
reference("torch.ops._C_ascend.npu_sparse_flash_attention", intermediates="float32")(sparse_attention.attend_sparsely)

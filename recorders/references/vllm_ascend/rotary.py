"""The reference for vllm-ascend's rotary embedding."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import rotary
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    refuse,
    refuse_unless,
    require,
    require_dtype,
    require_elements,
    require_like,
    require_rank,
)
from goldenstore.recorders.references.vllm_ascend.layouts import refuse_strided


@reference("torch.ops._C_ascend.inplace_partial_rotary_mul", intermediates="float32")
def inplace_partial_rotary_mul(
    x: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str, partial_slice: Sequence[int]
) -> None:
    """Rotary embedding, in place, of a slice of each head. r1 has the cosines and r2 the sines.

    Modes: interleaved pairs; tables in x's dtype or float32.

    Refuses: other rotary modes, which the A2 and A3 lack; shapes other than one token in each row of x.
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
    require(len(r1) == len(x) and r1.shape[2] == 1, "r1 and r2 must have x's first dimension, and one head")
    refuse(**{"several angles, or both sequences and heads, in a row of x": r1.shape[1] != 1 or 1 not in x.shape[1:3]})
    require_elements(x=x)
    refuse_strided(x=x)
    part = x[..., start:end]
    part.copy_(rotary.embed(part, r1, r2, interleaved=True).to(x.dtype))

"""The mode of `npu_quant_matmul` in which both operands are MXFP8 or MXFP4, which only the Ascend 950 has."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references.maths import microscaling, widen
from goldenstore.recorders.references.torch_npu.constraints import (
    refuse,
    refuse_unless,
    require,
    require_dtype,
    require_shape,
)

_E8M0, _E2M1 = 293, 296  # torch_npu's numbers for these dtypes, which it passes beside tensors of bytes.
_BLOCK = 32


def is_mx_scale(scale: Tensor, scale_dtype: object) -> bool:
    return scale_dtype == _E8M0 or str(scale.dtype).endswith("e8m0fnu")


def mx_product(
    x1: Tensor,
    x2: Tensor,
    x1_scale: Tensor | None,
    x2_scale: Tensor,
    bias: Tensor | None,
    operand_dtypes: Sequence[object],
    group_sizes: Sequence[int] | None,
) -> Tensor:
    """`x1 @ x2 + bias`, unrounded, where every 32 values along the shared dimension have a power of two as a scale.

    `operand_dtypes` are the operator's `x1_dtype` and `x2_dtype`.
    """
    require(x1_scale is not None, "MX operands need pertoken_scale")
    assert x1_scale is not None
    refuse(**{"batches of MX operands": x1.dim() != 2 or x2.dim() != 2})
    refuse_unless("group_sizes", tuple(group_sizes or ()), [(), (0, 0, 0), (0, 0, _BLOCK), (1, 1, _BLOCK)])
    is_float4 = [given == _E2M1 or "float4" in str(x.dtype) for x, given in zip((x1, x2), operand_dtypes, strict=True)]
    refuse(**{"float8 by float4": is_float4[0] != is_float4[1]})
    require_dtype([torch.float32], bias=bias)
    if is_float4[0]:
        left, right = _float4_matrix(x1), _float4_matrix(x2)
    else:
        refuse(**{"operands given as bytes": not (x1.is_floating_point() and x2.is_floating_point())})
        left, right = widen(x1), widen(x2)
    (rows, depth), columns = left.shape, right.shape[1]
    require(len(right) == depth, "x1 and x2 must share their inner dimension")
    pairs = -(-depth // (2 * _BLOCK))
    require_shape([rows, pairs, 2], pertoken_scale=x1_scale)
    require_shape([pairs, columns, 2], scale=x2_scale)
    require_shape([columns], bias=bias)
    block = torch.arange(depth) // _BLOCK
    left = left * microscaling.scale_values(x1_scale).flatten(1)[:, block]
    right = right * microscaling.scale_values(x2_scale).transpose(1, 2).flatten(0, 1)[block]
    return left @ right if bias is None else left @ right + bias


def _float4_matrix(packed: Tensor) -> Tensor:
    """Unpacks a float4 matrix. Its values are packed along whichever dimension has stride 1."""
    if packed.stride(0) == 1 and packed.stride(1) != 1:
        return microscaling.float4_values(packed.T).T
    return microscaling.float4_values(packed)

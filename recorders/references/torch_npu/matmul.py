"""References for matrix products whose activations are floating: with a quantised weight, permuted, or accumulated."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import quantisation, widen
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    HALVES,
    DtypeArgument,
    refuse,
    require,
    require_choice,
    require_dtype,
    require_elements,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.number_formats import is_dense, operand
from goldenstore.recorders.references.torch_npu.products import (
    dequantised_weight,
    linear,
    packed_offset,
    require_inner,
    scale_of,
)
from goldenstore.recorders.references.torch_npu.quantisation import npu_trans_quant_param


@reference("torch_npu.npu_weight_quant_batchmatmul", intermediates="float32")
def npu_weight_quant_batchmatmul(
    x: Tensor,
    weight: Tensor,
    antiquant_scale: Tensor,
    antiquant_offset: Tensor | None = None,
    quant_scale: Tensor | None = None,
    quant_offset: Tensor | None = None,
    bias: Tensor | None = None,
    antiquant_group_size: int = 0,
    inner_precise: int = 0,
    weight_dtype: DtypeArgument = None,
) -> Tensor:
    """A product of 16-bit activations and a quantised weight.

    Modes: int8 and int4 weights, scaled by tensor, channel or group; offsets; bias; int8 results; float8 weights,
    scaled by channel; float4 weights, scaled by group or as MXFP4.

    Refuses: batches; HiFloat8; a packed antiquant_scale; inner_precise 1; scales by group that are stored in another
    order than the weight.
    """
    refuse(weight_dtype=weight_dtype, inner_precise=inner_precise != 0)
    refuse(**{"a packed antiquant_scale": antiquant_scale.dtype == torch.int64, "batches": x.dim() > 2})
    require_dtype(HALVES, x=x)
    require_dtype([torch.int8, torch.int32, torch.float8_e4m3fn, torch.float32], weight=weight)
    require_rank(2, 2, x=x, weight=weight)
    require(x.numel() and weight.numel(), "x and weight must not be empty")
    matrix, group = operand("weight", weight, quantised=True), antiquant_group_size
    depth, columns = matrix.values.shape
    require_inner(x, matrix.values)
    require(group == 0 or group in range(32, depth, 32), "a group must be a multiple of 32, and less than K")
    require(is_dense(x) and is_dense(weight), "x and weight must be contiguous, or transposed")
    for name, table in {"antiquant_scale": antiquant_scale, "antiquant_offset": antiquant_offset}.items():
        require(table is None or is_dense(table), f"{name} must be contiguous, or transposed")
        if table is not None and group and min(table.shape) > 1:
            refuse(**{f"an {name} in another order than the weight": table.is_contiguous() == matrix.transposed})
    for name, row in {"quant_scale": quant_scale, "quant_offset": quant_offset, "bias": bias}.items():
        shapes = [(columns,), (1, columns), *([] if name == "bias" else [(1,), (1, 1)])]
        require(row is None or (row.shape in shapes and row.is_contiguous()), f"{name} must be a contiguous row")
    is_integer = matrix.format in ("int8", "int4")
    require_dtype([x.dtype, torch.float32] if is_integer and x.dtype == torch.bfloat16 else [x.dtype], bias=bias)
    require(is_integer or quant_scale is None, "float8 and float4 weights give no int8 result")
    is_mx = matrix.format == "float4" and antiquant_scale.element_size() == 1
    if matrix.format == "float4" and not is_mx:
        require(group in (32, 64, 128, 256), "float4 weights need groups of 32, 64, 128 or 256")
        require(not matrix.transposed, "float4 weights with a 16-bit scale must not be transposed")
    elif matrix.format == "float8":
        require(not group and antiquant_scale.numel() == columns > 1, "float8 weights need a scale by channel")
    if not is_mx:
        require_dtype([x.dtype], antiquant_scale=antiquant_scale)
    product = linear(x, dequantised_weight(matrix.values, antiquant_scale, antiquant_offset, group, x.dtype), bias)
    if quant_scale is None:
        require(quant_offset is None, "quant_offset needs quant_scale")
        return product.to(x.dtype)
    require_shape(quant_scale.shape, quant_offset=quant_offset)
    packed = npu_trans_quant_param(quant_scale, quant_offset) if quant_scale.is_floating_point() else quant_scale
    return quantisation.quantise(product, scale_of(packed), packed_offset(packed), divide=False)


@reference("torch_npu.npu_transpose_batchmatmul", intermediates="float32")
def npu_transpose_batchmatmul(
    input: Tensor,
    weight: Tensor,
    *,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    perm_x1: Sequence[int] | None = None,
    perm_x2: Sequence[int] | None = None,
    perm_y: Sequence[int] | None = None,
    batch_split_factor: int | None = 1,
) -> Tensor:
    """A batched product whose result has the batch as its second dimension.

    Modes: permuted operands; batch_split_factor.

    Refuses: bias; scale, whose result is documented as int8 but allocated in the input's dtype.
    """
    refuse(bias=bias, scale=scale)
    require_dtype(FLOATS, input=input)
    require_dtype([input.dtype], weight=weight)
    require_rank(3, 3, input=input, weight=weight)
    left, right, split = list(perm_x1 or [0, 1, 2]), list(perm_x2 or [0, 1, 2]), batch_split_factor or 1
    require_choice("perm_x1", left, [[0, 1, 2], [1, 0, 2]])
    require_choice("perm_x2", right, [[0, 1, 2], [0, 2, 1]])
    require_choice("perm_y", list(perm_y or [1, 0, 2]), [[1, 0, 2]])
    require_elements(input=input, weight=weight)
    require(split > 0 and len(weight) % split == 0, "batch_split_factor must divide the batch")
    product = torch.bmm(widen(input.permute(left)), widen(weight.permute(right))).transpose(0, 1)
    if split > 1:
        product = product.reshape(len(product), split, -1).transpose(0, 1)
    return product.to(input.dtype).contiguous()


@reference("torch_npu._npu_matmul_add_fp32", intermediates="float32")
def _npu_matmul_add_fp32(x: Tensor, weight: Tensor, C: Tensor) -> None:
    """Adds x.T @ weight to a float32 matrix in place, as when a weight's gradient is accumulated."""
    require_dtype(HALVES, x=x)
    require_dtype([x.dtype], weight=weight)
    require_dtype([torch.float32], C=C)
    require_rank(2, 2, x=x, weight=weight)
    require_elements(x=x, weight=weight)
    require_shape([x.shape[1], weight.shape[1]], C=C)
    C.copy_(linear(x.T, weight, C))

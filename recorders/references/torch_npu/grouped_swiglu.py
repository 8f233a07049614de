"""References for an expert's first product, fused with SwiGLU and the quantisation for its second."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import activations, quantisation, widen
from goldenstore.recorders.references.maths.rounding import rounded_to
from goldenstore.recorders.references.torch_npu import products
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    DtypeArgument,
    chosen_dtype,
    refuse,
    require,
    require_choice,
    require_dtype,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.fused_quantisation import mx_quantised
from goldenstore.recorders.references.torch_npu.grouped_matmul import MOST_GROUPS
from goldenstore.recorders.references.torch_npu.groups import group_sizes, pad_rows, row_groups, split_rows
from goldenstore.recorders.references.torch_npu.number_formats import (
    FLOAT8,
    Operand,
    is_mx_scale,
    mx_element,
    named_dtype,
    operand,
)
from goldenstore.recorders.references.unrequested import unrequested

_BY_GROUP, _MX = 1, 2


def _operands(
    x: Tensor, weight: Tensor, x_dtype: DtypeArgument = None, weight_dtype: DtypeArgument = None
) -> tuple[Operand, Operand]:
    if weight.dim() == 5:
        # The caller has laid the weight out in the NZ format itself: [experts, N / width, K / 16, 16, width].
        refuse(**{"this weight of five dimensions": weight.is_floating_point() or not weight.is_contiguous()})
        require(weight.shape[3:] == (16, 32 // weight.element_size()), "an NZ weight has tiles of 16 rows by 32 bytes")
        weight = weight.permute(0, 2, 3, 1, 4).flatten(3).flatten(1, 2).contiguous()
    require_rank(2, 2, x=x)
    require_rank(3, 3, weight=weight)
    left, right = operand("x", x, x_dtype), operand("weight", weight, weight_dtype, quantised=True)
    products.require_inner(left.values, right.values)
    refuse(**{"a transposed x": left.transposed})
    require(right.values.shape[2] % 2 == 0, "N must be even")
    return left, right


def _sizes(group_list: Tensor, left: Operand, right: Operand, *, cumulative: bool) -> list[int]:
    require_dtype([torch.int64], group_list=group_list)
    require_shape([len(right.values)], group_list=group_list)
    require(len(group_list) <= MOST_GROUPS, f"there may be at most {MOST_GROUPS} groups")
    return group_sizes("group_list", group_list, len(left.values), cumulative=cumulative)


def _gated_by_token(
    left: Operand, right: Operand, sizes: list[int], scales: Tensor, x_scale: Tensor, corrections: Tensor | None
) -> Tensor:
    """SwiGLU of the experts' products, for activations that have one scale for each token."""
    experts, depth, columns = right.values.shape
    require_dtype([torch.float32], x_scale=x_scale)
    require_shape([len(left.values)], x_scale=x_scale)
    require(len(scales) == experts and scales.shape[-1] == columns, "weight_scale must cover each expert's channels")
    require((corrections is not None) == (left.format != right.format), "W4A8, and nothing else, needs a correction")
    if left.format != "float8":
        refuse(**{"a transposed integer weight": right.transposed})
        require(columns <= 10240, "N must be at most 10240")
        require(depth < (65536 if right.format == "int8" else 20000), "K must be below 65536, or 20000 for int4")
    groups = list(zip(split_rows(left.values, sizes), right.values, scales, strict=True))
    if (left.format, right.format) == ("int8", "int4"):
        assert corrections is not None
        require(len(corrections) == experts, "the correction must have a row for each expert")
        parts = [products.w4a8_product(*group, row) for group, row in zip(groups, corrections, strict=True)]
    elif left.format == right.format == "int4":
        parts = [products.int4_product(*group) for group in groups]
    else:
        require(left.format == right.format in ("int8", "float8"), f"there is no {left.format} by {right.format} here")
        require_dtype(FLOATS if left.format == "int8" else [torch.float32, torch.bfloat16], weight_scale=scales)
        require_rank(2, 2, weight_scale=scales)
        parts = [products.scaled_product(*group, None, None, torch.float32) for group in groups]
    return activations.swiglu(torch.cat(parts) * x_scale[: sum(sizes), None])


def _gated_mx(left: Operand, right: Operand, sizes: list[int], scales: Tensor, x_scale: Tensor) -> Tensor:
    experts, depth, columns = right.values.shape
    require(columns % 128 == 0, "MX operands need N to be a multiple of 128")
    if (left.format, right.format) == ("float8", "float4"):
        require(left.values.dtype == torch.float8_e4m3fn, "MXFP4 weights need E4M3 activations")
        require(right.transposed and depth % 32 == 0, "MXFP8 by MXFP4 needs a transposed weight, and K of whole blocks")
    else:
        require(left.format == right.format in ("float8", "float4"), "E8M0 scales need float8 or float4 operands")
        require(left.format == "float8" or depth > 2, "MXFP4 needs K to be more than 2")
    require_rank(4, 4, weight_scale=scales)
    require(len(scales) == experts and len(x_scale) == len(left.values), "each expert and each token needs its scales")
    products.require_stored_alike("weight_scale", right, scales, 1)
    refuse(**{"gaps in an E8M0 x_scale": not x_scale.is_contiguous()})
    groups = zip(split_rows(left.values, sizes), right.values, split_rows(x_scale, sizes), scales, strict=True)
    return activations.swiglu(torch.cat([products.mx_product(*group) for group in groups]))


@reference("torch_npu.npu_grouped_matmul_swiglu_quant", intermediates="float32")
def npu_grouped_matmul_swiglu_quant(
    x: Tensor,
    weight: Tensor,
    group_list: Tensor,
    weight_scale: Tensor,
    x_scale: Tensor,
    *,
    bias: Tensor | None = None,
    offset: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each expert's int8 or W4A8 product, then SwiGLU, quantised per token.

    Modes: int8 weights; W4A8 by channel or group, with its correction as bias; weights in their five NZ dimensions.

    Refuses: offset; a transposed operand.
    """
    refuse(offset=offset)
    require_dtype([torch.int8], x=x)
    left, right = _operands(x, weight)
    sizes = _sizes(group_list, left, right, cumulative=True)
    gated = _gated_by_token(left, right, sizes, weight_scale, x_scale, bias)
    values, scale = quantisation.dynamic_quantise(gated, via_float16=True)
    return pad_rows(values, len(x)), pad_rows(scale, len(x)), unrequested(torch.zeros(()))


@reference("torch_npu.npu_grouped_matmul_swiglu_quant_v2", intermediates="float32")
def npu_grouped_matmul_swiglu_quant_v2(
    x: Tensor,
    weight: Sequence[Tensor],
    weight_scale: Sequence[Tensor],
    x_scale: Tensor,
    group_list: Tensor,
    *,
    smooth_scale: Tensor | None = None,
    weight_assist_matrix: Sequence[Tensor] | None = None,
    bias: Tensor | None = None,
    dequant_mode: int | None = 0,
    dequant_dtype: DtypeArgument = 6,
    quant_mode: int | None = 0,
    quant_dtype: DtypeArgument = 1,
    group_list_type: int | None = 0,
    tuning_config: Sequence[int] | None = None,
    x_dtype: DtypeArgument = None,
    weight_dtype: DtypeArgument = None,
    weight_scale_dtype: DtypeArgument = None,
    x_scale_dtype: DtypeArgument = None,
) -> tuple[Tensor, Tensor]:
    """Each expert's quantised product, then SwiGLU, quantised per token or to an MX format; and the scales.

    Modes: groups by running total or by count; int8; W4A8 and W4A4, by channel or group; float8; MXFP8, MXFP4 and MXFP8
    by MXFP4, to MXFP8 or MXFP4; integer weights in their five NZ dimensions.

    Refuses: HiFloat8; a list of several weights; a transposed x or integer weight.
    """
    refuse(**{"a list of several weights": len(weight) != 1 or len(weight_scale) != 1})
    require(bias is None, "bias is reserved")
    require_choice("group_list_type", group_list_type, [None, 0, 1])
    require_choice("dequant_mode", dequant_mode, [None, 0, _BY_GROUP, _MX])
    require_choice("quant_mode", quant_mode, [_MX] if dequant_mode == _MX else [None, 0])
    # torch_npu passes 0 on, which is CANN's number for float32.
    gated_dtype = chosen_dtype("dequant_dtype", dequant_dtype or None, [torch.float32, torch.float16, torch.bfloat16])
    left, right = _operands(x, weight[0], x_dtype, weight_dtype)
    sizes = _sizes(group_list, left, right, cumulative=not group_list_type)
    require(smooth_scale is None or left.format == "int4", "only W4A4 takes smooth_scale")

    if dequant_mode == _MX:
        is_stated = weight_scale_dtype is not None and is_mx_scale(weight_scale[0], weight_scale_dtype)
        require(is_stated and is_mx_scale(x_scale, x_scale_dtype), "dequant_mode 2 needs scales stated to be E8M0")
        require(gated_dtype == torch.float32 and not weight_assist_matrix, "MX operands take only float32 products")
        require(mx_element("quant_dtype", quant_dtype).bits == 8 or left.format == "float4", "MXFP8 gives only MXFP8")
        gated = _gated_mx(left, right, sizes, weight_scale[0], x_scale)
        values, scale = mx_quantised(gated, torch.bfloat16, quant_dtype)
        return pad_rows(values, len(x)), pad_rows(scale, len(x))

    require(weight_scale_dtype is None and x_scale_dtype is None, "E8M0 scales need dequant_mode 2")
    require(weight_scale[0].dim() == (3 if dequant_mode == _BY_GROUP else 2), "weight_scale must fit dequant_mode")
    corrections = weight_assist_matrix[0] if weight_assist_matrix else None
    gated = _gated_by_token(left, right, sizes, weight_scale[0], x_scale, corrections)
    if smooth_scale is not None:
        require_dtype([torch.float32], smooth_scale=smooth_scale)
        require(smooth_scale.shape in ((len(sizes),), (len(sizes), gated.shape[1])), "smooth_scale must go by expert")
        gated = gated * widen(smooth_scale).reshape(len(sizes), -1)[row_groups(sizes)]
    gated = rounded_to(gated_dtype, gated)
    dtype = named_dtype("quant_dtype", quant_dtype, [torch.int8, *FLOAT8])
    require((dtype in FLOAT8) == (left.format == "float8"), "float8 operands, and no others, give a float8 result")
    if dtype in FLOAT8:
        values, scale = quantisation.dynamic_quantise_float8(gated, dtype)
    else:
        values, scale = quantisation.dynamic_quantise(gated, via_float16=True)
    return pad_rows(values, len(x)), pad_rows(scale, len(x))

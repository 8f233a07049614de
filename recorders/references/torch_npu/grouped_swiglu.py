"""The reference for the second version of an expert's first product, fused with SwiGLU and quantisation."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.torch_npu.constraints import (
    DtypeArgument,
    chosen_dtype,
    refuse,
    refuse_unless,
    require_choice,
    require_dtype,
)
from goldenstore.recorders.references.torch_npu.grouped_matmul import npu_grouped_matmul_swiglu_quant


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
    """Each expert's int8 product, then SwiGLU, quantised per token; and the scales.

    Modes: groups by running total or by count.

    Refuses: int4, float8 and float4 operands; a list of several weights; weights of five dimensions; bias.
    """
    refuse(smooth_scale=smooth_scale, weight_assist_matrix=weight_assist_matrix, bias=bias)
    refuse(
        x_dtype=x_dtype, weight_dtype=weight_dtype, weight_scale_dtype=weight_scale_dtype, x_scale_dtype=x_scale_dtype
    )
    refuse(**{"a list of several weights": len(weight) != 1 or len(weight_scale) != 1})
    refuse_unless("dequant_mode", dequant_mode, [None, 0])
    refuse_unless("quant_mode", quant_mode, [None, 0])
    refuse_unless("dequant_dtype", dequant_dtype, [None, torch.float32, 6, 0])  # 0 is CANN's number for float32.
    chosen_dtype("quant_dtype", quant_dtype, [torch.int8])
    require_choice("group_list_type", group_list_type, [None, 0, 1])
    require_dtype([torch.int64], group_list=group_list)
    ends = group_list.cumsum(0) if group_list_type else group_list
    values, scale, _ = npu_grouped_matmul_swiglu_quant(x, weight[0], ends, weight_scale[0], x_scale)
    return values, scale

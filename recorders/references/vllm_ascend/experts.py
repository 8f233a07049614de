"""References for the SwiGLU and quantisation that vllm-ascend fuses between an expert's two products."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import activations, quantisation
from goldenstore.recorders.references.torch_npu import activations as npu_activations
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    refuse,
    refuse_unless,
    require,
    require_choice,
    require_dtype,
    require_elements,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes, pad_rows, split_rows
from goldenstore.recorders.references.torch_npu.products import scaled_product
from goldenstore.recorders.references.unrequested import unrequested
from goldenstore.recorders.references.vllm_ascend.layouts import refuse_strided


@reference("torch.ops._C_ascend.npu_dequant_swiglu_quant", intermediates="float32")
def npu_dequant_swiglu_quant(
    x: Tensor,
    *,
    weight_scale: Tensor | None = None,
    activation_scale: Tensor | None = None,
    bias: Tensor | None = None,
    quant_scale: Tensor | None = None,
    quant_offset: Tensor | None = None,
    group_index: Tensor | None = None,
    activate_left: bool = True,
    quant_mode: int = 0,
    swiglu_mode: int = 0,
    clamp_limit: float = 0.0,
    glu_alpha: float = 1.0,
    glu_bias: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Dequantises a matmul's int32 result, applies SwiGLU and quantises each token to int8; and the scales.

    Modes: plain and clamped SwiGLU, where a clamp_limit of 0 is none; smoothing scales; groups by count.

    Refuses: static quantisation; 16-bit input; bias; quant_offset.
    """
    require_choice("swiglu_mode", swiglu_mode, [0, 1])
    require(0 <= clamp_limit < math.inf, "clamp_limit should be positive finite")
    refuse_unless("quant_mode", quant_mode, [1])
    refuse(bias=bias, quant_offset=quant_offset, **{"16-bit input": x.is_floating_point()})
    require_elements(x=x)
    require(x.shape[-1:].numel() % 64 == 0, "the last dimension of x must be a multiple of 64")
    refuse_strided(x=x, weight_scale=weight_scale, activation_scale=activation_scale, quant_scale=quant_scale)
    return npu_activations.npu_dequant_swiglu_quant(
        x,
        weight_scale=weight_scale,
        activation_scale=activation_scale,
        quant_scale=quant_scale,
        group_index=group_index,
        activate_left=activate_left,
        quant_mode=quant_mode,
        # This kernel's clamped mode splits a row into halves, as torch_npu's mode 2 does. There, mode 1 takes pairs.
        swiglu_mode=2 if swiglu_mode else 0,
        clamp_limit=clamp_limit or math.inf,
        glu_alpha=glu_alpha,
        glu_bias=glu_bias,
    )


@reference("torch.ops._C_ascend.grouped_matmul_swiglu_quant_weight_nz_tensor_list", intermediates="float32")
def grouped_matmul_swiglu_quant_weight_nz_tensor_list(
    x: Tensor,
    weight: Sequence[Tensor],
    weight_scale: Sequence[Tensor],
    x_scale: Tensor,
    group_list: Tensor,
    *,
    bias: Tensor | None = None,
    offset: Tensor | None = None,
    swiglu_limit: float = 0.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each expert's int8 product, then SwiGLU, quantised per token; and the scales. Each expert has its own tensors.

    Modes: swiglu_limit.

    Refuses: int4 weights; bias; offset.
    """
    refuse(bias=bias, offset=offset, **{"int4 weights": any(one.dtype == torch.int32 for one in weight)})
    require_dtype([torch.int8], x=x)
    require_rank(2, 2, x=x)
    require(0 < len(weight) == len(weight_scale), "weight and weight_scale must have a tensor for each expert")
    require_shape([len(weight)], group_list=group_list)
    require_shape([len(x)], x_scale=x_scale)
    require_dtype([torch.float32], x_scale=x_scale)
    require_dtype([torch.int64], group_list=group_list)
    require_elements(x=x, weight=weight[0])
    require(
        x.shape[1] < 65536 and weight[0].shape[-1] in range(2, 8193, 2), "K must be under 65536, and N even up to 8192"
    )
    require(swiglu_limit >= 0, "swiglu_limit must not be negative")
    for matrix, scale in zip(weight, weight_scale, strict=True):
        require_dtype([torch.int8], weight=matrix)
        require_dtype(FLOATS, weight_scale=scale)
        require_shape([x.shape[1], weight[0].shape[-1]], weight=matrix)
        require_shape(matrix.shape[1:], weight_scale=scale)
    sizes = group_sizes("group_list", group_list, len(x), cumulative=True)
    groups = zip(split_rows(x, sizes), weight, weight_scale, split_rows(x_scale, sizes), strict=True)
    gate, linear = torch.cat([scaled_product(*group, None, torch.float32) for group in groups]).chunk(2, dim=-1)
    if swiglu_limit > 0:
        gate, linear = gate.clamp(max=swiglu_limit), linear.clamp(-swiglu_limit, swiglu_limit)
    values, scale = quantisation.dynamic_quantise(activations.swish(gate, 1.0) * linear, via_float16=True)
    return pad_rows(values, len(x)), pad_rows(scale, len(x)), unrequested(torch.zeros(len(x)))

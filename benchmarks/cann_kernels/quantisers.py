"""Quantisation to int8, alone or after another operator."""

import torch
from torch import Tensor

from benchmarks.cann_kernels.activations import gated_calls, swish
from benchmarks.cann_kernels.arithmetic import divide, to_int8
from benchmarks.cann_kernels.entry import FLOATS, HALVES, Call, Data, Entry, call
from benchmarks.cann_kernels.library import elementwise_calls
from benchmarks.cann_kernels.norms import SHAPES, folded_rstd, residual_calls


def _fill_int8(x: Tensor) -> tuple[Tensor, Tensor]:
    """Multiplies each row by 127 over its largest magnitude. Gives the rounded values and that multiplier."""
    multiplier = divide(127, x.abs().amax(-1, keepdim=True))
    return to_int8(x * multiplier), multiplier[..., 0]


def dynamic_quant(x: Tensor) -> tuple[Tensor, Tensor]:
    values, multiplier = _fill_int8(x.float())
    return values, divide(1, multiplier)


def dynamic_quant_asymmetric(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    x = x.float()
    largest = x.amax(-1, keepdim=True)
    scale = divide(largest - x.amin(-1, keepdim=True), torch.tensor(255.0))
    offset = 127 - divide(largest, scale)
    return to_int8(x * divide(1, scale) + offset), scale[..., 0], offset[..., 0]


def quantize(x: Tensor, scales: Tensor, offsets: Tensor, dtype: torch.dtype, axis: int, div_mode: bool) -> Tensor:
    return to_int8(x.float() * scales.float() + offsets.float())


def swiglu_quant(x: Tensor, *, smooth_scales: Tensor, activate_left: bool, quant_mode: int) -> tuple[Tensor, Tensor]:
    gate, linear = x.float().chunk(2, dim=-1)
    return _fill_int8(swish(gate) * linear * smooth_scales[0])


def add_rms_norm_dynamic_quant(
    x1: Tensor, x2: Tensor, gamma: Tensor, *, smooth_scale1: Tensor, smooth_scale2: Tensor
) -> tuple[Tensor, ...]:
    """The sum is normalised as it was before it was rounded for output."""
    total = x1.float() + x2.float()
    normalised = total * folded_rstd(total) * gamma.float()
    first, first_scale = dynamic_quant(normalised * smooth_scale1.float())
    second, second_scale = dynamic_quant(normalised * smooth_scale2.float())
    return first, second, total.to(x1.dtype), first_scale, second_scale


def _quantize_calls(data: Data) -> list[Call]:
    return [
        call(data.normal(rows, size), data.uniform(size, low=20, high=40), data.normal(size), torch.int8, -1, False)
        for rows, size in SHAPES
    ]


def _swiglu_quant_calls(data: Data) -> list[Call]:
    return [
        call(x, smooth_scales=data.gain(1, x.shape[-1] // 2).float(), activate_left=True, quant_mode=1)
        for (x,), _ in gated_calls(data)
    ]


def _smoothed_residual_calls(data: Data) -> list[Call]:
    return [
        call(x1, x2, gamma, smooth_scale1=data.gain(len(gamma)), smooth_scale2=data.gain(len(gamma)))
        for (x1, x2, gamma), _ in residual_calls(data)
    ]


_NN = "hicann/ops-nn "

ENTRIES = [
    Entry("torch_npu.npu_dynamic_quant_asymmetric", dynamic_quant_asymmetric, HALVES,
          _NN + "quant/dynamic_quant/op_kernel/dynamic_quant.h", elementwise_calls, held_out=True),
    Entry("torch_npu.npu_dynamic_quant", dynamic_quant, HALVES, _NN + "quant/dynamic_quant/op_kernel/dynamic_quant.h",
          elementwise_calls),
    Entry("torch_npu.npu_add_rms_norm_dynamic_quant", add_rms_norm_dynamic_quant, HALVES,
          _NN + "norm/add_rms_norm_dynamic_quant/op_kernel/add_rms_norm_dynamic_quant_normal_kernel.h",
          _smoothed_residual_calls),
    Entry("torch_npu.npu_swiglu_quant", swiglu_quant, FLOATS, _NN + "quant/swi_glu_quant/op_kernel/swi_glu_quant.h",
          _swiglu_quant_calls, held_out=True),
    Entry("torch_npu.npu_quantize", quantize, HALVES, _NN + "quant/ascend_quant_v2/op_kernel/ascend_quant_v2_fp16.h",
          _quantize_calls),
]  # fmt: skip

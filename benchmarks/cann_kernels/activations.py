"""Activations and gated units."""

from collections.abc import Sequence

import torch
from torch import Tensor

from benchmarks.cann_kernels.arithmetic import divide, exp, multiply_add, polynomial
from benchmarks.cann_kernels.entry import FLOATS, HALVES, Call, Data, Entry, Inaccuracy, call
from benchmarks.cann_kernels.library import elementwise_calls, sigmoid


def swish(x: Tensor, slope: float = 1) -> Tensor:
    return divide(x, exp(x * -slope) + 1)


def _tanh_gelu(x: Tensor) -> Tensor:
    return divide(x, exp((x + x * x * x * 0.044715) * -1.5957691) + 1)


def swiglu(x: Tensor) -> Tensor:
    gate, linear = x.float().chunk(2, dim=-1)
    return (swish(gate) * linear).to(x.dtype)


def swiglu_gradient(upstream: Tensor, outputs: Sequence[Tensor], x: Tensor) -> tuple[Tensor]:
    gate, linear = x.float().chunk(2, dim=-1)
    opening = sigmoid(gate)
    slope = opening * (1 - opening) * gate + opening
    return (torch.cat((slope * upstream.float() * linear, opening * gate * upstream.float()), dim=-1).to(x.dtype),)


def clipped_swiglu(x: Tensor) -> Tensor:
    gate, linear = x[..., ::2].float(), x[..., 1::2].float()
    return (swish(gate.clamp(max=7), 1.702) * (linear.clamp(-7, 7) + 1)).to(x.dtype)


def fast_gelu(x: Tensor) -> Tensor:
    return swish(x.float(), 1.702).to(x.dtype)


def fast_gelu_gradient(upstream: Tensor, outputs: Sequence[Tensor], x: Tensor) -> tuple[Tensor]:
    exponent = x.float() * -1.702
    opening = divide(1, exp(exponent) + 1)
    return ((upstream.float() * (((opening - 1) * exponent + 1) * opening)).to(x.dtype),)


def gelu_mul_erf(x: Tensor) -> Tensor:
    """The normal distribution is fitted as the sigmoid of an odd polynomial."""
    gate, linear = x.float().chunk(2, dim=-1)
    gate = gate.clamp(min=-13.15)
    capped = gate.clamp(max=5.751)
    fit = (-3.512339572e-9, 2.64526617e-7, -7.929488134e-6, 1.10612384e-4, 6.518995814e-5, -0.07266616915, -1.595769883)
    return (divide(gate, exp(polynomial(capped * capped, fit) * capped) + 1) * linear).to(x.dtype)


def gelu_mul_tanh(x: Tensor, *, approximate: str) -> Tensor:
    gate, linear = x.float().chunk(2, dim=-1)
    return (_tanh_gelu(gate) * linear).to(x.dtype)


def geglu(x: Tensor) -> tuple[Tensor, Tensor]:
    """The GELU is an output too, and the product is formed from that rounded value."""
    linear, gate = x.chunk(2, dim=-1)
    activated = _tanh_gelu(gate.float()).to(x.dtype)
    return activated * linear, activated


def gelu(x: Tensor) -> Tensor:
    wide = x.float()
    cubic = multiply_add(wide, 1 / 0.044715, wide * wide * wide)
    return divide(wide, exp(cubic * (-1.595769121 * 0.044715)) + 1).to(x.dtype)


def silu(x: Tensor) -> Tensor:
    return swish(x.float()).to(x.dtype)


def silu_gradient(upstream: Tensor, outputs: Sequence[Tensor], x: Tensor) -> tuple[Tensor]:
    opening = sigmoid(x.float())
    return ((upstream.float() * (opening * (1 + (1 - opening) * x.float()))).to(x.dtype),)


def mish(x: Tensor) -> Tensor:
    """tanh(softplus(x)) is a ratio of exponentials, in a form for each sign that cannot overflow."""
    wide = x.float()
    falling = exp(-wide) * 2 + 1
    rising = multiply_add(exp(wide), 2, exp(wide * 2))
    ratio = torch.where(wide > 0, divide(falling, falling + exp(wide * -2) * 2), divide(rising, rising + 2))
    return (ratio * wide).to(x.dtype)


def elu(x: Tensor) -> Tensor:
    """Near 0 a Taylor series stands in for exp(x) - 1."""
    wide = x.float()
    series = polynomial(wide, (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1)) * wide
    return torch.where(wide > 0, wide, torch.where(wide.abs() < 0.1, series, exp(wide) - 1)).to(x.dtype)


def gated_calls(data: Data) -> list[Call]:
    return [call(data.normal(16, 512)), call(data.normal(2, 5, 352, deviation=2.5))]


def _tanh_gated_calls(data: Data) -> list[Call]:
    return [call(*args, approximate="tanh") for args, _ in gated_calls(data)]


_NN = "hicann/ops-nn activation/"

ENTRIES = [
    Entry("torch_npu.npu_swiglu", swiglu, HALVES, _NN + "swi_glu/op_kernel/swi_glu_bf16.hpp", gated_calls),
    Entry("torch_npu.npu_swiglu", swiglu, HALVES, _NN + "swi_glu_grad/op_kernel/swi_glu_grad_bf16.hpp", gated_calls,
          backward=swiglu_gradient, held_out=True),
    Entry("torch_npu.npu_clipped_swiglu", clipped_swiglu, FLOATS, _NN + "clipped_swiglu/op_kernel/clipped_swiglu.hpp",
          gated_calls),
    Entry("torch_npu.npu_fast_gelu", fast_gelu, FLOATS, _NN + "fast_gelu_grad/op_kernel/arch35/fast_gelu_grad_dag.h",
          elementwise_calls, backward=fast_gelu_gradient),
    Entry("torch_npu.npu_fast_gelu", fast_gelu, FLOATS, _NN + "fast_gelu/op_kernel/arch35/fast_gelu_dag.h",
          elementwise_calls, held_out=True),
    Entry("torch_npu.npu_gelu_mul", gelu_mul_erf, FLOATS, _NN + "gelu_mul/op_kernel/gelu_mul.h", gated_calls),
    Entry("torch_npu.npu_gelu_mul", gelu_mul_tanh, FLOATS, _NN + "gelu_mul/op_kernel/gelu_mul.h", _tanh_gated_calls),
    Entry("torch_npu.npu_geglu", geglu, (torch.float16,),
          _NN + "ge_glu_v2/op_kernel/ge_glu_v2_fp16_align_last_axis_big_without_pad.h", gated_calls, held_out=True),
    Entry("torch.nn.functional.gelu", gelu, FLOATS, _NN + "gelu/op_kernel/arch35/gelu_dag.h", elementwise_calls,
          inaccurate=Inaccuracy("the Ascend950's default GELU is the tanh form, which is up to 4.7e-4 off", FLOATS)),
    Entry("torch.nn.functional.silu", silu, HALVES,
          _NN + "silu_grad/op_kernel/arch35/silu_grad_f16_nddma_without_loops.h", elementwise_calls,
          backward=silu_gradient),
    Entry("torch.nn.functional.mish", mish, FLOATS, _NN + "mish/op_kernel/arch35/mish_dag.h", elementwise_calls,
          held_out=True),
    Entry("torch.nn.functional.elu", elu, FLOATS, _NN + "elu/op_kernel/arch35/elu_dag.h", elementwise_calls),
    Entry("torch.nn.functional.silu", silu, FLOATS, _NN + "swish/op_kernel/arch35/swish_dag.h", elementwise_calls),
]  # fmt: skip

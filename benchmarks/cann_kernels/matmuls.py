"""Matrix products, plain and quantised."""

import torch
from torch import Tensor

from benchmarks.cann_kernels.arithmetic import cube, integer_cube
from benchmarks.cann_kernels.entry import HALVES, Call, Data, Entry, call

_SIZES = ((16, 256, 64), (4, 1024, 32))


def matmul(left: Tensor, right: Tensor) -> Tensor:
    return cube(left, right).to(left.dtype)


def split_matmul(left: Tensor, right: Tensor) -> Tensor:
    """Each core takes a stretch of the inner dimension, and their float32 results are added in order."""
    parts = [cube(*pair) for pair in zip(left.split(384, dim=1), right.split(384), strict=True)]
    return sum(parts[1:], start=parts[0]).to(left.dtype)


def transpose_batch_matmul(x: Tensor, weight: Tensor) -> Tensor:
    return matmul(x, weight).transpose(0, 1).contiguous()


def quant_matmul(
    x: Tensor, weight: Tensor, scale: Tensor, *, pertoken_scale: Tensor, bias: Tensor, output_dtype: torch.dtype
) -> Tensor:
    return (integer_cube(x, weight) * scale * pertoken_scale[:, None] + bias.float()).to(output_dtype)


def weight_quant_matmul(x: Tensor, weight: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    """The weight is restored in float16 for a float16 input, and in float32 for a bfloat16 one."""
    working = torch.float32 if x.dtype == torch.bfloat16 else x.dtype
    return matmul(x, ((weight.to(working) + offset.to(working)) * scale.to(working)).to(x.dtype))


def quant_matmul_reduce_sum(x: Tensor, weight: Tensor, *, x1_scale: Tensor, x2_scale: Tensor) -> Tensor:
    """Each batch's product is rounded, and added to the bfloat16 result atomically."""
    parts = (integer_cube(x, weight) * x2_scale.float() * x1_scale[..., None]).bfloat16()
    return sum(parts[1:], start=parts[0])


def _matmul_calls(data: Data) -> list[Call]:
    return [call(data.normal(m, k), data.normal(k, n, deviation=0.05)) for m, k, n in _SIZES]


def _long_matmul_calls(data: Data) -> list[Call]:
    return [call(data.normal(8, k), data.normal(k, 16, deviation=0.05)) for k in (2048, 6144)]


def _batch_calls(data: Data) -> list[Call]:
    return [call(data.normal(2, m, 128), data.normal(2, 128, 128, deviation=0.05)) for m in (1, 16)]


def _scales(data: Data, *shape: int) -> Tensor:
    return data.uniform(*shape, low=0.002, high=0.01, dtype=torch.float32)


def _quant_calls(data: Data) -> list[Call]:
    return [
        call(
            data.integers(m, k),
            data.integers(k, n),
            _scales(data, n),
            pertoken_scale=_scales(data, m),
            bias=data.normal(n),
            output_dtype=data.dtype,
        )
        for m, k, n in _SIZES
    ]


def _weight_quant_calls(data: Data) -> list[Call]:
    return [
        call(data.normal(m, k), data.integers(k, n), _scales(data, n).to(data.dtype), data.normal(n, deviation=3))
        for m, k, n in _SIZES
    ]


def _reduce_sum_calls(data: Data) -> list[Call]:
    return [
        call(
            data.integers(batches, 8, 128),
            data.integers(batches, 128, 32),
            x1_scale=_scales(data, batches, 8),
            x2_scale=_scales(data, 32).bfloat16(),
        )
        for batches in (2, 8)
    ]


_NN = "hicann/ops-nn matmul/"

ENTRIES = [
    Entry("torch.mm", matmul, HALVES, _NN + "mat_mul_v3/op_kernel/mat_mul_base_kernel.h", _matmul_calls),
    Entry("torch.mm", split_matmul, HALVES, _NN + "mat_mul_v3/op_kernel/mat_mul_deterministic_splitk_kernel.h",
          _long_matmul_calls, held_out=True),
    Entry("torch_npu.npu_transpose_batchmatmul", transpose_batch_matmul, HALVES,
          _NN + "transpose_batch_mat_mul/op_kernel/transpose_batch_mat_mul.h", _batch_calls),
    Entry("torch_npu.npu_weight_quant_batchmatmul", weight_quant_matmul, HALVES,
          _NN + "weight_quant_batch_matmul_v2/op_kernel/weight_quant_batch_matmul_v2_common.h", _weight_quant_calls),
    Entry("torch_npu.npu_quant_matmul", quant_matmul, HALVES,
          _NN + "quant_batch_matmul_v3/op_kernel/quant_batch_matmul_v3_pertoken.h", _quant_calls, held_out=True),
    Entry("torch_npu.npu_quant_matmul_reduce_sum", quant_matmul_reduce_sum, (torch.bfloat16,),
          _NN + "quant_matmul_reduce_sum/op_kernel/quant_matmul_reduce_sum_mixcore.h", _reduce_sum_calls),
]  # fmt: skip

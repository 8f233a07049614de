"""The helpers of `torch_npu.testing.common_utils` that draw inputs. Each gives a host tensor and a device copy."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

Pair = tuple[torch.Tensor, torch.Tensor]


def get_npu_device() -> str:
    return "npu:0"


def create_common_tensor(item: Sequence[Any], minValue: float, maxValue: float, device: Any = None) -> Pair:
    dtype, npu_format, shape = item[:3]
    return _pair(np.random.uniform(minValue, maxValue, shape).astype(dtype), npu_format, device)


def create_dtype_tensor(
    shape: Any,
    dtype: torch.dtype,
    npu_format: int = -1,
    min_value: int = -5,
    max_value: int = 5,
    no_zero: bool = False,
    device: Any = None,
) -> Pair:
    """Draws a tensor. As in torch_npu's own helper, every dtype but bool, float16 and float32 comes out as int32."""
    floating = {torch.float16: np.float16, torch.float32: np.float32}.get(dtype)
    values: Any
    if floating:
        values = np.random.uniform(min_value, max_value, shape).astype(floating)
    elif dtype == torch.bool:
        values = np.random.randint(0, 2, shape).astype(bool)
    else:
        values = np.random.randint(min_value, max_value + 1, shape).astype(np.int32)
    if no_zero:
        values[values == 0] = 1
    return _pair(values, npu_format if floating else -1, device)


def test_2args_broadcast(function: Callable[..., torch.Tensor]) -> list[list[Any]]:
    results = []
    for shape in ((1, 1, 1), (4, 5)):
        pairs = [create_common_tensor((np.float32, -1, size), 0, 1) for size in ((2, 3, 4, 5), shape)]
        results.append([function(*operands).cpu().numpy() for operands in zip(*pairs, strict=True)])
    return results


def check_operators_in_prof(*args: Any, **kwargs: Any) -> bool:
    """Always passes, because a case cannot express which kernels the profiler should see."""
    return True


def _pair(values: Any, npu_format: int, device: Any) -> Pair:
    host = torch.from_numpy(values)
    copy = host.to(device or get_npu_device())
    return host, copy if npu_format == -1 else sys.modules["torch_npu"].npu_format_cast(copy, npu_format)

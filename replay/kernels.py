"""The user's own kernels, from `--kernel`."""

import functools
from collections.abc import Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from goldenstore.execution.allow_list import Operator
from goldenstore.execution.tensors import as_integers
from goldenstore.execution.user_code import load_function

_UNINITIALISED = frozenset(
    {torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty, torch.Tensor.new_empty_strided}
)


class _DirtyAllocations(TorchFunctionMode):
    """The host's allocator often gives zeros, or the last run's right answer, and either can hide a missing write."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _UNINITIALISED and result.device.type == "cpu" and result.layout == torch.strided:
            as_integers(result.detach()).fill_(1 if result.dtype == torch.bool else -1)
        return result


def load_kernels(targets: Mapping[str, str]) -> dict[str, Operator]:
    return {op: with_dirty_allocations(load_function(target)) for op, target in targets.items()}


def with_dirty_allocations(kernel: Operator) -> Operator:
    @functools.wraps(kernel)
    def call(*args: Any, **kwargs: Any) -> Any:
        with _DirtyAllocations():
            return kernel(*args, **kwargs)

    return call

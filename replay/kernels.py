"""Chooses the function that runs each step: the user's `--kernel`, a CPU reference or the device's own operator."""

import functools
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from goldenstore.errors import UsageError
from goldenstore.execution.allow_list import Operator
from goldenstore.execution.operators import Operators
from goldenstore.execution.tensors import as_integers
from goldenstore.execution.user_code import load_function, load_module
from goldenstore.replay.devices import Device, DeviceSpec
from goldenstore.replay.options import ReplayOptions

_UNINITIALISED = frozenset(
    {torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty, torch.Tensor.new_empty_strided}
)


class _DirtyAllocations(TorchFunctionMode):
    """Fills the CPU tensors from `torch.empty` and its relatives with a conspicuous pattern.

    The allocator often returns zeros, or the last run's right answer, and either could hide a missing write.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _UNINITIALISED and result.device.type == "cpu" and result.layout == torch.strided:
            as_integers(result.detach()).fill_(1 if result.dtype == torch.bool else -1)
        return result


def operators_for(spec: DeviceSpec, device: Device, options: ReplayOptions) -> Operators:
    """Builds the operators for one device. This imports, and so runs, the user's `--import` and `--kernel` code."""
    for module in options.imports:
        load_module(module)
    kernels = {op: load_function(target) for op, target in options.kernels.items()}
    references = options.references() if options.references and spec.kind == "cpu" else {}
    if not options.compile_backend:
        return Operators({op: with_dirty_allocations(x) for op, x in kernels.items()}, references, device.operator)
    if spec.kind == "paddle":
        raise UsageError("--compile is torch's compiler, which cannot run on Paddle")
    from goldenstore.replay.compiling import CompiledOperators, find_backend

    return CompiledOperators(kernels, references, device.operator, backend=find_backend(options.compile_backend))


def with_dirty_allocations(kernel: Operator) -> Operator:
    """Wraps a kernel so that any element which it allocates on the CPU and never writes is visibly wrong."""

    @functools.wraps(kernel)
    def call(*args: Any, **kwargs: Any) -> Any:
        with _DirtyAllocations():
            return kernel(*args, **kwargs)

    return call

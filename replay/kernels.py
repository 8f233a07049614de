"""Chooses the function that runs each step: the user's `--kernel`, a CPU reference or the device's own operator."""

from goldenstore.errors import UsageError
from goldenstore.execution.operators import Operators
from goldenstore.execution.user_code import load_function, load_module
from goldenstore.replay.devices import Device, DeviceSpec
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.watching.replacements import ReplacedOperators, Replacements
from goldenstore.replay.watching.watch import watched


def operators_for(spec: DeviceSpec, device: Device, options: ReplayOptions) -> Operators:
    """Builds the operators for one device. This imports, and so runs, the user's `--import` and `--kernel` code."""
    replacements = Replacements(spec.kind)
    with replacements.noting_registrations():
        for module in options.imports:
            load_module(module)
    kernels = {op: load_function(target) for op, target in options.kernels.items()}
    references = options.references() if options.references and spec.kind == "cpu" else {}
    if not options.compile_backend:
        kernels = {op: watched(kernel) for op, kernel in kernels.items()}
        if replacements.count:
            return ReplacedOperators(kernels, references, device.operator, replacements=replacements)
        return Operators(kernels, references, device.operator)
    if spec.kind == "paddle":
        raise UsageError("--compile is torch's compiler, which cannot run on Paddle")
    from goldenstore.replay.compiling import CompiledOperators, find_backend

    return CompiledOperators(kernels, references, device.operator, backend=find_backend(options.compile_backend))

"""Tells which of a library's kernels a case reached, when an `--import` has put them in the place of torch's.

Such a library replaces only some operators. The others run on torch's own kernels, and their passes say nothing of it.
"""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Iterator
from typing import Any

import torch

from goldenstore.execution.allow_list import Operator
from goldenstore.execution.operators import Operators
from goldenstore.model.case import Program, Step

_DISPATCH_KEYS = {"cpu": ("CPU",), "cuda": ("CUDA",), "npu": ("PrivateUse1", "NPU")}
_STOCK_PACKAGES = ("torch", "torch_npu")
_STOCK_LIBRARIES = ("aten", "npu", "atb")
_HELPER_THREADS = "golden-"


class Replacements:
    """The kernels that imported code has registered for torch's operators on one kind of device."""

    def __init__(self, device_kind: str) -> None:
        own = _DISPATCH_KEYS.get(device_kind, ())
        # A kernel without a key, or with a composite one, serves every device.
        self._keys = {"", *own, *(f"Autograd{key}" for key in own), "Autograd"}
        self._keys |= {"CompositeImplicitAutograd", "CompositeExplicitAutograd"}
        self.count = 0
        self.reached: dict[str, None] = {}
        """The names of the kernels that steps have reached since this was last cleared, in order."""
        self._in_step = False

    @contextlib.contextmanager
    def noting_registrations(self) -> Iterator[None]:
        """While this is entered, each kernel that `torch.library` registers for an aten operator notes its calls."""
        register = torch.library.Library.impl

        @functools.wraps(register)
        def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> Any:
            # Importing a library may import more of torch, which registers kernels of its own.
            is_stock = str(getattr(fn, "__module__", "")).partition(".")[0] in _STOCK_PACKAGES
            if library.ns == "aten" and (dispatch_key or library.dispatch_key) in self._keys and not is_stock:
                fn = self._noting(op_name, fn)
            return register(library, op_name, fn, dispatch_key, **options)

        torch.library.Library.impl = impl  # type: ignore[method-assign,assignment]
        try:
            yield
        finally:
            torch.library.Library.impl = register  # type: ignore[method-assign]

    def _noting(self, op: object, kernel: Operator) -> Operator:
        self.count += 1
        function = getattr(kernel, "func", kernel)  # A `functools.partial` has no name of its own.
        named = f"{getattr(function, '__module__', '')}.{getattr(function, '__name__', type(function).__name__)}"
        name = f"{named} for aten::{str(op).removeprefix('aten::').removeprefix('aten.')}"

        @functools.wraps(kernel)
        def call(*args: Any, **kwargs: Any) -> Any:
            # Placing the inputs, and judging an earlier case on another thread, call torch's operators too.
            if self._in_step and not threading.current_thread().name.startswith(_HELPER_THREADS):
                self.reached[name] = None
            return kernel(*args, **kwargs)

        return call

    def run_step(self, operator: Operator, /, *args: Any, **kwargs: Any) -> Any:
        self._in_step = True
        try:
            return operator(*args, **kwargs)
        finally:
            self._in_step = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReplacedOperators(Operators):
    """Operators on a host where a library has replaced some of torch's kernels."""

    replacements: Replacements

    def for_step(self, step: Step) -> Operator:
        return functools.partial(self.replacements.run_step, super().for_step(step))

    def calls_users_own(self, program: Program) -> bool:
        """Whether a step calls a `--kernel`, or an operator that the user's code has defined."""
        return any(
            self.has_kernel_for(step)
            or (step.op.startswith("torch.ops.") and step.op.split(".")[2] not in _STOCK_LIBRARIES)
            for step in program.steps
        )

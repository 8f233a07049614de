"""PaddlePaddle as a device, on any of its backends. It shares no kernel with torch, so it checks a bundle
independently.
"""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from goldenstore.errors import DeviceError, Unsupported
from goldenstore.execution.allow_list import Operator
from goldenstore.execution.error_text import describe_error
from goldenstore.execution.executor import as_tensor
from goldenstore.execution.observation import Observation
from goldenstore.execution.operators import Operators
from goldenstore.execution.placement import HOST, Placed, place, whole_views
from goldenstore.execution.tensors import dtype_name, from_blob, to_blob
from goldenstore.model.case import GRADIENT_OP, Blob, Case, Program
from goldenstore.model.dtypes import ITEM_SIZES
from goldenstore.replay.devices.base import TorchDevice

_DTYPES = frozenset({
    "bool", "int8", "uint8", "int16", "int32", "int64",
    "float16", "bfloat16", "float32", "float64", "complex64", "complex128",
})  # fmt: skip
_NO_KERNEL = re.compile(r"kernel with key \((\w+), [^,]+, (\w+)\) of kernel `(\w+)` is not registered")


class PaddleDevice(TorchDevice):
    def acquire(self) -> None:
        try:
            import paddle
        except ImportError as error:
            raise DeviceError(
                f"Paddle cannot be imported ({error}). Install the extra: pip install '.[paddle]'"
            ) from error
        self._paddle = paddle
        self._place_name = self.spec.place or "cpu"
        try:
            paddle.set_device(self._place_name)
        except (ValueError, RuntimeError, OSError) as error:
            raise DeviceError(f"Paddle has no place '{self._place_name}' here; try paddle:cpu. {error}") from error
        # Otherwise a kernel that the place lacks would run on the CPU, unannounced.
        paddle.set_flags({"FLAGS_enable_api_kernel_fallback": False})
        self.device = HOST
        self._static = False

    def environment(self) -> dict[str, str]:
        return {"device": f"paddle:{self._place_name}", "paddle": self._paddle.__version__, **super().environment()}

    def operator(self, name: str) -> Operator:
        from goldenstore.replay.devices.paddle_operators import find_paddle_operator

        return find_paddle_operator(name)

    def synchronize(self) -> None:
        if self._place_name != "cpu":
            self._paddle.device.synchronize()

    def healthy(self) -> bool:
        try:
            numbers = self._paddle.to_tensor([1.0, 2.0, 3.0])
            sums = (numbers + numbers).tolist()
            self.ailment = "" if sums == [2.0, 4.0, 6.0] else f"[1, 2, 3] + [1, 2, 3] gave {sums}"
        except Exception as error:  # A broken device may raise anything.
            self.ailment = describe_error(error)
        return not self.ailment

    def lack(self, error: BaseException) -> str | None:
        missing = _NO_KERNEL.search(str(error))
        return f"Paddle's {missing[1]} has no {missing[2]} {missing[3]}" if missing else super().lack(error)

    def execute(self, case: Case, program: Program, blobs: Sequence[Blob], operators: Operators) -> Observation:
        if program.raises and not case.op.startswith("paddle.") and case.op not in operators.kernels:
            raise Unsupported("the case expects one of torch's errors")
        gradients = {GRADIENT_OP: self._gradients, **operators.references}
        return super().execute(case, program, blobs, dataclasses.replace(operators, references=gradients))

    @contextlib.contextmanager
    def configured(self, case: Case, observation: Observation) -> Iterator[None]:
        if not case.settings.get("static_graph"):
            yield
            return
        if not all(program.raises for program in case.programs):
            raise Unsupported("a static graph is built to see an error, and never run")
        self._paddle.enable_static()
        self._static = True
        try:
            with self._paddle.static.program_guard(self._paddle.static.Program(), self._paddle.static.Program()):
                yield
        finally:
            self._static = False
            self._paddle.disable_static()

    def place(self, program: Program, blobs: Sequence[Blob]) -> Placed:
        if self._static:
            declare = self._paddle.static.data
            return Placed(
                [], [declare(f"x{n}", view.shape, program.dtype_of(view)) for n, view in enumerate(program.views)]
            )
        if any(buffer.stored_part for buffer in program.buffers):
            raise Unsupported("views with huge gaps are not rebuilt on Paddle")
        buffers = [self._uploaded(tensor) for tensor in place(program, blobs).buffers]
        whole, views = whole_views(program), []
        for view in program.views:
            tensor = buffers[view.buffer]
            if view.buffer not in whole:  # Paddle counts an offset in bytes, and strides in elements.
                offset = view.offset * ITEM_SIZES[program.dtype_of(view)]
                tensor = self._paddle.as_strided(tensor, list(view.shape), list(view.steps), offset)
            tensor.stop_gradient = not view.requires_grad
            views.append(tensor)
        return Placed(buffers, views)

    def fetch(self, leaf: Any) -> torch.Tensor | None:
        if not isinstance(leaf, self._paddle.Tensor):
            return as_tensor(leaf)
        dtype = str(leaf.dtype).removeprefix("paddle.")
        return from_blob(np.array(leaf.numpy(), order="C").reshape(-1), dtype, leaf.shape)

    def same_memory(self, result: Any, given: Any) -> bool:
        return result is given or (isinstance(result, self._paddle.Tensor) and result.data_ptr() == given.data_ptr())

    def dirty_free_memory(self, program: Program) -> None:
        """Does nothing, because Paddle has an allocator of its own that torch cannot reach."""

    def _uploaded(self, tensor: torch.Tensor) -> Any:
        dtype = dtype_name(tensor.dtype)
        if dtype not in _DTYPES:
            raise Unsupported(f"{dtype} is not moved to Paddle")
        # Paddle takes NumPy's uint16 for the bits of bfloat16.
        return self._paddle.to_tensor(to_blob(tensor).reshape(tensor.shape) if dtype == "bfloat16" else tensor.numpy())

    def _gradients(self, outputs: list[Any], inputs: list[Any], upstream: list[Any]) -> list[Any]:
        gradients = self._paddle.grad(outputs, inputs, upstream, allow_unused=True)
        return [self._paddle.zeros_like(x) if one is None else one for x, one in zip(inputs, gradients, strict=True)]

"""Turns live CPU tensors and Python values into a program that a bundle can store."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.placement import strided
from goldenstore.execution.tensors import dtype_name, to_blob
from goldenstore.model.arguments import Argument, Constant, Fields, Input, Items, Model, Output
from goldenstore.model.case import GRADIENT_OP, Blob, Buffer, Layout, Program, Step, View, row_major_strides
from goldenstore.model.expectation import Check, Raises
from goldenstore.recorders.drafting.device_arguments import TARGET

_SMALL_GAPS = 1 << 18


def has_huge_gaps(length: int, elements: int) -> bool:
    """Whether a buffer is so much longer than the elements in use that it is not worth storing whole."""
    return length > 16 * elements + _SMALL_GAPS


def require_dense(tensor: torch.Tensor) -> None:
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        raise Unsupported("sparse, quantized and nested tensors cannot be stored")


def differentiable(results: Sequence[Any]) -> dict[int, torch.Tensor]:
    """Those of a step's flattened outputs that require a gradient, by their position."""
    return {leaf: x for leaf, x in enumerate(results) if isinstance(x, torch.Tensor) and x.requires_grad}


class ProgramBuilder:
    """Builds one rank's program, call by call.

    Tensors that share memory come out as views of one buffer. Their data is read when `finish` is called.

    Example:
        builder, blobs = ProgramBuilder(), []
        builder.step("torch.add", [torch.ones(3), 2])
        case = Case("add", "torch.add", (builder.finish(blobs),))
    """

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.checks: list[Check] = []
        self.raises: Raises | None = None
        self._views: list[View] = []
        self._sources: list[torch.Tensor | Buffer] = []
        self._host_buffers: set[int] = set()
        self._buffer_numbers: dict[tuple[int, torch.dtype], int] = {}
        self._inputs: dict[int, tuple[torch.Tensor, Input]] = {}

    def tensor(self, tensor: torch.Tensor, format: int | None = None, host: bool = False) -> Input:
        """Adds an input. `format` is a `torch_npu.Format` number; a `host` tensor is not moved to the device."""
        if id(tensor) in self._inputs:
            return self._inputs[id(tensor)][1]
        require_dense(tensor)
        plain = tensor.detach().resolve_conj().resolve_neg()
        memory = (plain.untyped_storage()._cdata, plain.dtype)
        buffer = self._buffer_numbers.setdefault(memory, len(self._sources))
        if buffer == len(self._sources):
            self._sources.append(plain)
        if host:
            self._host_buffers.add(buffer)
        shape = tuple(plain.shape)
        strides = None if plain.stride() == row_major_strides(shape) else plain.stride()
        offset = int(plain.storage_offset()) if plain.numel() else 0
        self._views.append(
            View(shape, strides, offset, buffer=buffer, format=format, requires_grad=tensor.requires_grad)
        )
        self._inputs[id(tensor)] = (tensor, Input(len(self._views) - 1))
        return Input(len(self._views) - 1)

    def dirty(self, dtype: str, layout: Layout, format: int | None = None) -> Input:
        """Adds a tensor that the program only writes to, such as `out=`."""
        self._sources.append(Buffer(dtype, layout.extent))
        self._views.append(
            View(layout.shape, layout.strides, layout.offset, buffer=len(self._sources) - 1, format=format)
        )
        return Input(len(self._views) - 1)

    def step(
        self,
        op: str,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        name: str | None = "output",
        inplace: bool = False,
    ) -> Output:
        """Adds a call of the operator named `op`, and returns a reference to its result for later steps.

        Tensors among the arguments become inputs. The outputs are compared under `name`, or not at all if that is None.
        With `inplace`, the operator's in-place form is called.
        """
        encoded = tuple(self.argument(value) for value in args)
        keywords = {key: self.argument(value) for key, value in (kwargs or {}).items()}
        self.steps.append(Step(op, encoded, keywords, inplace, name))
        return Output(len(self.steps) - 1)

    def gradients(self, outputs: Sequence[Input | Output], upstream: Sequence[torch.Tensor]) -> None:
        """Adds the step that gives the gradient of every input which requires one."""
        self.step(GRADIENT_OP, [list(outputs), self.variables, list(upstream)], name="grad")

    @property
    def variables(self) -> list[Input]:
        """The inputs that require a gradient."""
        return [Input(number) for number, view in enumerate(self._views) if view.requires_grad]

    def argument(self, value: Any) -> Argument:
        """The stored form of a Python value. Raises `Unsupported` for a type that has none."""
        match value:
            case np.generic():
                return self.argument(value.item())
            case Input() | Output() | Items() | Fields() | Constant() | None | bool() | str():
                return value
            case int():
                return int(value)
            case float():
                return value if math.isfinite(value) else Constant("float", str(value))
            case complex():
                return Items((self.argument(value.real), self.argument(value.imag)), "complex")
            case torch.Tensor():
                return self.tensor(value)
            case tuple() | list():
                return Items(tuple(map(self.argument, value)), "list" if isinstance(value, list) else "tuple")
            case slice():
                return Items(tuple(map(self.argument, (value.start, value.stop, value.step))), "slice")
            case dict() if all(isinstance(key, str) for key in value):
                return Fields({key: self.argument(item) for key, item in value.items()})
            case torch.dtype():
                return Constant("dtype", str(value).removeprefix("torch."))  # Also those that no buffer can have.
            case torch.device():
                return TARGET
            case torch.memory_format():
                return Constant("memory_format", str(value).removeprefix("torch."))
            case torch.layout():
                return Constant("layout", str(value).removeprefix("torch."))
        if value is ...:
            return Constant("ellipsis")
        raise Unsupported(f"an argument of type {type(value).__name__} cannot be stored")

    def finish(self, blobs: list[Blob]) -> Program:
        """Returns the program, and appends the inputs' data to `blobs` without copying it."""
        buffers = [
            source if isinstance(source, Model) else self._buffer(number, source, blobs)
            for number, source in enumerate(self._sources)
        ]
        return Program(tuple(buffers), tuple(self._views), tuple(self.steps), tuple(self.checks), self.raises)

    def _buffer(self, number: int, tensor: torch.Tensor, blobs: list[Blob]) -> Buffer:
        views = [view for view in self._views if view.buffer == number]
        length = tensor.untyped_storage().nbytes() // tensor.element_size()
        part = None
        if has_huge_gaps(length, sum(math.prod(view.shape) for view in views)):
            length = max(view.extent for view in views)
            if len(views) == 1:
                (view,) = views
                part = Layout(view.stored_shape, view.steps, view.offset)
        blobs.append(to_blob(strided(tensor, part or Layout((length,)))))
        return Buffer(dtype_name(tensor.dtype), length, len(blobs) - 1, number in self._host_buffers, part)

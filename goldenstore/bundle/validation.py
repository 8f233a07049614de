"""Checks that a decoded case is consistent, so that nothing later reaches outside a buffer, a list or a limit."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from goldenstore.files import limits
from goldenstore.model.arguments import Argument, Constant, Fields, Input, Items, Output
from goldenstore.model.case import Case, Layout, Program
from goldenstore.model.contract_use import check_contract
from goldenstore.model.dtypes import ITEM_SIZES, is_packed, tensor_bytes
from goldenstore.model.expectation import Facts, Nearest, SameBits, SameTensor, Stored

_HOLD_NO_TENSOR = frozenset({type(None), bool, int, float, str, Input, Output, Facts, Nearest})


def validate(case: Case, blob_sizes: Sequence[int]) -> None:
    """Raises `ValueError`, saying what is wrong, unless `case` is consistent and within the limits.

    `blob_sizes` gives the size in bytes of each of the case's blobs.
    """
    _require(1 <= len(case.programs) <= limits.MAX_RANKS, "the number of ranks is out of range")
    for program in case.programs:
        _check_memory(program, blob_sizes)
        _require(len(program.steps) <= limits.MAX_STEPS, "a program has too many steps")
        for number, step in enumerate(program.steps):
            _check_arguments([*step.args, *step.kwargs.values()], program, number)
        _check_arguments(map(Input, program.writes), program, 0)
        for check in program.checks:
            if isinstance(check, SameBits):
                mentioned: list[Argument] = [check.first, check.second]
            elif isinstance(check, SameTensor):
                mentioned = [check.result, check.input]
            else:
                mentioned = [check.of]
                _check_dtype(check.dtype)
                _check_stored(check, blob_sizes)
                packed = is_packed(check.dtype) or is_packed(check.expected.dtype)
                _require(not packed or check.dtype == check.expected.dtype, "packed float4 has no other width")
            _check_arguments(mentioned, program, len(program.steps))
    if case.module:
        _check_stored(case.module, blob_sizes)
    if case.contract:
        check_contract(case.contract, case.op, case.programs[0])


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _check_dtype(dtype: str) -> None:
    if dtype not in ITEM_SIZES:
        raise ValueError(f"unknown dtype {dtype!r}")


def _check_memory(program: Program, blob_sizes: Sequence[int]) -> None:
    for buffer in program.buffers:
        _check_dtype(buffer.dtype)
        _require(0 <= buffer.length * ITEM_SIZES[buffer.dtype] <= limits.MAX_BUFFER_BYTES, "a buffer is too long")
        if buffer.stored_part:
            _check_layout(buffer.stored_part, buffer.length)
            _require(buffer.data is not None, "a buffer's stored part has no data")
        if buffer.data is not None:
            shape = buffer.stored_part.shape if buffer.stored_part else (buffer.length,)
            _check_blob(buffer.data, buffer.dtype, shape, blob_sizes)
    for view in program.views:
        _require(0 <= view.buffer < len(program.buffers), "a view names no buffer")
        _check_layout(view, program.buffers[view.buffer].length)


def _check_layout(layout: Layout, length: int) -> None:
    _check_shape(layout.shape)
    if layout.strides is not None:
        _require(len(layout.strides) == len(layout.shape), "strides do not match a shape")
        _require(all(0 <= stride < 1 << 62 for stride in layout.strides), "a stride is out of range")
    _require(layout.offset >= 0 and layout.extent <= length, "a view reaches outside its buffer")


def _check_shape(shape: Sequence[int]) -> None:
    if len(shape) > limits.MAX_DIMENSIONS or (shape and min(shape) < 0):
        raise ValueError("a shape is out of range")
    if math.prod(filter(None, shape)) > limits.MAX_BUFFER_BYTES:
        raise ValueError("a tensor has too many elements")


def _check_blob(data: int, dtype: str, shape: Sequence[int], blob_sizes: Sequence[int]) -> None:
    _require(
        dtype in ITEM_SIZES and 0 <= data < len(blob_sizes) and blob_sizes[data] == tensor_bytes(dtype, shape),
        "a tensor does not match its stored bytes",
    )


def _check_stored(part: Any, blob_sizes: Sequence[int]) -> None:
    """Checks each `Stored` tensor at any depth within `part` of an expectation against the size of its blob."""
    if isinstance(part, Stored):
        _check_shape(part.shape)
        _check_blob(part.data, part.dtype, part.shape, blob_sizes)
        return
    is_record = isinstance(part, msgspec.Struct)
    for item in msgspec.structs.astuple(part) if is_record else part.values() if isinstance(part, dict) else part:
        if type(item) not in _HOLD_NO_TENSOR:
            _check_stored(item, blob_sizes)


def _check_arguments(arguments: Iterable[Argument], program: Program, steps_before: int, depth: int = 0) -> None:
    _require(depth <= limits.MAX_NESTING, "arguments are nested too deeply")
    for argument in arguments:
        if isinstance(argument, Input):
            _require(0 <= argument.view < len(program.views), "an argument names no view")
        elif isinstance(argument, Output):
            _require(0 <= argument.step < steps_before and (argument.leaf or 0) >= 0, "an argument names no result")
        elif isinstance(argument, Items):
            _check_arguments(argument.items, program, steps_before, depth + 1)
        elif isinstance(argument, Fields):
            _check_arguments(argument.fields.values(), program, steps_before, depth + 1)
        elif isinstance(argument, Constant) and argument.kind == "float":
            _require(argument.name in ("nan", "inf", "-inf"), "a constant is no number")

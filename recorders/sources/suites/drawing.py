"""Generates the values of a suite's tensors, and lays them out in memory with the strides that it asks for."""

import math
from typing import Any

import numpy as np
import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.placement import DIRTY_BYTE, filled_blob, strided
from goldenstore.execution.tensors import as_integers, from_blob, to_blob, torch_dtype
from goldenstore.files import limits
from goldenstore.model.case import Layout
from goldenstore.model.dtypes import ITEM_SIZES, is_complex, is_floating
from goldenstore.recorders.drafting.program_builder import has_huge_gaps
from goldenstore.recorders.drafting.seeding import generator_for
from goldenstore.recorders.drafting.valid_indices import draw_valid
from goldenstore.recorders.sources.suites.patterns import PATTERNS
from goldenstore.recorders.sources.suites.tensor_spec import TensorSpec, integer_range

_BLOCK = 1 << 18
"""How many values are drawn at a time, which bounds the memory that their float64 form takes."""


def draw(spec: TensorSpec, seed: int, case_name: str) -> torch.Tensor:
    """Returns a tensor's values, contiguous whatever its strides. A broadcast axis (stride 0) has size 1."""
    layout, dtype = spec.layout, spec.dtype
    shape = layout.stored_shape
    if spec.data == "fill":
        return _converted(spec.parameters, dtype).reshape(()).expand(shape).contiguous()
    if spec.data == "file":
        # The copy leaves behind the rest of the file, which a tensor that is mapped from it would take into the bundle.
        return from_blob(np.array(to_blob(spec.parameters[0].load())), dtype, shape)
    generator = generator_for(seed, case_name, spec.position, layout.shape, dtype, spec.data, spec.parameters)
    if spec.data == "rule" and spec.rule:
        return _converted(draw_valid(spec.rule, shape, int(spec.rule.bound), generator), dtype)
    if spec.data in ("values", "pattern"):
        if spec.data == "values":
            whole = _converted(spec.parameters, dtype).reshape(layout.shape)
        else:
            whole = _converted(
                np.broadcast_to(PATTERNS[spec.parameters[0]](layout.shape, generator), layout.shape), dtype
            )
        return whole[tuple(map(slice, shape))].contiguous()
    flat = torch.empty(math.prod(shape), dtype=torch_dtype(dtype))
    for start in range(0, len(flat), _BLOCK):
        block = flat[start : start + _BLOCK]
        as_integers(block).copy_(as_integers(_converted(_sample(spec, len(block), generator), dtype)))
    return flat.view(shape)


def lay_out(specs: list[TensorSpec], seed: int, case_name: str) -> list[torch.Tensor]:
    """Returns tensors that view one buffer. Where they overlap, a later one's values replace an earlier one's.

    Elements that no tensor writes hold the dirty byte, which marks unwritten memory.
    """
    first = specs[0]
    if len(specs) == 1 and first.data and first.layout == Layout(first.layout.shape):
        return [draw(first, seed, case_name)]
    length = max(spec.layout.extent for spec in specs)
    if length * ITEM_SIZES[first.dtype] > limits.MAX_BUFFER_BYTES:
        raise Unsupported(f"a buffer is over the limit of {limits.MAX_BUFFER_BYTES >> 30} GiB")
    if len(specs) == 1 and has_huge_gaps(length, math.prod(first.layout.shape)):
        buffer = torch.empty(length, dtype=torch_dtype(first.dtype))  # The gaps are never touched or stored.
    else:
        buffer = from_blob(filled_blob(first.dtype, length, DIRTY_BYTE), first.dtype, [length])
    for spec in specs:
        if spec.data:
            values = draw(spec, seed, case_name)
            target = strided(buffer, Layout(tuple(values.shape), spec.layout.steps, spec.layout.offset))
            as_integers(target).copy_(as_integers(values))
    return [strided(buffer, spec.layout) for spec in specs]


def _sample(spec: TensorSpec, count: int, generator: np.random.Generator) -> Any:
    first, second = spec.parameters
    method = generator.uniform if spec.data == "uniform" else generator.normal
    if is_complex(spec.dtype):
        return method(first, second, 2 * count).view(np.complex128)
    if is_floating(spec.dtype):
        return method(first, second, count)
    if spec.dtype == "bool":
        return method(first, second if spec.data == "normal" else min(second, 1), count) >= 0.5
    if spec.data == "uniform":
        return generator.integers(first, second, count, dtype=spec.dtype)
    held = integer_range(spec.dtype)
    return np.clip(np.rint(method(first, second, count)), held.start, np.nextafter(float(held.stop), 0))


def _converted(values: Any, dtype: str) -> torch.Tensor:
    """Converts values to a tensor of `dtype`. Integers never pass through a float, which would round large ones."""
    if is_floating(dtype):
        return torch.from_numpy(np.array(values, np.complex128 if is_complex(dtype) else np.float64)).to(
            torch_dtype(dtype)
        )
    array = np.array(values, dtype, order="C")
    return from_blob(array.reshape(-1), dtype, array.shape)

"""Draws the data that a description asks for. The same seed, case and position always give the same values."""

import math
from typing import Any

import numpy as np
import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.tensors import torch_dtype
from goldenstore.model.case import Layout
from goldenstore.model.dtypes import is_complex, is_floating, is_packed
from goldenstore.recorders.drafting.seeding import generator_for
from goldenstore.recorders.sources.cann.description import Coordinates, Distinct, Listed, Normal, TensorSpec, Uniform

Array = np.ndarray[Any, np.dtype[Any]]


def draw(spec: TensorSpec, seed: int, case_id: str) -> torch.Tensor:
    """A tensor with the spec's values, strides and offset."""
    if is_packed(spec.dtype):
        raise Unsupported(f"values of {spec.dtype} cannot be drawn")
    layout = Layout(spec.shape, spec.strides, spec.offset)
    generator, dtype = generator_for(seed, case_id, spec.position), torch_dtype(spec.dtype)
    if isinstance(spec.values, Listed) and len(spec.values.values) not in (1, layout.extent):
        raise Unsupported(f"{len(spec.values.values)} values are given for a tensor of {spec.size}")
    if is_floating(spec.dtype):
        flat = torch.from_numpy(_floats(spec, layout.extent, generator))
        if is_complex(spec.dtype):
            flat = torch.complex(flat, torch.from_numpy(_floats(spec, layout.extent, generator)).nan_to_num(0, 0, 0))
        flat = flat.to(dtype)
    else:
        flat = torch.from_numpy(_integers(spec, layout.extent, generator))
    return flat.as_strided(spec.shape, layout.steps, spec.offset)


def draw_number(spec: TensorSpec, seed: int, case_id: str) -> Any:
    """The Python number for a scalar or an attribute. Several listed values are options to choose from."""
    if not isinstance(spec.values, Listed):
        return draw(spec, seed, case_id).item()
    options = spec.values.values
    number = options[generator_for(seed, case_id, spec.position).integers(len(options)) if options[1:] else 0]
    if spec.dtype == "bool":
        return bool(number)
    if is_floating(spec.dtype):
        return complex(number) if is_complex(spec.dtype) else float(number)
    return int(number) if math.isfinite(number) else _nearest_integer(number, spec.dtype)


def _normal(values: Normal, count: int, generator: np.random.Generator) -> Array:
    mean, std = (low + (high - low) * generator.random() for low, high in (values.mean, values.std))
    return mean + std * generator.standard_normal(count)


def _floats(spec: TensorSpec, count: int, generator: np.random.Generator) -> Array:
    values = spec.values
    if isinstance(values, Listed):
        return np.broadcast_to(np.array(values.values, np.float64), count).copy()
    if isinstance(values, Normal):
        return _normal(values, count, generator)
    assert isinstance(values, Uniform)
    limits = torch.finfo(torch_dtype(spec.dtype))
    low, high = sorted(0 if math.isnan(x) else min(max(x, limits.min), limits.max) for x in (values.low, values.high))
    if low < 0 < high and max(-low, high) >= 0.99 * limits.max:
        # Uniform values over a dtype's whole range would all be huge, so the exponent is what is spread evenly.
        exponents = generator.uniform(math.log2(limits.tiny), math.log2(limits.max), count)
        drawn = (generator.uniform(-1, 1, count) * np.exp2(exponents)).clip(low, high)
    else:
        shares = generator.random(count)
        drawn = low * (1 - shares) + high * shares
    return _with_present(drawn, list(values.present), generator)


def _integers(spec: TensorSpec, count: int, generator: np.random.Generator) -> Array:
    values, dtype = spec.values, spec.dtype
    if dtype == "bool":
        if isinstance(values, Listed):
            return np.broadcast_to(np.array(values.values, bool), count).copy()
        return generator.random(count) < 0.5
    if isinstance(values, Listed):
        return np.broadcast_to(np.array([_nearest_integer(x, dtype) for x in values.values], dtype), count).copy()
    if isinstance(values, Normal):
        return _normal(values, count, generator).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    if isinstance(values, Distinct):
        group = [spec.shape[dim] for dim in values.dims]
        others = [size for dim, size in enumerate(spec.shape) if dim not in values.dims]
        # Each group takes its own rotation of one choice, which needs no memory for the indices that are left out.
        chosen = generator.choice(values.count, group, replace=False)
        rotations = generator.integers(max(values.count, 1), size=others + [1] * len(group))
        indices = (chosen + rotations) % max(values.count, 1)
        return np.moveaxis(indices, range(len(others), spec.ndim), values.dims).astype(dtype).flatten()
    if isinstance(values, Coordinates):
        places, wanted = math.prod(values.shape), count // len(values.shape)
        chosen = generator.choice(places, wanted, replace=wanted > places)
        return np.stack(np.unravel_index(chosen, values.shape), -1).astype(dtype).flatten()
    low, high = integer_bounds(values, dtype)
    drawn = generator.integers(low, high, count, np.dtype(dtype), endpoint=True)
    return _with_present(drawn, [_nearest_integer(x, dtype) for x in values.present], generator)


def integer_bounds(values: Uniform, dtype: str) -> tuple[int, int]:
    """The least and the greatest integer that may be drawn."""
    low, high = sorted(_nearest_integer(end, dtype) for end in (values.low, values.high))
    return low, high - (not values.includes_high and low < high == max(values.low, values.high))


def _nearest_integer(number: float, dtype: str) -> int:
    limits = np.iinfo(dtype)
    return 0 if math.isnan(number) else int(min(max(number, limits.min), limits.max))


def _with_present(drawn: Array, present: list[Any], generator: np.random.Generator) -> Array:
    """Puts the values that must appear at random places. At least half of the drawn ones stay."""
    count = min(len(present), (len(drawn) + int(generator.integers(2))) // 2)
    places = generator.choice(len(drawn), count, replace=False)
    for place, which in zip(places, generator.permutation(len(present)), strict=False):
        drawn[place] = present[which]
    return drawn

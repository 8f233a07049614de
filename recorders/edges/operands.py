"""Describes a case's input tensors, and generates data that resembles theirs in any other shape."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from goldenstore.execution.placement import strided
from goldenstore.execution.tensors import as_integers, dtype_name, from_blob, torch_dtype
from goldenstore.model.case import Blob, Buffer, View

Shape = tuple[int, ...]

_SAMPLE = 4096
_FRESH_ELEMENTS = 65521  # Larger tensors repeat their data. A prime, so that no two rows are alike.


class Operand:
    """One input tensor of the parent case. Its values are read in place, since it may be huge."""

    def __init__(self, name: str, view: View, buffer: Buffer, blobs: Sequence[Blob]) -> None:
        self.name = name
        self.view = view
        self.buffer = buffer
        self.dtype = torch_dtype(buffer.dtype)
        self.dirty = buffer.data is None
        if buffer.data is None:
            self.values = torch.zeros((), dtype=self.dtype).expand(view.shape)
        elif buffer.stored_part:
            self.values = from_blob(blobs[buffer.data], buffer.dtype, buffer.stored_part.shape).expand(view.shape)
        else:
            self.values = strided(from_blob(blobs[buffer.data], buffer.dtype, [buffer.length]), view)

    @property
    def floating(self) -> bool:
        """Whether it holds ordinary floating-point numbers, which leaves out packed and exponent-only types."""
        plain = self.dtype.is_floating_point or self.dtype.is_complex
        return plain and not self.dirty and dtype_name(self.dtype) not in ("float4_e2m1fn_x2", "float8_e8m0fnu")

    @property
    def may_index(self) -> bool:
        return self.dtype in (torch.int32, torch.int64) and not self.dirty

    @cached_property
    def sample(self) -> torch.Tensor:
        """All the values, or some thousands of them."""
        count = self.values.numel()
        if count <= _SAMPLE:
            return self.values.reshape(-1)
        chosen = np.random.default_rng(0).integers(count, size=_SAMPLE)
        return _take(self.values, np.unravel_index(chosen, self.view.shape), (_SAMPLE,))

    @cached_property
    def quantiles(self) -> torch.Tensor:
        return real_parts(widened(self.sample)).reshape(-1).sort().values

    @cached_property
    def patterned(self) -> bool:
        """Whether it looks like a mask or a constant, whose values must be tiled and not drawn afresh."""
        if self.dirty or self.dtype == torch.bool:
            return True
        if not self.floating:
            return self.dtype.is_floating_point or (
                self.dtype != torch.int64 and self.dtype.itemsize == 1 and self._few
            )
        return self._few or not bool(self.quantiles.isfinite().all())

    @property
    def _few(self) -> bool:
        distinct = len(self.quantiles.unique())
        return distinct == 1 or (distinct == 2 and len(self.quantiles) > 4)

    @cached_property
    def ascending(self) -> bool:
        """Whether it is sorted along the last axis, as bucket boundaries and running totals must be."""
        if self.values.ndim == 0 or self.values.shape[-1] < 2 or self.dtype.is_complex or self.patterned:
            return False
        corner = widened(self.values[(*[slice(4)] * (self.values.ndim - 1), slice(_SAMPLE))])
        return bool((corner.diff() >= 0).all())

    def draw(self, shape: Shape, generator: np.random.Generator) -> torch.Tensor:
        """A dense tensor in the parent's distribution. In the parent's own shape, it has the parent's data."""
        count = math.prod(shape)
        if count == 0 or self.values.numel() == 0:
            return torch.ones(shape).to(self.dtype)
        if shape == self.view.shape or self.patterned:
            return self.tiled(shape)
        fresh = min(count, _FRESH_ELEMENTS)
        if not self.floating:
            drawn = _take(self.sample, (np.resize(generator.integers(len(self.sample), size=fresh), count),), shape)
        else:
            parts = 2 if self.dtype.is_complex else 1
            places = generator.uniform(0, len(self.quantiles) - 1, fresh * parts)
            numbers = np.interp(places, np.arange(len(self.quantiles)), self.quantiles.numpy())
            drawn = torch.from_numpy(np.resize(numbers, count * parts))
            drawn = (drawn.view(torch.complex128) if parts == 2 else drawn).view(shape)
        return self.narrowed(drawn)

    def narrowed(self, data: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
        """Converts new data to this operand's dtype, or to `dtype`, and sorts it if the operand is sorted."""
        sortable = data.is_floating_point() or self.may_index
        return (data.sort().values if self.ascending and sortable else data).to(dtype or self.dtype)

    def tiled(self, shape: Shape) -> torch.Tensor:
        """The parent's data, cut short or repeated along each axis."""
        axes = [np.arange(size) % own for size, own in zip(shape, self.view.shape, strict=True)]
        return _take(self.values, np.ix_(*axes), shape)


def widened(tensor: torch.Tensor) -> torch.Tensor:
    """A dense copy in double precision."""
    dtype = torch.complex128 if tensor.is_complex() else torch.float64
    return tensor.detach().to(dtype, copy=True, memory_format=torch.contiguous_format)


def real_parts(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def _take(tensor: torch.Tensor, index: tuple[Blob, ...], shape: Shape) -> torch.Tensor:
    """Indexes a tensor through its raw bits, which works even for dtypes that torch cannot index."""
    bits = np.array(as_integers(tensor).numpy()[index], order="C")
    return from_blob(bits.reshape(-1), dtype_name(tensor.dtype), shape)

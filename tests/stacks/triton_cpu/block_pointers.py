"""Block pointers, which Triton-Ascend has and Triton 3.9 has removed, as ordinary pointers with a mask."""

from dataclasses import dataclass, replace

import numpy as np
import triton.language as tl

from tests.stacks.triton_cpu.shortcuts import tensor_of


def _integers(values):
    return [int(value) for value in (values if isinstance(values, list | tuple | tl.tuple) else [values])]


@dataclass(frozen=True)
class BlockPointer:
    base: tl.tensor
    shape: list
    strides: list
    offsets: list
    block_shape: list

    @property
    def dtype(self):
        return self.base.dtype

    type = dtype

    def advance(self, offsets):
        return replace(self, offsets=[now + step for now, step in zip(self.offsets, _integers(offsets), strict=True)])

    def pointers_and_mask(self, checked_axes):
        """As on a device, only the axes of `boundary_check` are kept within the shape."""
        positions = np.ix_(
            *(start + np.arange(size) for start, size in zip(self.offsets, self.block_shape, strict=True))
        )
        mask = np.ones(self.block_shape, bool)
        for axis in _integers(checked_axes):
            mask &= (positions[axis] >= 0) & (positions[axis] < self.shape[axis])
        distances = sum(along * stride for along, stride in zip(positions, self.strides, strict=True))
        return self.base + tensor_of(distances, tl.int64, True), tensor_of(mask, tl.int1, True)


def install():
    plain_load, plain_store = tl.load, tl.store

    def load(pointer, mask=None, other=None, boundary_check=(), padding_option="", **hints):
        if isinstance(pointer, BlockPointer):
            pointer, mask = pointer.pointers_and_mask(boundary_check)
            other = float("nan") if padding_option == "nan" else None
        return plain_load(pointer, mask, other)

    def store(pointer, value, mask=None, boundary_check=(), **hints):
        if isinstance(pointer, BlockPointer):
            pointer, mask = pointer.pointers_and_mask(boundary_check)
        return plain_store(pointer, value, mask)

    def make_block_ptr(base, shape, strides, offsets, block_shape, order):
        return BlockPointer(base, *map(_integers, (shape, strides, offsets, block_shape)))

    tl.load, tl.store, tl.make_block_ptr = load, store, make_block_ptr
    tl.advance = lambda base, offsets: base.advance(offsets)

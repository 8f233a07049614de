"""Makes the interpreter's reductions and scans work in bfloat16, and on whole blocks instead of element by element."""

import inspect

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import ReduceOps, ScanOps

from tests.stacks.triton_cpu.shortcuts import tensor_of


def _in_float32(apply):
    """NumPy would add bfloat16 as integers, and float16 in a chain, which is less accurate than a device's tree."""

    def widened(self, blocks):
        narrow = [block.dtype in (tl.float16, tl.bfloat16) for block in blocks]
        wide = tuple(
            block.to(tl.float32) if is_narrow else block for block, is_narrow in zip(blocks, narrow, strict=True)
        )
        results = apply(self, wide)
        results = results if isinstance(results, list | tuple) else [results]
        return [
            result.to(block.dtype) if is_narrow else result
            for result, block, is_narrow in zip(results, blocks, narrow, strict=True)
        ]

    return widened


def _branches(operation):
    """Whether the combining function has an `if`, which can be decided only for one element at a time."""
    return " if " in inspect.getsource(operation.combine_fn.fn)


def _combine(operation, blocks, lefts, rights):
    operands = [
        tensor_of(values, block.dtype, True)
        for side in (lefts, rights)
        for values, block in zip(side, blocks, strict=True)
    ]
    results = operation.combine_fn(*operands)
    results = results if isinstance(results, tuple | tl.tuple) else [results]
    return [result.to(block.dtype).handle.data for result, block in zip(results, blocks, strict=True)]


def _reduce_in_pairs(self, blocks):
    flat, axis = self.unravel(blocks, self.axis)
    arrays = [np.moveaxis(block.handle.data, axis, 0) for block in flat]
    while len(arrays[0]) > 1:
        paired = len(arrays[0]) // 2 * 2
        combined = _combine(self, blocks, [a[0:paired:2] for a in arrays], [a[1:paired:2] for a in arrays])
        arrays = [np.concatenate([pairs, a[paired:]]) for pairs, a in zip(combined, arrays, strict=True)]
    shape = np.zeros(blocks[0].handle.data.shape, bool).any(self.axis, keepdims=bool(self.keep_dims)).shape
    return [self.to_tensor(a.reshape(shape), block.dtype) for a, block in zip(arrays, blocks, strict=True)]


def _scan_by_doubling(self, blocks):
    arrays = [np.moveaxis(block.handle.data, self.axis, 0) for block in blocks]
    distance = 1
    while distance < len(arrays[0]):
        combined = _combine(self, blocks, [a[:-distance] for a in arrays], [a[distance:] for a in arrays])
        arrays = [np.concatenate([a[:distance], rest]) for rest, a in zip(combined, arrays, strict=True)]
        distance *= 2
    return [self.to_tensor(np.moveaxis(a, 0, self.axis), block.dtype) for a, block in zip(arrays, blocks, strict=True)]


def install():
    reduce, scan, min_max = ReduceOps.generic_reduce, ScanOps.generic_scan, ReduceOps.min_max

    def min_max_of_any_row(self, block, val_reduce_op, idx_reduce_op=None):
        def position(values, **options):  # NumPy raises for a row that holds only NaN, and a device does not.
            return idx_reduce_op(np.where((values != values).all(self.axis, keepdims=True), 0, values), **options)

        return min_max(self, block, val_reduce_op, idx_reduce_op and position)

    ReduceOps.min_max = min_max_of_any_row
    ReduceOps.generic_reduce = lambda self, blocks: (reduce if _branches(self) else _reduce_in_pairs)(self, blocks)
    ScanOps.generic_scan = lambda self, blocks: (scan if _branches(self) else _scan_by_doubling)(self, blocks)
    ReduceOps.apply_impl = _in_float32(ReduceOps.apply_impl)
    ScanOps.apply_impl = _in_float32(ScanOps.apply_impl)

"""Checks our patches to Triton's interpreter against the unpatched paths and against torch.

pytest does not find this file by itself, since the patches need a process of their own. `test_triton.py` starts one.
"""

import itertools
import operator

import numpy as np
import pytest
import torch

import tests.stacks.triton_cpu.interpreter  # noqa: F401 (it must be loaded before any kernel is)

# isort: split
import triton
import triton.language as tl
from triton.runtime.interpreter import interpreter_semantic as unpatched

from tests.stacks.triton_cpu.shortcuts import tensor_of

OPERANDS = [
    tensor_of(np.array([-7, 3, 2**31 - 1, 2**24 + 1], np.int32), tl.int32, True),
    tensor_of(np.array([[-(2**40)], [5]], np.int64), tl.int64, True),
    tensor_of(np.array([0.1, -3, np.inf, np.nan], np.float32), tl.float32, True),
    tensor_of(np.array([0.1, -3, 6e4, 2], np.float16), tl.float16, True),
    tensor_of(np.array([-3], np.int32), tl.int32),
    -2,
    0.3,
]
OPERATIONS = {
    operator.add: lambda x, y: unpatched.add(x, y, False),
    operator.sub: lambda x, y: unpatched.sub(x, y, False),
    operator.mul: lambda x, y: unpatched.mul(x, y, False),
    operator.truediv: unpatched.truediv,
    operator.floordiv: unpatched.floordiv,
    operator.mod: unpatched.mod,
    operator.and_: unpatched.and_,
    operator.lt: lambda x, y: unpatched.less_than(unpatched.to_tensor(x), unpatched.to_tensor(y)),
    operator.eq: lambda x, y: unpatched.equal(unpatched.to_tensor(x), unpatched.to_tensor(y)),
}


def outcome(function, *operands):
    try:
        result = function(*operands)
    except (TypeError, ValueError, tl.semantic.IncompatibleTypeErrorImpl):
        return "refused"
    return result.type.name, result.handle.data.dtype, repr(result.handle.data.tolist())


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_shortcut_gives_the_interpreters_own_type_and_values(operation):
    for left, right in itertools.product(OPERANDS, repeat=2):
        if isinstance(left, tl.tensor) or isinstance(right, tl.tensor):
            assert outcome(operation, left, right) == outcome(OPERATIONS[operation], left, right), (left, right)


@triton.jit
def multiply(x, y):
    return x * y


@triton.jit
def larger(x, y):
    return tl.maximum(x, y)


@triton.jit
def corner_kernel(source, products, peaks, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    window = tl.make_block_ptr(source, (ROWS, COLUMNS), (COLUMNS, 1), (0, 0), (3, 5), (1, 0))
    block = tl.load(tl.advance(window, (1, 2)), boundary_check=(0, 1))
    rows, columns = tl.arange(0, 3), tl.arange(0, 5)
    tl.store(products + rows, tl.reduce(block + 1, 1, multiply), mask=rows >= 0 and not rows == 1)  # noqa: SIM201
    tl.store(peaks + rows[:, None] * 5 + columns[None, :], tl.associative_scan(block, 1, larger))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_block_pointers_masks_reductions_and_scans_agree_with_torch(dtype):
    source = (torch.arange(18).reshape(3, 6) * 7 % 5 - 3).to(dtype) * 2
    products, peaks = torch.full([3], 99, dtype=dtype), torch.empty(3, 5, dtype=dtype)
    corner_kernel[(1,)](source, products, peaks, 3, 6)
    block = torch.nn.functional.pad(source[1:, 2:], (0, 1, 0, 1))
    assert products.tolist() == [(block[0] + 1).prod().item(), 99, 1]
    assert torch.equal(peaks, block.cummax(1).values)

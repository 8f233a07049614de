"""Kernels with faults that real ones have had. Try one with:

golden record builtin:addmm -o addmm.h5
golden replay addmm.h5 --device cpu --kernel torch.addmm=examples/faulty_kernels.py:addmm_without_tail
"""

import torch

BLOCK = 16


def addmm_without_tail(bias, left, right, *, beta=1, alpha=1, out=None):
    """Sums whole blocks and forgets what is left over, so it is right whenever the length is a multiple of 16."""
    length = left.shape[1]
    if length > BLOCK:
        length -= length % BLOCK
    return torch.addmm(bias, left[:, :length], right[:length], beta=beta, alpha=alpha, out=out)


def addmm_with_narrow_accumulator(bias, left, right, *, beta=1, alpha=1, out=None):
    """Keeps the running sum in the inputs' dtype. Fixed tolerances often let this through."""
    total = left.new_zeros(left.shape[0], right.shape[1])
    for column, row in zip(left.T, right, strict=True):
        total += torch.outer(column, row)
    return torch.add(total * alpha, bias if beta else 0, alpha=beta, out=out)

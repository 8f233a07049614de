"""A softmax over the last axis in Triton, in the usual style for Ascend: a few programs that each loop over rows."""

import torch
import triton
import triton.language as tl

CORES = 4  # On a card, the number of vector cores.
BLOCK = 1024


@triton.jit
def _softmax_rows(x_ptr, out_ptr, rows, width, BLOCK: tl.constexpr):
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        peak = float("-inf")
        for start in range(0, width, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            x = tl.load(x_ptr + row * width + columns, mask=columns < width, other=float("-inf")).to(tl.float32)
            peak = tl.maximum(peak, tl.max(x, 0))
        total = 0.0
        for start in range(0, width, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            x = tl.load(x_ptr + row * width + columns, mask=columns < width, other=float("-inf")).to(tl.float32)
            total += tl.sum(tl.exp(x - peak), 0)
        for start in range(0, width, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            x = tl.load(x_ptr + row * width + columns, mask=columns < width, other=float("-inf")).to(tl.float32)
            tl.store(out_ptr + row * width + columns, tl.exp(x - peak) / total, mask=columns < width)


def softmax(x: torch.Tensor) -> torch.Tensor:
    if not x.is_contiguous():
        raise ValueError("softmax takes a contiguous tensor")
    out = torch.empty_like(x)
    rows, width = x.shape
    _softmax_rows[(min(rows, CORES),)](x, out, rows, width, BLOCK=BLOCK)
    return out

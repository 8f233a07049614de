"""The reference of `paddle.mm`.

Unlike `torch.mm`, it batches and broadcasts, passes gradients through `out=`, and accepts `out_dtype` only from
bfloat16 to float32.
"""

import torch
from torch import Tensor

from goldenstore.recorders.references import reference


@reference("paddle.mm")
def mm(input: Tensor, mat2: Tensor, out_dtype: torch.dtype | None = None, *, out: Tensor | None = None) -> Tensor:
    if out_dtype is not None:
        if (input.dtype, mat2.dtype, out_dtype) != (torch.bfloat16, torch.bfloat16, torch.float32):
            raise TypeError("out_dtype takes bfloat16 operands to float32, and nothing else")
        if input.dim() != 2 or mat2.dim() != 2:
            raise ValueError("out_dtype takes matrices only")
        if out is not None and out.dtype != out_dtype:
            raise TypeError("out must have the dtype that out_dtype names")
        input, mat2 = input.to(out_dtype), mat2.to(out_dtype)
    return input @ mat2 if out is None else out.copy_(input @ mat2)

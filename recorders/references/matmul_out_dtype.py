"""The reference of `torch.mm` with `out_dtype`, an argument that torch supports only on accelerators."""

import torch
from torch import Tensor

from goldenstore.recorders.references import reference


@reference("torch.mm")
def mm(input: Tensor, mat2: Tensor, out_dtype: torch.dtype | None = None, *, out: Tensor | None = None) -> Tensor:
    if out_dtype is None:
        return torch.mm(input, mat2, out=out)
    if input.dtype != mat2.dtype:
        raise RuntimeError("input dtypes must be the same")
    widens = out_dtype == torch.float32 and input.dtype in (torch.float16, torch.bfloat16)
    if out_dtype != input.dtype and not widens:
        raise RuntimeError("out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs")
    if out is not None and out.dtype != out_dtype:
        raise RuntimeError("out_dtype must be the same as the dtype of the provided out tensor")
    return torch.mm(input.to(out_dtype), mat2.to(out_dtype), out=out)

"""Formulas that the torch_npu and ATB references share.

Floating results come back in float32 or wider (see `widen`), like a kernel's accumulator. The caller rounds them to its
operator's dtype, so that a chain of formulas rounds only where a fused kernel does.
"""

import torch
from torch import Tensor


def widen(x: Tensor) -> Tensor:
    """`x` in the precision that kernels work in: float32, unless it is float64 already."""
    return x if x.dtype == torch.float64 else x.float()

"""Activations, and the gated units made from them."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from goldenstore.recorders.references.maths import widen


def swish(x: Tensor, beta: float = 1.0) -> Tensor:
    x = widen(x)
    return x * torch.sigmoid(x if beta == 1 else beta * x)


def fast_gelu(x: Tensor) -> Tensor:
    """The sigmoid approximation of GELU (arXiv:1606.08415)."""
    return swish(x, 1.702)


def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    x = widen(x)
    output = functional.gelu(x, approximate=approximate)
    # In float32, torch's CPU kernel overflows near the top of the range, and turns +inf into NaN. GELU is x there.
    is_huge = x > 2.0**126
    return torch.where(is_huge, x, output) if is_huge.any() else output


def gated(x: Tensor, activation: Callable[[Tensor], Tensor], dim: int = -1, *, activate_left: bool = True) -> Tensor:
    """Activates one half of `x` and multiplies it by the other."""
    left, right = widen(x).chunk(2, dim=dim)
    return activation(left) * right if activate_left else activation(right) * left


def swiglu(x: Tensor, dim: int = -1, *, activate_left: bool = True) -> Tensor:
    return gated(x, swish, dim, activate_left=activate_left)

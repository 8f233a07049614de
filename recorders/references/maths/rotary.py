"""Rotary position embedding (RoFormer, arXiv:2104.09864), along the last dimension."""

import torch
from torch import Tensor

from goldenstore.recorders.references.maths import widen


def rotate_half(x: Tensor) -> Tensor:
    """A quarter turn of each pair (i, i + D/2), as in GPT-NeoX and Llama. Keeps the dtype."""
    first, second = x.chunk(2, dim=-1)
    return torch.cat((-second, first), dim=-1)


def rotate_interleaved(x: Tensor) -> Tensor:
    """A quarter turn of each pair (2i, 2i + 1), as in GPT-J. Keeps the dtype."""
    return torch.stack((-x[..., 1::2], x[..., ::2]), dim=-1).flatten(-2)


def deinterleave(x: Tensor) -> Tensor:
    """The even elements, then the odd ones. Keeps the dtype."""
    return torch.cat((x[..., ::2], x[..., 1::2]), dim=-1)


def embed(x: Tensor, cos: Tensor, sin: Tensor, *, interleaved: bool = False) -> Tensor:
    """Turns `x` by the angles of `cos` and `sin`, which broadcast to it."""
    x = widen(x)
    return x * widen(cos) + (rotate_interleaved(x) if interleaved else rotate_half(x)) * widen(sin)


def per_element(per_pair: Tensor, *, interleaved: bool = False) -> Tensor:
    """Spreads a table with one entry for each pair over both elements of the pair."""
    return per_pair.repeat_interleave(2, dim=-1) if interleaved else torch.cat((per_pair, per_pair), dim=-1)

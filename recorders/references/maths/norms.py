"""RMS and layer normalisation over the last `dims` dimensions.

The statistics keep those dimensions, with size 1. `rstd` is the reciprocal of the RMS or of the standard deviation.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from goldenstore.recorders.references.maths import widen
from goldenstore.recorders.references.maths.rounding import rounded_to


class RmsNorm(NamedTuple):
    output: Tensor
    rstd: Tensor


class LayerNorm(NamedTuple):
    output: Tensor
    mean: Tensor
    rstd: Tensor


def rms_norm(
    x: Tensor, gamma: Tensor, epsilon: float, *, dims: int = 1, rounds_to: torch.dtype | None = None
) -> RmsNorm:
    """`rounds_to` is for kernels that round the normalised values before they multiply them by gamma."""
    x = widen(x)
    rstd = torch.rsqrt((x * x).mean(tuple(range(-dims, 0)), keepdim=True) + epsilon)
    normalised = x * rstd if rounds_to is None else rounded_to(rounds_to, x * rstd)
    return RmsNorm(normalised * widen(gamma), rstd)


def layer_norm(x: Tensor, gamma: Tensor | None, beta: Tensor | None, epsilon: float, *, dims: int = 1) -> LayerNorm:
    x = widen(x)
    axes = tuple(range(-dims, 0))
    mean = x.mean(axes, keepdim=True)
    centred = x - mean
    rstd = torch.rsqrt((centred * centred).mean(axes, keepdim=True) + epsilon)
    output = centred * rstd
    if gamma is not None:
        output = output * widen(gamma)
    if beta is not None:
        output = output + widen(beta)
    return LayerNorm(output, mean, rstd)

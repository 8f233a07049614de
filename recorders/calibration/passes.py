"""Quick forms of the passes over whole tensors that calibration makes most often.

On the CPU, torch vectorises arithmetic but not boolean masks: `isfinite`, `where` and `any` each cost as much as five
to twenty multiplications. So the analysis first asks, with one reduction, whether any element is special. Where it
does need a mask, it multiplies by ones and zeros of the tensor's own dtype.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

_BLOCK = 1 << 18
"""How many elements `in_blocks` takes at a time. Their temporaries stay in the cache, and most slices are one block."""


def surely_finite(values: Tensor) -> bool:
    """True only if there is no NaN or infinity. Finite values whose sum overflows give False too."""
    return math.isfinite(abs(values.sum().item()))


def least(values: Tensor) -> float:
    """The smallest element. It is NaN if any is, and infinite if there is none."""
    return values.amin().item() if values.numel() else math.inf


def greatest(values: Tensor) -> float:
    """The largest element. It is NaN if any is, and minus infinity if there is none."""
    return values.amax().item() if values.numel() else -math.inf


def root(variance: Tensor) -> Tensor:
    """The square root. NumPy's is the processor's own instruction, while torch calls a slower library."""
    result = torch.empty_like(variance)
    np.sqrt(variance.numpy(), out=result.numpy())
    return result


def larger(first: Tensor, second: Tensor) -> Tensor:
    """`torch.fmax`, which ignores a NaN and is slow for that reason."""
    result = torch.maximum(first, second)
    return result if surely_finite(result) else torch.fmax(first, second)


def smaller(first: Tensor, second: Tensor) -> Tensor:
    """`torch.fmin`, in the same way."""
    result = torch.minimum(first, second)
    return result if surely_finite(result) else torch.fmin(first, second)


def in_blocks(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Applies an elementwise function of many passes to one block of the tensors at a time.

    A temporary of many megabytes misses the cache. The allocator also hands it back to the system, so that the next one
    pays a fault for each page. Tensors that are broadcast or transposed are taken whole.
    """
    shape = tensors[0].shape
    if tensors[0].numel() <= _BLOCK or not all(x.shape == shape and x.is_contiguous() for x in tensors):
        return function(*tensors)
    pieces = (function(*blocks) for blocks in zip(*(x.view(-1).split(_BLOCK) for x in tensors), strict=True))
    first = next(pieces)
    result = torch.empty(shape, dtype=first.dtype)
    for place, piece in zip(result.view(-1).split(_BLOCK), itertools.chain([first], pieces), strict=True):
        place.copy_(piece)
    return result

"""What SelfAttention and PagedAttention share: heads, masks and input values.

Whatever its declared shape, a mask is handled as planes: [sequences or 1, heads or 1, rows, columns].
"""

import contextlib
import math

import torch
from torch import Tensor

from goldenstore.recorders.references.atb.operation import AcceptedCall, Data, Operand, Rules
from goldenstore.recorders.references.atb.rules.row import NZ, Declared
from goldenstore.recorders.references.atb.rules.shapes import divisors
from goldenstore.recorders.references.atb.tiling import from_nz, to_nz
from goldenstore.recorders.references.maths.rounding import in_float32_if

BLOCKED = -10000.0
"""What an additive mask adds to a score to hide its key."""
SCALES = (0.08838834764831843, 0.125, 0.3, 1.0)


def state_heads(c: Rules, default: int) -> tuple[int, int]:
    """States the head parameters, and returns the numbers of query heads and of key heads."""
    heads = c.integer("headNum", default, low=1, high=2**31 - 1, draw=(1, 2, 3, 4, 6, 8))
    groups = c.integer("kvHeadNum", default, [0, *divisors(heads)]) or heads
    c.keep(heads=heads, groups=groups)
    return heads, groups


def is_tiled(mask: Declared) -> bool:
    """Returns whether the mask's declared shape is that of its NZ tiles instead of its rows and columns."""
    return mask.format == NZ and mask.rank == 4


def plane_size(mask: Operand) -> tuple[int, int]:
    """Returns the numbers of rows and columns in one plane of the mask."""
    if is_tiled(mask):
        return mask.shape[2], mask.shape[1] * mask.shape[3]
    return mask.shape[-2], mask.shape[-1]


def plane_count(mask: Operand) -> int:
    return mask.numel // math.prod(plane_size(mask))


def to_planes(values: Tensor, mask: Operand, heads: int) -> Tensor:
    return (from_nz(values) if is_tiled(mask) else values).reshape(-1, heads, *plane_size(mask))


def from_planes(planes: Tensor, mask: Operand) -> Tensor:
    return to_nz(planes.flatten(0, 1)) if is_tiled(mask) else planes


def score_precision(query: Tensor) -> contextlib.AbstractContextManager[None]:
    """Some float16 kernels form their scores in float16. All the others do it in float32."""
    return in_float32_if(query.dtype != torch.float16)


def alibi_slopes(heads: int) -> Tensor:
    """Returns the slope of each head's ALiBi bias (Press et al., arXiv:2108.12409).

    Heads past a power of two take every other slope of the next power.
    """
    power = 2 ** (heads.bit_length() - 1)
    return 2 ** (-8 / power * torch.cat((torch.arange(1, power + 1), torch.arange(heads - power) + 0.5)))


def scattered(data: Data, *shape: int) -> Tensor:
    """Returns a mask that is true at about a third of its positions.

    They follow no pattern, so a kernel cannot pass without reading the mask.
    """
    return torch.from_numpy(data.rng.integers(0, 3, shape, dtype="uint8")) == 0


def own_values(call: AcceptedCall, data: Data, reaches: dict[str, float]) -> dict[str, Tensor]:
    """Draws each named input from -reach to reach, if its row leaves the data to the operation (`customize`)."""
    operands = [call.inputs[name] for name in reaches if name in call.inputs]
    return {x.name: data.uniform(x, -reaches[x.name], reaches[x.name]) for x in operands if x.fill == "customize"}


def query_reach(head_size: int, scale: float) -> float:
    """Returns the largest magnitude to draw queries with.

    With keys between -1 and 1, the scores then have a standard deviation of 1, so the softmax is neither flat nor
    one-hot.
    """
    return min(3 / (math.sqrt(head_size) * max(abs(scale), 1e-6)), 8)

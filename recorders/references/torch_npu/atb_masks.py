"""The masks of the attention operators that torch_npu takes from ATB."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references.torch_npu.constraints import refuse, require, require_rank

_NZ_TILE = 16
_HIDING_BIAS = -10000


def as_matrices(mask: Tensor) -> Tensor:
    """Returns a mask as (matrices, queries, keys). One of 4 dimensions is in NZ order, as the 310P needs it."""
    require_rank(2, 4, mask=mask)
    if mask.dim() < 4:
        return mask if mask.dim() == 3 else mask.unsqueeze(0)
    refuse(**{"a mask for each head": mask.shape[3] != _NZ_TILE})
    require(mask.shape[2] % _NZ_TILE == 0, "the rows of an NZ mask must be padded to a multiple of 16")
    return mask.transpose(1, 2).flatten(2)


def require_triangle(masks: Tensor, sizes: Sequence[int]) -> None:
    """Checks a compressed mask, which hides the keys above its diagonal and is square, with one of these sizes.

    The kernel reads the mask for the tiles on the diagonal and skips those above it, so with any other mask the result
    would depend on the size of a tile.
    """
    size = masks.shape[-1]
    require(
        masks.shape == (1, size, size) and size in sizes, f"mask must be one square of {' or '.join(map(str, sizes))}"
    )
    hides = masks[0] == 1 if masks.dtype == torch.bfloat16 else masks[0] <= _HIDING_BIAS
    above = torch.ones(size, size, dtype=torch.bool).triu_(1)
    refuse(**{"a compressed mask that is not causal": not torch.where(above, hides, masks[0] == 0).all()})

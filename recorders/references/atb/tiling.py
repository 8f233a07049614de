"""Converts matrices to and from Ascend's NZ layout (FRACTAL_NZ).

In that layout a matrix is cut into strips of 16 columns, or 32 for int8, and each strip is stored row by row.
"""

from torch import Tensor
from torch.nn import functional

from goldenstore.recorders.references.atb.rules.shapes import round_up


def to_nz(matrices: Tensor, strip: int = 16) -> Tensor:
    """[..., M, N] as [..., ceil(N / strip), M rounded up to 16, strip], padded with zeros."""
    rows, columns = matrices.shape[-2:]
    padded = functional.pad(matrices, (0, round_up(columns, strip) - columns, 0, round_up(rows, 16) - rows))
    return padded.unflatten(-1, (-1, strip)).transpose(-3, -2)


def from_nz(tiled: Tensor, rows: int | None = None, columns: int | None = None) -> Tensor:
    """[..., strips, M, strip] as [..., M, strips * strip], cropped to the sizes given."""
    return tiled.transpose(-3, -2).flatten(-2)[..., :rows, :columns]

"""Limits on an output's errors by row and as a whole, from the errors of the ensemble's runs."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from goldenstore.recorders.calibration.precision import FLOAT32, REACH, TYPICAL, roundoff, row_length

_MARGIN = 1.5
"""How much larger than the ensemble's a kernel's errors may be, where there are too many for luck to matter."""
_ROW_LUCK = 5.0
_WHOLE_LUCK = 4.0
"""Over n independent errors, a limit on their root mean square is wider by this over the root of n."""
_BIAS_LUCK = 4.5
"""The limit on the mean error is this many times the runs' own."""
_COMMON_FACTOR = 1.25
"""The roundings by which all of an output may be scaled, whatever the runs show, as by one rounded constant."""


class Limits(NamedTuple):
    """Each is a share of the permitted error, as in `Budget`."""

    rms: float
    bias: float
    rows: Tensor
    residual: float


def measured_limits(
    runs: Tensor, expected: Tensor, permitted: Tensor, dtype: torch.dtype, distinct: float, lean: float
) -> Limits:
    """`runs` is as in `Envelope`. `distinct` and `lean` say how far the output's own last rounding is from random."""
    length = row_length(expected.shape) * (2 if expected.is_complex() else 1)
    expected = torch.view_as_real(expected.resolve_conj()) if expected.is_complex() else expected
    shares = runs.reshape(-1, length, runs.shape[-1]).float() / 127
    judged = (permitted > 0).reshape(-1, length).sum(1)
    count = int(judged.sum())
    products = (shares.mT @ shares).double()
    level = _MARGIN * TYPICAL / REACH

    independent = min(float(_independent(products.sum(0))), distinct, count)
    rms = level * (1 + _WHOLE_LUCK / math.sqrt(independent))

    signs = torch.where(expected < 0, -1.0, 1.0).reshape(-1, length, 1)
    means = torch.stack([shares.sum((0, 1)), (shares * signs).sum((0, 1))]) / count
    sizes = (expected / permitted).nan_to_num_(0.0, 0.0, 0.0)
    unit = roundoff(dtype)
    # In float32, the errors of long sums and of library functions can lean one way by much of their size.
    floor = _COMMON_FACTOR * unit * float(sizes.abs().sum()) / count if unit > FLOAT32 else 0.8 / REACH
    luck = max(_BIAS_LUCK * float(means.square().mean(1).max().sqrt()), 2.5 / REACH / math.sqrt(distinct))
    bias = floor + luck + lean / REACH

    def row_limits(products: Tensor, levels: Tensor | float) -> Tensor:
        independent = _independent(products)
        independent = independent.clamp_max(independent[judged > 0].median()).clamp_max(judged.clamp_min(1))
        return levels * (1 + _ROW_LUCK / independent.clamp_max(distinct).sqrt()) * (judged.clamp_min(1) / length).sqrt()

    along = (sizes.reshape(-1, 1, length).float() @ shares).double()
    residuals = products - along.mT @ along / sizes.reshape(-1, length).square().sum(1).clamp_min(1e-300)[:, None, None]
    levels = _residual_levels(residuals, sizes.reshape(-1, length), judged, unit)
    whole = float((levels.square() * judged).sum().div(count).sqrt())
    independent = min(float(_independent(residuals.sum(0))), distinct, count)
    rows = torch.stack([row_limits(products, level), row_limits(residuals, levels)], 1)
    return Limits(rms, bias, rows.float(), whole * (1 + _WHOLE_LUCK / math.sqrt(independent)))


def _residual_levels(residuals: Tensor, sizes: Tensor, judged: Tensor, unit: float) -> Tensor:
    """The residual that each row may have before luck: the runs' own, with the margin and one more rounding."""
    measured = residuals.diagonal(dim1=-2, dim2=-1).mean(1).clamp_min(0) / judged.clamp_min(1)
    measured = measured.clamp_min(measured[judged > 0].median())
    rounding = sizes.square().sum(1) / judged.clamp_min(1) * (TYPICAL * unit) ** 2
    return (_MARGIN**2 * measured + rounding).sqrt().clamp_min(0.01)


def _independent(products: Tensor) -> Tensor:
    """How many independent errors lie behind the runs, from the inner products of each run's errors with each other's.

    Two vectors of n independent errors have a squared cosine of 1/n on average. Errors that go together raise it.
    """
    norms = products.diagonal(dim1=-2, dim2=-1)
    possible = norms.sum(-1) ** 2 - norms.square().sum(-1)
    seen = products.square().sum((-2, -1)) - norms.square().sum(-1)
    return (possible / seen.clamp_min(1e-300)).clamp_min(1.0)

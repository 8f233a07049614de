"""The error of a matrix unit that rounds its float32 operands to HF32 or to float16 before it multiplies."""

import torch
from torch import Tensor

from goldenstore.recorders.calibration.estimate import UNSPECIFIED, Estimate, sample, square
from goldenstore.recorders.calibration.precision import FLOAT16


def rounded_operands(left: Estimate, right: Estimate) -> tuple[Tensor, Tensor] | None:
    """The operands as such a unit rounds them. None in the ordinary analysis, which notes that a mode could apply."""
    precision = left.precision
    if precision.mode is None:
        for x in (left, right):
            sizes = sample(x.wide, 4096).abs().nan_to_num(0.0, 0.0)
            if len(sizes):
                precision.seen.strains_float16 |= not (sizes.mean() > 2**-6 and sizes.max() < 2**12)
        precision.seen.matrix_unit = True
        return None
    if left.value.is_complex():
        return left.wide, right.wide
    return _to_11_bits(left.wide), _to_11_bits(right.wide)


def _to_11_bits(x: Tensor) -> Tensor:
    """Rounds to the 11 significant bits of float16. HF32 is taken to have no fewer."""
    mantissa, exponent = torch.frexp(x)
    return torch.ldexp((mantissa / FLOAT16).round() * FLOAT16, exponent.double())


def mode_variance(x: Estimate) -> Tensor:
    variance = square(x.wide, FLOAT16)
    if x.precision.mode != "float16":
        return variance
    variance = variance + 2.0**-50 * (variance > 0).double()
    return variance.masked_fill(x.squared > 65504.0**2, UNSPECIFIED)

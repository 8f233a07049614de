"""The extra error of a float32 accumulator on constant, sorted or alternating data.

The usual formula takes the roundings of a sum to be random. On such data they are not, so a few of the sums are really
carried out, and the formula is scaled to match.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from goldenstore.recorders.calibration.estimate import square
from goldenstore.recorders.calibration.precision import FLOAT16, FLOAT32, Precision
from goldenstore.verdict.elements import Array

_SIMULATED = 16
"""How many outputs are really summed one term after another."""
_SHORT = 32
"""A shorter sum cannot err by much more than chance says, whatever its terms."""
_LANES = 32


def some_outputs(shape: Sequence[int]) -> tuple[Tensor, ...]:
    random = np.random.default_rng(0)
    return tuple(torch.from_numpy(random.integers(size, size=_SIMULATED)) for size in shape)


def stand_in(length: int, *factors: Tensor) -> Tensor:
    """Made-up rows of terms like the operands', for a convolution or scatter, whose real terms are hard to pick out."""
    places = torch.arange(min(_SIMULATED, (1 << 20) // length + 1) * length)
    terms = torch.ones(len(places), dtype=torch.float64)
    for factor in factors:
        terms = terms * factor.take(places % factor.numel())
    return terms.view(-1, length)


def serial_variance(precision: Precision, length: int, rows: Callable[[], Tensor]) -> float:
    """The relative variance of one addition to the accumulator.

    Constant, sorted or very long data errs by more than chance says, so a few of the sums are really done.
    """
    unit = precision.accumulator
    precision.seen.leans |= precision.unit < FLOAT16 or length > 1 << 14
    if length < _SHORT or (precision.unit > FLOAT32 and length < 1024):
        return unit**2
    terms = rows().real.numpy()
    peaks = np.abs(terms).max(1, initial=0.0)
    terms, peaks = terms[np.isfinite(peaks)], peaks[np.isfinite(peaks)]
    if not peaks.any():
        return unit**2
    terms = np.ldexp(terms, -np.frexp(peaks)[1][:, None]).astype(np.float32)
    exact = terms.sum(1, dtype=np.float64)
    predicted = length * (exact**2 / 3 + np.square(terms, dtype=np.float64).sum(1) / 2) + 1e-300
    # Summing backwards, the running totals are what is left of the whole sum at each step forwards.
    forwards = torch.from_numpy(terms).cumsum(1, dtype=torch.float64).numpy()
    backwards = exact[:, None] - forwards
    excess = 1.0
    for ordered, totals, last in ((terms, forwards, 0.0), (terms[:, ::-1], backwards, exact)):
        errors = ((np.cumsum(ordered, 1, dtype=np.float32)[:, -1] - exact) / FLOAT32) ** 2 / predicted
        partial = (np.einsum("ij,ij->i", totals, totals) + last**2) / predicted
        excess = max(excess, 2.5 * errors.mean(), errors.max() / 2, partial.mean() / 1.5)
    return unit**2 * float(max(excess, (_in_lanes(terms) / predicted).mean() / 1.5))


def _in_lanes(terms: Array) -> Array:
    """The squared running totals when a vector unit sums in lanes. Alternating data gives each lane one sign."""
    totals = terms[:, : terms.shape[1] // _LANES * _LANES].reshape(len(terms), -1, _LANES).sum(1, dtype=np.float64)
    worst = np.zeros(len(terms))
    while (lanes := totals.shape[1]) > 1:
        worst = np.maximum(worst, np.square(totals).sum(1) * terms.shape[1] / lanes / 3)
        totals = totals[:, : lanes // 2] + totals[:, lanes // 2 :]
    return worst


def can_swing(precision: Precision, length: int) -> bool:
    """Whether a sum is long enough for the path of its running total to show in the result."""
    return length >= max(4 * _SHORT, precision.unit / precision.accumulator)


def half_negated(terms: Tensor, axis: int) -> Tensor:
    first, second = terms.tensor_split(2, axis)
    return torch.cat([first, -second], axis)


def swing_variance(precision: Precision, swing: Tensor, value: Tensor, squares: Tensor) -> Tensor:
    """What each addition errs by in a sum whose total climbs and falls back, as that of sorted data does.

    `swing` is the first half of the sum less the second. What chance or the sum's own size explains is left out.
    """
    return (square(swing) - 2 * square(value) - 36 * squares).clamp_min_(0) * (precision.accumulator**2 / 12)

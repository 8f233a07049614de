"""The error figures that the dual benchmarks compare between the kernel and a second implementation.

The second implementation is the CPU in the case's own dtype. Its figures are taken once, when recording.
"""

import math
from typing import NamedTuple

import numpy as np
import torch

from goldenstore.verdict.elements import BLOCK, Array
from goldenstore.verdict.standards.limits import ascend_limits
from goldenstore.verdict.standards.scan import real_pairs


class Split(NamedTuple):
    """How a benchmark separates ordinary elements, judged by relative error, from those too near zero for that.

    An element whose reference is below `small` in magnitude counts as an error if it is off by over `small_error`.
    """

    small: float
    small_error: float
    guard: float
    """Added to the denominator of a relative error."""
    includes_bound: bool


class Errors:
    """Accumulates the error metrics, block by block, over the elements that are finite on both sides."""

    def __init__(self, split: Split) -> None:
        self._split = split
        self._max_relative = self._sum_relative = self._sum_squares = 0.0
        self.ordinary = self.small = self.small_errors = 0

    def add(self, error: Array, magnitude: Array) -> None:
        split = self._split
        ordinary = magnitude > split.small if split.includes_bound else magnitude >= split.small
        count = int(np.count_nonzero(ordinary))
        if count < error.size:
            self.small_errors += int(np.count_nonzero((error > split.small_error) > ordinary))
            error = error * ordinary
        self.ordinary += count
        self.small += error.size - count
        if count:
            relative = error / (magnitude + split.guard)
            self._max_relative = max(self._max_relative, float(relative.max()))
            self._sum_relative += float(relative.sum())
            squares = float(error @ error)
            self._sum_squares += squares if math.isfinite(squares) else float(np.square(error, dtype=np.float64).sum())

    @property
    def figures(self) -> dict[str, float]:
        count = max(self.ordinary, 1)
        return {
            "mare": self._max_relative,
            "mere": self._sum_relative / count,
            "rmse": math.sqrt(self._sum_squares / count),
            "small": self.small_errors,
        }


def commercial_split(dtype: torch.dtype) -> Split:
    limits = ascend_limits(dtype)
    return Split(limits.small, limits.small_error, 1e-7, includes_bound=False)


def msprobe_split(dtype: torch.dtype) -> Split:
    if dtype in (torch.float16, torch.bfloat16):
        return Split(2**-10, 1e-16, 2**-8 if dtype == torch.bfloat16 else 2**-23, includes_bound=True)
    return Split(2**-20, 2**-30, 2**-52, includes_bound=True)


def measure(output: torch.Tensor, expected: torch.Tensor, *splits: Split) -> list[Errors]:
    """The error metrics of a floating-point output against the high-precision reference, once for each split."""
    totals = [Errors(split) for split in splits]
    output, expected = real_pairs(output.resolve_conj(), expected.resolve_conj())
    narrow = output.element_size() <= 2 and expected.element_size() <= 4
    working = torch.float32 if narrow else torch.float64
    output, expected = output.detach().resolve_neg().reshape(-1), expected.detach().reshape(-1)
    with np.errstate(all="ignore"):
        for start in range(0, len(output), BLOCK):
            reference = expected[start : start + BLOCK].to(working).numpy()
            error = output[start : start + BLOCK].to(working).numpy() - reference
            np.abs(error, out=error)
            if not math.isfinite(error.max()):
                finite = np.isfinite(error)
                error, reference = error[finite], reference[finite]
            magnitude = np.abs(reference)
            for total in totals:
                total.add(error, magnitude)
    return totals


def baseline_figures(own: torch.Tensor, expected: torch.Tensor) -> dict[str, float]:
    """The error metrics of `own`, the CPU's output in the case's dtype, as a bundle stores them. Zeros are omitted."""
    if not (own.is_floating_point() or own.is_complex()):
        return {}
    commercial, msprobe = measure(own, expected, commercial_split(own.dtype), msprobe_split(own.dtype))
    figures = commercial.figures | {f"msprobe_{name}": figure for name, figure in msprobe.figures.items()}
    # JSON has no infinity, and digits past the sixth cannot move a ratio that is compared with 1.2.
    return {
        name: figure if isinstance(figure, int) else float(f"{min(figure, 1e300):.6g}")
        for name, figure in figures.items()
        if figure
    }

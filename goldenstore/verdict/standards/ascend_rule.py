"""The arithmetic of Ascend's accuracy standards for floating-point outputs.

The ecosystem standard has two forms: limits on the mean and maximum relative error (MERE and MARE), and a mixed
absolute and relative tolerance. The commercial dual benchmark compares the kernel's errors with those of a second
implementation. `expected` is the high-precision reference. A NaN or an infinity must be the same on both sides, and is
left out of the figures.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch

from goldenstore.model.result import Finding
from goldenstore.verdict.floats import agree, widen
from goldenstore.verdict.standards.baseline import Split, commercial_split, measure
from goldenstore.verdict.standards.limits import ascend_limits
from goldenstore.verdict.standards.scan import blocks, forgive, over_limit, real_pairs, scan


class Level(NamedTuple):
    """A precision level: for each error metric, how many times the second implementation's error is allowed."""

    mare: float
    mere: float
    rmse: float
    small: float = 2


LEVELS = (Level(10, 2, 2), Level(5, 1.5, 1.5), Level(2, 1.2, 1.2))
_METRICS = {"mare": "MARE", "mere": "MERE", "rmse": "RMSE", "small": "small-value error"}


def mere_mare(actual: torch.Tensor, expected: torch.Tensor) -> Finding:
    finding = _non_finite(actual, expected)
    if finding.problem:
        return finding
    (errors,) = measure(actual, expected, Split(0, math.inf, 1e-7, includes_bound=False))
    mere, mare = errors.figures["mere"], errors.figures["mare"]
    threshold = ascend_limits(actual.dtype).threshold
    finding.used = min(max(mere, mare / 10) / threshold, 1e300)
    finding.figures = {"MERE": min(mere, 1e300), "MARE": min(mare, 1e300)}
    if mere >= threshold:
        return over_limit(finding, "MERE", mere, threshold)
    return over_limit(finding, "MARE", mare, 10 * threshold) if mare >= 10 * threshold else finding


def mixed_tolerance(actual: torch.Tensor, expected: torch.Tensor) -> Finding:
    finding = _non_finite(actual, expected)
    if finding.problem:
        return finding
    limits = ascend_limits(actual.dtype)
    actual, expected = real_pairs(actual, expected)

    def test(ours: torch.Tensor, theirs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        permitted = limits.threshold * (1 + widen(theirs).abs())
        return _finite_error(ours, theirs) <= permitted.nan_to_num(), permitted

    finding = scan(actual, expected, test, "share")
    matched = (finding.elements - finding.mismatches) / finding.elements if finding.mismatches else 1
    finding.figures = {"percentage": math.floor(matched * 1e4) / 100, "required": 99}
    if matched < 0.99:
        return finding
    largest, magnitude = 0.0, 0.0
    for ours, theirs in blocks(actual, expected):
        error, at = _finite_error(ours, theirs).max(dim=0)
        if error > largest:
            largest, magnitude = float(error), abs(float(theirs[at]))
    exponent = max(math.frexp(magnitude)[1] - 1, limits.min_exponent) if magnitude else limits.min_exponent
    cap = max(limits.cap, 32 * 2.0 ** (exponent - limits.fraction_bits))
    return over_limit(finding, "largest error", largest, cap) if largest > cap else forgive(finding)


def dual_benchmark(
    actual: torch.Tensor, expected: torch.Tensor, baseline: Mapping[str, float], level: Level
) -> Finding:
    """The ratios' denominators are floored at the small-value bound, as Ascend's own test kit does."""
    finding = _non_finite(actual, expected)
    if finding.problem:
        return finding
    split = commercial_split(actual.dtype)
    (errors,) = measure(actual, expected, split)
    theirs = {name: max(baseline.get(name, 0), 1 if name == "small" else split.small) for name in errors.figures}
    return check_ratios(actual.numel(), errors.figures, theirs, level)


def check_ratios(elements: int, ours: Mapping[str, float], theirs: Mapping[str, float], level: Level) -> Finding:
    limits = level._asdict()
    ratios = {name: min(ours[name] / theirs[name], 1e300) for name in limits}
    worst = max(limits, key=lambda name: ratios[name] / limits[name])
    finding = Finding("", elements=elements, used=ratios[worst] / limits[worst])
    finding.figures = {f"{_METRICS[name]} ratio": ratio for name, ratio in ratios.items()}
    if ratios[worst] > limits[worst]:
        return over_limit(finding, f"{_METRICS[worst]} ratio", ratios[worst], limits[worst])
    return finding


def _finite_error(ours: torch.Tensor, theirs: torch.Tensor) -> torch.Tensor:
    return (widen(ours) - widen(theirs)).abs().nan_to_num(0, 0)


def _non_finite(actual: torch.Tensor, expected: torch.Tensor) -> Finding:
    def test(ours: torch.Tensor, theirs: torch.Tensor) -> tuple[torch.Tensor, float]:
        # Where the reference overflows the output's dtype, infinity is the right answer.
        rounded, ours, theirs = widen(theirs.to(ours.dtype)), widen(ours), widen(theirs)
        return (ours.isfinite() & theirs.isfinite()) | agree(ours, rounded) | agree(ours, theirs), 0

    return scan(actual, expected, test, "non-finite")

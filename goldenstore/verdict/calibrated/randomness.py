"""Judges the outputs of random operators, which cannot be compared with a reference element by element.

Each element must be a value that the operator could draw, and together they must pass statistical tests of their
distribution. A test yields a surprise: minus the natural logarithm of a bound on its p-value.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from msgspec.structs import replace

from goldenstore.errors import RuleMisfit
from goldenstore.execution.tensors import load
from goldenstore.model.expectation import CoinFlip, Distribution, Draws, Stored, Value
from goldenstore.model.result import Finding, Number
from goldenstore.verdict import Context
from goldenstore.verdict.elements import Array, element_at, load_shaped, unspecified_mask
from goldenstore.verdict.floats import agree, widen

_SURPRISE = 21.0
"""The surprise at which a test fails. A correct generator reaches it about once in a billion (e**21) runs."""
_PART_NAMES = {
    "real": "real parts",
    "imaginary": "imaginary parts",
    "sum": "real plus imaginary parts",
    "difference": "real minus imaginary parts",
}


def judge_coin_flips(actual: torch.Tensor, value: Value, rule: CoinFlip, context: Context) -> Finding:
    """Judges an output such as dropout's, in which each element takes one of two values with a known probability."""
    if rule.probability.shape not in ((), value.expected.shape):
        raise RuleMisfit("its probabilities have another shape than the output")
    given = _doubles(actual)
    heads, tails, permitted = (_part(x, value, context) for x in (value.expected, rule.other, rule.permitted))
    with np.errstate(invalid="ignore"):
        is_heads = (np.abs(given - heads) <= permitted * context.widen) | agree(given, heads)
        is_tails = np.where(tails == 0, given == 0, np.abs(given - tails) <= permitted * context.widen)
        is_tails |= agree(given, tails) | (~np.isfinite(heads) & (given == 0))
    probability = _doubles(load(rule.probability, context.blobs)) + np.zeros(given.shape)
    possible = (is_heads & (probability > 0)) | (is_tails & (probability < 1))
    judged = _judged(value, context)
    if not (possible | ~judged).all():
        return _impossible(~possible & judged, actual, value, context)
    telling = (is_heads != is_tails) & judged
    excess = np.where(telling, is_heads - probability, 0.0)
    variance = np.where(telling, probability * (1 - probability), 0.0)
    return _verdict(_patterns(excess, variance), actual, value)


def judge_draws(actual: torch.Tensor, value: Value, rule: Draws, context: Context) -> Finding:
    """Judges an output such as multinomial's, in which each element is drawn from a table of probabilities."""
    given = _doubles(actual).reshape(-1)
    rows = load_shaped(rule.rows, value.expected.shape, context).reshape(-1).long().numpy()
    table = _doubles(load(rule.probabilities, context.blobs))
    if table.ndim != 2 or table.size == 0 or rows.max() >= len(table) or rows.min() < -len(table):
        raise RuleMisfit("a draw has no row of probabilities")
    outcomes = None
    if rule.outcomes is not None:
        outcomes = _doubles(load_shaped(rule.outcomes, rule.probabilities.shape, context))
    possible = np.ones(len(given), dtype=bool)
    by_place, by_weight = np.zeros(len(given)), np.zeros(len(given))
    # The randomised probability integral transform: a draw is moved to a random point within its own step of the
    # cumulative distribution, which makes correct draws uniform on [0, 1].
    spread = np.random.default_rng(0).random(len(given))
    order = np.argsort(rows, kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(rows[order])) + 1):
        row = rows[places[0]]
        labels, weights = np.arange(table.shape[1], dtype=np.float64), table[row].copy()
        if outcomes is not None:
            labels, merged = np.unique(outcomes[row], return_inverse=True)
            weights = np.bincount(merged, weights)
        ranks = np.argsort(weights, kind="stable")
        for turn in [places] if rule.replacement else places[:, None]:
            columns = np.minimum(np.searchsorted(labels, given[turn]), len(labels) - 1)
            possible[turn] = (labels[columns] == given[turn]) & (weights[columns] > 0)
            total, drawn = max(weights.sum(), 1e-300), weights[columns] * spread[turn]
            by_place[turn] = (np.cumsum(weights)[columns] - drawn) / total
            ranked = np.empty_like(weights)
            ranked[ranks] = np.cumsum(weights[ranks])
            by_weight[turn] = (ranked[columns] - drawn) / total
            if not rule.replacement:
                weights[columns] = 0
    if not possible.all():
        return _impossible(~possible, actual, value, context)
    tests = (("the draws", _from_uniform(by_place)), ("how likely the draws were", _from_uniform(by_weight)))
    return _verdict(iter(tests), actual, value)


def judge_distribution(actual: torch.Tensor, value: Value, rule: Distribution, context: Context) -> Finding:
    """Judges an output such as `randn`'s, by comparing its distribution with a recorded sample."""
    if rule.parts and not actual.is_complex():
        raise RuleMisfit("the output has no imaginary part")
    rules = [("real", rule), *rule.parts.items()]
    findings = [_judge_part(part, actual, value, one, context) for part, one in rules]
    return next((finding for finding in findings if finding.problem), max(findings, key=lambda x: x.used or 0.0))


def complex_part(tensor: torch.Tensor, part: str) -> torch.Tensor:
    """One of the real tensors by which a random output is judged (see `Distribution.parts`), in float64."""
    wide = widen(tensor)
    if part == "real":
        return wide.real
    return wide.imag if part == "imaginary" else wide.real + wide.imag if part == "sum" else wide.real - wide.imag


def _judge_part(part: str, actual: torch.Tensor, value: Value, rule: Distribution, context: Context) -> Finding:
    whole = load(value.expected, context.blobs)
    given, expected = _doubles(complex_part(actual, part)), _doubles(complex_part(whole, part))
    judged = _judged(replace(value, rule=rule), context)
    if rule.permitted is not None:
        with np.errstate(invalid="ignore"):
            near = np.abs(given - expected) <= _part(rule.permitted, value, context) * context.widen
        wrong, passed = ~(near | agree(given, expected)), Finding(value.name, elements=actual.numel(), used=0.0)
        return _impossible(wrong, actual, value, context) if wrong.any() else passed
    possible = np.isfinite(given) | ~np.isfinite(expected)
    possible &= ~(given < (-math.inf if rule.low is None else rule.low))
    possible &= ~(given > (math.inf if rule.high is None else rule.high))
    if rule.permutation:
        order = np.argsort(given, axis=None)
        possible.reshape(-1)[order] &= agree(given.reshape(-1)[order], np.sort(expected, axis=None))
    if not (possible | ~judged).all():
        return _impossible(~possible & judged, actual, value, context)
    if rule.centre is not None and rule.spread is not None:
        given = (given - _part(rule.centre, value, context)) / _part(rule.spread, value, context)
    judged = judged & np.isfinite(given)
    draws = min(rule.independent, int(judged.sum()))
    uniform, leeway = _placed_in(rule.sample, given, context)
    tests = [("the values", _from_uniform(uniform[judged], draws, leeway))]
    if rule.upper_sample is not None and rule.centre is not None:
        upper = judged & np.atleast_1d(above_median(load(rule.centre, context.blobs)).numpy())
        placed, leeway = _placed_in(rule.upper_sample, given[upper], context)
        share = draws * len(placed) // given.size
        tests.append(("the values that should be larger", _from_uniform(placed, share, leeway)))
    if draws == given.size and rule.centre is None:
        tests += list(_patterns(uniform - uniform.mean(), np.full(given.shape, 1 / 12)))
    named = f" ({_PART_NAMES[part]})" if actual.is_complex() else ""
    return _verdict(((test + named, surprise) for test, surprise in tests), actual, value)


def above_median(centre: torch.Tensor) -> torch.Tensor:
    """The elements that `Distribution.upper_sample` describes."""
    return centre > centre.nanmedian()


def _placed_in(stored: Stored, given: Array, context: Context) -> tuple[Array, float]:
    """The share of a recorded sample that lies below each value, which is uniform on [0, 1] for correct draws.

    Also returns how far the sample's own distribution may be from the true one, since the sample is finite.
    """
    if 0 in stored.shape:
        raise RuleMisfit("its sample is empty")
    sample = np.sort(_doubles(load(stored, context.blobs)), axis=None)
    below, through = np.searchsorted(sample, given, "left"), np.searchsorted(sample, given, "right")
    uniform = (below + (through - below) * np.random.default_rng(0).random(given.shape)) / len(sample)
    return uniform, math.sqrt(_SURPRISE / 2 / len(sample))


def _patterns(excess: Array, variance: Array) -> Iterator[tuple[str, float]]:
    """Tests that draws are independent, by their total, their totals over slices, and their autocorrelation.

    `excess` is each draw minus its mean. Yields the name and the surprise of each test.
    """
    yield "their share", _bernstein(excess.sum(), variance.sum())
    for axis, size in enumerate(excess.shape):
        if size < 2:
            continue
        lines, variances = (np.moveaxis(x, axis, 0).reshape(size, -1) for x in (excess, variance))
        totals, spreads = lines.sum(1), variances.sum(1)
        for run in {1, max(size // 16, 1), size // 2}:
            starts = np.arange(0, size, run)
            surprise = _bernstein(np.add.reduceat(totals, starts), np.add.reduceat(spreads, starts))
            yield f"their share along axis {axis}", surprise - math.log(len(starts))
        for lag in {1, 2, size // 2, *(2**power for power in range(3, 13))}:
            if lag < size:
                likeness = float(np.vdot(lines[lag:], lines[:-lag]))
                spread = float(np.vdot(variances[lag:], variances[:-lag]))
                yield f"repeats along axis {axis}", _bernstein(likeness, spread) - 3


def _bernstein(excess: Array | float, variance: Array | float) -> float:
    """The surprise of a sum of terms no larger than 1, by Bernstein's inequality. For several sums, the largest."""
    size = np.abs(excess)
    return float(np.max(size**2 / (2 * variance + 2 * size / 3 + 1e-300)))


def _from_uniform(values: Array, draws: int | None = None, leeway: float = 0.0) -> float:
    """The surprise of the Kolmogorov-Smirnov distance from the uniform distribution, after taking off `leeway`."""
    if len(values) == 0:
        return 0.0
    steps = np.arange(len(values)) / len(values)
    ordered = np.sort(values)
    distance = max((ordered - steps).max(), (steps + 1 / len(values) - ordered).max())
    return 2 * (len(values) if draws is None else draws) * max(float(distance) - leeway, 0.0) ** 2


def _verdict(tests: Iterator[tuple[str, float]], actual: torch.Tensor, value: Value) -> Finding:
    """The finding for the most surprising of the tests."""
    test, surprise = max(tests, key=lambda named: named[1])
    used = math.sqrt(max(surprise, 0.0) / _SURPRISE)
    if used <= 1:
        return Finding(value.name, elements=actual.numel(), used=used)
    figures: dict[str, Number] = {"test": test, "digits": int(surprise / math.log(10))}
    return Finding(value.name, "distribution", elements=actual.numel(), used=used, figures=figures)


def _impossible(wrong: Array, actual: torch.Tensor, value: Value, context: Context) -> Finding:
    places = np.flatnonzero(wrong)
    worst = element_at(int(places[0]), actual, load(value.expected, context.blobs))
    return Finding(value.name, "impossible-draw", len(places), actual.numel(), worst)


def _doubles(tensor: torch.Tensor) -> Array:
    """The elements as a float64 or complex128 array with at least one axis."""
    return np.atleast_1d(widen(tensor).numpy())


def _part(stored: Stored, value: Value, context: Context) -> Array:
    return _doubles(load_shaped(stored, value.expected.shape, context))


def _judged(value: Value, context: Context) -> Array:
    """True for each element whose value the operator specifies."""
    skipped, shape = unspecified_mask(value, context), value.expected.shape or (1,)
    return np.ones(shape, dtype=bool) if skipped is None else ~skipped.reshape(shape)

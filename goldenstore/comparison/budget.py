"""Floating outputs: every element within its permitted error, and the errors together no more than rounding."""

import math

import numpy as np
import torch

from goldenstore.comparison import Context
from goldenstore.comparison.elements import (
    BLOCK,
    Array,
    block_of,
    element_at,
    real_elements,
    saturated,
    stored_elements,
    unspecified_mask,
)
from goldenstore.comparison.rounding import FEWEST_ELEMENTS, directed_rounding
from goldenstore.execution.tensors import load
from goldenstore.expectation import Budget, Value
from goldenstore.result import Finding, Number

_LARGEST_SHARE = 1e30  # JSON has no infinity.
_ONES: dict[int, Array] = {4: np.ones(BLOCK, np.float32), 8: np.ones(BLOCK, np.float64)}


def budget_in_force(rule: Budget, context: Context) -> Budget:
    return rule.modes.get(context.mode, rule) if context.mode else rule


def permitted_elements(rule: Budget, context: Context) -> Array:
    return _widened(context.blobs[rule.permitted.data], wide=rule.permitted.dtype != "bfloat16")


def _widened(top_bits: Array, wide: bool) -> Array:
    bits: Array = top_bits.astype(np.uint64 if wide else np.uint32)
    bits <<= bits.dtype.type(48 if wide else 16)
    return bits.view(np.float64 if wide else np.float32)


class _Tally:
    """Running figures over the errors, each taken as a share of its permitted error."""

    def __init__(self, widen: float) -> None:
        self._widen = widen
        self.mismatches = self.non_finite = self.worst_place = 0
        self.worst = self.squares = self.offset = self.gain = 0.0

    def add(self, shares: Array, place: int, expected: Array, start: int) -> None:
        size = abs(float(shares[place])) / self._widen
        if size > self.worst:
            self.worst, self.worst_place = size, start + place
        if size > 1:
            self.mismatches += int(np.count_nonzero(np.abs(shares) > self._widen))
        elif size > 0 and not self.mismatches:
            self.squares += float(shares.dot(shares))
            # Products with ones and with flags are several times faster than `sum` and `sign`.
            offset = float(shares.dot(_ONES[shares.itemsize][: len(shares)]))
            self.offset += offset
            self.gain += offset - 2 * float(shares.dot((expected < 0).astype(shares.dtype)))


def judge_budget(actual: torch.Tensor, value: Value, recorded: Budget, context: Context) -> Finding:
    rule = budget_in_force(recorded, context)
    wide = rule.permitted.dtype != "bfloat16"
    actuals, expecteds = real_elements(actual), stored_elements(value.expected, context)
    top_bits = context.blobs[rule.permitted.data]
    length = actuals.shape[0]
    if not length == len(expecteds) == len(top_bits):
        raise ValueError("its tensors differ in size")
    parts = 2 if actual.is_complex() else 1
    skipped = unspecified_mask(value, context)
    skipped = skipped if skipped is None or parts == 1 else skipped.repeat(parts)
    tally = _Tally(context.widen)
    with np.errstate(all="ignore"):
        for start in range(0, length, BLOCK):
            block, expected = block_of(actuals, start, wide), block_of(expecteds, start, wide)
            permitted = _widened(top_bits[start : start + BLOCK], wide)
            shares = block - expected
            shares /= permitted
            if skipped is not None:
                shares[skipped[start : start + BLOCK]] = 0
            place = _furthest(shares)
            if not math.isfinite(shares[place]):
                tally.non_finite += _settle(shares, block, expected, permitted, actual.dtype, context)
                place = _furthest(shares)
            tally.add(shares, place, expected, start)

    count = max(rule.count, 1)
    rms = math.sqrt(tally.squares / count) / context.widen
    bias = max(tally.offset, tally.gain, key=abs) / count / context.widen
    used = min(max(tally.worst, rms / rule.rms, abs(bias) / rule.bias), _LARGEST_SHARE)
    figures: dict[str, Number] = {} if rule is recorded else {"mode": context.mode or ""}
    problem = None
    if tally.mismatches:
        problem = "non-finite" if tally.non_finite else "mismatch"
    elif abs(bias) > rule.bias:
        problem, figures = "bias", figures | {"bias": bias, "limit": rule.bias}
    elif rms > rule.rms:
        problem, figures = "rms", figures | {"rms": rms, "limit": rule.rms}
    elif count >= FEWEST_ELEMENTS and abs(bias) > rms / 2 and context.widen <= 1:
        # Cutting bits off leaves a mean error of over 0.8 of the root mean square, so nothing else need be looked at.
        direction = directed_rounding(actuals, real_elements(load(value.expected, context.blobs)), rule)
        if direction is not None:
            problem, figures = "rounding", figures | {"direction": direction}
    if problem is None:
        return Finding(value.name, elements=length // parts, used=used, figures=figures)
    place, share = tally.worst_place, None if problem == "rounding" else used
    permitted_there = _widened(top_bits[place : place + 1], wide)[0] * context.widen
    worst = element_at(place // parts, actual, load(value.expected, context.blobs), permitted_there)
    return Finding(value.name, problem, min(tally.mismatches, length // parts), length // parts, worst, share, figures)


def _furthest(shares: Array) -> int:
    """The place of a NaN, or else of the largest magnitude."""
    highest, lowest = int(shares.argmax()), int(shares.argmin())
    return lowest if -shares[lowest] > shares[highest] else highest


def _settle(
    shares: Array, actual: Array, expected: Array, permitted: Array, dtype: torch.dtype, context: Context
) -> int:
    """Sets each share that is not a number to zero or infinity. Returns how many misplace a NaN or an infinity."""
    shares[actual == expected] = 0
    places = np.flatnonzero(~np.isfinite(shares))
    actual, expected, permitted = actual[places], expected[places], permitted[places]
    largest = torch.finfo(dtype).max
    agree = np.isnan(actual) & np.isnan(expected)
    # At the very end of the range, an honest error decides between the largest number and infinity.
    agree |= np.isinf(actual) & (np.sign(actual) * expected + permitted * context.widen > largest)
    if context.saturates:
        agree |= saturated(actual, expected, largest)
    shares[places] = np.where(agree, 0, np.inf)
    return int(np.count_nonzero(~agree & ~(np.isfinite(actual) & np.isfinite(expected))))

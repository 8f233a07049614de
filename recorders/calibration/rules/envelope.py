"""Turns an estimate into what a bundle stores: the expected values, and each element's tolerance or interval."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from goldenstore.execution.tensors import as_integers, same_bits, store, to_blob
from goldenstore.model.case import Blob
from goldenstore.model.expectation import Alternatives, Budget, Exact, Interval, Pairing, Rows, Rule
from goldenstore.recorders.calibration.estimate import MOST_CONSTANTS, Estimate, sample
from goldenstore.recorders.calibration.passes import greatest, in_blocks, least, root, surely_finite
from goldenstore.recorders.calibration.precision import (
    FLOAT64,
    REACH,
    Observations,
    is_continuous,
    part_dtype,
    roundoff,
)
from goldenstore.recorders.calibration.rules.measured_limits import measured_limits
from goldenstore.verdict.elements import Array
from goldenstore.verdict.floats import tolerances, widen

_WIDER = {
    torch.float16: torch.float32,
    torch.bfloat16: torch.float32,
    torch.float32: torch.float64,
    torch.complex32: torch.complex64,
    torch.complex64: torch.complex128,
}


@dataclass
class Envelope:
    """An output's expected values with their tolerances (floats) or bounds (integers). With neither, it is exact."""

    expected: Tensor
    permitted: Tensor | None = None
    """The top 16 bits of a float32 for 16-bit outputs, and otherwise of a float64."""
    low: Tensor | None = None
    high: Tensor | None = None
    unspecified: Tensor | None = None
    runs: Tensor | None = None
    """Each dithered run's error in 127ths of the permitted error, as int8, with the runs along a new last axis."""
    alternatives: Alternatives | None = None
    pairing: Pairing | None = None
    """These two go into the rule as they are."""


def enclose(estimate: Estimate, dtype: torch.dtype, in_full: bool = False, values_only: bool = False) -> Envelope:
    """The envelope of an output. With `in_full`, an exact one gets tolerances of 0, so that slices can be joined.

    `values_only` spares a floating output its tolerances, which nobody reads after a simulation.
    """
    variance = estimate.variance
    if variance is None:
        if not in_full:
            return Envelope(estimate.value.to(dtype))
        variance = torch.zeros((), dtype=torch.float64)
    variance = variance.expand(estimate.shape)
    unspecified = None if surely_finite(variance) else ~variance.isfinite()
    value = estimate.value
    if unspecified is not None:
        # The reference's own value stays as the expected one. It is not compared, but it is one valid answer.
        variance = variance.masked_fill(unspecified, 0)
    if is_continuous(dtype) and values_only:
        return Envelope(_expected(widen(value), variance, dtype), unspecified=unspecified)
    if is_continuous(dtype):
        expected, permitted = _budget(widen(value), variance, dtype)
        return Envelope(expected, permitted, unspecified=unspecified, runs=_run_shares(estimate, permitted))
    reach = root(variance).mul_(REACH)
    low, high = estimate.span or (widen(value) - reach, widen(value) + reach)
    if not dtype.is_floating_point:
        least, most = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
        # Only a doubtful element goes through float64, which cannot hold every int64.
        low, high = (
            torch.where(variance > 0, bound.clamp(max(least, -(2**62)), min(most, 2**62)).long(), value.long())
            for bound in (low.ceil(), high.floor())
        )
    return Envelope(value.to(dtype), low=low.to(dtype), high=high.to(dtype), unspecified=unspecified)


def _budget(value: Tensor, variance: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The expected values, one step wider than `dtype`, and the top bits of their tolerances."""
    is_wide = torch.finfo(dtype).bits > 16
    permitted = in_blocks(lambda some, spread: _top_bits(_permitted(some, spread, dtype), is_wide), value, variance)
    expected = _expected(value, variance, dtype)
    return expected, permitted.unsqueeze(-1).expand(*value.shape, 2).contiguous() if value.is_complex() else permitted


def _permitted(value: Tensor, variance: Tensor, dtype: torch.dtype) -> Tensor:
    """Each element's tolerance. It leaves room for one rounding to `dtype` at least, and is 0 for an exact element."""
    unit, size = roundoff(dtype), value.abs().nan_to_num_(0.0, 0.0)
    permitted = root(variance).clamp_min_(size * unit).clamp_min_(max(torch.finfo(dtype).tiny * unit, 1e-300))
    if unit == FLOAT64:
        # The expected value errs as much as the kernel's, and variances this far out have left float64's range.
        extreme = (size > 0) & ((size < 1e-130) | (size > 1e130))
        permitted = torch.where(extreme & (variance < 1e-290), (size * 2.0**-36).clamp_min(1e-300), permitted * 1.5)
    return permitted.mul_(REACH if least(variance) > 0 else variance.sign().mul_(REACH))


def _expected(value: Tensor, variance: Tensor, dtype: torch.dtype) -> Tensor:
    """The true values. Those that are exact are rounded to `dtype`, and those that must overflow are infinite."""
    largest, expected = torch.finfo(dtype).max, value.resolve_conj()
    parts = torch.view_as_real(expected) if value.is_complex() else expected
    if not (greatest(parts) <= largest and least(parts) >= -largest):
        permitted = _permitted(value, variance, dtype)
        overflows = parts.abs() - (permitted.unsqueeze(-1) if value.is_complex() else permitted) > largest
        parts = torch.where(overflows, parts * torch.inf, parts)
        expected = torch.view_as_complex(parts.contiguous()) if value.is_complex() else parts
    expected = expected.to(_WIDER.get(dtype, dtype))
    if not least(variance) > 0:
        exact = torch.as_tensor(variance.numpy() == 0)
        expected = torch.where(exact, value.to(dtype).to(expected.dtype), expected)
    return expected


def _run_shares(estimate: Estimate, permitted: Tensor) -> Tensor | None:
    if estimate.errors is None:
        return None
    scale = (127 / tolerances(permitted)).nan_to_num_(0.0, 0.0)
    parts = (torch.view_as_real(error) if error.is_complex() else error for error in estimate.errors)
    return torch.stack([(part * scale).round_().clamp_(-127, 127).to(torch.int8) for part in parts], -1)


def _top_bits(permitted: Tensor, wide: bool) -> Tensor:
    """Tolerances as 16 bits each, rounded up to four bits of mantissa. More would only make the bundle larger."""
    if wide:
        return ((as_integers(permitted.clamp_max(1e300).contiguous()) + ((1 << 48) - 1)) >> 48).to(torch.int16)
    bits = as_integers(permitted.clamp_max(1e38).float().contiguous())
    kept = (bits + 0x7FFFF).bitwise_right_shift_(19).bitwise_left_shift_(3)
    if least((bits - 1).bitwise_and_(0x7FFFFFFF)) < (1 << 23) - 1:  # A subnormal tolerance keeps all of its top bits.
        kept = torch.where(bits < 1 << 23, (bits + 0xFFFF) >> 16, kept)
    return kept.to(torch.int16).view(torch.bfloat16)


def rule_for(envelope: Envelope, dtype: torch.dtype, seen: Observations, blobs: list[Blob]) -> Rule:
    rule: Rule = Exact(signed_zeros=not seen.computed and envelope.expected.is_floating_point())
    if envelope.permitted is not None and (count := int(np.count_nonzero(to_blob(envelope.permitted)))):
        rule = _budget_rule(envelope, dtype, count, seen, blobs)
    elif envelope.low is not None and envelope.high is not None and not same_bits(envelope.low, envelope.high):
        rule = Interval(store(envelope.low, blobs), store(envelope.high, blobs))
    if envelope.unspecified is not None and envelope.unspecified.any():
        rule.unspecified = store(envelope.unspecified, blobs)
    rule.alternatives, rule.pairing = envelope.alternatives, envelope.pairing
    return rule


def _budget_rule(envelope: Envelope, dtype: torch.dtype, count: int, seen: Observations, blobs: list[Blob]) -> Budget:
    assert envelope.permitted is not None
    # Both limits are on averages, which say less the fewer independent errors they are taken over.
    independent, lean = _luck(envelope, dtype, count)
    rms = 1.0 + independent**-0.5 + 1.5 / independent + 0.5 * seen.shared_draws**-0.5 + 0.7 / seen.shared_draws
    bias = (0.8 if seen.leans else 0.5) + lean + 2.5 * independent**-0.5 + 1.2 * seen.shared_draws**-0.5
    permitted = store(envelope.permitted, blobs)
    factors = _factors(seen, dtype) if seen.leans else None
    rule = Budget(permitted, count, round(rms / REACH, 4), round(bias / REACH, 4), seen.leans, factors)
    if envelope.runs is not None:
        room = tolerances(envelope.permitted)
        limits = measured_limits(envelope.runs, envelope.expected, room, dtype, independent, lean)
        rule.rms, rule.bias = round(limits.rms, 4), round(limits.bias, 4)
        rule.rows = Rows(store(limits.rows, blobs), round(limits.residual, 4))
    return rule


def _factors(seen: Observations, dtype: torch.dtype) -> tuple[float, ...] | None:
    """The relative errors by which rounding a constant, or its reciprocal, can scale the whole output."""
    if seen.shared_draws < math.inf or len(seen.constants) > MOST_CONSTANTS or dtype.is_complex:
        return None
    constants = torch.tensor(sorted(seen.constants), dtype=torch.float64)
    constants = torch.cat([constants, 1 / constants])
    errors = (constants.to(dtype) / constants - 1).tolist()
    sizes = {float(f"{abs(error):.3g}") for error in errors if 0 < abs(error) < 1}
    return tuple(sorted(sign * size for size in sizes for sign in (-1, 1)))


def _luck(envelope: Envelope, dtype: torch.dtype, count: int) -> tuple[float, float]:
    """How many independent errors the output has, and the bias that even correct rounding gives it, in sigmas."""
    assert envelope.permitted is not None
    expected, permitted = envelope.expected, envelope.permitted
    if expected.is_complex():
        expected, dtype = torch.view_as_real(expected.resolve_conj()), part_dtype(dtype)
    wanted = min(4096 * permitted.numel() // count, 1 << 20) + 1
    sampled = sample(expected, wanted).double()
    values, rounded = sampled.numpy(force=True), sampled.to(dtype).double().numpy()
    room = tolerances(sample(permitted, wanted)).numpy()
    judged = (room > 0) & np.isfinite(rounded)
    if not judged.any():
        return 1.0, 0.0
    values, rounded, room = values[judged], rounded[judged], room[judged]
    # Values with one mantissa round alike, and so, nearly, do those that give one output.
    independent = min(_effective_count(np.frexp(np.abs(values))[0]), 16 * _effective_count(rounded))
    errors = (rounded - values) * REACH / room
    return independent, max(abs(float(errors.mean())), abs(float((errors * np.sign(values)).mean())))


def _effective_count(values: Array) -> float:
    """How many distinct values there are, where one that is often repeated counts for less."""
    ordered = np.sort(values)
    repeats = np.bincount(np.cumsum(np.concatenate([[False], ordered[1:] != ordered[:-1]])))
    return float(repeats.sum() ** 2 / (repeats @ repeats))

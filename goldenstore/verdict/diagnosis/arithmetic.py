"""Diagnoses mistakes in the formula: errors that one missing, extra or wrongly scaled term explains."""

import itertools
from collections.abc import Iterator

import numpy as np

from goldenstore.model.result import Diagnosis
from goldenstore.verdict.diagnosis.evidence import Evidence, Sample, correlation, rms, spaced
from goldenstore.verdict.diagnosis.places import past_blocks
from goldenstore.verdict.elements import Array

_FEWEST = 4
_LONG_SUM = 1024


def factor_or_offset(evidence: Evidence) -> Diagnosis | None:
    """Detects an output that is the expected one times a constant, or plus a constant."""
    numbers = evidence.numbers
    if min(len(np.unique(numbers.expected)), len(np.unique(numbers.actual))) < _FEWEST:
        return None
    factor = _multiple(evidence, numbers, numbers.expected)
    offset = _multiple(evidence, numbers, np.ones_like(numbers.expected))
    if factor is not None and offset is not None:  # The values are too much alike to tell which.
        return None
    # The correlation rules out a nearly zero output, which would fit a small factor whatever was expected.
    if factor is not None and abs(correlation(numbers.actual, numbers.expected, centred=False)) > 0.98:
        return Diagnosis("factor", f"the output is the expected one times a constant factor of {_near_one(factor)}")
    if offset is not None:
        return Diagnosis("offset", f"the output is the expected one plus a constant offset of {offset:.3g}")
    return None


def short_sum(evidence: Evidence) -> Diagnosis | None:
    """Detects sums or matrix products whose last few terms are left out or added twice."""
    length, numbers = evidence.reduction, evidence.numbers
    if length < _FEWEST or len(numbers.places) < 2 * _FEWEST:
        return None
    numbers = numbers.where(spaced(len(numbers.places), 512))
    counts = sorted({1, *(length % block for block in (8, 16, 32, 64, 128) if block < length)} - {0})
    for terms in _last_terms(evidence, numbers.places, counts[-1]):
        for count in counts:
            total = terms[:, -count:].sum(1)
            # The multiple need not be 1, since the operator may scale the sum, as addmm's alpha does.
            if abs(correlation(total, numbers.errors)) > 0.8 and (multiple := _multiple(evidence, numbers, total)):
                past = past_blocks(length, count)
                fate = "left out" if multiple < 0 else "added twice"
                return Diagnosis("short-sum", f"each sum has the last {count} of its {length:,} terms {fate}{past}")
    return None


def _last_terms(evidence: Evidence, places: Array, count: int) -> Iterator[Array]:
    """For each way in which the inputs could be summed into the output, the last terms of the sums at `places`."""
    shape, length = evidence.shape, evidence.reduction
    lefts = [x[..., -count:] for x in evidence.inputs.values() if x.shape[-1:] == (length,)]
    for left in lefts:
        if shape in (left.shape[:-1], (*left.shape[:-1], 1)):
            yield left.reshape(-1, count)[places].double().numpy()
    matrices = [x for x in evidence.inputs.values() if x.ndim > 1]
    rights = [x[..., -count:] for matrix in matrices for x in (matrix.mT, matrix) if x.shape[-1] == length]
    for left, right in itertools.product([x for x in lefts if x.ndim > 1], rights):
        pairs = ((left[..., :, None, term], right[..., None, :, term]) for term in range(count))
        if shape[-2:] == (left.shape[-2], right.shape[-2]):
            factors = [[evidence.aligned(factor, places) for factor in pair] for pair in pairs]
            if all(factor is not None for factor in factors[0]):
                yield np.array(factors).prod(1).T


def input_term(evidence: Evidence) -> Diagnosis | None:
    """Detects an error that is a multiple of an input, as when a bias is left out."""
    numbers = evidence.numbers
    if len(numbers.places) < 2 * _FEWEST:
        return None
    for name, tensor in evidence.inputs.items():
        if (term := evidence.aligned(tensor, numbers.places)) is None:
            continue
        # If the input is nearly the output or nearly constant, a plain factor or offset would be blamed on it.
        distinct = abs(correlation(term, numbers.expected)) < 0.99 and abs(correlation(term, numbers.errors)) > 0.8
        if distinct and (multiple := _multiple(evidence, numbers, term)) is not None:
            text = f"the error is {multiple:.3g} times {name}, so that term is missing, repeated or wrongly scaled"
            return Diagnosis("input-term", text)
    return None


def row_factor(evidence: Evidence) -> Diagnosis | None:
    """Detects rows that are each off by a factor of their own, as when a softmax or a norm divides by a wrong sum."""
    rows = evidence.rows
    if min(rows.places.shape) < 2 or rows.places.shape[1] < 8 or len(evidence.numbers.places) < rows.places.size:
        return None
    scale = _scale(evidence, rows)
    errors, expected = rows.errors / scale, rows.expected / scale
    excess = np.nan_to_num((errors * expected).sum(1) / np.square(expected).sum(1))
    varied = np.median(rows.expected.std(1) / np.abs(rows.expected).mean(1)) > 0.2
    if not varied or not _explains(errors, errors - excess[:, None] * expected):
        return None
    span = f"each row is out by its own factor, from {_near_one(excess.min())} to {_near_one(excess.max())}"
    one_way = abs(excess.sum()) > 0.9 * np.abs(excess).sum()
    # A sum in too few bits stops growing and comes out too small, so whatever is divided by it is too large.
    if (one_way and excess.sum() > 0 and evidence.reduction >= _LONG_SUM) or (not one_way and rms(excess) < 0.05):
        text = f"{span}, as when its sum of {evidence.reduction:,} terms is kept in too few bits"
        return Diagnosis("accumulator", text) if evidence.reduction >= 8 else None
    return Diagnosis("row-factor", f"{span}, as with a wrong epsilon, count or padding in its normaliser")


def _multiple(evidence: Evidence, numbers: Sample, term: Array) -> float | None:
    """Fits `errors = multiple * term` by least squares. None if that leaves more than rounding unexplained."""
    scale = _scale(evidence, numbers)
    errors, term = numbers.errors / scale, term / scale
    multiple = float(errors.dot(term) / term.dot(term))
    # An output that is scaled up has its rounding scaled too.
    growth = max(rms(numbers.actual / scale) / rms(numbers.expected / scale), 1) if numbers.expected.any() else 1
    return multiple if _explains(errors, errors - multiple * term, growth) else None


def _scale(evidence: Evidence, numbers: Sample) -> Array:
    """How large rounding can make each error."""
    return np.maximum(numbers.permitted, evidence.steps(numbers.actual) / (1 if evidence.floating else 1e6))


def _explains(errors: Array, rest: Array, limit: float = 1.0) -> bool:
    """Whether the residual `rest` is within rounding nearly everywhere, and much smaller than the errors."""
    return bool(np.mean(np.abs(rest) <= limit) >= 0.98 and rms(rest) < 0.4 * rms(errors))


def _near_one(excess: float) -> str:
    """Formats `1 + excess` with enough digits to show the excess."""
    return f"{1 + excess:.{int(np.clip(2 - np.floor(np.log10(abs(excess) or 1)), 4, 15))}g}"

"""Diagnoses lost precision: the right formula, but rounded wrongly, approximated or computed in too few bits."""

import math
import re

import numpy as np
import torch

from goldenstore.model.result import Diagnosis
from goldenstore.verdict.diagnosis.evidence import Evidence, correlation, rms, spaced
from goldenstore.verdict.elements import Array

_TAKES_VARIANCE = re.compile(r"var|std|(layer|group|batch|instance|deep)_?norm", re.IGNORECASE)
_FEWEST = 16
_SHORT_SUM = 8
_LONG_SUM = 512
# Relative errors above these limits are too large to blame on lost bits, or on an approximate formula.
_MOST_NOISE = 0.03
_ROUGHEST = 0.2


def rounding_bias(evidence: Evidence) -> Diagnosis | None:
    """Detects a last step that always rounds one way, such as a cast that truncates."""
    direction = evidence.finding.figures.get("direction") or _direction(evidence)
    if direction is None:
        return None
    return Diagnosis("rounding-bias", f"a rounding bias: the last step rounds {direction}, and not to nearest")


def _direction(evidence: Evidence) -> str | None:
    """The direction in which nearly all errors lean, if they are within about one unit in the last place."""
    numbers = evidence.numbers
    errors = numbers.errors / evidence.steps(numbers.expected)
    telling = np.abs(errors) > 0.1
    if len(np.unique(numbers.expected[telling])) < _FEWEST or np.mean(np.abs(errors) < 1.05) < 0.98:
        return None
    if not evidence.floating and telling.mean() > 0.8:  # Rounding would leave about half of them right.
        return None
    signs, outward = np.sign(errors[telling]), np.sign(numbers.actual + numbers.expected)[telling]
    leanings = {"toward zero": -signs * outward, "away from zero": signs * outward, "down": -signs, "up": signs}
    return next((direction for direction, leaning in leanings.items() if leaning.mean() > 0.96), None)


def approximation(evidence: Evidence) -> Diagnosis | None:
    """Detects an approximate formula. Its error varies smoothly with the input, whereas rounding errors jump about."""
    numbers = evidence.numbers
    if not evidence.floating or evidence.reduction > 1 or len(numbers.places) < 4 * _FEWEST:
        return None
    if rms(numbers.errors) > _ROUGHEST * rms(numbers.expected):
        return None
    relative = np.nan_to_num(numbers.errors / numbers.expected, posinf=0, neginf=0)
    for name, tensor in evidence.inputs.items():
        argument = evidence.aligned(tensor, numbers.places) if tensor.numel() == evidence.wrong.size else None
        if argument is None:
            continue
        # Equal arguments give equal errors, which would look smooth, so a lone input's duplicates are dropped.
        alone = len(evidence.inputs) == 1
        order = np.unique(argument, return_index=True)[1] if alone else np.argsort(argument)
        moving = np.mean(np.diff(numbers.actual[order]) != 0)
        smoothness = max(correlation(x[order][1:], x[order][:-1], centred=False) for x in (numbers.errors, relative))
        if len(order) >= 4 * _FEWEST and moving > 0.25 and smoothness > 0.9:
            peak = np.abs(numbers.errors).argmax()
            return Diagnosis(
                "approximation",
                f"the error is a smooth function of {name}, as an approximate formula's is, "
                f"and peaks at {numbers.errors[peak]:.2g} where that is {argument[peak]:.3g}",
            )
    return None


def cancellation(evidence: Evidence) -> Diagnosis | None:
    """Detects catastrophic cancellation: small results that carry the rounding errors of much larger numbers."""
    numbers, faults = evidence.numbers, evidence.faults
    if not evidence.floating or len(numbers.places) < _FEWEST or not evidence.count:
        return None
    eps = torch.finfo(evidence.dtype).eps
    largest = float(np.abs(faults.errors).max())
    sizes = np.abs(faults.expected)
    # Any other loss of bits leaves the smallest results with the smallest errors.
    smallest = np.abs(numbers.expected) <= np.quantile(np.abs(numbers.expected), 0.25)
    level = rms(numbers.errors[smallest]) > rms(faults.errors) / 4
    if evidence.reduction == 1 and level and eps / 8 < largest < 16 * eps and np.quantile(sizes, 0.9) < 0.5:
        text = f"small results carry errors of up to {largest:.2g}, as if they were differences of numbers near 1"
        return Diagnosis("cancellation", f"cancellation: {text}")
    for name, tensor in evidence.inputs.items() if _TAKES_VARIANCE.search(evidence.op) else ():
        if tensor.ndim and tensor.shape[-1] == evidence.reduction:
            row = tensor[(0,) * (tensor.ndim - 1)].double().numpy()
            ratio = abs(row.mean()) / row.std()
            # E[x^2] - E[x]^2 magnifies rounding by the ratio of the squared mean to the variance.
            lost = rms(numbers.errors) / rms(numbers.expected) / (eps * ratio**2)
            if 10 < ratio < math.inf and 0.1 < lost < 5:
                text = f"{name} has a mean {ratio:.0f} times its spread, and the error is that of a one-pass variance"
                return Diagnosis("cancellation", f"cancellation: {text}")
    return None


def accumulator(evidence: Evidence) -> Diagnosis | None:
    """Detects a long sum whose accumulator has too few bits."""
    numbers, terms = evidence.numbers, evidence.reduction
    if not evidence.floating or terms < _SHORT_SUM or not numbers.actual.any():
        return None
    sign = None
    if _grows_along_rows(evidence):
        sign = "the error grows along the last axis, with the length of the reduction"
    elif narrow := _narrower_dtype(evidence):
        sign = f"every result is a {narrow} number"
    elif terms >= _LONG_SUM and _falls_short(numbers.actual, numbers.expected):
        sign = "the results fall short, as when each small term is lost against a large total"
    elif _is_noise(evidence) and _follows_the_total(evidence):
        sign = "the error grows with the running total of the reduction"
    if sign is None:
        return None
    return Diagnosis("accumulator", f"{sign}: its sum of {terms:,} terms seems to be kept in too few bits")


def short_mantissa(evidence: Evidence) -> Diagnosis | None:
    """Detects results or operands that were rounded to a narrower dtype than the output's."""
    numbers = evidence.numbers
    if not evidence.floating or not _is_noise(evidence):
        return None
    if evidence.reduction < _SHORT_SUM and (narrow := _narrower_dtype(evidence)):
        return Diagnosis("short-mantissa", f"every result is a {narrow} number, so it was computed or stored as that")
    # With few results of long sums, the accumulator cannot be ruled out.
    if evidence.reduction >= _SHORT_SUM and len(numbers.places) < 16 * _FEWEST:
        return None
    bits = round(-math.log2(rms(_relative_errors(evidence))) - 1)
    own = round(1 - math.log2(torch.finfo(evidence.dtype).eps))
    if bits >= own - 1 or _has_structure(_relative_errors(evidence)):
        return None
    text = f"errors are scattered evenly and leave about {bits} of {own} bits right, as when operands are rounded first"
    return Diagnosis("short-mantissa", text)


def _relative_errors(evidence: Evidence) -> Array:
    """Each error divided by the root mean square of its row's expected values."""
    rows = evidence.rows
    return np.nan_to_num(rows.errors / _row_sizes(rows.expected), posinf=0, neginf=0)


def _row_sizes(expected: Array) -> Array:
    return np.sqrt(np.mean(np.square(np.nan_to_num(expected, posinf=0, neginf=0)), axis=1, keepdims=True))


def _is_noise(evidence: Evidence) -> bool:
    """Whether the errors are small, spread over the whole output and without bias."""
    errors = _relative_errors(evidence)
    size = rms(errors)
    return (
        len(evidence.numbers.places) >= _FEWEST
        and 0 < size < _MOST_NOISE
        and np.median(np.abs(errors)) > size / 4
        and abs(errors.mean()) < size / 2
        and abs(np.mean(errors * np.sign(np.nan_to_num(evidence.rows.expected)))) < size / 2
    )


def _has_structure(errors: Array) -> bool:
    """Whether the errors form a matrix of low rank. Terms missing from every sum cause that, and rounding does not."""
    if min(errors.shape) < _FEWEST:
        return False
    energies = np.square(np.linalg.svd(errors[:32, :64], compute_uv=False))
    return bool(energies[: len(energies) // 4].sum() > 0.85 * energies.sum())


def _follows_the_total(evidence: Evidence) -> bool:
    """Whether larger sums have larger errors. A rounded accumulator causes that, and rounded operands do not."""
    rows = evidence.rows
    sizes = np.nan_to_num(np.abs(rows.expected) / _row_sizes(rows.expected))
    errors = np.abs(_relative_errors(evidence))
    return correlation(errors.ravel(), sizes.ravel()) > max(0.2, 4 / math.sqrt(errors.size))


def _grows_along_rows(evidence: Evidence) -> bool:
    """Whether the errors grow along the last axis, as in a running sum that carries each error into the next."""
    if evidence.shape[-1:] != (evidence.reduction,) or evidence.reduction < 2 * _FEWEST:
        return False
    errors = np.nan_to_num(evidence.rows.errors, posinf=0, neginf=0)
    sizes = [rms(part) for part in np.array_split(errors, 4, axis=1)]
    carried = correlation(errors[:, 1:].ravel(), errors[:, :-1].ravel(), centred=False)
    return sizes == sorted(sizes) and sizes[-1] > 2 * sizes[0] > 0 and carried > 0.5


def _falls_short(actual: Array, expected: Array) -> bool:
    """Whether sums of one sign have all stopped growing at much the same total."""
    actual, expected = actual[expected != 0], expected[expected != 0]
    stalled = len(np.unique(actual)) <= 2 + len(actual) // 8
    return bool(stalled and abs(np.sign(expected).mean()) == 1 and np.mean(actual / expected < 0.95) > 0.95)


def _narrower_dtype(evidence: Evidence) -> str | None:
    """A dtype narrower than the output's that holds every actual value exactly, but not the expected ones."""
    numbers = evidence.numbers
    chosen = spaced(len(numbers.places), 256)
    actual, expected = torch.from_numpy(numbers.actual[chosen]), torch.from_numpy(numbers.expected[chosen])
    for name, dtype in (("bfloat16", torch.bfloat16), ("float16", torch.float16), ("float32", torch.float32)):
        telling = (expected.to(dtype) != expected) & (actual != 0)
        if (
            dtype.itemsize < evidence.dtype.itemsize
            and len(actual[telling].unique()) >= 4
            and (actual.to(dtype) == actual).all()
        ):
            return name
    return None

"""Diagnoses indexing mistakes, where the output has the right values in the wrong places."""

import itertools
import math

import numpy as np

from goldenstore.model.result import Diagnosis
from goldenstore.verdict.diagnosis.evidence import Evidence, Sample, spaced
from goldenstore.verdict.elements import Array

_DISTANCES = tuple(sign * distance for distance in (1, 2, 3, 4, 8, 16, 32, 64) for sign in (1, -1))
_TRIED = 64
_FEWEST = 4


def transposed(evidence: Evidence) -> Diagnosis | None:
    """Detects an output that has two axes swapped."""
    faults, shape = _tried(evidence), evidence.shape
    if faults is None:
        return None
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    for first, second in itertools.combinations(axes[-5:], 2):
        order = list(range(len(shape)))
        order[first], order[second] = second, first
        swapped = tuple(shape[axis] for axis in order)
        # Either the transpose was stored as if it were the output, or the output as if it were the transpose.
        for stored, meant in ((swapped, shape), (shape, swapped)):
            index = np.unravel_index(faults.places, stored)
            if _comes_from(evidence, faults, np.ravel_multi_index([index[axis] for axis in order], meant)):
                return Diagnosis("transposed", f"the values are right, but axes {first} and {second} are transposed")
    return None


def shifted(evidence: Evidence) -> Diagnosis | None:
    """Detects an output that is moved by a fixed distance along one axis."""
    faults, shape = _tried(evidence), evidence.shape
    if faults is None:
        return None
    # A true shift affects nearly every row. In sorted results, one missed value also moves all that follow it, but only
    # in some rows.
    axes = [axis for axis in reversed(range(len(shape))) if evidence.wrong.any(axis).mean() > 0.9]
    for distance, axis in itertools.product(_DISTANCES, axes):
        step = math.prod(shape[axis + 1 :])
        source = faults.places // step % shape[axis] - distance
        inside = (source >= 0) & (source < shape[axis])
        if inside.sum() >= max(len(inside) / 2, _FEWEST) and len(np.unique(source)) > 1:
            moved = faults.where(inside)
            if _comes_from(evidence, moved, moved.places - distance * step):
                way = "later" if distance > 0 else "earlier"
                return Diagnosis(
                    "shifted", f"the values are right, but shifted {abs(distance)} {way} along axis {axis}"
                )
    return None


def _tried(evidence: Evidence) -> Sample | None:
    """A few wrong elements to test a movement on. None if they are too few, or all alike."""
    faults = evidence.faults
    enough = evidence.count >= _FEWEST and len(np.unique(faults.actual)) > 1
    return faults.where(spaced(len(faults.places), _TRIED)) if enough else None


def _comes_from(evidence: Evidence, faults: Sample, sources: Array) -> bool:
    """Whether nearly all of these wrong elements hold the values that were expected at the positions `sources`."""
    source = evidence.at(sources)
    distances = np.abs(faults.actual - source.expected)
    # Where neighbours are nearly alike, a small error would pass for a move.
    fits = (distances <= source.permitted) & ~(distances > np.abs(faults.errors) / 3)
    return bool(np.mean(fits | (np.isnan(faults.actual) & np.isnan(source.expected))) >= 0.9)

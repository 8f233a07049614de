"""Summarises an output's errors in about a kilobyte, from which the HTML report draws a heat map."""

import numpy as np

from goldenstore.model.result import ErrorMap
from goldenstore.verdict.diagnosis.evidence import Evidence, spaced
from goldenstore.verdict.elements import element_at

_ROWS, _COLUMNS = 16, 64
_WORST = 5
_TIED = 1 << 16
_LEVELS = np.array([0.125, 0.25, 0.5, 1, 2, 10, 100, 1000, np.finfo(np.float32).max], np.float32)
"""The upper bound of each level, as a multiple of the permitted error. One more level holds infinite errors."""


def error_map(evidence: Evidence) -> ErrorMap:
    """Builds a grid of the worst error in each cell, a histogram of all errors, and a list of the worst elements."""
    shape, shares = evidence.shape, evidence.shares.reshape(-1)
    cells = shares.reshape(-1, shape[-1] if shape else 1)
    for axis, most in ((1, _COLUMNS), (0, _ROWS)):
        count = min(cells.shape[axis], most)
        cells = np.maximum.reduceat(cells, np.arange(count) * cells.shape[axis] // count, axis)
    rows = tuple("".join(map(str, row)) for row in np.searchsorted(_LEVELS, cells).tolist())
    within = [0, *(int(np.count_nonzero(shares <= level)) for level in _LEVELS), len(shares)]

    rank = max(len(shares) - _WORST, 0)
    least = np.partition(shares, rank)[rank]
    above, tied = np.flatnonzero(shares > least), np.flatnonzero(shares == least)
    places = np.concatenate([above, tied[spaced(len(tied), _TIED if least else 0)]])
    # Where no error is permitted, all shares are infinite and the distance decides.
    distances = np.nan_to_num(np.abs(evidence.at(places).errors), nan=np.inf) if len(places) else places
    chosen = places[np.lexsort((-distances, -shares[places]))[:_WORST]].tolist()
    actual, expected = evidence.actual.view(shape), evidence.expected.view(shape)
    worst = tuple(element_at(place, actual, expected, float(evidence.permitted[place])) for place in chosen)
    return ErrorMap(shape, rows, tuple(np.diff(within).tolist()), worst)

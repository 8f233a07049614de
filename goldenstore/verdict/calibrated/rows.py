"""Judges an output's errors row by row, where recording measured them with the ensemble."""

import math
from typing import NamedTuple

import numpy as np

from goldenstore.errors import RuleMisfit
from goldenstore.execution.tensors import load
from goldenstore.model.expectation import Rows
from goldenstore.verdict import Context
from goldenstore.verdict.elements import Array


class RowErrors(NamedTuple):
    """Each figure is a share of its limit, so that over 1 fails."""

    worst_row: float
    residual: float
    """Of all the rows together."""
    row: int
    """The number of the worst row."""


def row_errors(row_sums: Array, row_length: int, count: int, rows: Rows, context: Context) -> RowErrors:
    """For an output whose every element is within its tolerance. `count` of them have a tolerance above zero."""
    limits = load(rows.limits, context.blobs).double().numpy()
    if not (rows.residual > 0 and bool((limits > 0).all())):
        raise RuleMisfit("its limits are not positive")
    squares, products, size_squares = (row_sums / context.widen**2).T
    # This is what is left of each row's squared errors once the common factor that fits them best is taken out.
    residuals = np.maximum(squares - products**2 / np.maximum(size_squares, 1e-300), 0)
    used = (np.sqrt(np.stack([squares, residuals], 1) / row_length) / limits).max(1)
    row = int(used.argmax())
    return RowErrors(float(used[row]), math.sqrt(float(residuals.sum()) / count) / rows.residual, row)

"""Judges an output's errors row by row, where recording measured them with the ensemble."""

import math
from typing import NamedTuple

import torch

from goldenstore.errors import RuleMisfit
from goldenstore.execution.tensors import load
from goldenstore.model.expectation import Budget, Rows, Value
from goldenstore.verdict import Context
from goldenstore.verdict.elements import BLOCK, load_shaped, real_elements


class RowErrors(NamedTuple):
    """Each figure is a share of its limit, so that over 1 fails."""

    worst_row: float
    residual: float
    """Of all the rows together."""
    place: int
    """The element of the worst row that is furthest out, as an index into the flattened output."""


def tolerances(top_bits: torch.Tensor) -> torch.Tensor:
    """Stored tolerances as float64. See `Budget.permitted`."""
    return top_bits.double() if top_bits.dtype == torch.bfloat16 else (top_bits.long() << 48).view(torch.float64)


def row_errors(actual: torch.Tensor, value: Value, rule: Budget, rows: Rows, context: Context) -> RowErrors:
    """For an output whose every element is within its tolerance."""
    limits = load(rows.limits, context.blobs).double()
    actual = real_elements(actual)
    if limits.dim() != 2 or limits.shape[1] != 2 or not len(limits) or len(actual) % len(limits):
        raise RuleMisfit("its rows do not divide the output")
    if not (rows.residual > 0 and bool((limits > 0).all())):
        raise RuleMisfit("its limits are not positive")
    actual = actual.view(len(limits), -1)
    expected = real_elements(load(value.expected, context.blobs)).view(actual.shape)
    top_bits = load(rule.permitted, context.blobs).view(actual.shape)
    if value.rule.unspecified is not None:
        skipped = load_shaped(value.rule.unspecified, value.expected.shape, context).bool().reshape(len(limits), -1)
        top_bits = top_bits.masked_fill(skipped.repeat_interleave(actual.shape[1] // skipped.shape[1], 1), 0)

    def in_tolerances(numbers: torch.Tensor, part: slice) -> torch.Tensor:
        return (numbers / (tolerances(top_bits[part]) * context.widen)).nan_to_num_(0.0, 0.0, 0.0)

    def errors(part: slice) -> torch.Tensor:
        return in_tolerances(actual[part].double() - expected[part], part)

    squares, step = torch.zeros(limits.shape, dtype=torch.float64), max(BLOCK // actual.shape[1], 1)
    for part in (slice(start, start + step) for start in range(0, len(limits), step)):
        shares, sizes = errors(part), in_tolerances(expected[part].double(), part)
        squares[part, 0] = shares.square().sum(1)
        explained_by_factor = (shares * sizes).sum(1).square() / sizes.square().sum(1).clamp_min(1e-300)
        squares[part, 1] = (squares[part, 0] - explained_by_factor).clamp_min(0)
    used = ((squares / actual.shape[1]).sqrt() / limits).amax(1)
    row = int(used.argmax())
    column = int(errors(slice(row, row + 1)).abs().argmax())
    residual = math.sqrt(float(squares[:, 1].sum()) / max(rule.count, 1)) / rows.residual
    return RowErrors(float(used[row]), residual, row * actual.shape[1] + column)

"""Expectations for outputs that hold, or were computed from, a choice among tied keys."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from goldenstore.execution.tensors import store
from goldenstore.model.case import Blob
from goldenstore.model.expectation import Selection
from goldenstore.recorders.calibration.call import widened
from goldenstore.recorders.calibration.choices import Choices, Ties, Unordered
from goldenstore.recorders.calibration.estimate import UNSPECIFIED, Estimate, square, total
from goldenstore.recorders.calibration.operators.selections import MOST_TURNS
from goldenstore.recorders.calibration.precision import is_continuous
from goldenstore.recorders.calibration.tracing.tracer import Trace
from goldenstore.verdict.floats import agree


def other_turns(first: Trace, again: Callable[[int], Trace]) -> list[Trace]:
    """The computation with its ties broken in other ways, if that could change anything but the indices."""
    size = first.choices.largest_tie
    copied = [first.choices.behind(x.origin)[0] for x in first.estimates]
    if size < 2 or not (first.choices.used or any(found and not _are_alike(found) for found in copied)):
        return []
    turns = [*range(1, min(size - 1, MOST_TURNS) + 1), *([-1] if size - 1 > MOST_TURNS else [])]
    return [again(turn) for turn in turns]


def _are_alike(found: Sequence[object]) -> bool:
    kinds = {(x.keys.shape[1], x.keys.dtype, x.ordered) if isinstance(x, Ties) else id(x) for x in found}
    return len(kinds) == 1


def tied_keys(estimate: Estimate, choices: Choices) -> tuple[Ties, Tensor] | None:
    """The keys that an output's indices point into, and the row of each."""
    found, rows = choices.behind(estimate.origin)
    ties = [x for x in found if isinstance(x, Ties)]
    if not ties or not _are_alike(found):
        return None
    slack = None
    if any(x.slack is not None for x in ties):
        slack = torch.cat([torch.zeros(x.keys.shape).double() if x.slack is None else x.slack for x in ties])
    return Ties(torch.cat([x.keys for x in ties]), slack, ties[0].ordered), rows


def free_axis(estimate: Estimate, choices: Choices) -> int | None:
    found, rows = choices.behind(estimate.origin)
    if len(found) == 1 and isinstance(found[0], Unordered) and found[0].shape == estimate.shape and (rows >= 0).all():
        return found[0].axis
    return None


def allow_for_turns(estimate: Estimate, others: Sequence[Estimate], choices: Choices, dtype: torch.dtype) -> None:
    """Leaves unspecified what comes out otherwise when a tie is broken otherwise."""
    if not others or free_axis(estimate, choices) is not None:
        return
    changed = torch.zeros(estimate.shape, dtype=torch.bool)
    shifts = torch.zeros(estimate.shape, dtype=torch.float64)
    tied = tied_keys(estimate, choices)
    for other in others:
        if other.shape != estimate.shape:
            changed = torch.ones_like(changed)
            continue
        differs = ~agree(widened(other), widened(estimate))
        if tied is not None:
            differs &= ~_is_as_good(other.wide.long(), estimate.wide.long(), *tied)
        elif is_continuous(dtype) and estimate.variance is not None:
            shift = square(other.wide - estimate.wide)
            differs &= ~((shift <= 4 * estimate.variance) & other.wide.isfinite())
            shifts = torch.maximum(shifts, shift)
        changed |= differs if other.variance is None else differs | ~other.variance.isfinite()
    for axis, length in enumerate(estimate.shape):
        if length in choices.crowded_lengths and tied is None:
            changed = changed.any(axis, keepdim=True).expand(estimate.shape)
    if changed.any() or shifts.any():
        estimate.variance = total(estimate.variance, shifts.masked_fill(changed, UNSPECIFIED))


def _is_as_good(other: Tensor, first: Tensor, ties: Ties, rows: Tensor) -> Tensor:
    width = ties.keys.shape[1]
    other, first, tied, rows = other.clamp(0, width - 1), first.clamp(0, width - 1), rows >= 0, rows.clamp_min(0)
    if not ties.ordered:
        return tied
    room = 0 if ties.slack is None else 2 * (ties.slack[rows, other] + ties.slack[rows, first])
    keys = ties.keys.double()
    return tied & ~((keys[rows, other] - keys[rows, first]).abs() > room)


def selection_rule(ties: Ties, rows: Tensor, blobs: list[Blob]) -> Selection:
    slack = None if ties.slack is None else store(ties.slack.clamp_max(1e38).float(), blobs)
    return Selection(store(rows.int(), blobs), store(ties.keys, blobs), slack, ties.ordered)

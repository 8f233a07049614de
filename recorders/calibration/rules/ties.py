"""Rules for outputs that are the very results of a ranking or a pooling: tied indices, and values in any order.

What is computed from such results is dealt with in `alternatives.py`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from goldenstore.execution.tensors import store
from goldenstore.model.case import Blob
from goldenstore.model.expectation import Pairing, Selection, Stored, Windows
from goldenstore.recorders.calibration.choices import Choices, Ties, Unordered, WindowTies
from goldenstore.recorders.calibration.estimate import Estimate
from goldenstore.recorders.calibration.tracing.tracer import Trace
from goldenstore.verdict.floats import agree


class FreeOrder(NamedTuple):
    """An output's elements come, along `axis`, in whatever order an unsorted `topk` returned its keys."""

    ranking: int
    axis: int


def are_alike(found: Sequence[object]) -> bool:
    """Whether one rule can describe an output that holds copies of all these choices."""
    kinds = {(x.keys.shape[1], x.keys.dtype, x.ordered) if isinstance(x, Ties) else id(x) for x in found}
    return len(kinds) == 1


def tied_keys(estimate: Estimate, choices: Choices) -> tuple[Ties, Tensor] | None:
    """For an output of a ranking's indices: the keys that they point into, and the row of each, or -1 if untied."""
    found, rows = choices.behind(estimate.origin)
    ties = [x for x in found if isinstance(x, Ties)]
    if not ties or not are_alike(found):
        return None
    slack = None
    if any(x.slack is not None for x in ties):
        slack = torch.cat([torch.zeros(x.keys.shape).double() if x.slack is None else x.slack for x in ties])
    return Ties(torch.cat([x.keys for x in ties]), slack, ties[0].ordered), rows


def free_axis(estimate: Estimate, choices: Choices) -> int | None:
    """For an output that is the values of an unsorted `topk`: the axis along which they may come in any order."""
    found, rows = choices.behind(estimate.origin)
    if len(found) == 1 and isinstance(found[0], Unordered) and found[0].shape == estimate.shape and (rows >= 0).all():
        return found[0].axis
    return None


def is_as_good(other: Tensor, first: Tensor, ties: Ties, rows: Tensor, axis: int | None) -> Tensor:
    """Where the `Selection` rule for the indices `first` accepts the indices `other`.

    `axis` is the one along which indices may come in any order, if they may and it is known.
    """
    width = ties.keys.shape[1]
    other, first, tied, rows = other.clamp(0, width - 1), first.clamp(0, width - 1), rows >= 0, rows.clamp_min(0)
    keys = ties.keys.double()
    if not ties.ordered:
        if axis is None:
            return tied
        other, first = (x.gather(axis, keys[rows, x].argsort(axis)) for x in (other, first))
    room = 0 if ties.slack is None else ties.slack[rows, other] + ties.slack[rows, first]
    return tied & (
        agree(keys[rows, other], keys[rows, first]) | ((keys[rows, other] - keys[rows, first]).abs() <= room)
    )


def selection_rule(estimate: Estimate, choices: Choices, blobs: list[Blob]) -> Selection | None:
    """The rule for an output of indices, some of which have ties. None for any other output."""
    found, rows = choices.behind(estimate.origin)
    doubtful = None if estimate.variance is None else (estimate.variance != 0).expand(estimate.shape)
    if (tied := tied_keys(estimate, choices)) is not None:
        ties, rows = tied
        rule = Selection(store(rows.int(), blobs), store(ties.keys, blobs), _slack(ties, blobs), ties.ordered)
    elif len(found) == 1 and isinstance(pool := found[0], WindowTies) and estimate.variance is not None:
        planes, first, last = (
            store(x.int(), blobs) for x in pool.windows[rows].where(rows[..., None] >= 0, -1).unbind(-1)
        )
        windows = Windows(first, last, pool.extent, pool.dilation)
        rule = Selection(planes, store(pool.keys, blobs), _slack(pool, blobs), windows=windows)
        # A tied index has a finite variance because it spans the tied places. The windows say more than that does.
        doubtful = (estimate.variance != 0) & ~((rows >= 0) & estimate.variance.isfinite())
    else:
        return None
    if doubtful is not None and doubtful.any():
        rule.unspecified = store(doubtful, blobs)
    return rule


def _slack(ties: Ties | WindowTies, blobs: list[Blob]) -> Stored | None:
    return None if ties.slack is None else store(ties.slack.clamp_max(1e38).float(), blobs)


def pairing(place: int, first: Trace, free: dict[int, FreeOrder], blobs: list[Blob]) -> Pairing | None:
    """Finds the output of unsorted indices whose order the values at `place` must share, if there is one."""
    values, order = first.estimates[place], free[place]
    for other, indices in enumerate(first.estimates):
        tied = tied_keys(indices, first.choices)
        if other == place or tied is None or indices.shape != values.shape or (tied[1] < 0).any():
            continue
        if free.get(other) != order:
            continue
        keys = tied[0].keys[tied[1], indices.wide.long()]
        if free_axis(values, first.choices) is not None and agree(keys.to(values.value.dtype), values.value).all():
            return Pairing(other - place)
        in_order = indices.wide.long().gather(order.axis, values.wide.argsort(dim=order.axis, stable=True))
        return Pairing(other - place, store(in_order, blobs))
    return None

"""Judges index outputs, such as those of `topk`, `sort` and `argmax`, where ties allow several right answers.

The indices must be in range and distinct, and each must point at a value (a key) that ties with the expected one's.
Those of a pooling, `cummax` or `cummin` must each lie in its own window, and need not be distinct.
"""

import math

import numpy as np
import torch

from goldenstore.errors import RuleMisfit
from goldenstore.execution.tensors import load
from goldenstore.model.expectation import Selection, Value, Windows
from goldenstore.model.result import Finding
from goldenstore.verdict import Context
from goldenstore.verdict.elements import Array, comparable, element_at, load_shaped, unspecified_mask
from goldenstore.verdict.floats import agree


def judge_selection(actual: torch.Tensor, value: Value, rule: Selection, context: Context) -> Finding:
    if len(rule.keys.shape) != 2:
        raise RuleMisfit("its keys are not a table")
    expected = load(value.expected, context.blobs)
    given, wanted = (comparable(tensor).reshape(-1) for tensor in (actual, expected))
    rows = load_shaped(rule.rows, value.expected.shape, context).reshape(-1).numpy()
    keys = comparable(load(rule.keys, context.blobs))
    skipped = unspecified_mask(value, context)
    judged = np.ones(len(given), dtype=bool) if skipped is None else ~skipped

    def finding(problem: str, places: Array) -> Finding:
        return Finding(value.name, problem, len(places), len(given), element_at(places[0], actual, expected))

    if len(places := np.flatnonzero(judged & (rows < 0) & (given != wanted))):
        return finding("mismatch", places)
    tied = np.flatnonzero(judged & (rows >= 0))
    rows, given, wanted = rows[tied].astype(np.int64), given[tied], wanted[tied].astype(np.int64)
    if (rows >= keys.shape[0]).any() or ((wanted < 0) | (wanted >= keys.shape[1])).any():
        raise RuleMisfit("an expected index points outside its keys")
    if len(places := tied[~((given >= 0) & (given < keys.shape[1]) & (given == np.floor(given)))]):
        return finding("index-range", places)
    given = given.astype(np.int64)
    if rule.windows is not None:
        if len(places := tied[~_is_inside(given, tied, rule.windows, rule, context)]):
            return finding("index-outside", places)
    elif len(places := tied[_new_repeats(rows * keys.shape[1] + given, rows * keys.shape[1] + wanted)]):
        return finding("index-repeated", places)
    if not rule.ordered:
        order = np.lexsort((keys[rows, given], rows))
        wanted = wanted[np.lexsort((keys[rows, wanted], rows))]
        tied, rows, given = tied[order], rows[order], given[order]
    got, due = keys[rows, given], keys[rows, wanted]
    ties = agree(got, due)
    if rule.slack is not None:
        slack = load_shaped(rule.slack, rule.keys.shape, context).double().numpy()
        with np.errstate(invalid="ignore"):
            ties |= np.abs(got - due) <= (slack[rows, given] + slack[rows, wanted]) * context.widen
    if len(places := tied[~ties]):
        return finding("index-not-tied", places)
    return Finding(value.name, elements=actual.numel(), used=0.0)


def _is_inside(given: Array, places: Array, windows: Windows, rule: Selection, context: Context) -> Array:
    """Whether each of the indices at `places` points at an element of its window."""
    sizes, steps = windows.extent, windows.dilation
    if len(sizes) != len(steps) or min((*sizes, *steps), default=0) < 1 or math.prod(sizes) != rule.keys.shape[1]:
        raise RuleMisfit("its windows do not fit its keys")
    first, last = (
        load_shaped(corner, rule.rows.shape, context).reshape(-1).long().numpy()[places]
        for corner in (windows.first, windows.last)
    )
    inside = np.ones(len(given), dtype=bool)
    for size, step in zip(reversed(sizes), reversed(steps), strict=True):
        at, start = given % size, first % size
        inside &= (start <= at) & (at <= last % size) & ((at - start) % step == 0)
        given, first, last = given // size, first // size, last // size
    return inside


def _new_repeats(given: Array, wanted: Array) -> Array:
    """The positions at which an index is repeated. A repeat that the reference has too, as in a broadcast, is fine."""
    order = np.argsort(given, kind="stable")
    repeated = (given[order][1:] == given[order][:-1]) & (wanted[order][1:] != wanted[order][:-1])
    return np.sort(order[1:][repeated])

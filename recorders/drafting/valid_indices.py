"""Draws and checks the integer tensors that a contract's `IndexRule` describes. `bound` is the value of its formula."""

import math
from typing import Any

import numpy as np

from goldenstore.model.contract import IndexRule

Shape = tuple[int, ...]
Integers = np.ndarray[Any, np.dtype[np.int64]]

SUMMING = ("lengths", "ends", "offsets")
"""The kinds of rule whose rows divide the bound into parts."""


def smallest_bound(rule: IndexRule, shape: Shape) -> int:
    """Returns the smallest bound that leaves room for valid values of this shape."""
    count = math.prod(shape)
    if rule.kind in SUMMING:
        return _parts(rule, shape) * rule.least
    return count and rule.least + {"indices": 1, "distinct": count, "bounded": 0}[rule.kind]


def can_draw(rule: IndexRule, shape: Shape, bound: int, dtype: str) -> bool:
    """Returns whether valid values of this shape and integer dtype exist."""
    if rule.kind in SUMMING and (not shape or _parts(rule, shape) < (bound > 0)):
        return False
    largest = bound - (rule.kind in ("indices", "distinct"))
    return smallest_bound(rule, shape) <= bound and largest <= np.iinfo(dtype).max


def draw_valid(rule: IndexRule, shape: Shape, bound: int, generator: np.random.Generator) -> Integers:
    """Returns random valid values, which `can_draw` must have allowed."""
    count = math.prod(shape)
    if count == 0:
        return np.zeros(shape, np.int64)
    if rule.kind in SUMMING:
        parts = _parts(rule, shape)
        cuts = generator.integers(0, bound - parts * rule.least + 1, (*shape[:-1], max(parts - 1, 0)))
        return divided_at(rule, shape, bound, np.sort(cuts))
    if rule.kind == "distinct":
        return (rule.least + generator.choice(bound - rule.least, count, replace=False)).reshape(shape)
    values = generator.integers(rule.least, bound + (rule.kind == "bounded"), count)
    if rule.kind == "bounded":
        values[-1] = bound  # One sequence is as long as it can be, so that the last block is used too.
    return values.reshape(shape)


def divided_at(rule: IndexRule, shape: Shape, bound: int, cuts: Integers) -> Integers:
    """Returns the values of a summing rule. Each part gets the shortest length, and `cuts` share out what is left."""
    parts = _parts(rule, shape)
    lengths = np.diff(cuts, prepend=0, append=bound - parts * rule.least)[..., :parts] + rule.least
    if rule.kind == "lengths":
        return lengths
    ends = lengths.cumsum(-1)
    return ends if rule.kind == "ends" else np.concatenate([np.zeros((*shape[:-1], 1), np.int64), ends], -1)


def is_valid(rule: IndexRule, values: Integers, bound: int) -> bool:
    if rule.kind not in SUMMING:
        used = values.reshape(-1) if rule.padding is None else values[values != rule.padding]
        in_range = ((rule.least <= used) & (used < bound + (rule.kind == "bounded"))).all()
        return bool(in_range) and (rule.kind != "distinct" or len(np.unique(used)) == len(used))
    if values.ndim == 0 or (rule.kind == "offsets" and (values.shape[-1] == 0 or values[..., 0].any())):
        return False
    ends = values[..., 1:] if rule.kind == "offsets" else values
    lengths = values if rule.kind == "lengths" else np.diff(ends, prepend=0)
    return bool((lengths >= rule.least).all() and (lengths.sum(-1) == bound).all())


def _parts(rule: IndexRule, shape: Shape) -> int:
    return (shape[-1] if shape else 0) - (rule.kind == "offsets")

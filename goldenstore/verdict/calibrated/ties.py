"""Judges what ties decide: the elements that must be one of several answers, and values that must match their indices.

Both checks may look at another output of the same program. If the context does not have that output, or it has the
wrong shape and so fails by itself, the part of the check that needs it is left out.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from goldenstore.errors import RuleMisfit
from goldenstore.execution.tensors import load
from goldenstore.model.expectation import Alternatives, Pairing, Selection, Stored, Value
from goldenstore.model.result import Element, Finding
from goldenstore.verdict import Context, permitted_error
from goldenstore.verdict.elements import element_at, load_shaped, number
from goldenstore.verdict.floats import agree, widen


class Closest(NamedTuple):
    """The answer that each group of an output comes closest to. Each tensor has one element for each of `places`."""

    places: Tensor
    expected: Tensor
    permitted: Tensor
    wrong: Tensor
    fits_another: bool
    """Every group is one of the answers, even if not the one that its partners show."""


def closest_answer(actual: Tensor, value: Value, rule: Alternatives, context: Context) -> Closest:
    """Compares an output, already sorted if its order is free, with the answers that its ties allow."""
    places, groups, expected = _table(rule.places, rule.groups, rule.expected, actual.numel(), context)
    permitted = load_shaped(rule.permitted, expected.shape, context) * context.widen
    given, count = _as_numbers(actual).reshape(-1)[places], int(groups.max()) + 1
    errors = (widen(given) - widen(expected)).abs()
    right = agree(given, _as_numbers(expected.to(actual.dtype))) | permitted.isinf()
    right |= (errors <= permitted) & (permitted > 0)
    if context.saturates and actual.is_floating_point():
        largest = torch.finfo(actual.dtype).max
        right |= expected.isnan() | (given == expected.clamp(-largest, largest))
    # An answer that fits has a distance of 0. The others are ranked, so that a failure names the likeliest one.
    distances = _totals(torch.where(right, 0.0, errors.nan_to_num(1e100, 1e100).clamp(1e-300, 1e100)), groups, count)
    shown = _shown_by_partners(value, rule, distances.shape, context)
    best = distances.masked_fill(~shown, torch.inf).argmin(0)[groups]
    chosen = best, torch.arange(len(places))
    return Closest(places, expected[chosen], permitted[chosen], ~right[chosen], bool((distances == 0).any(0).all()))


def judge_alternatives(actual: Tensor, value: Value, rule: Alternatives, context: Context) -> Finding | None:
    """The finding for an output that no way of breaking its ties gives, or None."""
    closest = closest_answer(actual, value, rule, context)
    if not closest.wrong.any():
        return None
    at = int(closest.wrong.nonzero()[0])
    given = element_at(int(closest.places[at]), actual, actual)
    worst = Element(given.index, given.actual, number(closest.expected[at]), number(closest.permitted[at]))
    problem = "other-alternative" if closest.fits_another else "no-alternative"
    return Finding(value.name, problem, int(closest.wrong.sum()), actual.numel(), worst)


def _shown_by_partners(value: Value, rule: Alternatives, shape: torch.Size, context: Context) -> Tensor:
    """For each answer and group, whether the program's integer outputs agree with it."""
    shown = torch.ones(shape, dtype=torch.bool)
    for partner in rule.partners:
        if (found := _neighbour(value, partner.offset, context)) is None:
            continue
        other, given = found
        has_free_order = other.rule.any_order is not None or (
            isinstance(other.rule, Selection) and not other.rule.ordered
        )
        if has_free_order and value.rule.any_order is not None:
            given = given.sort(value.rule.any_order).values
        places, groups, expected = _table(partner.places, partner.groups, partner.expected, given.numel(), context)
        if len(expected) != shape[0] or groups.max() >= shape[1]:
            raise RuleMisfit("a partner has other answers or groups than the output")
        shown &= _totals((given.reshape(-1).long()[places] != expected).double(), groups, shape[1]) == 0
    # Partners that fit no answer rule out none. Their own rules say whether they are wrong.
    return shown | ~shown.any(0)


def judge_pairing(actual: Tensor, value: Value, rule: Pairing, context: Context) -> Finding | None:
    """The finding for values that are in another order than their indices, or None. `actual` is not sorted yet.

    The values and the indices are each judged as a set. They then belong together if sorting the values also sorts
    what the indices point at, which needs no tolerance for the values and so serves every standard.
    """
    if (found := _neighbour(value, rule.offset, context)) is None:
        return None
    axis, keys, slack = _pointed_at(value, rule, *found, context)
    by_key = keys.argsort(dim=axis, stable=True)
    by_value = by_key.gather(axis, _as_numbers(actual).gather(axis, by_key).argsort(dim=axis, stable=True))
    got, due = keys.gather(axis, by_value), keys.gather(axis, by_key)
    room = slack.gather(axis, by_value) + slack.gather(axis, by_key)
    wrong = ~(agree(got, due) | ((got - due).abs() <= room) | room.isinf())
    if not wrong.any():
        return None
    place = int(torch.zeros_like(wrong).scatter(axis, by_value, wrong).reshape(-1).nonzero()[0])
    worst = element_at(place, actual, keys)
    return Finding(value.name, "unpaired", int(wrong.sum()), actual.numel(), worst, figures={"indices": found[0].name})


def in_order_of_indices(values: Tensor, value: Value, context: Context) -> Tensor:
    """Puts sorted values, as a bundle stores them, into the order of their indices if they have a `Pairing`."""
    rule = value.rule.pairing
    if rule is None or (found := _neighbour(value, rule.offset, context)) is None:
        return values
    axis, keys, _ = _pointed_at(value, rule, *found, context)
    return values.gather(axis, keys.argsort(dim=axis, stable=True).argsort(axis))


def _pointed_at(
    value: Value, rule: Pairing, other: Value, indices: Tensor, context: Context
) -> tuple[int, Tensor, Tensor]:
    """The axis of the free order, the value that each index stands for, and how far that value may be out."""
    axis, indices = value.rule.any_order, indices.long()
    if axis is None or indices.shape != value.expected.shape:
        raise RuleMisfit("its values and their indices have no common axis")
    if rule.indices is None:
        return axis, *_keys_at(indices, other, context)
    known, order = load_shaped(rule.indices, indices.shape, context).long().sort(axis)
    places = order.gather(axis, indices.argsort(axis).argsort(axis))
    # Where a tie has let in another index, the value that goes with it is not known.
    is_known = (indices.sort(axis).values == known).all(axis, keepdim=True)
    slack = permitted_error(value, context).double().gather(axis, places).masked_fill(~is_known, torch.inf)
    return axis, load(value.expected, context.blobs).double().gather(axis, places), slack


def _keys_at(indices: Tensor, other: Value, context: Context) -> tuple[Tensor, Tensor]:
    """The key that each index points at, and its slack. That is infinite along with any doubt about the index."""
    rule = other.rule
    if not isinstance(rule, Selection) or len(rule.keys.shape) != 2:
        raise RuleMisfit("its indices have no keys")
    rows = load_shaped(rule.rows, indices.shape, context).long()
    if rows.min() < 0 or rows.max() >= rule.keys.shape[0]:
        raise RuleMisfit("an index has no row of keys")
    columns = indices.clamp(0, rule.keys.shape[1] - 1)
    slack = torch.zeros(indices.shape, dtype=torch.float64)
    if rule.slack is not None:
        slack += load_shaped(rule.slack, rule.keys.shape, context)[rows, columns] * context.widen
    doubtful = columns != indices
    if rule.unspecified is not None:
        doubtful |= load_shaped(rule.unspecified, indices.shape, context).bool()
    return load(rule.keys, context.blobs).double()[rows, columns], slack.masked_fill(doubtful, torch.inf)


def _neighbour(value: Value, offset: int, context: Context) -> tuple[Value, Tensor] | None:
    """The value that comes `offset` places after this one in its program, with what the device gave for it."""
    own = next((at for at, (other, _) in enumerate(context.outputs) if other.of == value.of), None)
    if own is None or not 0 <= own + offset < len(context.outputs):
        return None
    other, given = context.outputs[own + offset]
    if given is None or given.layout != torch.strided or given.shape != other.expected.shape or given.is_complex():
        return None
    return other, given.detach()


def _table(places: Stored, groups: Stored, expected: Stored, size: int, context: Context) -> tuple[Tensor, ...]:
    """Loads the positions, groups and answers of some elements of an output that has `size` elements."""
    if len(expected.shape) != 2 or 0 in expected.shape:
        raise RuleMisfit("its answers are not a table")
    at, group = (load_shaped(part, expected.shape[1:], context).long() for part in (places, groups))
    if min(int(at.min()), int(group.min())) < 0 or at.max() >= size or group.max() >= 1 << 31:
        raise RuleMisfit("an element of its answers lies outside the output")
    return at, group, load(expected, context.blobs)


def _totals(numbers: Tensor, groups: Tensor, count: int) -> Tensor:
    """The sum of each answer's numbers over each group."""
    return torch.zeros(len(numbers), count, dtype=torch.float64).index_add_(1, groups, numbers)


def _as_numbers(tensor: Tensor) -> Tensor:
    """A tensor in a dtype that torch can index and compare, with no loss."""
    return widen(tensor) if tensor.is_floating_point() or tensor.is_complex() else tensor.long()

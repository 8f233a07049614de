"""Works out, from the traces of a `TieSearch`, which elements of an output its ties decide and what they may be."""

from typing import NamedTuple

import torch
from torch import Tensor

from goldenstore.execution.tensors import store
from goldenstore.model.case import Blob
from goldenstore.model.expectation import Alternatives, Partner
from goldenstore.recorders.calibration.analyses.tie_search import TieSearch, differs
from goldenstore.recorders.calibration.estimate import UNSPECIFIED, Estimate, square, total
from goldenstore.recorders.calibration.precision import is_continuous, is_inexact
from goldenstore.recorders.calibration.rules.envelope import enclose
from goldenstore.recorders.calibration.rules.ties import is_as_good, tied_keys
from goldenstore.verdict.floats import agree, tolerances, widen


class Decided(NamedTuple):
    """What ties do to one output. The tensors are flat, with one element for each of the output's."""

    changed: Tensor
    """Where another way of breaking the ties may give another value."""
    listed: Tensor
    """Those of the changed elements for which the search has traced every way."""
    lanes: Tensor
    switched: Tensor
    """Those of the changed elements in crowded lanes that each have just two values, and are judged one by one."""


def decided(search: TieSearch, place: int) -> Decided:
    """Finds what ties decide in an output. Where the traces leave a doubt, an element counts as changed."""
    first = search.answer(search.first, place)
    counted, shuffled = ([search.answer(x, place) for x in traces] for traces in (search.counted, search.shuffled()))
    seen, by_chance = (_changed(answers, first, search, place) for answers in (counted, shuffled))
    changed = seen | by_chance
    nowhere = torch.zeros_like(changed)
    if not changed.any():
        return Decided(nowhere, nowhere, nowhere.long(), nowhere)
    if any(x.shape != first.shape for x in (*counted, *shuffled)):
        return Decided(changed, nowhere, nowhere.long(), nowhere)
    for lanes in _layouts(search, len(changed)):
        if all(_is_listed(x, counted, lanes, search.crowded) for x in (first, *shuffled)):
            # In a crowded lane, the ways that were not tried may change any element, unless those that were tried
            # put each key at each rank and the random ones then found nothing new.
            doubtful = search.crowded & (~search.swept | _any_in_lane(by_chance & ~seen, lanes, len(search.crowded)))
            switched = _switched(search, [first, *counted, *shuffled], changed, lanes) & ~doubtful[lanes]
            return Decided(changed | doubtful[lanes], changed & ~search.crowded[lanes], lanes, switched)
    # This output mixes the lanes, as a count of the tokens for each expert does, so its answers are too many to list.
    # Sample more of them. If the later ones still change further elements, there is no telling where that ends.
    more = [search.answer(x, place) for x in search.shuffled(times=6)]
    changed |= _changed(more[: len(more) // 2], first, search, place)
    is_settled = not (_changed(more[len(more) // 2 :], first, search, place) & ~changed).any()
    return Decided(changed if is_settled else ~nowhere, nowhere, nowhere.long(), nowhere)


def _changed(answers: list[Estimate], first: Estimate, search: TieSearch, place: int) -> Tensor:
    changed = torch.zeros(first.shape, dtype=torch.bool)
    for answer in answers:
        changed |= differs(answer, first)
    if place in search.free:  # One other value shifts all those that are sorted after it.
        changed = changed.any(search.free[place].axis, keepdim=True).expand(first.shape)
    return changed.flatten().clone()


def _switched(search: TieSearch, answers: list[Estimate], changed: Tensor, lanes: Tensor) -> Tensor:
    """The changed elements of the crowded lanes in which each tied key just switches elements of its own on or off.

    A mask of the chosen keys is like that. It shows in at least one changed element for each key, none of which has
    more than two values. Though the lane's answers are too many to list, those of each element are not.
    """
    first, count = answers[0], len(search.crowded)
    second, has_third = first.wide, torch.zeros(first.shape, dtype=torch.bool)
    for answer in answers[1:]:
        is_other = ~agree(answer.wide, first.wide)
        second = torch.where(is_other & agree(second, first.wide), answer.wide, second)
        has_third |= is_other & ~agree(answer.wide, second)
    has_enough = torch.bincount(lanes[changed], minlength=count) >= search.longest
    return changed & (search.crowded & has_enough & ~_any_in_lane(has_third.flatten() & changed, lanes, count))[lanes]


def _layouts(search: TieSearch, elements: int) -> list[Tensor]:
    """The likely ways in which the lanes lie in an output, each as the lane of every element."""
    count = len(search.crowded)
    if elements % count:
        return []
    return [
        torch.arange(count).view(-1, 1, inner).expand(-1, elements // count, -1).flatten() for inner in search.inners
    ]


def _any_in_lane(flags: Tensor, lanes: Tensor, count: int) -> Tensor:
    return torch.bincount(lanes[flags.flatten()], minlength=count) > 0


def _is_listed(answer: Estimate, counted: list[Estimate], lanes: Tensor, crowded: Tensor) -> bool:
    """Whether each lane of an answer, but for the crowded ones, is that lane of one of the counted answers."""
    misses = torch.stack([_any_in_lane(differs(answer, x), lanes, len(crowded)) for x in counted])
    return bool((crowded | ~misses.all(0)).all())


def beyond_selection(search: TieSearch, place: int, found: Decided) -> Decided:
    """For an output of tied indices, leaves out the lanes in which its `Selection` rule accepts every way anyhow.

    The others are those where an earlier tie decides what the keys are.
    """
    first = search.first.estimates[place]
    if (tied := tied_keys(first, search.first.choices)) is None:
        return found
    axis = search.free[place].axis if place in search.free else None
    refused = torch.zeros(first.shape, dtype=torch.bool)
    for other in (trace.estimates[place] for trace in (*search.counted, *search.shuffled())):
        if other.shape != first.shape:
            return found
        refused |= differs(other, first) & ~is_as_good(other.wide.long(), first.wide.long(), *tied, axis)
    kept = _any_in_lane(refused, found.lanes, len(search.crowded))[found.lanes]
    return Decided(found.changed & kept, found.listed & kept, found.lanes, found.switched & kept)


def loosened(search: TieSearch, place: int, first: Estimate, changed: Tensor) -> Tensor | None:
    """The variance of `first` with the `changed` elements unspecified, and room for what ties do to the others.

    That is no more than rounding does, as when a sum's terms come in another order.
    """
    shifts = torch.zeros(first.shape, dtype=torch.float64)
    if first.variance is not None and is_continuous(first.value.dtype):
        for answer in (search.answer(trace, place) for trace in (*search.counted, *search.shuffled())):
            shifts = shifts.maximum(square(answer.wide - first.wide)) if answer.shape == first.shape else shifts
    if not (changed.any() or shifts.any()):
        return first.variance
    variance: Tensor = total(first.variance, shifts.masked_fill(changed.view(first.shape), UNSPECIFIED))
    return variance


def alternatives(
    search: TieSearch, place: int, found: Decided, dtypes: list[torch.dtype], blobs: list[Blob]
) -> Alternatives | None:
    """The answers that the listed elements of an output may have. `dtypes` are those of all the outputs."""
    places = (found.listed | found.switched).nonzero()[:, 0]
    if not len(places):
        return None
    # The listed elements of a lane form one group. Each switched element is a group by itself.
    lanes, groups = torch.where(found.listed[places], found.lanes[places], len(search.crowded) + places).unique(
        return_inverse=True
    )
    answers = [_with_tolerances(search.answer(trace, place), dtypes[place], places) for trace in search.counted]
    expected, permitted = (store(torch.stack(parts), blobs) for parts in zip(*answers, strict=True))
    others = (at for at, dtype in enumerate(dtypes) if at != place and not is_inexact(dtype))
    partners = (_partner(search, place, other, lanes, blobs) for other in others if not search.first.random[other])
    return Alternatives(store(places, blobs), store(groups, blobs), expected, permitted, tuple(filter(None, partners)))


def _with_tolerances(answer: Estimate, dtype: torch.dtype, places: Tensor) -> tuple[Tensor, Tensor]:
    """The expected value and the absolute tolerance of some elements of one answer."""
    envelope = enclose(answer, dtype)

    def at_places(tensor: Tensor) -> Tensor:
        return (widen(tensor) if is_inexact(tensor.dtype) else tensor).flatten()[places]

    expected, permitted = at_places(envelope.expected), torch.zeros(len(places), dtype=torch.float64)
    if envelope.permitted is not None:
        permitted = at_places(tolerances(envelope.permitted[..., 0] if dtype.is_complex else envelope.permitted))
    elif envelope.low is not None and envelope.high is not None:
        low, high = (widen(at_places(bound)) - widen(expected) for bound in (envelope.low, envelope.high))
        permitted = torch.maximum(-low, high).nan_to_num(0.0)
    if envelope.unspecified is not None:
        permitted = permitted.masked_fill(at_places(envelope.unspecified), torch.inf)
    return expected, permitted


def _partner(search: TieSearch, place: int, other: int, lanes: Tensor, blobs: list[Blob]) -> Partner | None:
    """What the integer output at `other` holds in each way, in the given lanes of the output at `place`."""
    if other in search.free and search.free[other] != search.free.get(place):
        return None  # The judge would not know along which axis to sort it.
    found = decided(search, other)
    usable = found.listed & torch.isin(found.lanes, lanes)
    answers = [search.answer(trace, other) for trace in search.counted]
    for answer in answers if usable.any() else ():
        usable &= True if answer.variance is None else (answer.variance == 0).expand(answer.shape).flatten()
    if not usable.any():
        return None
    places = usable.nonzero()[:, 0]
    expected = torch.stack([answer.value.flatten()[places].long() for answer in answers])
    groups = torch.searchsorted(lanes, found.lanes[places])
    return Partner(other - place, store(places, blobs), store(groups, blobs), store(expected, blobs))

"""Edge cases with long axes: a size in each tiling window, two large axes together, and hard data in long rows.

Kernels choose their tiles by powers of two, so each window between two of them may take a path of its own.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from goldenstore.recorders.drafting.value_ranges import is_within
from goldenstore.recorders.edges.cost import MOST_CALLS, Cost, cost_of
from goldenstore.recorders.edges.crossings import crossed
from goldenstore.recorders.edges.dimensions import (
    Dimension,
    capped_size,
    label_of,
    nearby_sizes,
    size_of,
    with_allowed_size,
)
from goldenstore.recorders.edges.operands import widened
from goldenstore.recorders.edges.overflow import overflows
from goldenstore.recorders.edges.slots import Sizes
from goldenstore.recorders.edges.soundness import adds_no_nan, is_decidable, stays_in_range
from goldenstore.recorders.edges.values import floats_of, is_elementwise, takes_specials, with_special
from goldenstore.recorders.edges.variants import SINGLED_OUT, Labelled, Outcome, Parent, Variant

_WINDOWS = tuple(2**power + 1 for power in range(7, 16))
_ACCUMULATED = 8193
"""The length at which an accumulator of 16 bits has long stopped growing."""
_PAIRS = ((8193, 17), (2049, 67), (257, 259), (16385, 7), (8193, 49), (32769, 1))
"""Sizes for two axes at once. A core that gets a second long row may still hold the sums of its first.

Chips have from 8 to 48 vector cores, so the numbers of rows lie on both sides of each count. A single row is often
split among the cores instead.
"""
_ROUND_PAIRS = ((4096, 32), (3000, 12))
"""The same for a length that every tile divides, and for one that is aligned in memory but ends within a tile."""
_LONG_DIMENSIONS = 5
_FULLY_COVERED = 3
_MOST_ELEMENTS = 300_000
_MOST_PAIR_ELEMENTS = 410_000
_MOST_INTERMEDIATE_ELEMENTS = 1 << 21


class _Rung(NamedTuple):
    """A variant with one dimension in the window that starts at `window`."""

    window: int
    variant: Variant
    cost: Cost


def long_edges(parent: Parent, base: Variant, outcome: Outcome, dimensions: Sequence[Dimension]) -> Iterator[Labelled]:
    """Yields the variants with long axes. Dimensions that are summed over come first, and get the most."""
    shapes = [output.shape for output in outcome.outputs]

    def shows_in_results(dimension: Dimension) -> bool:
        other = next(filter(None, map(parent.resized, nearby_sizes(parent, base.sizes, dimension))), None)
        return other is None or parent.result_shapes(other) != shapes

    ranked = sorted(dimensions, key=shows_in_results)
    floats = floats_of(parent, base)
    elementwise = bool(floats) and all(is_elementwise(parent, base, number) for number in floats[:SINGLED_OUT])
    fully_covered = 1 if elementwise else _FULLY_COVERED if len(ranked) <= _FULLY_COVERED else 2
    for position, dimension in enumerate(ranked[:_LONG_DIMENSIONS]):
        ladder = _ladder(parent, _shortened(parent, base.sizes, dimension, ranked), dimension)
        if not ladder:
            continue
        # The other dimensions share the windows between them, and each gets the longest.
        chosen = ladder if position < fully_covered else [*ladder[2:-1][position % 3 :: 3], ladder[-1]]
        # If the intermediates of one length stay in range, so do those of the shorter ones.
        sound = list(itertools.dropwhile(lambda rung: overflows(parent, rung.variant), reversed(chosen)))
        for rung in reversed(sound):
            yield label_of(parent, dimension, rung.variant.sizes), rung.variant
        summed = [rung.variant for rung in ladder if rung.window <= _ACCUMULATED][-1]
        label = label_of(parent, dimension, summed.sizes)
        yield from ((f"{label},{name}", variant) for name, variant in _long_sums(parent, summed, position == 0))
        if position == 0:
            yield from _pairs(parent, ladder, ranked)
            yield from _round_pairs(parent, sound[::-1], ranked)
        if position == 0 and not parent.is_modelled and not overflows(parent, summed):
            yield from crossed(parent, label, summed, dimensions, ("sliced", "padded"))
        if position == 0 and not floats:
            yield from ((f"{label},{name}", variant) for name, variant in _lone_flags(parent, base, summed))
        if position == 0 and floats and sound and not elementwise:
            longest = sound[0].variant
            label, specials = label_of(parent, dimension, longest.sizes), takes_specials(parent, base, outcome)
            yield from ((f"{label},{name}", variant) for name, variant in _long_rows(parent, base, longest, specials))


def _shortened(parent: Parent, sizes: Sizes, dimension: Dimension, ranked: Sequence[Dimension]) -> Sizes:
    """Shortens the other dimensions to make room. The first keeps four elements, since it is likely to be summed."""
    for other in ranked:
        if other is not dimension:
            choices = (4, 8, 16) if other is ranked[0] else (2, 3, 4, 8, 16)
            options = (with_allowed_size(parent, sizes, other, size) for size in choices)
            shorter = (option for option in options if size_of(option, other) < size_of(sizes, other))
            sizes = next((option for option in shorter if parent.resized(option)), sizes)
    return sizes


def _ladder(parent: Parent, sizes: Sizes, dimension: Dimension) -> list[_Rung]:
    """A variant for each window, up to the first that is too costly.

    The short ones are tried first, because the reference's work may grow with the square of the length.
    """
    rungs = []
    for window in _windows(parent, dimension):
        variant = _within(parent, sizes, dimension, window)
        cost = cost_of(parent, variant) if variant else None
        if not variant or not cost or cost.peak > _MOST_INTERMEDIATE_ELEMENTS or cost.calls > MOST_CALLS:
            break
        rungs.append(_Rung(window, variant, cost))
    return rungs


def _windows(parent: Parent, dimension: Dimension) -> list[int]:
    """The sizes to climb through. A name's `max` takes the place of the windows that lie past it."""
    slot, multiple = next(iter(dimension.items()))
    limits = parent.slots.limits(slot)
    if limits is None or limits.max is None or not _WINDOWS[0] < limits.max // multiple < 2 * _WINDOWS[-1]:
        return list(_WINDOWS)
    most = limits.max // limits.multiple_of * limits.multiple_of // multiple
    return [*(window for window in _WINDOWS if window < most), most]


def _within(parent: Parent, sizes: Sizes, dimension: Dimension, window: int) -> Variant | None:
    """A variant with the dimension just into a window, or further in if the reference needs a rounder size."""
    start = window - 1
    for size in (window, start + 2, start + 16, start + 128, 2 * start):
        long = with_allowed_size(parent, sizes, dimension, size)
        if parent.elements(long) <= _MOST_ELEMENTS and (variant := parent.resized(long)):
            return variant
    return None


def _pairs(parent: Parent, ladder: Sequence[_Rung], ranked: Sequence[Dimension]) -> Iterator[Labelled]:
    """Yields variants in which the first dimension and another are both large. The others take turns."""
    first, *others = ranked[:_LONG_DIMENSIONS]
    wanted = itertools.islice(zip(itertools.cycle(_PAIRS), itertools.cycle(others)), max(len(_PAIRS), len(others)))
    for (length, asked), other in wanted:
        width = capped_size(parent, other, asked)
        for rung in reversed([rung for rung in ladder if rung.window <= length]):
            sizes = rung.variant.sizes
            growth = width / max(size_of(sizes, other), 1)
            sizes = with_allowed_size(parent, sizes, other, width)
            if rung.cost.peak * growth > _MOST_INTERMEDIATE_ELEMENTS or parent.elements(sizes) > _MOST_PAIR_ELEMENTS:
                continue
            # Where the reference rejects the odd width, it may take the next multiple of 16.
            rounder = with_allowed_size(parent, sizes, other, -(-width // 16) * 16)
            variant = parent.resized(sizes) or (
                parent.resized(rounder) if parent.elements(rounder) <= _MOST_PAIR_ELEMENTS else None
            )
            cost = cost_of(parent, variant) if variant else None
            if variant and cost and cost.calls <= MOST_CALLS and not overflows(parent, variant):
                yield f"{label_of(parent, other, variant.sizes)},{label_of(parent, first, variant.sizes)}", variant
            break


def _round_pairs(parent: Parent, sound: Sequence[_Rung], ranked: Sequence[Dimension]) -> Iterator[Labelled]:
    """Yields variants with round lengths. Each starts from a longer rung, whose cost is known to be bearable."""
    first, *others = ranked
    for length, asked in _ROUND_PAIRS:
        rung = next((rung for rung in sound if rung.window >= length), None)
        if rung is None:
            continue
        alone = with_allowed_size(parent, rung.variant.sizes, first, length)
        options = [(alone, label_of(parent, first, alone))]
        for other in others[:1]:
            width = capped_size(parent, other, asked)
            both, growth = with_allowed_size(parent, alone, other, width), width / max(size_of(alone, other), 1)
            if rung.cost.peak * growth <= _MOST_INTERMEDIATE_ELEMENTS and parent.elements(both) <= _MOST_ELEMENTS:
                options.insert(0, (both, f"{label_of(parent, other, both)},{label_of(parent, first, both)}"))
        for sizes, label in options:
            variant = parent.resized(sizes)
            cost = cost_of(parent, variant) if variant else None
            if variant and cost and cost.calls <= MOST_CALLS and not overflows(parent, variant):
                yield label, variant
                break


def _lone_flags(parent: Parent, base: Variant, long: Variant) -> Iterator[Labelled]:
    """Yields booleans that are all alike but for the very last. Random ones would settle `any` and `all` at once."""
    for number in parent.free[:1]:
        flags = long.tensors[number]
        if flags.dtype == torch.bool and flags.numel() > base.tensors[number].numel():
            for last in (True, False):
                edited = torch.full(flags.shape, not last)
                edited.view(-1)[-1] = last
                if variant := parent.completed(long.with_tensors({number: edited})):
                    yield f"{parent.operands[number].name}=late-{str(last).lower()}", variant


def _long_sums(parent: Parent, variant: Variant, is_first: bool) -> Iterator[Labelled]:
    """Yields data that tests an accumulator.

    With thousands of terms of one sign, a narrow one stops growing, or overflows if the terms are large. With terms
    that cancel, the result is small, and so a single lost term shows.
    """
    terms = {n: data for n in parent.free if (data := _positive_terms(parent, variant, n)) is not None}
    positive = variant.with_tensors({n: parent.operands[n].narrowed(data) for n, data in terms.items()})
    if not terms:
        return
    first = next(iter(terms))
    operand = parent.operands[first]
    if is_decidable(parent, positive):
        yield "same-sign", positive
        if is_first and operand.dtype == torch.float16:
            large = positive.with_tensors({first: operand.narrowed(terms[first] * 64)})
            if stays_in_range(parent, large) and is_decidable(parent, large):
                yield "same-sign,large", large
    # Where the parent's own mean is near zero, the variants in its distribution have covered this.
    if is_first and operand.floating and not operand.quantiles.mean().abs() < operand.quantiles.std(correction=0) / 2:
        centred = variant.with_tensors({first: operand.narrowed((terms[first] - 0.625) * 4)})
        if adds_no_nan(parent, variant, centred) and is_decidable(parent, centred):
            yield "zero-mean", centred


def _positive_terms(parent: Parent, variant: Variant, number: int) -> torch.Tensor | None:
    """Positive data for an operand, or None if it must keep its own, as indices and masks do.

    Floats lie between 0.25 and 1, which is in nearly every function's domain. Integers lie near the parent's largest.
    """
    operand, shape = parent.operands[number], tuple(variant.tensors[number].shape)
    if number in parent.slots.ranges and not is_within(torch.tensor([0.25, 1.0]), parent.slots.ranges[number]):
        return None
    if number in parent.indices or not operand.values.numel() or not math.prod(shape):
        return None
    shares = torch.from_numpy(parent.generator(number).uniform(0.25, 1, shape))
    if operand.floating:
        is_mask = operand.patterned and operand.quantiles[0] != operand.quantiles[-1]
        return None if is_mask else shares
    return None if operand.patterned or operand.quantiles[-1] < 2 else (shares * operand.quantiles[-1]).ceil()


def _long_rows(parent: Parent, base: Variant, long: Variant, specials: bool) -> Iterator[Labelled]:
    """Yields special values in a row of many tiles, where a kernel has to merge what it found in each of them."""
    number = next((n for n in floats_of(parent, long) if long.tensors[n].numel() > base.tensors[n].numel()), None)
    if number is None:
        return
    operand, data = parent.operands[number], widened(long.tensors[number])
    axis = max(range(data.ndim), key=data.size)
    if specials:
        for special in (-math.inf, math.nan):
            if variant := with_special(parent, long, number, special):
                yield f"{operand.name}={special}", variant
        # The first tiles hold nothing but -inf, as under a mask, so a running maximum starts with no finite value.
        leading = torch.arange(data.numel()).view(data.shape).narrow(axis, 0, data.size(axis) * 3 // 4).reshape(-1)
        if variant := with_special(parent, long, number, -math.inf, leading):
            yield f"{operand.name}=leading-inf", variant
    if not operand.patterned:
        data.select(axis, -1).fill_(float(data.abs().max()) * 4 + 8)
        variant = long.with_tensors({number: operand.narrowed(data.clone())})
        if adds_no_nan(parent, long, variant) and stays_in_range(parent, variant) and is_decidable(parent, variant):
            yield f"{operand.name}=late-peak", variant
            # The same peak in an early tile too. Only a result that says where it lies depends on which one wins.
            data.select(axis, data.size(axis) // 5).copy_(data.select(axis, -1))
            tied, outcome = long.with_tensors({number: operand.narrowed(data.clone())}), parent.outcome(base)
            has_indices = outcome and any(result.dtype == torch.int64 for result in outcome.outputs)
            if has_indices and not parent.is_modelled and is_decidable(parent, tied):
                yield f"{operand.name}=tied-peaks", tied

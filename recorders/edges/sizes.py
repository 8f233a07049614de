"""Edge cases of size: empty, one element, just above or below a hardware block, and very long."""

import itertools
import math
from collections.abc import Iterator, Sequence

import torch

from goldenstore.recorders.edges.dimensions import Dimension, size_of, with_size
from goldenstore.recorders.edges.overflow import overflows
from goldenstore.recorders.edges.soundness import is_decidable, stays_in_range
from goldenstore.recorders.edges.variants import Labelled, Parent, Sizes, Variant

_BLOCK_ELEMENTS = 16
_BLOCK_BYTES = 32
_MOST_SIZES = 28
_LONG_DIMENSIONS = 5
_LONG_SIZES = (8193, 2049, 513)
_LARGEST = 1 << 17


def size_edges(parent: Parent, base: Variant, dimensions: Sequence[Dimension]) -> Iterator[Labelled]:
    """Yields variants with one dimension resized, then one with all of them odd.

    The number of variants is limited, so each dimension gets the size most likely to show a fault before any gets the
    next.
    """
    width = min(parent.operands[number].dtype.itemsize for number in parent.free)
    block = _BLOCK_BYTES // width
    wanted = [_BLOCK_ELEMENTS + 1, 1, 0, _BLOCK_ELEMENTS - 1, 33, block + 1, block - 1, 257, 31, 65]

    def variants() -> Iterator[Labelled]:
        for size, dimension in itertools.product(dict.fromkeys(wanted), dimensions):
            # If the reference rejects the size, it may need a multiple of 2, 4, 8 or 16. Each of the equal parts then
            # has the awkward size.
            for multiple in (1, 2, 4, 8, 16) if size else (1,):
                sizes = with_size(base.sizes, dimension, size * multiple)
                if parent.elements(sizes) <= _LARGEST and (variant := parent.resized(sizes)):
                    if sizes != parent.sizes:
                        yield _label(parent, dimension, sizes), variant
                    break

    yield from itertools.islice(variants(), max(_MOST_SIZES, 4 * min(len(dimensions), 10)))
    sizes = base.sizes
    for dimension, size in zip(dimensions, itertools.cycle((33, 17, 3, 5))):
        odd = with_size(sizes, dimension, size)
        if parent.elements(odd) <= _LARGEST and parent.resized(odd):
            sizes = odd
    if len(dimensions) > 1 and sizes != base.sizes and (variant := parent.resized(sizes)):
        yield "sizes=odd", variant


def long_edges(parent: Parent, base: Variant, dimensions: Sequence[Dimension]) -> Iterator[Labelled]:
    """Yields variants with one very long dimension, which test the accumulator of a reduction.

    With thousands of terms of one sign, a narrow accumulator stops growing, or overflows if the terms are large.
    """
    shapes = parent.result_shapes(base)

    def shows_in_results(dimension: Dimension) -> bool:
        doubled = parent.resized(with_size(base.sizes, dimension, 2 * size_of(base.sizes, dimension)))
        return doubled is None or parent.result_shapes(doubled) != shapes

    for position, dimension in enumerate(sorted(dimensions, key=shows_in_results)[:_LONG_DIMENSIONS]):
        variant = _lengthened(parent, base.sizes, dimension, dimensions)
        if variant is None:
            continue
        label = _label(parent, dimension, variant.sizes)
        terms = {n: data for n in parent.free if (data := _positive_terms(parent, variant, n)) is not None}
        positive = variant.with_tensors({n: parent.operands[n].narrowed(data) for n, data in terms.items()})
        if not terms or not is_decidable(parent, positive):
            if not overflows(parent, variant):
                yield label, variant
            continue
        yield f"{label},same-sign", positive
        first = next(iter(terms))
        if position == 0 and parent.operands[first].dtype == torch.float16:
            large = positive.with_tensors({first: parent.operands[first].narrowed(terms[first] * 64)})
            if stays_in_range(parent, large) and is_decidable(parent, large):
                yield f"{label},same-sign,large", large


def _positive_terms(parent: Parent, variant: Variant, number: int) -> torch.Tensor | None:
    """Positive data for an operand, or None if it must keep its own, as indices and masks do.

    Floats lie between 0.25 and 1, which is in nearly every function's domain. Integers lie near the parent's largest.
    """
    operand, shape = parent.operands[number], tuple(variant.tensors[number].shape)
    if number in parent.indices or not operand.values.numel() or not math.prod(shape):
        return None
    shares = torch.from_numpy(parent.generator(number).uniform(0.25, 1, shape))
    if operand.floating:
        is_mask = operand.patterned and operand.quantiles[0] != operand.quantiles[-1]
        return None if is_mask else shares
    return None if operand.patterned or operand.quantiles[-1] < 2 else (shares * operand.quantiles[-1]).ceil()


def _lengthened(parent: Parent, sizes: Sizes, dimension: Dimension, dimensions: Sequence[Dimension]) -> Variant | None:
    """A variant with `dimension` as long as the size limit allows, and the other dimensions shortened to make room."""
    choices = (8, 16) if len(dimensions) <= 2 else (3, 4, 8, 16)
    for other in dimensions:
        if other is not dimension:
            shorter = (with_size(sizes, other, size) for size in choices if size < size_of(sizes, other))
            sizes = next((option for option in shorter if parent.resized(option)), sizes)
    for length in _LONG_SIZES:
        for size in (length, length - 1):
            long = with_size(sizes, dimension, size)
            if parent.elements(long) <= _LARGEST and (variant := parent.resized(long)):
                outcome = parent.outcome(variant)
                if outcome and all(output.numel() <= _LARGEST for output in outcome.outputs):
                    return variant
                break
    return None


def _label(parent: Parent, dimension: Dimension, sizes: Sizes) -> str:
    slot = next(iter(dimension))
    assert slot.operand is not None
    return f"{parent.operands[slot.operand].name}.dim{slot.position}={sizes[slot]}"

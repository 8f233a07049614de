"""Edge cases of size: empty, one element, just above or below a hardware block, and an axis of 1 grown."""

import itertools
from collections.abc import Iterator, Sequence

from goldenstore.recorders.edges.cost import cost_of
from goldenstore.recorders.edges.dimensions import Dimension, label_of, with_allowed_size
from goldenstore.recorders.edges.slots import Slot
from goldenstore.recorders.edges.variants import SINGLED_OUT, Labelled, Outcome, Parent, Variant

_BLOCK_ELEMENTS = 16
_BLOCK_BYTES = 32
_MOST_SIZES = 28
_LARGEST = 1 << 17
_ALL_AT_ONCE = {"odd": (33, 17, 3, 5), "aligned": (128, 16, 4, 2), "single": (1,)}
"""Sizes for every dimension, last axes first. Where all are powers of two, a kernel may take a path with no masks."""


def size_edges(parent: Parent, base: Variant, dimensions: Sequence[Dimension]) -> Iterator[Labelled]:
    """Yields variants with one dimension resized, then with all of them odd, powers of two, and 1.

    The number of variants is limited, so each dimension gets the size most likely to show a fault before any gets the
    next.
    """
    width = min(parent.operands[number].dtype.itemsize for number in parent.free)
    block = _BLOCK_BYTES // width
    wanted = [_BLOCK_ELEMENTS + 1, 1, 0, _BLOCK_ELEMENTS - 1, 33, block + 1, block - 1, 257, 65, 96]

    def variants() -> Iterator[Labelled]:
        tried = [parent.sizes]
        for size, dimension in itertools.product(dict.fromkeys(wanted), dimensions):
            # If the reference rejects the size, it may need a multiple of 2, 4, 8 or 16. Each of the equal parts then
            # has the awkward size.
            for multiple in (1, 2, 4, 8, 16) if size else (1,):
                sizes = with_allowed_size(parent, base.sizes, dimension, size * multiple)
                if sizes in tried:
                    break
                if parent.elements(sizes) <= _LARGEST and (variant := parent.resized(sizes)):
                    tried.append(sizes)
                    yield label_of(parent, dimension, sizes), variant
                    break

    yield from itertools.islice(variants(), max(_MOST_SIZES, 4 * min(len(dimensions), 10)))
    yield from _largest_allowed(parent, base, dimensions)
    for name, choices in _ALL_AT_ONCE.items():
        sizes = base.sizes
        for dimension, size in zip(dimensions, itertools.cycle(choices)):
            other = with_allowed_size(parent, sizes, dimension, size)
            if parent.elements(other) <= _LARGEST and parent.resized(other):
                sizes = other
        if len(dimensions) > 1 and sizes != base.sizes and (variant := parent.resized(sizes)):
            yield f"sizes={name}", variant


def _largest_allowed(parent: Parent, base: Variant, dimensions: Sequence[Dimension]) -> Iterator[Labelled]:
    """Yields each name at its `max`, unless the reference's work could be too much even if it grew with the square."""
    for dimension in dimensions:
        slot = next(iter(dimension))
        if (limits := parent.slots.limits(slot)) and limits.max is not None and (cost := cost_of(parent, base)):
            most = limits.max // limits.multiple_of * limits.multiple_of
            sizes = with_allowed_size(parent, base.sizes, dimension, most // dimension[slot])
            is_cheap = parent.elements(sizes) <= _LARGEST and cost.peak * (most / base.sizes[slot]) ** 2 <= 1 << 26
            if is_cheap and sizes != parent.sizes and (variant := parent.resized(sizes)):
                yield label_of(parent, dimension, sizes), variant


def grown_edges(parent: Parent, base: Variant, outcome: Outcome) -> Iterator[Labelled]:
    """Yields variants in which an axis of length 1 is as long as the axis that it was broadcast along.

    A kernel that only ever saw one table for the whole batch may read the first of them for every sample. Operands of
    one shape, such as cosines and sines, grow together.
    """
    shapes = {number: tuple(base.tensors[number].shape) for number in parent.free}
    results = [output.shape for output in outcome.outputs]

    def variants() -> Iterator[Labelled]:
        for shape in dict.fromkeys(shapes.values()):
            alike = [number for number in shapes if shapes[number] == shape]
            for axis in range(len(shape)):
                slots = [Slot(number, axis) for number in alike if base.sizes.get(Slot(number, axis)) == 1]
                # The axes may be aligned at the end, as in torch, or at the front, as a batch is.
                aligned = (x[at] for x in shapes.values() for at in (axis - len(shape), axis) if -len(x) <= at < len(x))
                for size in dict.fromkeys(size for size in aligned if size > 1 and slots):
                    variant = parent.resized({**base.sizes, **dict.fromkeys(slots, size)})
                    if variant and parent.result_shapes(variant) == results:
                        yield f"{parent.operands[alike[0]].name}.dim{axis}=grown", variant
                        break

    return itertools.islice(variants(), SINGLED_OUT)

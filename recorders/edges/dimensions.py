"""Finds, by trial on the CPU reference, a small version of a case and which of its sizes must change together.

In a product of [M, K] and [K, N] matrices, for example, it finds three dimensions, of which K spans two axes.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from goldenstore.recorders.edges.variants import Parent, Sizes, Slot, Variant

SMALL_ELEMENTS = 1 << 13
_SHRINK_TRIALS = 120
_SPLIT_TRIALS = 150

Dimension = Mapping[Slot, int]
"""Slots that vary together, each with its size as a multiple of the dimension's. The first is an axis."""


def with_size(sizes: Sizes, dimension: Dimension, size: int) -> Sizes:
    return {**sizes, **{slot: size * multiple for slot, multiple in dimension.items()}}


def size_of(sizes: Sizes, dimension: Dimension) -> int:
    slot, multiple = next(iter(dimension.items()))
    return sizes[slot] // multiple


def shrunk(parent: Parent) -> Variant | None:
    """The parent at its own size if that is small, or else as near to small as its reference allows."""
    sizes, best, trials = parent.sizes, None, _SHRINK_TRIALS
    while parent.elements(sizes) > SMALL_ELEMENTS:
        current = parent.elements(sizes)
        options = {tuple(option.values()): option for option in _reductions(sizes)}.values()
        ranked = [(parent.elements(option), option) for option in options]
        # Prefer the largest option that is small enough. If none is, prefer the smallest.
        ranked.sort(key=lambda pair: (max(pair[0], SMALL_ELEMENTS), -pair[0]))
        for elements, option in ranked:
            if elements < current and trials > 0:
                trials -= 1
                if variant := parent.resized(option):
                    sizes, best = option, variant
                    break
        else:
            break
    return best or parent.resized(sizes)


def _reductions(sizes: Sizes) -> Iterator[Sizes]:
    """Proposes smaller sizes. Equal sizes stay equal, and unequal ones keep either their order or their ratios."""
    large = sorted({size for slot, size in sizes.items() if slot.operand is not None and size > 4})
    for count in sorted({len(large), len(large) - 1, 2, 1} - {0, -1}, reverse=True):
        for chosen in itertools.combinations(large, count):
            mappings = [
                {size: min(size, step * rank) for rank, size in enumerate(chosen, 1)} for step in (4, 8, 64, 512)
            ]
            mappings += [
                {size: size // divisor for size in chosen}
                for divisor in (2, 8, 64, 512)
                if all(size % divisor == 0 and size > divisor for size in chosen)
            ]
            for mapping, integers in itertools.product(mappings, (False, True)):
                yield {
                    slot: mapping.get(size, size) if integers or slot.operand is not None else size
                    for slot, size in sizes.items()
                }


def free_dimensions(parent: Parent, sizes: Sizes) -> list[Dimension]:
    """The smallest sets of slots that the reference lets change together, last axes first."""
    found: list[Dimension] = []
    stuck: dict[int, list[Slot]] = {}
    for size in sorted({size for slot, size in sizes.items() if slot.operand is not None and size}):
        slots = [slot for slot in sizes if sizes[slot] == size]
        dimensions = _split(parent, sizes, slots) if size > 1 else _unit_axes(parent, sizes, slots)
        found += dimensions
        left = [slot for slot in slots if not any(slot in dimension for dimension in dimensions)]
        if size > 1 and _axes(left):
            stuck[size] = left
    for small, large in itertools.combinations(sorted(stuck), 2):
        # Sizes that cannot change alone may be multiples of each other. Examples are a table that covers half of a
        # head, and a width that is the number of heads times the head size.
        if large % small == 0 and small in stuck and large in stuck:
            joint = dict.fromkeys(stuck[small], 1) | dict.fromkeys(stuck[large], large // small)
            for dimension in ({slot: joint[slot] for slot in _axes(list(joint))}, joint):
                if _varies(parent, sizes, dimension):
                    found.append(dimension)
                    del stuck[small], stuck[large]
                    break

    def depth(dimension: Dimension) -> int:
        return min(len(parent.shape(s.operand, sizes)) - s.position for s in dimension if s.operand is not None)

    return sorted(found, key=depth)


def _split(parent: Parent, sizes: Sizes, slots: list[Slot]) -> list[Dimension]:
    """Divides slots of the same size into dimensions. They may be equal by need or by chance, as in square matrices."""
    found: list[Dimension] = []
    left, trials = list(slots), _SPLIT_TRIALS
    for subset in _subsets(slots):
        if trials > 0 and all(slot in left for slot in subset):
            trials -= 1
            if _varies(parent, sizes, dimension := dict.fromkeys(subset, 1)):
                found.append(dimension)
                left = [slot for slot in left if slot not in subset]
        if trials == 0 or not _axes(left):
            break
    # What is left may need others to grow with it, as an index that must be no longer than its source does.
    for rest in (_axes(left), left, left + _axes(slots)):
        if _axes(left) and _varies(parent, sizes, dimension := dict.fromkeys(rest, 1)):
            return [*found, dimension]
    return found


def _subsets(slots: list[Slot]) -> Iterator[tuple[Slot, ...]]:
    """The sets of slots that could form a dimension, with at most one axis from each operand.

    Small sets come first and, among those, the ones whose axes are at the same position.
    """
    for count in range(1, min(len(slots), 5) + 1):
        subsets = [
            subset
            for subset in itertools.islice(itertools.combinations(slots, count), 2000)
            if (axes := _axes(subset)) and len({slot.operand for slot in axes}) == len(axes)
        ]
        yield from sorted(subsets, key=lambda subset: len({slot.position for slot in subset}))[: _SPLIT_TRIALS // 3]


def _unit_axes(parent: Parent, sizes: Sizes, slots: list[Slot]) -> list[Dimension]:
    """Finds dimensions among axes of length 1.

    Broadcasting would let each of them grow alone, so they are tried all together, or grouped by position.
    """
    if _varies(parent, sizes, whole := dict.fromkeys(slots, 1)) and len({s.operand for s in slots}) == len(slots):
        return [whole]
    columns = [{s: 1 for s in slots if s.position == axis} for axis in sorted({slot.position for slot in slots})]
    return [column for column in columns if _varies(parent, sizes, column)]


def _varies(parent: Parent, sizes: Sizes, dimension: Dimension) -> bool:
    """Whether the reference accepts the dimension at twice its size.

    Doubling keeps the size divisible by whatever divided it, and cannot pass by broadcasting as a size of 1 could.
    """
    return parent.resized(with_size(sizes, dimension, 2 * size_of(sizes, dimension))) is not None


def _axes(slots: Sequence[Slot]) -> list[Slot]:
    return [slot for slot in slots if slot.operand is not None]

"""Finds, by trial on the CPU reference, a small version of a case and which of its sizes must change together.

In a product of [M, K] and [K, N] matrices, for example, it finds three dimensions, of which K spans two axes.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from goldenstore.files.limits import MAX_DIMENSIONS
from goldenstore.recorders.edges.slots import Sizes, Slot
from goldenstore.recorders.edges.variants import Parent, Variant

SMALL_ELEMENTS = 1 << 13
_SHRINK_TRIALS = 120
_SPLIT_TRIALS = 150

Dimension = Mapping[Slot, int]
"""Slots that vary together, each with its size as a multiple of the dimension's. The first is an axis or a name."""


def with_size(sizes: Sizes, dimension: Dimension, size: int) -> Sizes:
    return {**sizes, **{slot: size * multiple for slot, multiple in dimension.items()}}


def size_of(sizes: Sizes, dimension: Dimension) -> int:
    slot, multiple = next(iter(dimension.items()))
    return sizes[slot] // multiple


def allowed_size(parent: Parent, dimension: Dimension, size: int) -> int:
    """The nearest size from `size` up that has the `min` and `multiple_of` of the dimension's names."""
    step = 1
    for slot, multiple in dimension.items():
        if limits := parent.slots.limits(slot):
            size = max(size, -(-limits.min // multiple))
            step = math.lcm(step, limits.multiple_of // math.gcd(limits.multiple_of, multiple))
    return -(-size // step) * step


def capped_size(parent: Parent, dimension: Dimension, size: int) -> int:
    """`size`, or the largest size below it that the `max` of the dimension's names allows."""
    for slot, multiple in dimension.items():
        if (limits := parent.slots.limits(slot)) and limits.max is not None:
            size = min(size, limits.max // limits.multiple_of * limits.multiple_of // multiple)
    return size


def with_allowed_size(parent: Parent, sizes: Sizes, dimension: Dimension, size: int) -> Sizes:
    """Like `with_size`, but rounded up to what the contract allows, and with room for the indices."""
    return parent.slots.fitted(with_size(sizes, dimension, allowed_size(parent, dimension, size)))


def nearby_sizes(parent: Parent, sizes: Sizes, dimension: Dimension) -> list[Sizes]:
    """Other sizes at which to try a dimension: twice its own and, since a name may have a `max`, some nearer ones.

    Doubling keeps the size divisible by whatever divided it, and cannot pass by broadcasting as a size of 1 could.
    """
    size = size_of(sizes, dimension)
    doubled = with_allowed_size(parent, sizes, dimension, 2 * size)
    if parent.slots.allow(doubled):
        return [doubled]
    has_name = any(isinstance(slot.operand, str) for slot in dimension)
    others = (size + 1, max(size // 2, 2), 2) + (1,) * (len(dimension) == 1) if has_name else ()
    options = (with_allowed_size(parent, sizes, dimension, other) for other in others)
    return [option for option in options if size_of(option, dimension) != size]


def label_of(parent: Parent, dimension: Dimension, sizes: Sizes) -> str:
    """Says how large a dimension is, by the first axis that has its size or else by its name."""
    slot = next(iter(dimension))
    for number, axis in parent.slots.axes_of(slot, exactly=True):
        return f"{parent.operands[number].name}.dim{axis}={sizes[slot]}"
    return f"dims.{slot.operand}={sizes[slot]}"


def shrunk(parent: Parent) -> Variant | None:
    """The parent at its own size if that is small, or else as near to small as its reference allows."""
    sizes, best, trials = parent.sizes, None, _SHRINK_TRIALS
    while parent.elements(sizes) > SMALL_ELEMENTS:
        current = parent.elements(sizes)
        options = {tuple(option.values()): option for option in map(parent.slots.fitted, _reductions(sizes))}.values()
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
        if size > 1:
            dimensions = _split(parent, sizes, slots)
        else:  # A named size of 1 is a dimension like any other, and is not there to be broadcast.
            named = [slot for slot in slots if isinstance(slot.operand, str)]
            unnamed = [slot for slot in slots if slot not in named]
            dimensions = _split(parent, sizes, named) + (_unit_axes(parent, sizes, unnamed) if unnamed else [])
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
        axes = [axis for slot in dimension for axis in parent.slots.axes_of(slot)]
        return min((len(parent.shape(number, sizes)) - axis for number, axis in axes), default=MAX_DIMENSIONS)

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
    """Whether the contract and the reference accept the dimension at another size."""
    return any(map(parent.resized, nearby_sizes(parent, sizes, dimension)))


def _axes(slots: Sequence[Slot]) -> list[Slot]:
    return [slot for slot in slots if slot.operand is not None]

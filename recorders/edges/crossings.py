"""Edge cases that vary a layout, a mode, the indices or the values at sizes which span several tiles.

A small case runs only the path that a kernel has for a single tile. A stride that is missing from the step between
tiles, or a flag that the path for long rows forgets, shows only when both things come together.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import torch

from goldenstore.recorders.edges.arguments import scalar_edges
from goldenstore.recorders.edges.cost import MOST_CALLS, cost_of
from goldenstore.recorders.edges.dimensions import Dimension, capped_size, label_of, size_of, with_allowed_size
from goldenstore.recorders.edges.index_patterns import index_edges
from goldenstore.recorders.edges.layouts import all_laid_out
from goldenstore.recorders.edges.overflow import overflows
from goldenstore.recorders.edges.values import floats_of, takes_specials, with_large_values, with_special
from goldenstore.recorders.edges.variants import Labelled, Outcome, Parent, Variant

_STEPS = (9, 19, 67, 131, 259)
_PAST_A_TILE = 1031
_MOST_ELEMENTS = 40_000
_MOST_INTERMEDIATE_ELEMENTS = 1 << 19
_MOST_OF_A_KIND = 3


def wide_edges(parent: Parent, base: Variant, outcome: Outcome, dimensions: Sequence[Dimension]) -> Iterator[Labelled]:
    """Yields a variant in which every dimension is fairly large, its crossings, and a NaN in more than 16 rows."""
    wide = _widened(parent, base, dimensions, _STEPS)
    if wide is not base and not overflows(parent, wide):
        yield "sizes=wide", wide
        yield from crossed(parent, "sizes=wide", wide, dimensions, ("transposed", "permuted"))
        for name, variant in itertools.islice(index_edges(parent, wide), _MOST_OF_A_KIND):
            yield f"sizes=wide,{name}", variant
        # Many large terms overflow a 16-bit sum, although their mean is in range.
        for first in floats_of(parent, wide)[:1]:
            if wide.tensors[first].dtype == torch.float16 and (large := with_large_values(parent, wide, outcome)):
                yield f"sizes=wide,{parent.operands[first].name}=large", large
    yield from itertools.islice(_long_together(parent, base, dimensions), _MOST_OF_A_KIND)
    medium, floats = _widened(parent, base, dimensions, _STEPS[:2]), floats_of(parent, base)
    if medium is not base and floats and takes_specials(parent, base, outcome):
        spoilt = with_special(parent, medium, floats[0], math.nan)
        yield from [(f"sizes=medium,{parent.operands[floats[0]].name}=nan", spoilt)] if spoilt else []


def _long_together(parent: Parent, base: Variant, dimensions: Sequence[Dimension]) -> Iterator[Labelled]:
    """Yields two long dimensions at once where no operand has both, such as a table's rows and the indices into it."""
    for pair in itertools.combinations(dimensions, 2):
        sizes = base.sizes
        for dimension in pair:
            sizes = with_allowed_size(parent, sizes, dimension, _PAST_A_TILE)
        variant = parent.resized(sizes) if parent.elements(sizes) <= _MOST_ELEMENTS else None
        if variant and _is_cheap(parent, variant) and not overflows(parent, variant):
            yield ",".join(label_of(parent, dimension, sizes) for dimension in pair), variant


def crossed(
    parent: Parent, label: str, large: Variant, dimensions: Sequence[Dimension], layouts: Sequence[str]
) -> Iterator[Labelled]:
    """Yields a large variant in each of these layouts, and in other modes. `label` says what its sizes are."""
    for layout in layouts:
        if moved := all_laid_out(parent, large, layout):
            yield f"{label},{parent.name(list(moved))}={layout}", large.with_tensors(moved)
    if outcome := parent.outcome(large):
        modes = scalar_edges(parent, large, outcome, dimensions, modes_only=True)
        yield from ((f"{label},{name}", variant) for name, variant in itertools.islice(modes, _MOST_OF_A_KIND))


def _widened(parent: Parent, base: Variant, dimensions: Sequence[Dimension], steps: Sequence[int]) -> Variant:
    """Grows the dimensions in turn, a step at a time, for as long as the reference accepts them and stays cheap."""
    wide = base
    for step, dimension in itertools.product(steps, dimensions):
        size = capped_size(parent, dimension, step)
        sizes = with_allowed_size(parent, wide.sizes, dimension, size)
        if size > size_of(wide.sizes, dimension) and parent.elements(sizes) <= _MOST_ELEMENTS:
            variant = parent.resized(sizes)
            if variant and _is_cheap(parent, variant):
                wide = variant
    return wide


def _is_cheap(parent: Parent, variant: Variant) -> bool:
    cost = cost_of(parent, variant)
    return cost is not None and cost.peak <= _MOST_INTERMEDIATE_ELEMENTS and cost.calls <= MOST_CALLS

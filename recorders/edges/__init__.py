"""Derives edge cases from a case: other sizes, memory layouts and extreme values.

The original case is the parent, and each derived one is a variant. Nothing here knows any operator. A variant is valid
if it keeps to the parent's contract and the CPU reference accepts it, so unstated constraints are found by trial.
"""

import itertools
from collections.abc import Iterator

from goldenstore.model.edge_families import is_skipped
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.crashes import CrashGuard
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.edges.arguments import dtype_edges, scalar_edges, unit_upstream_edges
from goldenstore.recorders.edges.axes import axis_edges, axis_list_edges
from goldenstore.recorders.edges.crossings import wide_edges
from goldenstore.recorders.edges.dimensions import free_dimensions, shrunk
from goldenstore.recorders.edges.index_patterns import index_edges
from goldenstore.recorders.edges.integers import integer_edges, plain_integers
from goldenstore.recorders.edges.layouts import layout_edges
from goldenstore.recorders.edges.long_axes import long_edges
from goldenstore.recorders.edges.omissions import omission_edges
from goldenstore.recorders.edges.overflow import headroom_of
from goldenstore.recorders.edges.rows import confident_edges, masked_edges
from goldenstore.recorders.edges.sizes import grown_edges, size_edges
from goldenstore.recorders.edges.ties import tie_edges
from goldenstore.recorders.edges.values import value_edges
from goldenstore.recorders.edges.variants import Parent

_LARGEST_BASE = 1 << 20


def derive(draft: Draft, seed: int, guard: CrashGuard | None = None) -> Iterator[Draft | Result]:
    """Yields up to about a hundred variants of a case, each with an id that says what was varied.

    After them comes a skipped result for each trial that crashed the reference. `seed` decides the variants' data, and
    `guard` leaves out the trials that crashed earlier workers.
    """
    parent = Parent(draft, seed, guard)
    yield from _accepted_variants(parent)
    yield from parent.crashes


def _accepted_variants(parent: Parent) -> Iterator[Draft]:
    base = shrunk(parent) if parent.free else None
    if not base:
        parent.keep_orders()
        base = shrunk(parent) if parent.orders else None
    outcome = parent.outcome(base) if base and parent.elements(base.sizes) <= _LARGEST_BASE else None
    if not base or not outcome:
        return
    parent.headroom = headroom_of(parent, base, outcome)
    plain = plain_integers(parent, base, outcome)
    for number in plain:
        parent.indices.pop(number, None)
    base = parent.resized(base.sizes) or base
    dimensions = free_dimensions(parent, base.sizes)
    skip, labels = parent.slots.contract.skip, set()
    variants = [
        size_edges(parent, base, dimensions),
        long_edges(parent, base, outcome, dimensions) if "long" not in skip else (),
        layout_edges(parent, base, outcome.written | parent.overwritten),
        value_edges(parent, base, outcome),
        confident_edges(parent, base),
        integer_edges(parent, base, plain),
        index_edges(parent, base),
        scalar_edges(parent, base, outcome, dimensions),
        axis_edges(parent, base) if parent.is_stock else (),
        axis_list_edges(parent, base) if parent.is_stock else (),
    ]
    # A model of a device's operator is written in torch, which broadcasts, promotes, masks and breaks ties where the
    # device's operator may not. That it accepts such a call therefore proves nothing.
    if not parent.is_modelled:
        variants += [
            grown_edges(parent, base, outcome),
            dtype_edges(parent, base),
            masked_edges(parent, base),
            tie_edges(parent, base),
            wide_edges(parent, base, outcome, dimensions) if "sizes" not in skip else (),
            unit_upstream_edges(parent, base),
        ]
    for label, variant in itertools.chain(*variants):
        is_wanted = label not in labels and not is_skipped(label, skip)
        if is_wanted and parent.keeps_ranges(variant) and parent.outcome(variant):
            labels.add(label)
            yield parent.draft(label, variant)
    if not parent.is_modelled:
        yield from (draft for label, draft in omission_edges(parent, base, outcome) if not is_skipped(label, skip))

"""Edge cases in which values are equal: rivals for a maximum, equal operands, and halves that must be rounded."""

from collections.abc import Iterator

import torch

from goldenstore.recorders.edges.operands import widened
from goldenstore.recorders.edges.soundness import adds_no_nan, is_decidable, lies_on_a_kink
from goldenstore.recorders.edges.values import floats_of
from goldenstore.recorders.edges.variants import Labelled, Parent, Variant


def tie_edges(parent: Parent, base: Variant) -> Iterator[Labelled]:
    """Yields a variant whose data is 0.5, 1 or 1.5, with the parent's signs."""
    floats = [
        number
        for number in floats_of(parent, base)
        if not (parent.operands[number].patterned or base.tensors[number].is_complex() or number in parent.slots.ranges)
    ]
    if not floats:
        return
    alike = [number for number in floats if base.tensors[number].shape == base.tensors[floats[0]].shape]
    tied = {}
    for number in alike:
        data = widened(base.tensors[number])
        halves = torch.as_tensor(parent.generator(number).integers(1, 4, tuple(data.shape))).double() / 2
        tied[number] = parent.operands[number].narrowed(halves.copysign(data))
    variant = base.with_tensors(tied)
    if adds_no_nan(parent, base, variant) and is_decidable(parent, variant) and not lies_on_a_kink(parent, variant):
        yield f"{parent.name(alike)}=ties", variant

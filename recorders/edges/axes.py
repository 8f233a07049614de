"""Edge cases with another number of axes, in the operands or in a reduction, which torch's own operators take."""

from collections.abc import Iterator

import torch

from goldenstore.model.arguments import Items
from goldenstore.recorders.edges.soundness import is_decidable
from goldenstore.recorders.edges.variants import Labelled, Parent, Variant

_MOST_AXES = 5


def axis_edges(parent: Parent, base: Variant) -> Iterator[Labelled]:
    """Yields variants with an axis added in front, with the first one removed, and with none.

    The operands that have the most axes change together. The last of them also changes alone, and is then broadcast. A
    shape that uses a name has a fixed number of axes, and indices would refer to other axes, so such calls get none.
    """
    if parent.slots.contract.shapes or parent.indices or any(x.view.format is not None for x in parent.operands):
        return
    most = max(base.tensors[number].ndim for number in parent.free)
    widest = [number for number in parent.free if base.tensors[number].ndim == most]
    if most == 0 or not all(base.tensors[number].numel() for number in widest):
        return
    edits = {"more-axes": _stacked} if most < _MOST_AXES else {}
    edits |= {"fewer-axes": lambda tensor: tensor[0].clone()} if most > 1 else {}
    edits |= {"no-axes": lambda tensor: tensor.reshape(-1)[0].clone()}
    for name, edit in edits.items():
        for chosen in [widest, *([widest[-1:]] if len(widest) > 1 and name != "more-axes" else [])]:
            variant = parent.completed(base.with_tensors({number: edit(base.tensors[number]) for number in chosen}))
            if variant and is_decidable(parent, variant):
                yield f"{parent.name(chosen)}={name}", variant


def axis_list_edges(parent: Parent, base: Variant) -> Iterator[Labelled]:
    """Yields a reduction over two axes, and over an empty tuple of them, which torch takes to mean all.

    An integer argument is taken for an axis that may be a list if the operator accepts the empty tuple in its place.
    """
    axes = [
        position for position, (own, _) in parent.slots.scalars.items() if type(own) is int and abs(own) < _MOST_AXES
    ]
    for position in axes[:1]:
        for name, listed in (("empty-list", ()), ("first-and-last", (0, -1))):
            variant = parent.completed(base._replace(scalars={position: Items(listed, "tuple")}))
            if not variant or not is_decidable(parent, variant):
                return
            yield f"axes={name}", variant


def _stacked(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor, and behind it a copy with its first axis rotated, so that the two samples differ."""
    return torch.stack([tensor, torch.cat([tensor[1:], tensor[:1]])])

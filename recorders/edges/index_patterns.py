"""Edge cases of structure in index tensors: padding, runs of consecutive indices, repeats, and very uneven lengths."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch

from goldenstore.execution.tensors import same_bits
from goldenstore.recorders.drafting.valid_indices import SUMMING, divided_at
from goldenstore.recorders.edges.soundness import adds_no_nan, is_decidable
from goldenstore.recorders.edges.variants import SINGLED_OUT, Labelled, Outcome, Parent, Variant

_TORCHS_IGNORE_INDEX = -100


def index_edges(parent: Parent, base: Variant) -> Iterator[Labelled]:
    for number in [number for number in parent.indices if base.tensors[number].numel() > 1][:SINGLED_OUT]:
        own, rule = base.tensors[number], parent.slots.rules.get(number)
        if rule and rule.kind in (*SUMMING, "bounded"):
            edits = _uneven(parent, base, number)
        elif rule or _may_be_in_any_order(parent, base, number):
            edits = itertools.chain(*(edit(parent, base, number) for edit in (_padded, _runs, _repeated)))
        else:
            continue
        for name, values in edits:
            variant = base.with_tensors({number: values.to(own.dtype)})
            is_new = not torch.equal(variant.tensors[number], own)
            if is_new and adds_no_nan(parent, base, variant) and is_decidable(parent, variant):
                yield f"{parent.operands[number].name}={name}", variant


def _may_be_in_any_order(parent: Parent, base: Variant, number: int) -> bool:
    """Whether integers without a rule look like plain indices, and not like lengths, running totals or sorted ids."""
    values = base.tensors[number]
    axes = {size for other in parent.free if other != number for size in base.tensors[other].shape}
    if values.ndim == 1 and len(values) not in axes and int(values.sum()) in axes:
        return False
    if not parent.operands[number].ascending:
        return True
    return bool((values.diff() == 1).all()) or (bool((values.diff() > 0).all()) and int(values.max()) not in axes)


def _uneven(parent: Parent, base: Variant, number: int) -> Iterator[tuple[str, torch.Tensor]]:
    """Yields lengths of which one is as long as it can be, and the rest as short: idle experts, say."""
    rule, shape = parent.slots.rules[number], tuple(base.tensors[number].shape)
    bound = parent.slots.bound(number, base.sizes)
    if rule.kind == "bounded":
        values = torch.full(shape, rule.least)
        values.view(-1)[values.numel() // 2] = bound
        yield "uneven", values
        return
    parts = shape[-1] - (rule.kind == "offsets")
    if parts > 1:
        cuts = np.where(np.arange(parts - 1) < parts // 2, 0, bound - parts * rule.least)
        yield "uneven", torch.from_numpy(divided_at(rule, shape, bound, np.tile(cuts, (*shape[:-1], 1))))


def _runs(parent: Parent, base: Variant, number: int) -> Iterator[tuple[str, torch.Tensor]]:
    """Yields a run of consecutive indices, and one that is consecutive at its ends but not in the middle.

    Without a rule, they stay between the operand's own least and greatest value.
    """
    own, rule = base.tensors[number], parent.slots.rules.get(number)
    count, greatest = own.numel(), int(own.max())
    low = rule.least if rule else int(torch.where(own < 0, greatest, own).min())
    high = parent.slots.bound(number, base.sizes) - 1 if rule else greatest
    if count < 3 or low < 0 or high - low + 1 < count:
        return
    run, middle = torch.arange(low, low + count), count // 2
    yield "consecutive", run.view(own.shape).clone()
    if high >= low + count:
        run[middle] = high
    elif count > 3:
        run[[middle - 1, middle]] = run[[middle, middle - 1]]
    else:
        return
    yield "nearly-consecutive", run.view(own.shape)


def _padded(parent: Parent, base: Variant, number: int) -> Iterator[tuple[str, torch.Tensor]]:
    """Yields the indices with a marker in some places, if the contract or the reference has one."""
    if rule := parent.slots.rules.get(number):
        marker = rule.padding
    else:
        stated = [value for value, _ in parent.slots.scalars.values() if type(value) is int and value < -8]
        markers = [*stated, -1, *[_TORCHS_IGNORE_INDEX] * parent.is_stock]
        marker = next((value for value in markers if _is_marker(parent, base, number, value)), None)
    if marker is not None:
        yield "padding", _marked(base.tensors[number], marker)
        if not parent.is_modelled:
            yield "all-padding", torch.full_like(base.tensors[number], marker)


def _repeated(parent: Parent, base: Variant, number: int) -> Iterator[tuple[str, torch.Tensor]]:
    """Yields the last valid index in all places but one, which holds the first, if indices may repeat at all."""
    own, rule = base.tensors[number], parent.slots.rules.get(number)
    may_repeat = rule.kind == "indices" if rule else parent.is_stock and parent.indices[number].repeat_along_every_axis
    if may_repeat:
        values = torch.full(own.shape, parent.slots.bound(number, base.sizes) - 1 if rule else int(own.max()))
        values.view(-1)[values.numel() // 2] = rule.least if rule else int(own.min())
        yield "repeated", parent.operands[number].narrowed(values)


def _marked(indices: torch.Tensor, marker: int) -> torch.Tensor:
    """A copy with the marker in the last place and in every third before it, but never in the first."""
    marked = indices.clone(memory_format=torch.contiguous_format)
    marked.view(-1)[torch.arange(marked.numel() - 1, 0, -3)] = marker
    return marked


def _is_marker(parent: Parent, base: Variant, number: int, marker: int) -> bool:
    """Whether the reference takes a negative value to mean "unused".

    A reference in Python accepts -1 by accident, as the last row, and a kernel owes nothing for that. So the value must
    act neither as an index from the end, nor as 0, nor as an ordinary number.
    """
    if marker < torch.iinfo(base.tensors[number].dtype).min + 1:
        return False
    shapes = [base.tensors[other].shape for other in parent.free if other != number]
    # An index may count through several axes, as a slot counts through the blocks of a cache.
    spans = {
        math.prod(shape[start:end])
        for shape in shapes
        for start, end in itertools.combinations(range(len(shape) + 1), 2)
    }

    def outcome(value: int) -> Outcome | None:
        return parent.outcome(base.with_tensors({number: _marked(base.tensors[number], value)}))

    def wraps(value: int, seen: Outcome) -> bool:
        return any(_same(seen, outcome(span + value)) for span in sorted(spans) if span + value >= 0)

    marked = outcome(marker)
    if marked is None or _same(marked, outcome(0)) or wraps(marker, marked):
        return False
    below = outcome(marker - 1)
    return below is None or _same(below, marked) or wraps(marker - 1, below)


def _same(first: Outcome, second: Outcome | None) -> bool:
    return (
        second is not None
        and len(first.outputs) == len(second.outputs)
        and all(map(same_bits, first.outputs, second.outputs))
    )

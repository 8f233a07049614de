"""Edge cases that keep the inputs' shapes and change the rest of the call: scalar arguments and dtypes.

They catch a kernel that ignores an argument, or that leaves one out of the key under which it caches a launch.
"""

import itertools
from collections.abc import Iterator, Sequence

import torch

from goldenstore.execution.tensors import dtype_name
from goldenstore.recorders.edges.dimensions import Dimension
from goldenstore.recorders.edges.operands import widened
from goldenstore.recorders.edges.soundness import adds_no_nan, is_decidable
from goldenstore.recorders.edges.variants import Labelled, Outcome, Parent, Variant

_MOST_SCALARS = 6
_HALVES = (torch.float16, torch.bfloat16)


def scalar_edges(
    parent: Parent, base: Variant, outcome: Outcome, dimensions: Sequence[Dimension]
) -> Iterator[Labelled]:
    """Yields one other value for each number and flag of the call, if one makes a clear difference to the results."""
    sizes = {slot for dimension in dimensions for slot in dimension}

    def variants() -> Iterator[Labelled]:
        for position, (own, slot) in parent.slots.scalars.items():
            # The integers and flags of a device's operator choose among modes, which a suite should state itself.
            if slot in sizes or (parent.is_modelled and not isinstance(own, float)):
                continue
            for value in _other_values(own):
                variant = parent.completed(base._replace(scalars={position: value}))
                tried = parent.outcome(variant) if variant else None
                if variant and tried and _differ(outcome, tried) and _is_sound(parent, base, variant):
                    yield f"{position}={str(value).lower()}", variant
                    break

    return itertools.islice(variants(), _MOST_SCALARS)


def _other_values(own: bool | int | float) -> tuple[bool | int | float, ...]:
    """Values that are likely to be valid where `own` is: they have its sign, and the smaller comes first."""
    if isinstance(own, bool):
        return (not own,)
    if isinstance(own, int):
        return (own - 1,) if own < 0 else (own + 1,) if own <= 1 else (own - 1, own + 1)
    return (own / 4, own * 4, 0.25) if 0 <= own < 1e-3 else (own / 4, own * 4)


def _differ(first: Outcome, second: Outcome) -> bool:
    if first.written != second.written or len(first.outputs) != len(second.outputs):
        return False  # The argument makes another kind of call of it, as `inplace=True` does.
    for one, other in zip(first.outputs, second.outputs, strict=True):
        if one.shape != other.shape:
            return True
        one, other = widened(one).nan_to_num(0, 0, 0), widened(other).nan_to_num(0, 0, 0)
        if one.numel() and (one - other).abs().max() > 0.01 * one.abs().max():
            return True
    return False


def dtype_edges(parent: Parent, base: Variant) -> Iterator[Labelled]:
    """Yields the mixes of 16 and 32 bits that the reference takes, such as float32 weights for bfloat16 data."""
    floats = [
        n for n in parent.free if parent.operands[n].floating and base.tensors[n].dtype in (*_HALVES, torch.float32)
    ]
    if len(floats) < 2:
        return
    first, *rest = floats
    half = next((base.tensors[n].dtype for n in floats if base.tensors[n].dtype in _HALVES), torch.float16)
    for chosen in [rest, [first], *([[rest[-1]]] if len(rest) > 1 else [])]:
        dtype = torch.float32 if base.tensors[chosen[0]].dtype in _HALVES else half
        variant = parent.completed(base.with_tensors({number: base.tensors[number].to(dtype) for number in chosen}))
        if variant and _is_sound(parent, base, variant):
            yield f"{parent.name(chosen)}={dtype_name(dtype)}", variant


def _is_sound(parent: Parent, base: Variant, variant: Variant) -> bool:
    return adds_no_nan(parent, base, variant) and is_decidable(parent, variant)

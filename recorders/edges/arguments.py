"""Edge cases that keep the inputs' shapes and change the rest of the call: scalar arguments and dtypes.

They catch a kernel that ignores an argument, or that leaves one out of the key under which it caches a launch.
"""

import itertools
from collections.abc import Iterator, Sequence

import torch

from goldenstore.execution.tensors import dtype_name
from goldenstore.recorders.edges.dimensions import Dimension
from goldenstore.recorders.edges.operands import widened
from goldenstore.recorders.edges.slots import Scalar
from goldenstore.recorders.edges.soundness import adds_no_nan, is_decidable
from goldenstore.recorders.edges.values import floats_of
from goldenstore.recorders.edges.variants import SINGLED_OUT, Labelled, Outcome, Parent, Variant

_MOST_SCALARS = 12
_HALVES = (torch.float16, torch.bfloat16)
_MODES = (("mean", "sum", "none", "batchmean"), ("none", "tanh"), ("floor", "trunc"))
"""The words that torch's operators, and those written after them, use for a reduction, a GELU and a division."""
_EPSILON = 1e-3
"""A positive number below this is taken for an epsilon, for which 0 and 1 have no special meaning."""


def scalar_edges(
    parent: Parent, base: Variant, outcome: Outcome, dimensions: Sequence[Dimension], modes_only: bool = False
) -> Iterator[Labelled]:
    """Yields other values of the call's numbers, flags and words, where they make a clear difference to the results.

    The number of variants is limited, so each argument gets its first before any gets its second. With `modes_only`,
    floating numbers are left alone.
    """
    sizes = {slot for dimension in dimensions for slot in dimension}

    def variants(position: str, own: Scalar) -> Iterator[Labelled]:
        for alternatives in _other_values(parent, base, own):
            for value in alternatives:
                variant = parent.completed(base._replace(scalars={position: value})) if value != own else None
                tried = parent.outcome(variant) if variant else None
                if variant and tried and _shows(parent, outcome, tried, value) and _is_sound(parent, base, variant):
                    label = f"{position}={str(value).lower()}"
                    yield label, variant
                    if isinstance(value, float | int) and value == 0:
                        yield from ((f"{label},{name}", nan) for name, nan in _ignored_nans(parent, base, variant))
                    break

    # The integers, flags and words of a device's operator choose among modes, which a suite should state itself.
    streams = [
        variants(position, own)
        for position, (own, slot) in parent.slots.scalars.items()
        if slot not in sizes and not (modes_only if isinstance(own, float) else parent.is_modelled)
    ]
    in_turn = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*streams)))
    return itertools.islice(in_turn, _MOST_SCALARS)


def _other_values(parent: Parent, base: Variant, own: Scalar) -> list[Sequence[Scalar]]:
    """Lists of values to try in the place of `own`. Each list gives one case, with the first of them that is of use.

    A user's reference may take more than the kernel does, so only torch's own operators get a value of the other sign.
    """
    if isinstance(own, str):
        return [[word] for word in dict.fromkeys(word for words in _MODES if own in words for word in words)]
    if isinstance(own, bool):
        return [[not own]]
    if isinstance(own, float):
        scaled: list[Scalar] = [own / 4, own * 4, *([0.25] if 0 <= own < _EPSILON else [])]
        if parent.is_modelled or 0 < own < _EPSILON:
            return [scaled]
        # Kernels take short cuts for a weight of 0 or 1. Where the number is above 1 it may be a divisor or a cap.
        ends = [1.0, 0.0, -own] if parent.is_stock else [1.0, 0.0] if 0 <= own <= 1 else [1.0] if own > 0 else []
        return [scaled, *([value] for value in ends if value not in scaled)]
    if own < -8:  # This is a marker such as `ignore_index`, which a caller may also set to a valid index.
        return [[int(base.tensors[n].reshape(-1)[0]) for n in parent.indices if base.tensors[n].numel()]]
    near = [own - 1] if own < 0 else [own + 1] if own <= 1 else [own - 1, own + 1]
    # An axis has a path of its own if it is the first, the last or in between, and may be counted from the end.
    return [near, *([value] for value in (0, 1, -1, -2) if parent.is_stock and value not in near)]


def _ignored_nans(parent: Parent, base: Variant, zeroed: Variant) -> Iterator[Labelled]:
    """Yields a NaN in the operand that a weight of 0 has taken out of the result, as `beta=0` does to a bias."""
    for number in floats_of(parent, base)[:SINGLED_OUT]:
        spoilt = {number: torch.full_like(base.tensors[number], torch.nan)}
        if _is_sound(parent, base, zeroed.with_tensors(spoilt)) and not _is_sound(
            parent, base, base.with_tensors(spoilt)
        ):
            yield f"{parent.operands[number].name}=nan", zeroed.with_tensors(spoilt)


def _shows(parent: Parent, first: Outcome, second: Outcome, value: Scalar) -> bool:
    """Whether another value gives a call of the same kind, with clearly other results."""
    if first.written != second.written or len(first.outputs) != len(second.outputs):
        return False  # The argument makes another kind of call of it, as `inplace=True` does.
    if parent.is_stock and type(value) is int and value == -1:
        return True  # It may be the same axis as before, but a kernel has to work that out.
    pairs = zip([*first.outputs, *first.gradients], [*second.outputs, *second.gradients], strict=False)
    for one, other in pairs:
        if one.shape != other.shape:
            return True
        one, other = widened(one).nan_to_num(0, 0, 0), widened(other).nan_to_num(0, 0, 0)
        if one.numel() and (one - other).abs().max() > 0.01 * one.abs().max():
            return True
    return False


def unit_upstream_edges(parent: Parent, base: Variant) -> Iterator[Labelled]:
    """Yields a loss whose gradient is 1, as `loss.backward()` passes. A fused loss then skips its multiplication."""
    ones = {n: torch.ones_like(base.tensors[n]) for n in parent.upstream if base.tensors[n].ndim == 0}
    if ones:
        yield f"{parent.name(list(ones))}=unit", base.with_tensors(ones)


def dtype_edges(parent: Parent, base: Variant) -> Iterator[Labelled]:
    """Yields the mixes of 16 and 32 bits that the reference takes, such as float32 weights for bfloat16 data.

    torch's own operators also get indices of the other width.
    """
    for number in list(parent.indices)[:1] if parent.is_stock else ():
        width = torch.int32 if base.tensors[number].dtype == torch.int64 else torch.int64
        if variant := parent.completed(base.with_tensors({number: base.tensors[number].to(width)})):
            yield f"{parent.name([number])}={dtype_name(width)}", variant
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

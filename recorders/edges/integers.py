"""Edge cases with large integers, which catch a kernel that converts integers to floating point and back."""

from collections.abc import Iterator, Sequence

import torch

from goldenstore.recorders.edges.variants import Labelled, Outcome, Parent, Variant

# Above 2^11, 2^24 and 2^53, float16, float32 and float64 can no longer represent every integer.
_POWERS = {torch.int16: (11,), torch.int32: (24,), torch.int64: (24, 53)}
_SPREAD = 64


def plain_integers(parent: Parent, base: Variant, outcome: Outcome) -> list[int]:
    """The integer operands that hold ordinary numbers, and not indices or counts.

    Each is tried with large values. The reference rejects those as indices, and as counts they enlarge its result.
    """
    if any(parent.operands[number].floating for number in parent.free):
        return []  # A length beside floating data may be clipped by the reference, and yet be invalid.
    beyond = 2 * max(parent.elements(base.sizes), *base.sizes.values(), 500)
    plain = []
    for number in parent.free:
        tensor = base.tensors[number]
        if tensor.dtype in _POWERS and not parent.operands[number].dirty and number not in parent.slots.rules:
            if tensor.numel() * beyond > 1 << 24:  # As counts, these would take too much memory to try.
                changed = tensor.clone()
                changed.view(-1)[-1] += min(beyond, torch.iinfo(tensor.dtype).max // 2)
            else:
                changed = tensor + min(beyond, torch.iinfo(tensor.dtype).max // 2)
            tried = parent.outcome(base.with_tensors({number: changed}))
            if tried and all(
                new.numel() <= 2 * old.numel() for new, old in zip(tried.outputs, outcome.outputs, strict=False)
            ):
                plain.append(number)
    return plain


def integer_edges(parent: Parent, base: Variant, plain: Sequence[int]) -> Iterator[Labelled]:
    for power in (11, 24, 53):
        able = [n for n in plain if power in _POWERS[base.tensors[n].dtype] and base.tensors[n].numel()]
        for chosen in ([able] if len(able) > 1 else []) + [[number] for number in able[:2]]:
            variant = base.with_tensors({number: _beyond(parent, base, number, power) for number in chosen})
            if not _overflows(parent, variant):
                yield f"{parent.name(chosen)}=beyond-2^{power}", variant
    # torch's own operators take int64 too, and a kernel that was written for narrower integers may cut it short.
    narrow = [number for number in plain if base.tensors[number].dtype != torch.int64 and base.tensors[number].numel()]
    if narrow and parent.is_stock:
        wide = parent.completed(base.with_tensors({n: _beyond(parent, base, n, 53, torch.int64) for n in narrow}))
        if wide and not _overflows(parent, wide):
            yield f"{parent.name(narrow)}=int64,beyond-2^53", wide
    for number in [number for number in plain if base.tensors[number].numel()][:1]:
        for name, values in _extremes(base.tensors[number]):
            variant = base.with_tensors({number: parent.operands[number].narrowed(values)})
            if not parent.is_modelled and not _overflows(parent, variant):
                yield f"{parent.operands[number].name}={name}", variant


def _extremes(tensor: torch.Tensor) -> Iterator[tuple[str, torch.Tensor]]:
    """Yields values that collide with what a kernel pads a block with: 0, or the largest value of the dtype."""
    is_signed, largest = bool((tensor < 0).any()), torch.iinfo(tensor.dtype).max
    if is_signed:
        yield "negative", -tensor.abs() - 1
    limits = tensor.clone(memory_format=torch.contiguous_format)
    limits.view(-1)[::3] = largest
    if is_signed:
        limits.view(-1)[1::3] = -largest
    yield "limits", limits


def _beyond(parent: Parent, base: Variant, number: int, power: int, dtype: torch.dtype | None = None) -> torch.Tensor:
    """Values just above 2^power in magnitude, with the signs of the parent's.

    They lie close together, so that rounding them also spoils comparisons and sorting.
    """
    tensor = base.tensors[number]
    large = torch.as_tensor(2**power + parent.generator(number).integers(1, _SPREAD, tuple(tensor.shape)))
    return parent.operands[number].narrowed(torch.where(tensor < 0, -large, large), dtype)


def _overflows(parent: Parent, variant: Variant) -> bool:
    """Whether an integer result overflows. Such a variant is dropped, since some devices wrap and others saturate."""
    own = parent.outcome(variant)
    as_floats = {n: tensor.double() for n, tensor in enumerate(variant.tensors) if tensor.dtype in _POWERS}
    true = parent.outcome(variant.with_tensors(as_floats))
    return (
        own is not None
        and true is not None
        and any(
            result.dtype in _POWERS and _wrapped(result, wide)
            for result, wide in zip(own.outputs, true.outputs, strict=False)
        )
    )


def _wrapped(result: torch.Tensor, wide: torch.Tensor) -> bool:
    # float64 cannot tell the largest int64 from its neighbours, so there only the sign shows that a sum has wrapped.
    largest = float(torch.iinfo(result.dtype).max)
    flipped = result.shape == wide.shape and bool(((wide.abs() >= largest) & (wide.sign() != result.sign())).any())
    return flipped or bool((wide.abs() > largest).any())

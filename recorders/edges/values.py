"""Edge cases of floating value: NaN, infinities, zeros, and very small and very large magnitudes."""

import math
from collections.abc import Callable, Iterator, Sequence

import torch

from goldenstore.recorders.edges.operands import real_parts, widened
from goldenstore.recorders.edges.soundness import (
    adds_no_nan,
    best_outcome,
    floating_results,
    influenced,
    is_decidable,
    lies_on_a_kink,
    nans,
    stays_in_range,
)
from goldenstore.recorders.edges.variants import SINGLED_OUT, Labelled, Outcome, Parent, Variant

_LARGE_PEAKS = (1000, 300, 100, 20)  # At 1000, `exp` overflows even in float64, and a square does in float16.
_GOLDEN_RATIO = 0.6180339887

Edit = Callable[[torch.Tensor, torch.finfo], torch.Tensor]


def floats_of(parent: Parent, variant: Variant) -> list[int]:
    """The operands that hold floating data which can be changed."""
    return [number for number in parent.free if parent.operands[number].floating and variant.tensors[number].numel()]


def takes_specials(parent: Parent, base: Variant, outcome: Outcome) -> bool:
    """Whether NaN and infinity may be tried.

    They have no defined integer value, so every integer result must be a boolean or an index, and none a cast.
    """
    is_exact = all(result.dtype in (torch.bool, torch.int64) for result in _integer_results(outcome))
    return is_exact and not _casts(parent, base, outcome)


def _integer_results(outcome: Outcome) -> list[torch.Tensor]:
    return [result for result in outcome.outputs if not (result.is_floating_point() or result.is_complex())]


def _casts(parent: Parent, base: Variant, outcome: Outcome) -> bool:
    return any(_is_cast(base.tensors[floats_of(parent, base)[0]], result) for result in _integer_results(outcome))


def value_edges(parent: Parent, base: Variant, outcome: Outcome) -> Iterator[Labelled]:
    floats = floats_of(parent, base)
    if not floats:
        return
    if takes_specials(parent, base, outcome):
        for number in floats[:SINGLED_OUT]:
            for special in (math.nan, math.inf, -math.inf):
                if variant := with_special(parent, base, number, special):
                    yield f"{parent.operands[number].name}={special}", variant
        # With no finite value in a row, a kernel returns whatever it started its maximum with, or padded the row with.
        first = base.tensors[floats[0]]
        if first.ndim and not parent.is_modelled and not is_elementwise(parent, base, floats[0]):
            last_row = torch.arange(first.numel() - first.shape[-1], first.numel())
            if variant := with_special(parent, base, floats[0], -math.inf, last_row):
                yield f"{parent.operands[floats[0]].name}=inf-row", variant
    # Scaling a mask of infinities would only turn it into something else.
    floats = [number for number in floats if widened(base.tensors[number]).isfinite().all()]
    if floats:
        yield from _zeros(parent, base, floats)
        yield from _magnitudes(parent, base, floats, _casts(parent, base, outcome))


def with_special(
    parent: Parent, base: Variant, number: int, special: float, places: torch.Tensor | None = None
) -> Variant | None:
    """A variant with NaN or an infinity in some elements of an operand, or None if none has one right answer.

    Part of the result is kept finite where possible, so that a kernel which spreads the value too far is caught.
    `places` gives the row-major positions of the elements, if they are not to be drawn.
    """
    operand, count = parent.operands[number], base.tensors[number].numel()
    if math.isinf(special) and not widened(torch.tensor(special).to(operand.dtype)).isinf():
        return None
    order = torch.from_numpy(parent.generator(number).permutation(count)) if places is None else places
    amounts = sorted({math.ceil(count / 4), min(count, 3), 1}, reverse=True) if places is None else [len(places)]
    before = best_outcome(parent, base)
    for amount in amounts:
        data = widened(base.tensors[number])
        data.view(-1)[order[:amount]] = special
        variant = base.with_tensors({number: operand.narrowed(data)})
        after = best_outcome(parent, variant)
        if not after or not before:
            continue
        results = floating_results(after)
        if amount > 1 and places is None and results and results[0].isfinite().sum() * 4 < results[0].numel():
            continue
        if math.isinf(special):
            # Whether an infinity gives NaN depends on the formula: silu(-inf) is NaN when computed as x * sigmoid(x),
            # and 0 otherwise. A variant that adds NaNs is therefore dropped.
            sound = nans(results) <= nans(floating_results(before))
        else:
            # Where the reference itself lets a NaN through a weight of zero, a kernel that skips the term is right too.
            reached = influenced(parent, base, number, order[:amount])
            sound = (
                reached is None
                or operand.ascending
                or all(
                    result.shape != depends.shape or not (result.isnan() & ~depends).any()
                    for result, depends in zip(results, reached, strict=False)
                )
            )
        if sound and is_decidable(parent, variant):
            return variant
    return None


def _zeros(parent: Parent, base: Variant, floats: Sequence[int]) -> Iterator[Labelled]:
    """Yields variants with +0 and -0 in every pairing, and one with a row of zeros, whose norm cannot be divided by."""

    def sprinkled(number: int, position: int) -> torch.Tensor:
        data = widened(base.tensors[number])
        turn = torch.arange(data.numel()).view(data.shape) // 3**position % 3
        return parent.operands[number].narrowed(torch.where(turn == 2, data, torch.where(turn == 0, -0.0, 0.0)))

    def has_one_answer(variant: Variant) -> bool:
        # Where the user's own formula gives 0 / 0, a kernel that guards its division is right too.
        is_defined = parent.is_stock or parent.is_modelled or adds_no_nan(parent, base, variant)
        return is_defined and is_decidable(parent, variant) and not lies_on_a_kink(parent, variant)

    for chosen in (floats[:2], floats[:1]):
        variant = base.with_tensors({number: sprinkled(number, position) for position, number in enumerate(chosen)})
        if has_one_answer(variant):
            yield f"{parent.name(chosen)}=signed-zeros", variant
            break
    data = widened(base.tensors[floats[0]])
    if data.ndim > 1 and data.numel() > data.shape[-1]:
        data.view(-1, data.shape[-1])[-1] = 0
        variant = base.with_tensors({floats[0]: parent.operands[floats[0]].narrowed(data)})
        if has_one_answer(variant):
            yield f"{parent.name(floats[:1])}=zero-row", variant


def _magnitudes(parent: Parent, base: Variant, floats: Sequence[int], casts: bool) -> Iterator[Labelled]:
    first, alone = floats[:1], [[number] for number in floats[:2]]
    unlimited = [number for number in floats if number not in parent.slots.ranges]
    together = [unlimited] if len(unlimited) > 1 else []
    # Each entry has a label, the edits to try (the most extreme first), and the sets of operands to edit.
    plans: list[tuple[str, Sequence[Edit], Sequence[Sequence[int]]]] = [
        ("subnormal", [lambda data, limits: _peaking(data, limits.tiny * 0.75)], [*alone, *together]),
        ("small", [_scaling(2**-9)], [first]),
    ]
    if not casts:
        plans += [
            ("spread", [_spread], [first]),
            ("large", [_scaling(peak) for peak in _LARGE_PEAKS], [*alone, *together]),
            # A mean far from zero: `exp` overflows or vanishes everywhere, and E[x²] - E[x]² cancels.
            ("shifted-up", [_shifting(peak) for peak in _LARGE_PEAKS], [first]),
            ("shifted-down", [_shifting(-peak) for peak in _LARGE_PEAKS], [first]),
        ]
        # Sound kernels sum squares in float32, so only an operator that sums nothing must survive their overflow.
        if is_elementwise(parent, base, floats[0]):
            plans.append(("huge", [lambda data, limits: _peaking(data, limits.max**0.75)], [first, *together]))
    for name, edits, choices in plans:
        for chosen in choices:
            for edit in edits:
                variant = base.with_tensors({number: _edited(parent, base, number, edit) for number in chosen})
                # With one operand an overflow is the answer. With more, it may depend on the order of evaluation.
                bounded = len(floats) == 1 or name in ("subnormal", "small") or stays_in_range(parent, variant)
                if bounded and _shows_something(parent, variant, name) and is_decidable(parent, variant):
                    yield f"{parent.name(chosen)}={name}", variant
                    break


def with_large_values(parent: Parent, base: Variant, outcome: Outcome) -> Variant | None:
    """A variant whose first floating operand is as large as leaves it one right answer, and the results in range."""
    for number in floats_of(parent, base)[:1]:
        if widened(base.tensors[number]).isfinite().all() and not _casts(parent, base, outcome):
            for peak in _LARGE_PEAKS:
                variant = base.with_tensors({number: _edited(parent, base, number, _scaling(peak))})
                if stays_in_range(parent, variant) and is_decidable(parent, variant):
                    return variant
    return None


def _edited(parent: Parent, base: Variant, number: int, edit: Edit) -> torch.Tensor:
    operand = parent.operands[number]
    return operand.narrowed(edit(widened(base.tensors[number]), torch.finfo(operand.dtype)))


def _peaking(data: torch.Tensor, peak: float) -> torch.Tensor:
    """Scales the data so that its largest magnitude is `peak`."""
    largest = float(real_parts(data).abs().max())
    return data / largest * peak if largest else data + peak


def _scaling(peak: float) -> Edit:
    return lambda data, limits: _peaking(data, min(peak, limits.max))


def _shifting(mean: float) -> Edit:
    """An edit that moves the values towards `mean`, but only so far that the dtype can still tell them apart."""
    return lambda data, limits: _peaking(data, 4) + math.copysign(min(abs(mean), 1 / limits.eps), mean)


def _spread(data: torch.Tensor, limits: torch.finfo) -> torch.Tensor:
    """Spreads magnitudes evenly over the powers of two from 2^-5 to 2^7.

    In that range, approximations switch between their branches and some results become subnormal.
    """
    turns = (torch.arange(1, data.numel() + 1, dtype=torch.float64) * _GOLDEN_RATIO % 1).view(data.shape)
    return data.sgn() * 2 ** (12 * turns - 5)


def is_elementwise(parent: Parent, base: Variant, number: int) -> bool:
    tensor = base.tensors[number]
    reached = influenced(parent, base, number, torch.tensor([tensor.numel() - 1]))
    if not reached or reached[0].shape not in (tensor.shape, real_parts(tensor).shape):
        return False
    first = influenced(parent, base, number, torch.tensor([0])) or reached
    return bool(max(reached[0].sum(), first[0].sum()) <= 1 + tensor.is_complex())


def _is_cast(tensor: torch.Tensor, result: torch.Tensor) -> bool:
    """Whether an integer result looks like the floating input, rounded."""
    if result.dtype == torch.bool or result.shape != tensor.shape or tensor.is_complex():
        return False
    return bool(((tensor.double() - result.double()).abs() <= 1).double().mean() > 0.4)


def _shows_something(parent: Parent, variant: Variant, name: str) -> bool:
    """Whether any output is left above underflow. If none is, the case would test only how a formula underflows."""
    floor = 0 if name == "subnormal" else torch.finfo(torch.float32).tiny
    outcome = parent.outcome(variant)
    return outcome is not None and any((widened(output).abs() > floor).any() for output in outcome.outputs)

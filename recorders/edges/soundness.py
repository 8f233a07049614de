"""Decides whether a variant with extreme values has one right answer. If correct kernels can differ, it is dropped."""

from collections.abc import Iterator, Sequence

import torch

from goldenstore.recorders.edges.operands import real_parts, widened
from goldenstore.recorders.edges.overflow import HEADROOM, overflows
from goldenstore.recorders.edges.variants import Outcome, Parent, Variant


def floating_results(outcome: Outcome) -> list[torch.Tensor]:
    results = [*outcome.outputs, *outcome.gradients]
    return [real_parts(widened(result)) for result in results if result.is_floating_point() or result.is_complex()]


def best_outcome(parent: Parent, variant: Variant) -> Outcome | None:
    """The variant's outcome in float64 or, if the reference rejects that, in its own dtypes."""
    return parent.outcome(variant, torch.float64) or parent.outcome(variant)


def is_decidable(parent: Parent, variant: Variant) -> bool:
    """Whether the reference accepts the variant, and an honest kernel's arithmetic can reach the true result."""
    own = parent.outcome(variant)
    return own is not None and _float32_suffices(parent, variant, own) and not overflows(parent, variant)


def adds_no_nan(parent: Parent, base: Variant, variant: Variant) -> bool:
    """Whether the reference accepts the variant, and gives no more NaNs than for `base`.

    A new NaN means that the variant has left the operator's domain, where kernels rightly differ.
    """
    before, after = parent.outcome(base), parent.outcome(variant)
    return bool(before and after and nans(floating_results(after)) <= nans(floating_results(before)))


def lies_on_a_kink(parent: Parent, variant: Variant) -> bool:
    """Whether a gradient of the user's own reference jumps when the inputs move by a hair, as that of `abs` does at 0.

    Any slope between the two sides is right there, and which one the reference has is an accident of how it is written.
    torch's own operators, and the models of a device's, do promise one.
    """
    exact = None if parent.is_stock or parent.is_modelled else parent.outcome(variant, torch.float64)
    if not exact or not exact.gradients:
        return False
    for sign in (1, -1):
        moved = {}
        for number in (number for number in parent.free if parent.operands[number].floating):
            data = widened(variant.tensors[number])
            shares = torch.as_tensor(parent.generator(number).uniform(1, 4, tuple(data.shape)))
            moved[number] = data + sign * shares * (data.abs() * 1e-6 + 1e-15)
        nearby = parent.outcome(variant.with_tensors(moved), torch.float64)
        for here, there in zip(exact.gradients, nearby.gradients if nearby else (), strict=False):
            jump, scale = ((widened(x).abs().nan_to_num(0, 0, 0)) for x in (there - here, here))
            if jump.numel() and jump.max() > 0.01 * scale.max() + 1e-4:
                return True
    return False


def nans(results: Sequence[torch.Tensor]) -> int:
    return sum(int(result.isnan().sum()) for result in results)


def _float32_suffices(parent: Parent, variant: Variant, own: Outcome) -> bool:
    single, double = parent.outcome(variant, torch.float32), parent.outcome(variant, torch.float64)
    if not single or not double or any(tensor.dtype in (torch.float64, torch.complex128) for tensor in variant.tensors):
        return True
    for position, (model, rough, true) in enumerate(_comparable(own, single, double)):
        if rough.shape != true.shape:
            return False
        if not (model.is_floating_point() or model.is_complex()):
            continue
        rough, true = (real_parts(widened(result.to(model.dtype))) for result in (rough, true))
        if not torch.equal(_kinds(rough), _kinds(true)):
            return False
        rough, true = rough.nan_to_num(0, 0, 0), true.nan_to_num(0, 0, 0)
        # A gradient may rightly cancel to nothing, which leaves no scale to measure its error by.
        if position < len(own.outputs) and true.numel() and (rough - true).abs().max() > 0.02 * true.abs().max():
            return False
    return True


def stays_in_range(parent: Parent, variant: Variant) -> bool:
    """Whether the results are far enough from overflow for a kernel to keep intermediate values in their dtype."""
    own, best = parent.outcome(variant), best_outcome(parent, variant)
    if not own or not best:
        return False
    return all(
        bool((widened(true).abs() <= torch.finfo(model.dtype).max / HEADROOM).all())
        for model, true in _comparable(own, best)
        if model.is_floating_point() or model.is_complex()
    )


def influenced(parent: Parent, base: Variant, number: int, places: torch.Tensor) -> list[torch.Tensor] | None:
    """For each floating result, a mask of the elements that change when these places of an operand do.

    It is None if the reference rejects the changed values, or if they change the shapes of its results.
    """
    # A maximum or a minimum depends on an element only once that element passes all the others.
    runs, beyond = [], float(real_parts(widened(base.tensors[number])).nan_to_num(0, 0, 0).abs().max()) + 1
    for factor, shift in ((1, 0), (0.63, 0), (1.7, 3.3), (-1.3, -2.9), (0, beyond), (0, -beyond)):
        data = widened(base.tensors[number])
        data.view(-1)[places] = data.view(-1)[places] * factor + shift
        if outcome := best_outcome(parent, base.with_tensors({number: data.to(base.tensors[number].dtype)})):
            runs.append(floating_results(outcome))
    if len(runs) < 2 or len({tuple(result.shape for result in run) for run in runs}) > 1:
        return None
    return [torch.stack([other != first for other in others]).any(dim=0) for first, *others in zip(*runs, strict=True)]


def _comparable(*outcomes: Outcome) -> Iterator[tuple[torch.Tensor, ...]]:
    # A write that changes nothing in one precision goes unseen there, so the lists can differ in length.
    yield from zip(*(outcome.outputs for outcome in outcomes), strict=False)
    yield from zip(*(outcome.gradients for outcome in outcomes), strict=False)


def _kinds(result: torch.Tensor) -> torch.Tensor:
    """Classifies each element: 0 if finite, 2 for NaN, and 1 or -1 for the infinities."""
    return torch.where(result.isfinite(), 0, result).nan_to_num(2, 1, -1)

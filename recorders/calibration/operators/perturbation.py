"""The error of a function that we cannot look inside, from how it answers to disturbed inputs.

It serves operators that have no formula, and whole references that cannot be traced. The function is run in float64 for
its true value, and then several times with noise on its inputs as large as their rounding. How far the results move
stands for the error of the roundings inside an honest kernel.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import working_dtype
from goldenstore.recorders.calibration.estimate import Estimate, rounding, sample, spanning, square, total
from goldenstore.recorders.calibration.precision import FLOAT32, Precision, is_continuous, is_inexact
from goldenstore.recorders.calibration.refusal import Refused
from goldenstore.verdict.floats import widen

Function = Callable[[list[Tensor]], Sequence[Tensor]]
"""Raises `Refused` for arguments that it does not take."""

_LEAST_STEP = 2.0**-36
"""float64 cannot resolve the effect of a smaller relative step."""


def probe(
    function: Function, operands: Sequence[Estimate], own: Sequence[Tensor], precision: Precision
) -> list[Estimate]:
    """An estimate of each of the function's results. `own` is what it gave in the operands' own dtypes."""
    precision.seen.computed = precision.seen.leans = True
    # The true values come from float64, or from float32 if the function refuses that. `wide` is None for neither.
    runs = [(wide, _attempt(function, [_cast(x.value, wide) for x in operands], own)) for wide in (True, False)]
    wide, values = next(((wide, run) for wide, run in runs if run is not None), (None, list(own)))
    narrow = runs[1][1] if wide else None
    exact = all(operand.variance is None for operand in operands)

    generator = torch.Generator().manual_seed(0)
    size = sum(operand.value.numel() for operand in operands)
    draws = 16 if size < 1 << 12 else 8 if size < 1 << 20 else 4
    shrink = min(precision.unit / _LEAST_STEP, 1.0)
    changes = [torch.zeros(value.shape, dtype=torch.float64) for value in values]
    corners: list[list[Tensor]] = [[] for _ in values]
    copies = [True] * len(values)
    done = 0
    for _ in range(draws):
        disturbed = [_disturb(operand, precision.unit / shrink, generator) for operand in operands]
        disturbed = [
            _cast(x, wide) if wide is not None else x.to(operand.value.dtype)
            for x, operand in zip(disturbed, operands, strict=True)
        ]
        if (results := _attempt(function, [x.clone() for x in disturbed], own)) is None:
            continue
        done += 1
        for place, (result, value) in enumerate(zip(results, values, strict=True)):
            changes[place] += square(widen(result) - widen(value), shrink)
            copies[place] = copies[place] and _holds_copies(result, disturbed)
            if not is_continuous(own[place].dtype):
                corners[place].append(result)

    unspecified = any(x.variance is not None and not x.variance.isfinite().all() for x in operands)
    estimates = []
    for place, value in enumerate(values):
        if exact and (not is_continuous(own[place].dtype) or (done and copies[place] and _agree(own[place], value))):
            estimates.append(Estimate(precision, own[place]))
            continue
        if not is_continuous(own[place].dtype):
            estimate = spanning(precision, value.to(own[place].dtype), corners[place], None)
        else:
            variance = changes[place] * (2 / max(done, 1))
            # The error of a float32 run shows digits that are lost inside, which disturbing the inputs does not.
            if narrow is not None and precision.unit >= FLOAT32:
                variance += square(widen(narrow[place]) - widen(value), 2.0)
            # A few draws can all be small by chance, so a small variance is raised toward the typical one.
            if (telling := variance[variance > 0]).numel():
                variance += (variance * 32).clamp_max_(sample(telling, 1024).median())
            # A function with far more inputs than results probably sums them, so it gets room for an accumulator.
            fan_in = max(operand.value.numel() for operand in operands) / max(value.numel(), 1) if operands else 1
            variance += (square(widen(value), precision.accumulator) + variance * _ratio(precision)) * (fan_in / 3)
            estimate = Estimate(precision, widen(value), variance + rounding(widen(value), precision, 2.0))
        if unspecified:
            estimate.variance = total(estimate.variance, _tainted(function, operands, own, place, value))
        estimates.append(estimate)
    return estimates


def _ratio(precision: Precision) -> float:
    """Turns the variance from rounding each input into that of an accumulator as large as the inputs together."""
    return (precision.accumulator / precision.unit) ** 2 / 2


def _cast(tensor: Tensor, wide: bool) -> Tensor:
    return tensor.to(working_dtype(tensor.dtype, not wide) if is_continuous(tensor.dtype) else tensor.dtype, copy=True)


def _attempt(function: Function, arguments: list[Tensor], own: Sequence[Tensor]) -> list[Tensor] | None:
    """The results, or None if the function refuses these arguments or answers in other shapes."""
    try:
        results = [result.detach() for result in function(arguments)]
    except Refused:
        return None
    return results if [x.shape for x in results] == [x.shape for x in own] else None


def _disturb(operand: Estimate, unit: float, generator: torch.Generator) -> Tensor:
    """Floats get noise for their own error and one more rounding. A doubtful integer goes to an end of its range."""
    if not is_continuous(operand.value.dtype):
        if operand.span is None:
            return operand.value
        return torch.where(torch.rand(operand.shape, generator=generator) < 0.5, *operand.span).to(operand.value.dtype)
    scale = (unit / operand.precision.unit) ** 2
    variance = total(square(operand.wide, unit), None if operand.variance is None else operand.variance * scale)
    kind = torch.complex64 if operand.value.is_complex() else torch.float32
    noise = torch.randn(operand.shape, generator=generator, dtype=kind)
    return operand.wide + variance.nan_to_num(0.0, 0.0).sqrt() * noise


def _holds_copies(result: Tensor, arguments: Sequence[Tensor]) -> bool:
    """Whether the function only moved or picked its inputs: disturbed values do not come back by chance."""
    if result.is_complex():
        result = torch.view_as_real(result.resolve_conj())
    picked = sample(result, 256).double()
    picked = picked[picked.isfinite() & (picked != 0)]
    if len(picked) == 0 and bool((result.isfinite() & (result != 0)).any()):
        return False
    for argument in arguments:
        if is_inexact(argument.dtype) and len(picked):
            parts = torch.view_as_real(argument.resolve_conj()) if argument.is_complex() else argument
            picked = picked[~torch.isin(picked, parts.double().contiguous())]
    return len(picked) == 0


def _agree(own: Tensor, value: Tensor) -> bool:
    return bool(((widen(own) == widen(value)) | value.isnan()).all())


def _tainted(
    function: Function, operands: Sequence[Estimate], own: Sequence[Tensor], place: int, value: Tensor
) -> Tensor:
    """A variance of NaN where an output depends on an unspecified element, found by setting those to NaN."""
    poisoned = [_cast(operand.value, True) for operand in operands]
    for tensor, operand in zip(poisoned, operands, strict=True):
        if operand.variance is not None:
            tensor.masked_fill_(~operand.variance.isfinite(), torch.nan if is_continuous(tensor.dtype) else 1)
    results = _attempt(function, poisoned, own)
    changed = torch.ones_like(value, dtype=torch.bool) if results is None else results[place] != value
    return torch.where(changed, torch.nan, 0.0).double()

"""Measures how honest error grows through a computation, by running it several times with dithered rounding.

The analysis treats the errors of an operator's operands as independent. After a few operators they are not: a softmax
or a norm cancels what its inputs have in common, and the analysed variance grows far faster than real error does.
So beside the true value of each tensor, the ensemble keeps the error that it has in each of several simulated runs.
For every operator it

1. calls the operator on each run's operands, which hands their errors on exactly as a kernel would;
2. adds noise as large as the operator's own rounding, which the analysis gives when the operands are taken as exact;
3. rescales the analysed variance, row by row, to what the runs show.

All the runs take the true run's branches, choices and random draws, and the noise is a hash of the values. Recording
the same case again therefore gives the same budget.
"""

import copy
import functools
import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import TracedCall, map_tensors, names
from goldenstore.recorders.calibration.choices import Choices
from goldenstore.recorders.calibration.estimate import Estimate, sample, square
from goldenstore.recorders.calibration.operators.choosing import estimates_for, is_move
from goldenstore.recorders.calibration.operators.movement import CASTS
from goldenstore.recorders.calibration.operators.pointwise import JUMPS
from goldenstore.recorders.calibration.operators.selections import MONOTONE, RANKINGS
from goldenstore.recorders.calibration.passes import root
from goldenstore.recorders.calibration.precision import (
    FLOAT32,
    TYPICAL,
    Observations,
    is_continuous,
    row_length,
)
from goldenstore.recorders.calibration.refusal import Refused
from goldenstore.verdict.floats import widen

_DISCONTINUOUS = JUMPS | names("angle fmod histc leaky_relu_backward remainder")
"""A small error in the `self` argument of these can make the result jump, which a few runs would seldom show."""
_NEGLIGIBLE = 2.0**-100
_SHARED_ROUNDINGS = 1.5
"""The size, in roundings, of the error that many elements of a result may have in common, as from one divisor."""
_UNBIASED = CASTS | names("add addmm baddbmm bmm convolution div mean mm mul sub sum")
"""These round correctly. Other operators may use approximations, whose errors can lean one way."""
_MOST_SHRINKING = 2.0**-12
"""The least factor by which one operator's variance is rescaled. A far larger one marks an ill-conditioned element."""
_BYTE_DEVIATION = 73.9
"""The standard deviation of a random odd number from -127 to 127."""


class TooLoose(Exception):
    """The analysis alone would give a budget well above honest error, so the case needs the ensemble."""


def is_loose(estimate: Estimate, unit: float) -> bool:
    """Whether the typical element's analysed error has grown past a few roundings of size `unit`."""
    if estimate.variance is None or estimate.span is not None or not is_continuous(estimate.value.dtype):
        return False
    variance = sample(estimate.variance.expand(estimate.shape), 256).numpy()
    sizes = sample(estimate.value, 256).abs().double().numpy()
    telling = (variance > 0) & np.isfinite(variance) & np.isfinite(sizes)
    if not telling.any():
        return False
    typical_variance, typical_size = (np.sort(x[telling])[(telling.sum() - 1) // 2] for x in (variance, sizes))
    # Under 2^-16 a looser budget hides no fault that anyone looks for.
    return bool(math.sqrt(typical_variance) > max(2.5 * unit, 2**-16) * typical_size)


class Ensemble:
    """The dithered runs of one traced computation. `unit` is the roundoff of the outputs that are being analysed."""

    def __init__(self, runs: int, unit: float) -> None:
        self._runs = runs
        # Hardware differs most in how it rounds float32, and float64 cannot resolve errors as small as its own.
        self._deviation = TYPICAL * (1 if unit > FLOAT32 else 2 if unit == FLOAT32 else 16)
        self._draws = 0

    def follow(self, call: TracedCall, estimates: list[Estimate]) -> list[Estimate]:
        """The analysis's `estimates` of a call's results, with each run's error and the variance that those show."""
        smooth = [x for x in call.operands() if _is_smooth(x, call)]
        wanted = [
            x.variance is not None and is_continuous(own.dtype) for x, own in zip(estimates, call.own, strict=True)
        ]
        if not any(wanted):
            return estimates
        handed_on = self._handed_on(call, smooth, estimates) if smooth else None
        only_picks = (is_move(call.name, call.given) or call.name in RANKINGS | MONOTONE) and all(
            x.variance is None or _is_smooth(x, call) for x in call.operands()
        )
        if handed_on is not None and only_picks:
            return [replace(x, errors=e) if w else x for x, e, w in zip(estimates, handed_on, wanted, strict=True)]
        own_errors = estimates if handed_on is None else _own_errors(call, smooth)
        followed = []
        for place, (estimate, own) in enumerate(zip(estimates, own_errors, strict=True)):
            if not wanted[place]:
                followed.append(estimate)
            elif handed_on is None or estimate.span is not None:
                followed.append(replace(estimate, errors=self._noise(call, estimate)))
            else:
                errors = [a.add_(b) for a, b in zip(handed_on[place], self._noise(call, own), strict=True)]
                variance = _measured_variance(estimate, own, errors)
                followed.append(replace(estimate, variance=variance, errors=errors, shared=False))
        return followed

    def _handed_on(
        self, call: TracedCall, smooth: list[Estimate], estimates: list[Estimate]
    ) -> list[list[Tensor]] | None:
        """For each result, its error in each run that comes from the operands' errors. None if they cannot be run."""
        if call.name in CASTS:
            source, result = smooth[0], estimates[0]
            if source.errors is None or source.value.numel() != result.value.numel():
                return None
            if source.value.is_complex() != result.value.is_complex():
                return None
            return [[error.reshape(result.shape).clone() for error in source.errors]]
        try:
            true = [widen(x) for x in call.run()]
            errors: list[list[Tensor]] = [[] for _ in true]
            for run in range(self._runs):
                results = call.run_with(smooth, [x.wide + x.errors[run] for x in smooth if x.errors])
                if [x.shape for x in results] != [x.shape for x in estimates]:
                    return None
                for found, disturbed, value in zip(errors, results, true, strict=True):
                    found.append((widen(disturbed) - value).nan_to_num_(0.0, 0.0, 0.0))
        except Refused:
            return None
        return errors

    def _noise(self, call: TracedCall, estimate: Estimate) -> list[Tensor]:
        """For each run, errors with an estimate's variance. Equal values get equal errors, as they round alike."""
        value = estimate.wide
        if estimate.variance is None:
            return [torch.zeros_like(value) for _ in range(self._runs)]
        variance, per_byte = estimate.variance.nan_to_num(0.0, 0.0), self._deviation / _BYTE_DEVIATION
        if value.is_complex():
            parts = (self._real_noise(part, root(variance) * per_byte) for part in (value.real, value.imag))
            return [torch.complex(real, imaginary) for real, imaginary in zip(*parts, strict=True)]
        if (shape := _shared_shape(call, estimate)) is None:
            return self._real_noise(value, root(variance).mul_(per_byte))
        shared = square(value, _SHARED_ROUNDINGS * call.precision.unit).minimum(variance / 2)
        noise = self._real_noise(value, root(variance - shared).mul_(per_byte))
        scale = root(shared).mul_(per_byte).copysign_(value)
        draws = self._random_bytes(torch.arange(math.prod(shape)).view(shape))
        return [own.addcmul_(scale, draw.double()) for own, draw in zip(noise, draws, strict=True)]

    def _real_noise(self, value: Tensor, scale: Tensor) -> list[Tensor]:
        scale = scale.expand(value.shape).copysign(value)
        return [draw.double().mul_(scale) for draw in self._random_bytes(value.float().view(torch.int32) & 0x7FFFFF)]

    def _random_bytes(self, keys: Tensor) -> list[Tensor]:
        """For each run, an odd number from -127 to 127 for each key: the bytes of SplitMix-style hashes."""
        draws: list[Tensor] = []
        while len(draws) < self._runs:
            self._draws += 1
            mixed = keys.flatten().long().add(self._draws << 32)
            for multiplier in (0x2545F4914F6CDD1D, 0x5851F42D4C957F2D):
                mixed *= multiplier
                mixed ^= (mixed >> 32) & 0xFFFFFFFF
            mixed |= 0x0101010101010101
            draws += mixed.view(torch.int8).view(*keys.shape, 8).unbind(-1)
        return draws[: self._runs]


def _is_smooth(operand: Estimate, call: TracedCall) -> bool:
    """Whether the runs' errors in an operand are handed on. What any other operand does is left to the analysis."""
    return operand.errors is not None and not (call.name in _DISCONTINUOUS and operand is call.given.get("self"))


def _own_errors(call: TracedCall, smooth: list[Estimate]) -> list[Estimate]:
    """The analysis of a call whose smooth operands have next to no error."""
    precision, chosen = call.precision._replace(seen=Observations()), {id(x) for x in smooth}

    def quietened(x: Estimate) -> Estimate:
        if not isinstance(x, Estimate):
            return x
        if id(x) not in chosen or x.variance is None:
            same = copy.copy(x)  # Unlike `replace`, this keeps the float64 copies that the estimate has cached.
            same.precision = precision
            return same
        return Estimate(precision, x.value, x.variance * _NEGLIGIBLE, addends=x.addends, dtype=x.dtype)

    given = {name: map_tensors(x, quietened) for name, x in call.given.items()}
    return estimates_for(replace(call, given=given, precision=precision), Choices())


def _shared_shape(call: TracedCall, estimate: Estimate) -> list[int] | None:
    """The shape of the errors that many elements have in common, or None if each element has its own."""
    shape = list(estimate.shape)
    if shape and "softmax" in call.name:
        shape[call["dim"]] = 1
        return shape
    if shape and call.name == "native_layer_norm":
        axes = len(call["normalized_shape"])
        return shape[:-axes] + [1] * axes
    rounds_constant = estimate.shared and all(x.value.numel() in (1, estimate.value.numel()) for x in call.operands())
    return [] if rounds_constant or call.name not in _UNBIASED else None


def _measured_variance(analysed: Estimate, own: Estimate, errors: list[Tensor]) -> Tensor:
    """The analysed variance, rescaled so that each row has on average what the runs show.

    A few runs say little about one element and much about a row, while the analysis knows how the elements of a row
    compare. An element whose runs are further out than its row's still gets the room that they ask for.
    """
    assert analysed.variance is not None
    variance = analysed.variance.expand(analysed.shape)
    measured = functools.reduce(Tensor.add_, map(square, errors)).div_(len(errors) * TYPICAL**2)
    telling = torch.as_tensor((variance.numpy() > 0) & np.isfinite(variance.numpy()))
    length = row_length(analysed.shape)
    counts = telling.reshape(-1, length).sum(1, keepdim=True)
    ratios = torch.where(telling, measured / variance, 0.0).reshape(-1, length).sum(1, keepdim=True) / counts
    # A row whose errors all go together can come out small by chance, so no row gets less than the typical one.
    typical = ratios.nanmedian().nan_to_num(1.0).clamp_min(_MOST_SHRINKING)
    rescaled = (variance.reshape(-1, length) * torch.fmax(ratios, typical).clamp_max_(1e6)).view(analysed.shape)
    rescaled = torch.maximum(rescaled, measured.mul_(2).sub_(rescaled))
    if own.variance is not None:
        rescaled = torch.maximum(rescaled, own.variance)
    return torch.where(telling, rescaled, variance)

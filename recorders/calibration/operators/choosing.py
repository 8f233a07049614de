"""Picks the way in which an operator's error is worked out: as a move, by a formula, or by disturbing its inputs."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import TracedCall, names
from goldenstore.recorders.calibration.choices import Choices
from goldenstore.recorders.calibration.estimate import UNSPECIFIED, Estimate, square
from goldenstore.recorders.calibration.operators.flushing import note_subnormals
from goldenstore.recorders.calibration.operators.formulas import CHECKED, FORMULAS
from goldenstore.recorders.calibration.operators.movement import ADDRESSES, CASTS, MOVES, cast, move
from goldenstore.recorders.calibration.operators.perturbation import probe
from goldenstore.recorders.calibration.operators.pointwise import UNROUNDED, pointwise
from goldenstore.recorders.calibration.operators.random_operators import looked_up
from goldenstore.recorders.calibration.operators.selections import MONOTONE, RANKINGS, monotone, rank
from goldenstore.recorders.calibration.passes import greatest, in_blocks, least
from goldenstore.recorders.calibration.precision import FLOAT32, Precision, is_continuous, is_inexact, roundoff
from goldenstore.recorders.calibration.refusal import NotCovered, Refused
from goldenstore.verdict.floats import widen

_LOG = logging.getLogger(__name__)

_NEXT_TO_NOTHING = 2.0**-60
_UNTAGGED_POINTWISE = UNROUNDED | names("""
    _prelu_kernel __lshift__ __rshift__ elu_backward floor_divide hardsigmoid_backward hardswish_backward leaky_relu
    leaky_relu_backward log_sigmoid_backward mish_backward polar softplus_backward softshrink
    """)
_INTEGER_SUMS = frozenset({"_int_mm", "addmm", "bmm", "cumsum", "index_add", "mm", "scatter_add", "sum"})
_NOT_UNIQUE = {
    "_linalg_eigh": (1,),
    "_linalg_svd": (0, 2),
    "linalg_eig": (0, 1),
    "linalg_qr": (0, 1),
    "geqrf": (0, 1),
    "mode": (1,),
}
"""The results, by position, that have many right answers: factors with a free sign or order, and `mode`'s index."""


def is_move(name: str, given: dict[str, Any]) -> bool:
    return name in MOVES and not given.get("accumulate") and not given.get("reduce")


def estimates_for(call: TracedCall, choices: Choices) -> list[Estimate]:
    """An estimate of each of the call's results. Any ties that it meets are added to `choices`."""
    if call.precision.simulation is not None:
        return _simulated(call, choices, call.precision.simulation)
    results = _analysed(call, choices)
    note_subnormals(call, results)
    return results


def _simulated(call: TracedCall, choices: Choices, simulation: Callable[[TracedCall], list[Tensor]]) -> list[Estimate]:
    """The call's values in another arithmetic. Each has next to no variance, since the tracer rounds an exact value."""
    only_picks = is_move(call.name, call.given) or call.name in RANKINGS | MONOTONE | UNROUNDED | (CASTS - {"_to_copy"})
    if not only_picks and all(is_continuous(own.dtype) for own in call.own):
        with contextlib.suppress(Refused):  # The operator has no float64 form, and is analysed as usual.
            values = [widen(x) for x in simulation(call)]
            if [x.shape for x in values] == [own.shape for own in call.own]:
                # Zeros, infinities and NaNs have no variance, so the tracer may read them from the tensor itself.
                for own, value in zip(call.own, values, strict=True):
                    own.data.copy_(value)
                return [Estimate(call.precision, x, square(x, _NEXT_TO_NOTHING)) for x in values]
    return [
        x if x.variance is None or x.span is not None else replace(x, variance=x.variance * _NEXT_TO_NOTHING**2)
        for x in _analysed(call, choices)
    ]


def _analysed(call: TracedCall, choices: Choices) -> list[Estimate]:
    moves = is_move(call.name, call.given)
    computed_with = call.operands() if call.name not in CASTS else []
    if moves:
        copied = {id(x) for x in call.operands(but=ADDRESSES)}
        computed_with = [x for x in computed_with if id(x) not in copied]
    choices.used |= any(x.origin is not None for x in computed_with)
    try:
        results = move(call) if moves else _by_rule(call, choices)
    except (NotCovered, Refused):
        _LOG.debug("no rule fits %s", call.operator, exc_info=True)
        results = None
    if results is None:
        operands = call.operands()
        results = probe(lambda values: call.run_with(operands, values), operands, call.own, call.precision)
        for place in _NOT_UNIQUE.get(call.name, ()):
            results[place].variance = torch.full(results[place].shape, UNSPECIFIED, dtype=torch.float64)
    if call.name == "gather" and call["index"].origin is not None:
        results[0].origin = origin if (origin := looked_up(call, choices)) is not None else results[0].origin
    if not moves and call.name not in RANKINGS | MONOTONE | UNROUNDED:
        for result, own in zip(results, call.own, strict=True):
            _allow_for_underflow(result, own.dtype, call.precision)
    return results


def _allow_for_underflow(result: Estimate, dtype: torch.dtype, precision: Precision) -> None:
    """A result that the reference itself holds in some dtype is rounded to a subnormal number of that dtype."""
    if result.variance is None or result.span is not None or not FLOAT32 <= roundoff(dtype) <= precision.unit:
        return
    floor = (torch.finfo(dtype).tiny * roundoff(dtype)) ** 2
    if not least(result.variance) >= floor:  # An exact element stays exact.
        result.variance = result.variance.sign().mul_(floor).clamp_min_(result.variance)


def _by_rule(call: TracedCall, choices: Choices) -> list[Estimate] | None:
    name = call.name
    is_pointwise = torch.Tag.pointwise in call.operator.tags or name in _UNTAGGED_POINTWISE or _is_tagged(name)
    if name in CASTS:
        return cast(call)
    if name in RANKINGS and "other" not in call.given:
        return rank(call, choices)
    if name in MONOTONE:
        return monotone(call, choices)
    if not any(is_inexact(own.dtype) for own in call.own):
        if call.is_exact():
            return call.as_given()
        if name not in _INTEGER_SUMS:
            return pointwise(call) if is_pointwise else None
    if name in FORMULAS:
        found = FORMULAS[name](call)
        return None if found is None else _fitted(call, found if isinstance(found, list) else [found])
    return pointwise(call) if is_pointwise else None


@cache
def _is_tagged(name: str) -> bool:
    """torch tags only some overloads of a pointwise operator."""
    functional = getattr(torch.ops.aten, name, None) if "::" not in name else None
    return functional is not None and any(
        torch.Tag.pointwise in getattr(functional, overload).tags
        for overload in functional.overloads()
        if overload in ("default", "Tensor")
    )


def _fitted(call: TracedCall, results: list[Estimate]) -> list[Estimate]:
    """A formula's results in the operator's shapes and, for a long formula, with the operator's own values."""
    fitted = []
    values = call.run() if call.name in CHECKED else [None] * len(call.own)
    for result, own, value in zip(results, call.own, values, strict=True):
        if result.shape != own.shape:
            result = _reshaped(result, own.shape)
        if own.is_complex() and not result.value.is_complex():
            result = Estimate(call.precision, result.wide.to(torch.complex128), result.variance, shared=result.shared)
        if not is_inexact(own.dtype):
            result.value = own if all(not is_inexact(x.dtype) for x in call.operands()) else result.value.to(own.dtype)
        elif value is not None and result.variance is not None and is_continuous(own.dtype):
            if greatest(in_blocks(_excess, widen(value), result.wide, result.variance)) > 0:
                raise NotCovered(f"the formula for {call.name} does not cover this call")
            result = Estimate(call.precision, widen(value), result.variance, shared=result.shared)
        fitted.append(result)
    return fitted


def _excess(operators: Tensor, formulas: Tensor, variance: Tensor) -> Tensor:
    """Positive where a formula's value is further from the operator's own than its variance explains."""
    return square(operators - formulas).sub_(variance, alpha=16).sub_(square(operators, 2.0**-45)).nan_to_num_(0.0)


def _reshaped(estimate: Estimate, shape: torch.Size) -> Estimate:
    return estimate.moved(lambda plane: plane.expand(estimate.shape).reshape(shape))

"""Runs a computation under a dispatch mode, and keeps an error estimate beside every tensor that it makes.

The reference runs in its own dtypes, so it takes the same paths as in an ordinary run. The float64 values and their
variances live in `shadows`, out of its sight.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from goldenstore.errors import Unsupported
from goldenstore.recorders.calibration.call import (
    Operator,
    TracedCall,
    map_tensors,
    outputs_of,
    signature,
    tensors_in,
    written_names,
)
from goldenstore.recorders.calibration.choices import Choices
from goldenstore.recorders.calibration.computation import Computation
from goldenstore.recorders.calibration.estimate import UNSPECIFIED, Estimate
from goldenstore.recorders.calibration.operators.choosing import estimates_for, is_move
from goldenstore.recorders.calibration.operators.movement import CASTS, CONSTANTS, EMPTIES, MOVES, OVERWRITES
from goldenstore.recorders.calibration.operators.random_operators import Dice, drawn, is_random
from goldenstore.recorders.calibration.outside.exits import Exits
from goldenstore.recorders.calibration.precision import Precision, is_continuous, is_inexact, roundoff
from goldenstore.recorders.calibration.tie_breaking import TieBreaker
from goldenstore.recorders.calibration.tracing.ensemble import Ensemble, TooLoose, is_loose
from goldenstore.recorders.calibration.tracing.half_products import CONVOLUTIONS, rows_by_columns, run_in_float32
from goldenstore.recorders.calibration.tracing.mode import Mode
from goldenstore.recorders.calibration.tracing.shadows import Shadows, key
from goldenstore.recorders.calibration.tracing.unfused import UNFUSED
from goldenstore.recorders.calibration.tracing.working_precision import WorkingPrecision
from goldenstore.workers.host_limits import memory_limit

ACTIVE_TRACER: ContextVar["Tracer | None"] = ContextVar("tracer", default=None)
_SLOW_IN_16_BITS = frozenset({"addmm", "baddbmm", "bmm", "mm"}) | CONVOLUTIONS
# The largest operand that can be analysed in this host's memory. Each element is held several times, in float64.
MOST_ELEMENTS = memory_limit() // 128


class Trace(NamedTuple):
    """What one traced run found."""

    estimates: list[Estimate]
    """One for each output."""
    random: list[bool]
    """Whether each output depends on a random draw."""
    choices: Choices
    dice: Dice


def trace(
    computation: Computation,
    inputs: list[Tensor],
    precision: Precision,
    breaker: TieBreaker | None = None,
    fixed: Tensor | None = None,
) -> Trace:
    """Traces one run. `breaker` picks how ties are broken, and `fixed` replaces the random draws (see `Dice`)."""
    tracer = Tracer(precision, Choices(breaker or TieBreaker()), Dice(fixed=fixed), inputs)
    token = ACTIVE_TRACER.set(tracer)
    try:
        with tracer.exits.watching(), tracer:
            outputs = computation(inputs)
    finally:
        ACTIVE_TRACER.reset(token)
    estimates = [tracer.shadows.read(output, precision) for output in outputs]
    return Trace(estimates, [tracer.is_random(output) for output in outputs], tracer.choices, tracer.dice)


class Rolling(Mode):
    """A mode that controls the random operators and leaves all the others alone, for runs without an analysis."""

    def __init__(self, dice: Dice) -> None:
        super().__init__()
        self._dice = dice

    def dispatch(self, operator: Operator, args: Any, kwargs: dict[str, Any], given: dict[str, Any]) -> Any:
        if is_random(operator, given):
            return self._dice.roll(operator, args, kwargs, given)
        return operator(*args, **kwargs)


class Tracer(Mode):
    """Sees every operator that the reference calls, and hands error estimates from its operands to its results."""

    def __init__(self, precision: Precision, choices: Choices, dice: Dice, inputs: list[Tensor]) -> None:
        super().__init__()
        self.precision, self.choices, self.dice = WorkingPrecision(precision), choices, dice
        self.shadows = Shadows()
        self._unrounded: set[object] = set()
        """The storages of 16-bit tensors whose rounding was left out, because a float32 stage computed them."""
        self._ensemble = Ensemble(precision.runs, precision.unit) if precision.runs else None
        self.exits = Exits(self, inputs)
        self.busy = False
        """True while an operator is being followed. Calls of torch are then the analysis's, not the reference's."""
        self.is_analysing = False
        """True while an operator's error is worked out. An exception leaves it set, which marks a bug of ours."""
        self._random: set[object] = set()
        """The storages whose values depend on a random draw."""
        self.all_random = False
        """Set once a random value has left torch, since anything computed afterwards may depend on it."""

    @contextlib.contextmanager
    def unwatched(self) -> Iterator[None]:
        """Lets the analysis call torch between two of the reference's operators without being traced itself."""
        was_busy, self.busy = self.busy, True
        try:
            with _disable_current_modes():
                yield
        finally:
            self.busy = was_busy

    def is_random(self, tensor: Tensor) -> bool:
        return self.all_random or (bool(self._random) and key(tensor) in self._random)

    def round_result(self, tensor: Tensor) -> None:
        """Gives a float32 stage's result the rounding of its dtype, which a later step or a gradient will see."""
        is_expanded = any(step == 0 and size > 1 for step, size in zip(tensor.stride(), tensor.shape, strict=True))
        if key(tensor) in self._unrounded and not is_expanded:
            tensor.data.copy_(_at_least_float32(tensor.data))

    def dispatch(self, operator: Operator, args: Any, kwargs: dict[str, Any], given: dict[str, Any]) -> Any:
        form = signature(operator)
        self.exits.check_return(form.name, given)
        if form.name == "_local_scalar_dense":
            return self._item(args[0])
        if torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), "CompositeImplicitAutograd"):
            with self:
                return operator.decompose(*args, **kwargs)
        if form.is_view:
            return operator(*args, **kwargs)
        if form.name in UNFUSED and not is_random(operator, given) and given["query"].numel() and given["key"].numel():
            return self._unfused(operator, args, kwargs, given)
        self.busy = True
        try:
            return self._follow(operator, args, kwargs, given)
        finally:
            self.busy = False

    def _unfused(self, operator: Operator, args: Any, kwargs: dict[str, Any], given: dict[str, Any]) -> Any:
        """Traces an operator's plain form, and copies its results into the operator's own for their layout."""
        results = operator(*args, **kwargs)
        with self.precision.as_coarse_as(given["query"]), self:
            widened = {name: map_tensors(x, _at_least_float32) for name, x in given.items()}
            for result, plain in zip(results, UNFUSED[signature(operator).name](widened), strict=False):
                result.copy_(plain)
        return results

    def _item(self, tensor: Tensor) -> Any:
        """The true value as a Python number, so that the reference branches as it would without rounding."""
        self.exits.note(tensor)
        estimate = self.shadows.read(tensor, self.precision.output)
        self.choices.used |= estimate.origin is not None
        return estimate.value.item()

    def _follow(self, operator: Operator, args: Any, kwargs: dict[str, Any], given: dict[str, Any]) -> Any:
        """Runs one operator, and stores an estimate for each tensor that it returns or writes to."""
        self.is_analysing = True
        form = signature(operator)
        name, random = form.name, is_random(operator, given)
        written = [given.get(x) for x in written_names(operator, given)]
        unread = {*form.outs, *(["self"] if name in CONSTANTS | EMPTIES or name in ("copy", "fill") else [])}
        read = list(tensors_in([x for label, x in given.items() if label not in unread]))
        precision = self.precision.of(
            read, given["self"].dtype if name == "copy" else given.get("dtype"), name in CASTS
        )
        trivial = not random and not any(map(self.shadows.has, read)) and _is_trivial(name, given, read)
        operands = {}
        if not trivial:
            if any(x.numel() > MOST_ELEMENTS for x in read):
                raise Unsupported("this host has too little memory to analyse the case's errors")
            overwritten = {key(x) for x in tensors_in(written)}

            def estimate(tensor: Tensor) -> Estimate:
                found = self.shadows.read(tensor, precision)
                return replace(found, value=found.value.clone()) if key(tensor) in overwritten else found

            operands = {label: x if label in unread else map_tensors(x, estimate) for label, x in given.items()}
            if name == "fill":
                operands["self"] = Estimate(precision, given["self"].detach())

        self.is_analysing = False
        result = self.dice.roll(operator, args, kwargs, given) if random else _run(operator, args, kwargs, read)
        self.is_analysing = True
        outputs = outputs_of(result, written)
        seen = precision.seen
        seen.computed |= not (is_move(name, given) or name in CASTS | CONSTANTS | EMPTIES)
        seen.cast |= name in CASTS and read[0].dtype != outputs[0].dtype
        call = TracedCall(operator, operands, [x.detach() for x in outputs], precision)
        if name in EMPTIES:
            torch.empty(0, dtype=torch.uint8).set_(call.own[0].untyped_storage()).zero_()
            estimates = [
                Estimate(precision, call.own[0], torch.full(outputs[0].shape, UNSPECIFIED, dtype=torch.float64))
            ]
        elif trivial or not any(x.numel() for x in outputs):
            estimates = call.as_given()
        else:
            estimates = drawn(call, self.choices) if random else estimates_for(call, self.choices)
            estimates = self._measured(call, estimates)
        self.precision.note_results(outputs, read)
        is_random_now = random or any(map(self.is_random, read))
        for output, own, found in zip(outputs, call.own, estimates, strict=True):
            # An exact or integer result has no float64 copy, so the tensor itself must hold the true value.
            if found.value is not own and (found.variance is None or not is_continuous(own.dtype)):
                own.data.copy_(found.value)
            if found.variance is not None and roundoff(own.dtype) > precision.unit:
                self._unrounded.add(key(output))
            elif found.variance is not None and not is_move(name, given):
                seen.coarsest = max(seen.coarsest, roundoff(own.dtype))
            self.shadows.write(output, found, fresh=not written)
            if is_random_now:
                self._random.add(key(output))
        self.is_analysing = False
        return result

    def _measured(self, call: TracedCall, estimates: list[Estimate]) -> list[Estimate]:
        """The estimates as the ensemble corrects them. Without one, raises `TooLoose` if they need it."""
        if self._ensemble is not None:
            return self._ensemble.follow(call, estimates)
        unit = max(self.precision.output.unit, call.precision.unit)
        if not call.is_exact() and call.name not in CASTS | MOVES and any(is_loose(x, unit) for x in estimates):
            raise TooLoose
        return estimates


def _is_trivial(name: str, given: dict[str, Any], read: list[Tensor]) -> bool:
    """Whether exact operands are sure to give an exact result."""
    if name in CASTS:
        target = given["self"].dtype if name == "copy" else given.get("dtype") or read[0].dtype
        return is_inexact(target) or not is_inexact(read[0].dtype)
    return name in CONSTANTS or (name in MOVES and name not in OVERWRITES)


def _at_least_float32(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


def _run(operator: Operator, args: Any, kwargs: dict[str, Any], read: list[Tensor]) -> Any:
    """Calls the operator. Large 16-bit products are done in float32, where the CPU is many times faster."""
    form = signature(operator)
    slow = form.name in _SLOW_IN_16_BITS and not form.written and read[0].dtype in (torch.float16, torch.bfloat16)
    if slow and sum(x.numel() for x in read) > 1 << 12:
        return run_in_float32(operator, args, kwargs, read[0].dtype)
    return operator(*rows_by_columns(operator, args), **kwargs)

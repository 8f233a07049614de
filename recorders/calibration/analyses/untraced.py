"""The analysis of a reference that cannot be traced, from how it answers to disturbed inputs.

Seen from outside, two things cannot be judged soundly. A reference that rounds inside has no true value to give. And
where an output jumps, nothing shows whether an exact input decided the jump, which leaves a kernel no room, or a
rounded value, which does. A user's reference that computes outside torch is refused if it shows either.
"""

import sys
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from goldenstore.errors import UsageError
from goldenstore.recorders.calibration.analyses import Analysed, Subject
from goldenstore.recorders.calibration.call import working_dtype
from goldenstore.recorders.calibration.estimate import Estimate
from goldenstore.recorders.calibration.operators.perturbation import Function, probe
from goldenstore.recorders.calibration.outside.entrances import is_users
from goldenstore.recorders.calibration.precision import FLOAT32, Precision, is_continuous, is_inexact, roundoff
from goldenstore.recorders.calibration.refusal import Refused, may_refuse
from goldenstore.recorders.calibration.rules.envelope import enclose
from goldenstore.recorders.calibration.tracing.half_products import quick_half_products
from goldenstore.verdict.floats import widen

_DIRECTIONS = 6
"""How many random directions the inputs are moved in, half of them the opposites of the others."""
_SLOPE_STEP = 1 / 32
"""The part of a move over which a slope is measured."""

_ROUNDS = (
    "it rounds to a narrow dtype inside, so its result is not the true one. Compute in float64 there, "
    "and cast only the result, with .to(x.dtype)"
)
_JUMPS = (
    "its result jumps when the inputs move by a rounding error, as that of a comparison, floor or argmax does. "
    "Write that step with torch or with plain NumPy functions on x.numpy()"
)
_JUMPS_OR_ROUNDS = f"either {_JUMPS}. Or {_ROUNDS}"


def analyse_untraced(subject: Subject, precision: Precision, cause: object = "one of its steps") -> list[Analysed]:
    """`cause` says what could not be traced, for the message of a refusal."""

    def run(tensors: list[Tensor]) -> list[Tensor]:
        inputs = [x.requires_grad_(like.requires_grad) for x, like in zip(tensors, subject.inputs, strict=True)]
        with may_refuse():
            return subject.computation(inputs)

    def run_wide(tensors: list[Tensor]) -> list[Tensor]:
        with _WideCasts(tensors):
            return run(tensors)

    if precision.unit < FLOAT32:  # A Python number is a float64 however it was worked out.
        precision = precision._replace(unit=max([precision.unit, *(roundoff(x.dtype) for x in subject.inputs)]))
    operands = [Estimate(precision, x.detach()) for x in subject.inputs]
    with _SeesExits() as exits, quick_half_products(subject.inputs):
        subject.computation(subject.computation.inputs())
    if exits.seen:
        _require_smooth(run_wide, subject, precision.unit, cause)
    elif not is_inexact(subject.plain[subject.places[0]].dtype):
        # Unlike one operator's, a whole reference's integers may have come from rounded values.
        operands = [x.rounded(2.0) if is_continuous(x.value.dtype) else x for x in operands]
    estimates = probe(run_wide if exits.seen else run, operands, subject.plain, precision)
    return [Analysed(enclose(estimates[place], subject.plain[place].dtype)) for place in subject.places]


class _SeesExits(TorchFunctionMode):
    """Notes whether the reference takes values out of torch. Sparse tensors, say, are untraceable without that."""

    seen = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("__array__", "__dlpack__"):
            self.seen = True
        elif name in ("numpy", "item", "tolist", "__float__") and is_users(sys._getframe(1)):
            self.seen |= name == "numpy" or is_inexact(args[0].dtype)
        return func(*args, **(kwargs or {}))


class _WideCasts(TorchFunctionMode):
    """Keeps torch's own casts, such as `x.float()`, from narrowing a run that was given float64 inputs."""

    def __init__(self, inputs: list[Tensor]) -> None:
        super().__init__()
        self._is_wide = any(x.dtype == torch.float64 for x in inputs)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "")
        if not (self._is_wide and isinstance(result, Tensor) and result.is_floating_point()):
            return result
        if name in ("tensor", "as_tensor") and result.dtype != torch.float64:
            return func(*args, **(kwargs or {}) | {"dtype": torch.float64})
        is_cast = name in ("bfloat16", "float", "half", "to", "type", "type_as") and is_continuous(result.dtype)
        return args[0].clone() if is_cast and args[0].dtype == torch.float64 else result


def _require_smooth(run: Function, subject: Subject, unit: float, cause: object) -> None:
    """Raises `UsageError` unless the outputs change smoothly as the inputs move by a few roundings.

    Over so short a move, a smooth function changes by an amount between those that its slopes at the two ends predict.
    So does one with a corner, such as ReLU. What lies beyond them comes from a jump, or from rounding inside.
    """

    def refuse(problem: str) -> NoReturn:
        raise UsageError(f"golden cannot follow the reference through {cause}, and {problem}")

    reach = 4 * max(unit, FLOAT32)
    inputs = [x.detach() for x in subject.inputs]

    def at(direction: list[Tensor], distance: float) -> list[Tensor]:
        moved = [
            x.to(working_dtype(x.dtype)) * (1 + reach * distance * way) if is_continuous(x.dtype) else x.clone()
            for x, way in zip(inputs, direction, strict=True)
        ]
        try:
            outputs = run(moved)
        except Refused as error:
            refuse(f"it fails on float64 inputs, from which the true result is computed: {error}")
        if any(outputs[place].shape != subject.plain[place].shape for place in subject.places):
            refuse(_JUMPS)
        if any(roundoff(outputs[place].dtype) > FLOAT32 for place in subject.places) and distance == 0:
            refuse(_ROUNDS)
        return [widen(outputs[place].detach()).real.double() for place in subject.places]

    generator = torch.Generator().manual_seed(0)
    ways = [
        [torch.rand(x.shape, generator=generator).double() * 2 - 1 for x in inputs] for _ in range(_DIRECTIONS // 2)
    ]
    start = at(ways[0], 0)
    beyond: list[list[Tensor]] = [[] for _ in start]
    slopes: list[list[Tensor]] = [[] for _ in start]
    for direction in [*ways, *([-way for way in ways_of] for ways_of in ways)]:
        runs = [at(direction, distance) for distance in (_SLOPE_STEP, 2 * _SLOPE_STEP, 1 - _SLOPE_STEP, 1)]
        for place, (origin, first, second, last_but_one, last) in enumerate(zip(start, *runs, strict=True)):
            ends = torch.stack([second - first, last - last_but_one]) / _SLOPE_STEP
            change = last - origin
            beyond[place].append((change - change.clamp(ends.amin(0), ends.amax(0))).abs().nan_to_num(0.0, 0.0))
            slopes[place].append(ends.abs().amax(0).nan_to_num(0.0, 0.0))
    for place, (origin, excesses, sizes) in enumerate(zip(start, beyond, slopes, strict=True)):
        excess, slope = torch.stack(excesses), torch.stack(sizes)
        honest = slope.median(0).values + origin.abs().nan_to_num(0.0, 0.0) * reach / 4
        is_float = is_continuous(subject.plain[subject.places[place]].dtype)
        is_rough = (excess > honest / 8).any(0)
        if is_float and is_rough.sum() > max(0.25 * origin.numel(), 0.5):
            refuse(_JUMPS_OR_ROUNDS if bool((origin == origin.round()).all()) else _ROUNDS)
        if (excess > 2 * (honest + slope)).any() or (not is_float and (excess.any() or slope.any())):
            refuse(_JUMPS_OR_ROUNDS if is_float else _JUMPS)
        if is_float and not slope.any():
            # An output that follows its inputs only over long distances is a staircase, or a sum that has stuck
            # because its accumulator no longer notices a term.
            shrunk = at([torch.ones_like(way) for way in ways[0]], -0.7 / reach)[place]
            if (shrunk - origin).nan_to_num(0.0, 0.0, 0.0).any():
                refuse(_JUMPS_OR_ROUNDS)

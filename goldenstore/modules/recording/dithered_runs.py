"""Measures the honest error of a module together with its children, by running it again with noisy rounding.

Calibration would do that more sharply, but takes a hundred times as long as a plain run, and this is needed for every
level of the model. These budgets are used only where the sharp ones cannot be: where a port fuses or compiles children
away, in the pass without substitution, and for gradients.
"""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.utils._python_dispatch import _disable_current_modes

from goldenstore.execution.tensors import store
from goldenstore.model.case import Blob
from goldenstore.model.expectation import Budget, Exact
from goldenstore.modules.boundary import AFTER, inputs_of, outputs_of, with_inputs
from goldenstore.modules.interception import NEAR_TIE, Arguments, Choosing, handled_by, run
from goldenstore.modules.recording.observer import Call
from goldenstore.modules.recording.spill import Spill
from goldenstore.recorders.calibration.call import Operator, signature, tensors_in
from goldenstore.recorders.calibration.operators.choosing import is_move
from goldenstore.recorders.calibration.operators.movement import CASTS, CONSTANTS, EMPTIES
from goldenstore.recorders.calibration.precision import is_continuous, roundoff, row_length
from goldenstore.recorders.calibration.refusal import REFUSALS
from goldenstore.recorders.calibration.tracing.mode import Mode

_NOISE = 1.5
"""The largest noise, in roundings. It must be over 1 to move every value to its neighbour now and then."""
_FINEST_UNIT = 2.0**-20
"""A float32 sum errs by many roundings, depending on its order, so float32 gets the noise of this coarser unit."""
_RMS_LIMIT, _ELEMENT_LIMIT = 3.0, 12.0
"""A port's RMS error, and its error in any one element, may be this many times that of the dithered runs."""

Place = tuple[Call, str, str]
"""One tensor of a call: "input" or "output", and its name."""


def _unit(dtype: torch.dtype) -> float:
    return max(roundoff(dtype), _FINEST_UNIT)


def _is_whole(tensor: Tensor) -> bool:
    """Whether a tensor holds only whole numbers, as masks and positions do. No kernel rounds those."""
    if not tensor.numel():
        return True
    if tensor[(0,) * tensor.dim()].item() % 1 > 0:  # One element settles it for nearly every tensor.
        return False
    return bool(tensor.float().frac().nan_to_num_(0.0).count_nonzero() == 0)


class Dither(Mode):
    """Adds noise of about one rounding to whatever an operator computes."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(seed)

    def disturb(self, tensor: Tensor) -> Tensor:
        """Changes a tensor in place, and returns it."""
        if tensor.is_floating_point() and is_continuous(tensor.dtype) and tensor.layout == torch.strided:
            values = tensor.data
            if not _is_whole(values):
                reach, largest = _NOISE * _unit(values.dtype), torch.finfo(values.dtype).max
                factors = torch.empty(values.shape, dtype=torch.promote_types(values.dtype, torch.float32))
                noisy = factors.uniform_(1 - reach, 1 + reach, generator=self._generator).mul_(values)
                is_in_range = all(abs(float(end)) <= largest for end in noisy.aminmax())
                values.copy_(noisy if is_in_range else torch.where(noisy.abs() <= largest, noisy, values))
        return tensor

    def dispatch(self, operator: Operator, args: Any, kwargs: dict[str, Any], given: dict[str, Any]) -> Any:
        result, form = operator(*args, **kwargs), signature(operator)
        if form.is_view or is_move(form.name, given) or form.name in CONSTANTS or form.name in EMPTIES:
            return result
        if form.name not in CASTS or roundoff(result.dtype) > roundoff(given.get("src", given["self"]).dtype):
            for tensor in tensors_in(result):
                self.disturb(tensor)
        return result


class Spread:
    """How far the dithered runs land from one recorded tensor."""

    def __init__(self, recorded: Tensor, spill: Spill) -> None:
        self._recorded, self._spill = recorded, spill
        self._squares: Tensor | None = None
        """For each element, the sum of the runs' squared errors."""
        self._runs = 0

    def add(self, other: Tensor) -> None:
        if other.shape == self._recorded.shape and not other.is_complex():
            with _disable_current_modes():
                errors = other.detach().double() - self._recorded.double()
                squares = errors.nan_to_num_(0.0, 0.0, 0.0).square_()
                self._squares = self._spill.copy(squares) if self._squares is None else self._squares.add_(squares)
                self._runs += 1

    def relative(self) -> float | None:
        """The RMS error as a share of the RMS value."""
        if self._squares is None:
            return None
        size = float(self._recorded.double().nan_to_num(0.0, 0.0, 0.0).square().sum())
        return math.sqrt(float(self._squares.sum()) / self._runs / size) if size else None

    def rule(self, blobs: list[Blob]) -> Budget | Exact | None:
        """None if no run gave the tensor, or if rounding decides the values of an integer one."""
        recorded, squares = self._recorded, self._squares
        if squares is None:
            return None
        if not squares.any() and (not is_continuous(recorded.dtype) or _is_whole(recorded)):
            return Exact()
        if not is_continuous(recorded.dtype):
            return None
        length = row_length(recorded.shape)
        sizes = recorded.double().abs().nan_to_num_(0.0, 0.0).reshape(-1, length)
        squares = squares.reshape(-1, length) / self._runs
        row_errors, row_sizes = squares.mean(1, keepdim=True).sqrt(), sizes.square().mean(1, keepdim=True).sqrt()
        # A few runs say little about one row, so each also gets the typical row's error, relative and absolute.
        share = max(float((row_errors / row_sizes).nanmedian().nan_to_num(0.0, 0.0)), _unit(recorded.dtype) / 2)
        typical = row_errors[row_errors > 0].median().nan_to_num(0.0)
        errors = torch.maximum(row_errors, share * row_sizes).clamp_min(typical / 2).maximum(share * sizes)
        errors = errors.maximum(squares.sqrt() / 2).clamp_min(
            torch.finfo(recorded.dtype).tiny * roundoff(recorded.dtype)
        )
        permitted = (errors * _ELEMENT_LIMIT).clamp(1e-37, 1e38).bfloat16().reshape(recorded.shape)
        limit = _RMS_LIMIT / _ELEMENT_LIMIT * (1 + 2 * recorded.numel() ** -0.5)
        return Budget(store(permitted, blobs), recorded.numel(), round(limit, 4), round(limit, 4), shared=True)


def _dithers(tensors: list[Tensor]) -> Iterator[Dither]:
    """A few runs, and more for a small output such as a loss, which has no row to take an average over."""
    is_small = any(x.is_floating_point() and 0 < x.numel() < 16 for x in tensors)
    return map(Dither, range(8 if is_small else 2))


def forward_spreads(call: Call, at_any_depth: bool, spill: Spill) -> dict[Place, Spread]:
    """The spread of the call's outputs and of its children's inputs, or of every tensor at any depth inside it."""
    places = [(call, "output", call.outputs), *((child, "input", child.inputs) for child in call.children)]
    if at_any_depth:
        places = [
            (x, side, group) for x in call.in_order() for side, group in (("input", x.inputs), ("output", x.outputs))
        ]
    spreads = {(x, side, name): Spread(tensor, spill) for x, side, group in places for name, tensor in group.items()}
    for dither in _dithers(list(call.outputs.values())):
        _rerun(call, dither, spreads, spill)
    if call.has_choices and not at_any_depth:
        # Replay cannot steer a choice that is made in a fused kernel or a graph, so a near tie may go the other way.
        with contextlib.suppress(*REFUSALS):
            _rerun(call, Dither(seed=8), spreads, spill, choose_otherwise=True)
    return spreads


def gradient_spreads(
    call: Call, weights: dict[str, Tensor], spill: Spill
) -> tuple[dict[str, Tensor], dict[str, Spread], Any]:
    """The gradients of the call's inputs and of `weights`, their spreads, and the rows that were kept of large ones."""
    exact = _gradients(call, weights, None, spill)
    rows = {
        name: _telling_rows(x) for name, x in exact.items() if name in weights and x.dim() > 1 and x.numel() > 1 << 16
    }
    exact = {name: x[list(rows[name])] if name in rows else x for name, x in exact.items()}
    spreads = {name: Spread(x, spill) for name, x in exact.items()}
    for dither in _dithers(list(exact.values())):
        for name, x in _gradients(call, weights, dither, spill).items():
            spreads[name].add(x[list(rows[name])] if name in rows else x)
    return exact, spreads, rows


def _telling_rows(gradient: Tensor) -> tuple[int, ...]:
    """The 16 largest rows, which for an embedding are those in use, and 16 evenly spaced from the first to the last."""
    largest = gradient.flatten(1).norm(dim=1).argsort(descending=True)[:16]
    return tuple(sorted({*largest.tolist(), *torch.linspace(0, len(gradient) - 1, 16).long().tolist()}))


def _gradients(call: Call, weights: dict[str, Tensor], dither: Dither | None, spill: Spill) -> dict[str, Tensor]:
    sources, outputs = _rerun(call, dither, {}, spill)
    sources |= weights
    names = [name for name in call.upstream if outputs[name].requires_grad]
    upstream = [dither.disturb(call.upstream[name].clone()) if dither else call.upstream[name] for name in names]
    if not (sources and names):
        return {}
    with dither or contextlib.nullcontext():
        found = torch.autograd.grad([outputs[x] for x in names], list(sources.values()), upstream, allow_unused=True)
    return {name: x.to_dense() for name, x in zip(sources, found, strict=True) if x is not None}


def _other_side_of_ties(keys: Tensor, axis: int, chosen: Tensor) -> Tensor:
    """`chosen`, with the weakest choice of each row replaced by the runner-up if that is nearly as good, or better."""
    weakest, place = keys.gather(axis, chosen).min(axis, keepdim=True)
    runner_up, index = keys.scatter(axis, chosen, -math.inf).max(axis, keepdim=True)
    is_near = weakest - runner_up <= NEAR_TIE * keys.gather(axis, chosen).abs().amax(axis, keepdim=True)
    return torch.where(is_near, chosen.scatter(axis, place, index), chosen)


def _rerun(
    call: Call, dither: Dither | None, spreads: dict[Place, Spread], spill: Spill, choose_otherwise: bool = False
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Runs a call again and adds what it gives to `spreads`. Returns its differentiable inputs and its outputs."""
    running = [call]
    waiting: dict[int, list[Call]] = defaultdict(list)
    for inner in call.in_order():
        waiting[id(inner.module)].append(inner)
    choices = {inner: iter(inner.choices) for inner in call.in_order() if inner.choices}

    def note(of: Call, side: str, tensors: dict[str, Tensor]) -> None:
        for name, tensor in tensors.items():
            if (spread := spreads.get((of, side, name))) is not None:
                spread.add(tensor)

    def follow(module: Module, arguments: Arguments) -> Any:
        if not waiting[id(module)]:
            return run(module, arguments)
        running.append(inner := waiting[id(module)].pop(0))
        given = inputs_of(module, arguments)
        note(inner, "input", given)
        result = run(module, arguments)
        note(inner, "output", outputs_of(result, arguments) | {name + AFTER: x for name, x in given.items()})
        running.pop()
        spill.release()
        return result

    def choose(keys: Tensor, axis: int, indices: Tensor) -> Tensor | None:
        recorded = next(choices.get(running[-1], iter(())), None)
        if choose_otherwise and recorded is not None and recorded.shape == indices.shape:
            with _disable_current_modes():
                return _other_side_of_ties(keys.detach().float(), axis, recorded)
        return recorded

    def save(tensor: Tensor) -> Tensor:
        is_weight = isinstance(tensor, Parameter) or isinstance(tensor._base, Parameter)
        return tensor if is_weight or tensor.layout != torch.strided else spill.copy(tensor)

    def fetch(saved: Tensor) -> Tensor:
        spill.release()
        return saved

    torch.set_rng_state(call.before.random_state)
    # What autograd saves for a backward pass goes to disk too, or a root's run would hold every layer's tensors.
    on_disk = torch.autograd.graph.saved_tensors_hooks(save, fetch)
    with call.before.restored(descendants=True) as (arguments, state), handled_by(follow), on_disk:
        inputs = {name: x.clone() for name, x in call.inputs.items()}
        if dither:
            # Noise in the operands shows what cancellation inside one operator costs, which noise in results cannot.
            for tensor in [*inputs.values(), *(fresh for frozen, fresh in state if id(frozen) in call.computed_state)]:
                dither.disturb(tensor)
        sources = {name: inputs[name].requires_grad_() for name in call.differentiable}
        # The module may write to its inputs, which autograd does not allow for the sources themselves.
        arguments = with_inputs(call.module, arguments, inputs | {name: x.clone() for name, x in sources.items()})
        with dither or contextlib.nullcontext(), Choosing(choose) if choices else contextlib.nullcontext():
            return sources, outputs_of(follow(call.module, arguments), arguments)

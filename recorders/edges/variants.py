"""Builds variants of a case, tries them on the CPU reference, and turns those that it accepts into drafts."""

import contextlib
import dataclasses
import inspect
import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from msgspec.structs import replace

from goldenstore.errors import Unsupported
from goldenstore.execution.executor import Run, as_tensor, run_ranks
from goldenstore.execution.operators import Operators
from goldenstore.execution.placement import strided
from goldenstore.execution.tensors import as_integers, dtype_name, same_bits, to_blob
from goldenstore.execution.trees import leaves
from goldenstore.model.arguments import Input, references
from goldenstore.model.case import GRADIENT_OP, Blob, Layout, Program, Step, row_major_strides
from goldenstore.model.contract_use import overwritten_views
from goldenstore.model.expectation import Value
from goldenstore.model.ranks import rank_prefix
from goldenstore.model.result import Result
from goldenstore.recorders.calibration.computation import Computation
from goldenstore.recorders.calibration.estimate import Estimate
from goldenstore.recorders.calibration.precision import Precision
from goldenstore.recorders.calibration.refusal import Refused
from goldenstore.recorders.calibration.tracing.ensemble import TooLoose
from goldenstore.recorders.calibration.tracing.half_products import quick_half_products
from goldenstore.recorders.calibration.tracing.shadows import Untraceable
from goldenstore.recorders.calibration.tracing.tracer import trace
from goldenstore.recorders.drafting.crashes import CrashGuard, FatalCall
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.record_case import reference_operators
from goldenstore.recorders.drafting.refusals import calling_reference
from goldenstore.recorders.drafting.valid_indices import draw_valid, is_valid
from goldenstore.recorders.drafting.value_ranges import is_within
from goldenstore.recorders.edges.indices import Indices
from goldenstore.recorders.edges.operands import Operand, Shape
from goldenstore.recorders.edges.slots import Scalars, Sizes, Slots
from goldenstore.recorders.references import all_references

SINGLED_OUT = 3
"""How many operands get a case of their own for one kind of variation."""
_TRIAL_ELEMENTS = 1 << 24


class Variant(NamedTuple):
    """One version of the parent case: a value for each of its sizes, and the input tensors."""

    sizes: Sizes
    tensors: tuple[torch.Tensor, ...]
    """One tensor for each of the parent's operands."""
    scalars: Scalars = {}
    """The scalar arguments that differ from the parent's."""

    def with_tensors(self, changed: Mapping[int, torch.Tensor]) -> "Variant":
        return self._replace(tensors=tuple(changed.get(number, old) for number, old in enumerate(self.tensors)))


Labelled = tuple[str, Variant]
"""A variant, with the words for what was varied."""


class Outcome(NamedTuple):
    """What the reference gave for a variant. `written` holds the numbers of the operands that it changed."""

    outputs: list[torch.Tensor]
    """What the named steps returned, then the operands that they wrote to."""
    gradients: list[torch.Tensor]
    written: set[int]


class Parent:
    """Builds variants of one case, with other sizes, layouts or values.

    An operand is one input tensor of the case. Operands are numbered from 0, through the views of all ranks in turn.
    """

    def __init__(self, draft: Draft, seed: int, guard: CrashGuard | None = None) -> None:
        self._draft, self._seed, self._guard = draft, seed, guard or CrashGuard()
        self.crashes: list[Result] = []
        """A skip for each trial that the reference did not survive."""
        self.headroom: float | None = None
        """How far below overflow a variant must keep its intermediates. None if not even the parent's own data does."""
        self.orders: dict[int, list[int]] = {}
        """For each operand that the reference takes only in the parent's order of axes, that order, outermost first."""
        programs = draft.case.programs
        self._starts = [0, *itertools.accumulate(len(program.views) for program in programs)]
        self.operands = [
            Operand(rank_prefix(rank, len(programs)) + f"input.{number}", view, buffer, draft.blobs)
            for rank, program in enumerate(programs)
            for number, view in enumerate(program.views)
            for buffer in [program.buffers[view.buffer]]
        ]
        self._needs_out = _requires_out(all_references().get(draft.case.op))
        self._outs = {
            start + view for start, program in zip(self._starts, programs, strict=False) for view in program.out_views()
        }
        followers = {
            self._starts[rank] + view.view
            for rank, program in enumerate(programs)
            for step in program.steps
            for view in self._followers(step)
        }
        self.free = [number for number in range(len(self.operands)) if number not in followers]
        """The operands whose shapes can be chosen.

        Those of `out=` tensors and upstream gradients follow the results.
        """
        self.upstream = sorted(followers - self._outs)
        """The operands that are the gradients of the results."""
        # An operand that has the same shape on every rank must keep doing so, even if the collective's reference does
        # not check that. This maps each such operand to its twin on rank 0.
        twins = {
            start + number: number
            for start, program in zip(self._starts[1:], programs[1:], strict=False)
            for number, (view, first) in enumerate(zip(program.views, programs[0].views, strict=False))
            if view.shape == first.shape and number in self.free
        }
        self.slots = Slots(draft.case, self.operands, self.free, twins)
        self.sizes = self.slots.own
        self.indices = {
            number: Indices(operand)
            for number in self.free
            if ((operand := self.operands[number]).may_index or number in self.slots.rules) and operand.values.numel()
        }
        self.overwritten = overwritten_views(draft.case.contract, draft.case.op, programs[0])
        """The operands in which the contract lets the kernel leave anything."""
        self._operators = reference_operators(draft.references)
        self.is_stock = draft.case.op not in {**self._operators.kernels, **self._operators.references}
        """The reference is torch's own operator."""
        self.is_modelled = not self.is_stock and draft.case.op not in draft.references
        """The reference is a registered model of a device's operator, and not the user's own."""

    def for_draft(self, draft: Draft) -> "Parent":
        """A parent for trials of another program, which shares this one's seed, headroom and list of crashes."""
        other = Parent(draft, self._seed, self._guard)
        other.crashes, other.headroom = self.crashes, self.headroom
        return other

    def keep_orders(self) -> None:
        """Makes every variant store its operands' axes in the parent's order, as a transposed weight may have to."""
        for number in self.free:
            view = self.operands[number].view
            steps = [step for step, size in zip(view.steps, view.shape, strict=True) if size > 1 and step]
            if steps != sorted(steps, reverse=True):
                self.orders[number] = sorted(range(len(view.shape)), key=lambda axis: -view.steps[axis])

    def shape(self, number: int, sizes: Sizes) -> Shape:
        return self.slots.shape(number, sizes)

    def elements(self, sizes: Sizes) -> int:
        """How many elements the largest operand has at these sizes."""
        return max((math.prod(self.shape(number, sizes)) for number in self.free), default=0)

    def name(self, numbers: Sequence[int]) -> str:
        """What an id calls these operands."""
        return self.operands[numbers[0]].name if len(numbers) == 1 else "inputs"

    def generator(self, *key: int) -> np.random.Generator:
        """A random generator for `key`.

        It ignores the case's id, so the forms of one case get the same data to share.
        """
        return np.random.default_rng([self._seed % 2**64, *key])

    def resized(self, sizes: Sizes) -> Variant | None:
        """The case with these sizes, or None if the contract or the reference rejects it."""
        if not self.slots.allow(sizes) or self.elements(sizes) > _TRIAL_ELEMENTS:
            return None
        blank = Variant(sizes, tuple(torch.empty(0, dtype=operand.dtype) for operand in self.operands))
        return self.completed(blank.with_tensors({number: self._draw(number, sizes) for number in self.free}))

    def completed(self, variant: Variant) -> Variant | None:
        """The variant with `out=` tensors and upstream gradients that fit its results. None if it is rejected."""
        drawn = {}
        is_retyped = any(variant.tensors[number].dtype != self.operands[number].dtype for number in self.free)
        runs = self._attempt(variant, shapes_only=True)
        if runs is None:
            return None
        for start, program, run in zip(self._starts, self._draft.case.programs, runs, strict=False):
            for step, result in zip(program.steps, run.results, strict=True):
                models = leaves(run.value(step.args[0]) if step.op == GRADIENT_OP else result)
                for view, model in zip(self._followers(step), models, strict=False):
                    # Another value of a flag may leave None where the parent had a result.
                    if not isinstance(model, torch.Tensor) or model.numel() > _TRIAL_ELEMENTS:
                        return None
                    number = start + view.view
                    dtype = model.dtype if is_retyped else self.operands[number].dtype
                    drawn[number] = self._follower(number, tuple(model.shape), dtype)
        return None if self._scatters_twice(variant, runs) else variant.with_tensors(drawn)

    def keeps_rules(self, variant: Variant) -> bool:
        """Whether the variant's indices, lengths and other values are valid by the contract."""
        return self.keeps_ranges(variant) and all(
            is_valid(rule, variant.tensors[number].long().numpy(), self.slots.bound(number, variant.sizes))
            for number, rule in self.slots.rules.items()
        )

    def keeps_ranges(self, variant: Variant) -> bool:
        """Whether each operand for which the contract states a range stays within it."""
        return all(is_within(variant.tensors[number], limits) for number, limits in self.slots.ranges.items())

    def outcome(self, variant: Variant, precision: torch.dtype | None = None) -> Outcome | None:
        """Runs a variant, with its floating operands in `precision` if that is given.

        None if the reference rejects it.
        """
        if precision:
            wide = {False: precision, True: torch.complex128 if precision == torch.float64 else torch.complex64}
            variant = variant.with_tensors(
                {
                    number: tensor.to(wide[tensor.is_complex()])
                    for number, tensor in enumerate(variant.tensors)
                    if tensor.is_floating_point() or tensor.is_complex()
                }
            )
        runs = self._attempt(variant)
        if runs is None:
            return None
        outcome = Outcome([], [], set())
        for program, run in zip(self._draft.case.programs, runs, strict=True):
            for step, result in zip(program.steps, run.results, strict=True):
                found = [tensor.detach() for tensor in map(as_tensor, leaves(result)) if tensor is not None]
                (outcome.gradients if step.op == GRADIENT_OP else outcome.outputs).extend(found if step.name else [])
        after = [tensor.detach() for run in runs for tensor in run.inputs]
        outcome.written.update(number for number in self.free if not same_bits(after[number], variant.tensors[number]))
        outcome.outputs.extend(after[number] for number in sorted(outcome.written))
        return outcome

    def simulated(self, variant: Variant, precision: Precision) -> list[Estimate] | None:
        """A variant's results and operands after a run under `precision.simulation`. None if it cannot be traced."""
        found: list[Estimate] = []

        def run_traced(programs: Sequence[Program], inputs: Sequence[Sequence[Any]], operators: Operators) -> list[Run]:
            def computation(_: list[torch.Tensor]) -> list[torch.Tensor]:
                runs = run_ranks(programs, inputs, operators)
                everything = leaves([[*run.results, *run.inputs] for run in runs])
                return [leaf for leaf in everything if isinstance(leaf, torch.Tensor)]

            # The sizes have been checked by now, and recording will trace the fused attention too.
            torch.backends.cuda.enable_flash_sdp(True)
            with contextlib.suppress(Untraceable, Refused, TooLoose):
                found.extend(trace(cast(Computation, computation), [], precision).estimates)
            return []

        self._attempt(variant, run=run_traced)
        return found or None

    def result_shapes(self, variant: Variant) -> list[torch.Size] | None:
        outcome = self.outcome(variant)
        return [output.shape for output in outcome.outputs] if outcome else None

    def id_of(self, label: str) -> str:
        return f"{self._draft.case.id}/edge[{label}]"

    def draft(self, label: str, variant: Variant) -> Draft:
        """The variant as a case to record, with the id `PARENT/edge[label]`. Each operand gets a buffer of its own."""
        blobs: list[Blob] = []
        programs, variant = [], self._in_order(variant)
        for start, program in zip(self._starts, self.slots.programs(variant.sizes, variant.scalars), strict=False):
            buffers, views = [], []
            for position in range(len(program.views)):
                operand, tensor = self.operands[start + position], variant.tensors[start + position]
                memory, shape = _memory(tensor), tuple(tensor.shape)
                dirty = operand.dirty or start + position in self._outs
                if not dirty:
                    blobs.append(to_blob(memory))
                data = None if dirty else len(blobs) - 1
                dtype = dtype_name(tensor.dtype)
                buffers.append(replace(operand.buffer, dtype=dtype, length=len(memory), data=data, stored_part=None))
                strides = None if not tensor.numel() or tensor.stride() == row_major_strides(shape) else tensor.stride()
                views.append(
                    replace(
                        operand.view,
                        shape=shape,
                        strides=strides,
                        offset=int(tensor.storage_offset()),
                        buffer=position,
                        format=operand.view.format if tensor.numel() else None,
                    )
                )
            # What recording found out about the parent is dropped, since the variant will be recorded in its turn.
            relations = tuple(check for check in program.checks if not isinstance(check, Value))
            steps = tuple(replace(step, leaves=None) for step in program.steps)
            programs.append(
                replace(
                    program,
                    buffers=tuple(buffers),
                    views=tuple(views),
                    steps=steps,
                    checks=relations,
                    raises=None,
                    writes=(),
                )
            )
        case = self._draft.case
        derived = replace(
            case,
            id=self.id_of(label),
            programs=tuple(programs),
            tags=(*case.tags, "edge"),
            contract=self.slots.contract_at(variant.sizes),
        )
        return Draft(derived, blobs, self._draft.references)

    def _in_order(self, variant: Variant) -> Variant:
        stored = {}
        for number, order in self.orders.items():
            tensor = variant.tensors[number]
            if tensor.ndim == len(order):
                stored[number] = torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype)
                as_integers(stored[number]).copy_(as_integers(tensor))
        return variant.with_tensors(stored)

    def _draw(self, number: int, sizes: Sizes) -> torch.Tensor:
        shape = self.shape(number, sizes)
        generator = self.generator(number, *shape)
        operand = self.operands[number]
        if number in self._outs:
            return torch.zeros(shape, dtype=operand.dtype)
        if rule := self.slots.rules.get(number):
            bound = self.slots.bound(number, sizes)
            if shape == operand.view.shape and bound == self.slots.bound(number, self.sizes):
                return operand.tiled(shape)
            return torch.as_tensor(draw_valid(rule, shape, bound, generator)).to(operand.dtype)
        if number not in self.indices:
            return operand.draw(shape, generator)
        others = [other for other in self.free if other not in self.indices]
        axes = [pair for n in others for pair in zip(self.operands[n].view.shape, self.shape(n, sizes), strict=True)]
        return self.indices[number].draw(shape, axes, generator)

    def _followers(self, step: Step) -> Iterator[Input]:
        """The inputs of a step whose shapes follow from results: `out=` tensors and upstream gradients.

        An operator that cannot be called without `out` has no result to follow, so its `out` is sized like any operand.
        """
        given = step.args[2] if step.op == GRADIENT_OP else None if self._needs_out else step.kwargs.get("out")
        return (reference for reference in references([given]) if isinstance(reference, Input))

    def _follower(self, number: int, shape: Shape, dtype: torch.dtype) -> torch.Tensor:
        if number in self._outs:
            return torch.zeros(shape, dtype=dtype)
        return torch.from_numpy(self.generator(number, *shape).standard_normal(shape)).to(dtype)

    def _scatters_twice(self, variant: Variant, runs: Sequence[Run]) -> bool:
        """Whether this looks like a scatter whose indices had to repeat, which has no single right answer.

        An operator is taken for a scatter if its result has the shape of one of its data operands.
        """
        unruled = [number for number in self.indices if number not in self.slots.rules]
        if not any(self.indices[number].lost_distinctness(variant.tensors[number]) for number in unruled):
            return False
        targets = {variant.tensors[number].shape for number in self.free if number not in self.indices}
        return any(
            not isinstance(leaf, torch.Tensor) or leaf.shape in targets
            for step, result in zip(self._draft.case.programs[0].steps, runs[0].results, strict=True)
            if step.name and step.op != GRADIENT_OP
            for leaf in leaves(result)
        )

    def _attempt(
        self, variant: Variant, shapes_only: bool = False, run: Callable[..., list[Run]] | None = None
    ) -> list[Run] | None:
        """Runs the reference on copies of a variant's tensors. None if it rejects them, or crashed on them earlier.

        With `shapes_only`, `out=` tensors and gradients are left out, since their shapes are yet to be learnt.
        """
        programs, operators = self.slots.programs(variant.sizes, variant.scalars), self._operators
        if shapes_only:
            if not self._needs_out:
                programs = [replace(program, steps=tuple(map(_without_out, program.steps))) for program in programs]
            kernels = {**operators.kernels, GRADIENT_OP: lambda outputs, inputs, upstream: inputs}
            operators = dataclasses.replace(operators, kernels=kernels)
        copies = [
            _copy(tensor).requires_grad_(operand.view.requires_grad)
            for operand, tensor in zip(self.operands, self._in_order(variant).tensors, strict=True)
        ]
        inputs = [copies[start:end] for start, end in itertools.pairwise(self._starts)]
        with _trial_conditions(), quick_half_products(() if shapes_only else copies):
            try:
                with self._guard.call(), calling_reference():
                    return (run or run_ranks)(programs, inputs, operators)
            except Unsupported:
                return None
            except FatalCall as fatal:
                case, tried = self._draft.case, [self.shape(number, variant.sizes) for number in self.free]
                crash_id = f"{case.id}/edge[fatal-trial={len(self.crashes)}]"
                self.crashes.append(Result(crash_id, case.op, "skipped", str(fatal), notes={"shapes": str(tried)}))
                return None


@contextlib.contextmanager
def _trial_conditions() -> Iterator[None]:
    # The CPU's fused attention does not check that keys and values are equally long. This switch governs it too.
    fused = torch.backends.cuda.flash_sdp_enabled()
    torch.backends.cuda.enable_flash_sdp(False)
    try:
        # Random operators must draw alike in runs that are compared, and leave the recording's own stream alone.
        with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
            warnings.simplefilter("ignore")
            torch.default_generator.manual_seed(0)
            yield
    finally:
        torch.backends.cuda.enable_flash_sdp(fused)


def _requires_out(reference: object) -> bool:
    parameter = inspect.signature(reference).parameters.get("out") if inspect.isfunction(reference) else None
    return parameter is not None and parameter.default is parameter.empty


def _without_out(step: Step) -> Step:
    return replace(step, kwargs={name: item for name, item in step.kwargs.items() if name != "out"})


def _memory(tensor: torch.Tensor) -> torch.Tensor:
    return strided(tensor, Layout((tensor.untyped_storage().nbytes() // tensor.element_size(),)))


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    """A copy of the tensor that keeps its strides and offset, which `clone` does not."""
    return _memory(tensor).clone().as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).detach()

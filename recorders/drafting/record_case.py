"""Runs a draft on the CPU, and adds its expected outputs, their tolerances, and which inputs may be written to."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
import xxhash
from msgspec.structs import replace

from goldenstore.errors import Unsupported
from goldenstore.execution.allow_list import Forbidden, Operator
from goldenstore.execution.executor import Run, as_tensor, describe_error, is_expected_error, run_program, run_ranks
from goldenstore.execution.operators import Operators, with_out_form
from goldenstore.execution.placement import Placed, initial_blob, place
from goldenstore.execution.tensors import dtype_name, same_bits, same_blob, to_blob
from goldenstore.execution.trees import leaves
from goldenstore.model.arguments import Input, Output
from goldenstore.model.case import Blob, Program, Recording
from goldenstore.model.contract_use import overwritten_views
from goldenstore.model.expectation import Budget, Check, SameTensor, Value
from goldenstore.model.ranks import rank_prefix
from goldenstore.recorders.calibration import calibrate
from goldenstore.recorders.calibration.outside.results import returning_tensors
from goldenstore.recorders.calibration.refusal import is_mistake
from goldenstore.recorders.calibration.tracing.half_products import quick_half_products
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.intermediates import least_unit, with_stated_intermediates
from goldenstore.recorders.references import all_references
from goldenstore.recorders.references.unrequested import is_unrequested
from goldenstore.verdict import Context
from goldenstore.verdict.calibrated.budget import judge_nearest

DEVICE_ONLY_ERROR = "device-only-error"
"""The tag of a case whose expected error the CPU reference does not raise."""


class _Judged(NamedTuple):
    """One tensor that replay will compare: an output, or an input that the operator writes to."""

    rank: int
    name: str
    of: Input | Output


@dataclass
class _Computation:
    """Every rank's program as one function from inputs to judged tensors, which is what calibration works on."""

    programs: Sequence[Program]
    blobs: Sequence[Blob]
    operators: Operators
    judged: list[_Judged] = field(default_factory=list)
    sliceable: bool = False

    @property
    def ops(self) -> tuple[str, ...]:
        return tuple(step.op for step in self.programs[0].steps)

    def inputs(self) -> list[torch.Tensor]:
        return [view for program in self.programs for view in place(program, self.blobs).views]

    def __call__(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        remaining = iter(inputs)
        by_rank = [[next(remaining) for _ in program.views] for program in self.programs]
        return self.tensors(run_ranks(self.programs, by_rank, self.operators))

    def tensors(self, runs: list[Run]) -> list[torch.Tensor]:
        found = (as_tensor(runs[rank].value(of)) for rank, _, of in self.judged)
        return [tensor.detach() for tensor in found if tensor is not None]


def reference_operators(own: Mapping[str, Operator]) -> Operators:
    """The operators to compute expected outputs with: a case's `own`, then registered references, then torch's."""
    return Operators({op: with_out_form(returning_tensors(function)) for op, function in own.items()}, all_references())


def run_reference(program: Program, blobs: Sequence[Blob], own: Mapping[str, Operator]) -> Run:
    """Runs one rank's program on the CPU, with fresh inputs. `own` holds the case's own references."""
    inputs = place(program, blobs).views
    with quick_half_products(inputs):
        return run_program(program, inputs, reference_operators(own))


class TooLarge(Exception):
    """A case's inputs and outputs together are over `max_bytes`."""


def record_draft(draft: Draft, seed: int = 0, max_bytes: float = math.inf, for_bundle: bool = True) -> Recording:
    """The draft's case with its expectations. Raises whatever the reference raises, unless the case expects it.

    Args:
        draft: The case and its inputs.
        seed: Seeds random operators, together with the case's id.
        max_bytes: If inputs and outputs together are larger, `TooLarge` is raised before calibration starts.
        for_bundle: False if the case will be judged only here, by the default standard and IEEE arithmetic.
    """
    case = draft.case
    if any(program.values() for program in case.programs):
        return Recording(case, draft.blobs)
    torch.default_generator.manual_seed(xxhash.xxh3_64_intdigest(f"{seed} {case.id}".encode()) >> 1)
    operators = with_stated_intermediates(reference_operators(draft.references), case)
    computation = _Computation(case.programs, draft.blobs, operators)
    if any(program.raises for program in case.programs):
        return _with_error(draft, computation)

    programs, plain = _plain_run(computation, draft.only)
    if not plain and draft.only_accepted:
        return Recording(replace(case, programs=tuple(programs)), draft.blobs)
    if not plain:
        raise Unsupported("the operator returns no tensor and changes none")
    if case.nbytes + sum(output.nbytes for output in plain) > max_bytes:  # Calibrating takes many times as much.
        raise TooLarge
    first = programs[0]
    computation.sliceable = (
        len(programs) == len(first.steps) == 1 and not first.writes and not any(x.requires_grad for x in first.views)
    )
    blobs = list(draft.blobs)
    tags = list(case.tags)
    values: list[list[Check]] = [[] for _ in programs]
    least_units = [least_unit(of, programs[rank], operators) for rank, _, of in computation.judged]
    fits = calibrate(computation, plain, blobs, for_bundle, least_units)
    for (rank, name, of), own, fit in zip(computation.judged, plain, fits, strict=True):
        values[rank].append(Value(name, of, dtype_name(own.dtype), fit.expected, fit.rule, facts=fit.facts))
        tags += fit.tags
    checked = (
        replace(
            program,
            checks=(*own, *program.checks),
            # What a kernel leaves in an overwritten input is not judged, unless the reference writes to it too.
            writes=tuple(sorted({*program.writes, *overwritten_views(case.contract, case.op, program)})),
        )
        for program, own in zip(programs, values, strict=True)
    )
    recording = Recording(replace(case, programs=tuple(checked), tags=tuple(dict.fromkeys(tags))), blobs)
    recording = draft.amend(recording, plain) if draft.amend else recording
    del plain, own
    for value in (value for program in recording.case.programs for value in program.values()):
        if for_bundle and isinstance(value.rule, Budget) and value.rule.any_order is None:
            value.rule.nearest = judge_nearest(value, value.rule, Context(recording.blobs))
    return recording


def _plain_run(
    computation: _Computation, only: Input | Output | None = None
) -> tuple[list[Program], list[torch.Tensor]]:
    """Runs once in the case's own dtypes, to learn what is returned and what is written to."""
    placed = [place(program, computation.blobs) for program in computation.programs]
    versions = [[view._version for view in one.views] for one in placed]
    with quick_half_products(view for one in placed for view in one.views):
        runs = run_ranks(computation.programs, [one.views for one in placed], computation.operators)
    programs = []
    for rank, (program, run) in enumerate(zip(computation.programs, runs, strict=True)):
        writes = _written_views(program, computation.blobs, placed[rank], versions[rank])
        results = list(_named_results(program, run))
        returned = [
            SameTensor(of, Input(view)) for _, of in results for view in writes if run.value(of) is run.inputs[view]
        ]
        unreturned = sorted(set(writes) - {check.input.view for check in returned})
        prefix = rank_prefix(rank, len(runs))
        computation.judged += [_Judged(rank, prefix + name, of) for name, of in results]
        computation.judged += [_Judged(rank, f"{prefix}input.{view}", Input(view)) for view in unreturned]
        steps = tuple(
            replace(step, leaves=len(leaves(result))) if step.name and result is not None else step
            for step, result in zip(program.steps, run.results, strict=True)
        )
        programs.append(replace(program, steps=steps, checks=(*program.checks, *returned), writes=tuple(writes)))
    if only is not None:
        computation.judged = [one for one in computation.judged if one.of == only] or [_Judged(0, "output", only)]
    return programs, computation.tensors(runs)


def _named_results(program: Program, run: Run) -> Iterator[tuple[str, Output]]:
    for number, (step, result) in enumerate(zip(program.steps, run.results, strict=True)):
        parts = leaves(result) if step.name else []
        for leaf, part in enumerate(parts):
            if as_tensor(part) is not None and not is_unrequested(part):
                yield (
                    f"{step.name}.{leaf}" if isinstance(result, tuple | list | dict) else str(step.name),
                    Output(number, leaf),
                )


def _written_views(program: Program, blobs: Sequence[Blob], after: Placed, versions: list[int]) -> list[int]:
    """The numbers of the input views that the program writes to.

    A view counts even if the reference wrote back the bytes that it held, since a device may round the other way.
    """
    written = {*program.writes, *program.out_views()}
    written.update(step.args[0].view for step in program.steps if step.inplace and isinstance(step.args[0], Input))
    users = Counter(view.buffer for view in program.views)
    # Views of one buffer share a version counter, and some operators write without counting.
    written.update(
        number
        for number, view in enumerate(program.views)
        if (users[view.buffer] == 1 and after.views[number]._version != versions[number])
        or after.views[number].shape != view.shape
    )
    undecided = [number for number in range(len(program.views)) if number not in written]
    changed = {
        buffer
        for buffer in {program.views[number].buffer for number in undecided}
        if not same_blob(to_blob(after.buffers[buffer]), initial_blob(program.buffers[buffer], blobs))
    }
    if changed:
        before = place(program, blobs).views
        written.update(number for number in undecided if not same_bits(after.views[number], before[number]))
    return sorted(written)


def _with_error(draft: Draft, computation: _Computation) -> Recording:
    """Records a case that expects an error. It is tagged if the CPU reference does not raise that error."""
    case = draft.case
    raises = next(program.raises for program in case.programs if program.raises)
    placed = [place(program, draft.blobs) for program in case.programs]
    try:
        run_ranks(case.programs, [one.views for one in placed], computation.operators)
        instead = "raises nothing"
    except Forbidden:
        raise
    # The case expects an error, which may be of any type.
    except Exception as error:
        # A broken reference raises too, and must not be taken to confirm the error or to leave it to the device.
        if is_mistake(error) and raises.type != type(error).__name__:
            raise
        instead = "" if is_expected_error(error, raises) else f"raises {describe_error(error)}"
    programs = []
    for program, after in zip(case.programs, placed, strict=True):
        # A refusal must leave the inputs alone, except as far as the reference's own did not.
        before = place(program, draft.blobs).views
        changed = [] if instead else [n for n, view in enumerate(after.views) if not same_bits(view, before[n])]
        programs.append(replace(program, writes=tuple(sorted({*program.writes, *program.out_views(), *changed}))))
    case = replace(case, programs=tuple(programs))
    if instead and "cpu" in (case.requires.devices or ["cpu"]):
        case = replace(case, tags=(*case.tags, DEVICE_ONLY_ERROR), notes={**case.notes, "reference": instead})
    return Recording(case, draft.blobs)

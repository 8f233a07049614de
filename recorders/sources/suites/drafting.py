"""Builds the program of a suite's case: its input tensors, the call in the chosen form, and any gradient steps."""

import functools
import inspect
from dataclasses import replace
from typing import Any

import torch

from goldenstore.errors import SourceError, Unsupported, UsageError
from goldenstore.execution.allow_list import Forbidden, Operator, find_operator, known_names
from goldenstore.execution.tensors import dtype_name
from goldenstore.execution.trees import leaves, mapped
from goldenstore.execution.user_code import load_function
from goldenstore.model.arguments import Input, Output
from goldenstore.model.case import Blob, Case, Layout, Program, Step
from goldenstore.model.dtypes import ITEM_SIZES, is_floating
from goldenstore.model.expectation import SameBits
from goldenstore.plugins import did_you_mean
from goldenstore.recorders.drafting.device_arguments import on_target
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.intermediates import INTERMEDIATES_NOTE
from goldenstore.recorders.drafting.operator_names import short_name
from goldenstore.recorders.drafting.program_builder import ProgramBuilder, differentiable
from goldenstore.recorders.drafting.record_case import reference_operators, run_reference
from goldenstore.recorders.drafting.seeding import generator_for
from goldenstore.recorders.drafting.valid_indices import is_valid
from goldenstore.recorders.drafting.value_ranges import is_within
from goldenstore.recorders.references import all_references
from goldenstore.recorders.references.collectives import RanksInStep
from goldenstore.recorders.sources.suites.arguments import DrawnNumber
from goldenstore.recorders.sources.suites.drawing import draw, lay_out
from goldenstore.recorders.sources.suites.grammar import CaseSpec
from goldenstore.recorders.sources.suites.ranks import Call, Ranks
from goldenstore.recorders.sources.suites.stating import judged_as_stated, with_stated
from goldenstore.recorders.sources.suites.tensor_spec import TensorSpec


class Misfit(Exception):
    """A case asks for a form or a gradient that its operator's results do not allow, or breaks its contract."""


def verify_operator(spec: CaseSpec) -> None:
    """Stops the recording early if a case names an operator, reference or form that does not exist."""
    try:
        references = _own_references(spec)
        if not all(part.isascii() and part.isidentifier() for part in spec.op.split(".")):
            example = "torch.ops." + spec.op.replace("::", ".") if "::" in spec.op else "torch.add or my_lib.my_op"
            raise UsageError(f"'{spec.op}' is not an operator's name; write it as Python does, such as {example}")
        # An unknown name among torch's own operators is a misspelling, even if the case states its results.
        may_be_the_users = not spec.op.startswith("torch.") or spec.op.startswith("torch.ops.")
        if _has_reference(spec):
            reference_operators(references).for_step(Step(spec.op, inplace=spec.form == "inplace"))
        elif not (spec.expected and may_be_the_users):
            hint = f"{_suggestion(spec.op) or '.'} For your own operator, add 'reference: FILE.py:FUNC'."
            raise UsageError(f"unknown operator '{spec.op}'{hint}")
        elif spec.grad or spec.edges or (spec.form == "out" and "out" not in spec.kwargs):
            raise UsageError("gradients, edge cases and the out form need a 'reference'; 'expected' is not enough")
    except (UsageError, Forbidden, Unsupported) as error:
        raise SourceError(f"{spec.place}: {error}") from error


def _has_reference(spec: CaseSpec) -> bool:
    """Returns whether the case's results can be computed on the CPU."""
    try:
        find_operator(spec.op)
    except Unsupported:
        return bool(spec.reference) or spec.op in all_references()
    return True


def _suggestion(op: str) -> str:
    """Returns a "did you mean" hint. The same name in another module comes first, being likelier than a misspelling."""
    known = [*known_names(), *all_references()]
    namesakes = [name for name in known if short_name(name) == op.rpartition(".")[2].lower()]
    return did_you_mean(op, namesakes) or (
        f"; did you mean '{namesakes[0]}'?" if namesakes else did_you_mean(op, known)
    )


def draft_case(spec: CaseSpec, seed: int) -> Draft:
    """Builds a case from its description. The same description and seed give the same inputs."""
    blobs: list[Blob] = []
    each_rank = [_on_rank(spec, spec.ranks, rank) for rank in range(spec.ranks.count)] if spec.ranks else [spec]
    programs = tuple(_program(own, seed, blobs) for own in each_rank)
    notes = {INTERMEDIATES_NOTE: spec.intermediates} if spec.intermediates != "any" else {}
    if spec.files:
        notes["files"] = ", ".join(spec.files)
    case = Case(spec.id, spec.op, programs, spec.tags, spec.requires, spec.settings, notes, contract=spec.contract)
    if spec.expected and not _has_reference(spec):
        return Draft(judged_as_stated(case, blobs, spec.expected), blobs)
    amend = functools.partial(with_stated, spec) if spec.expected else None
    return Draft(case, blobs, _own_references(spec), spec.edges, amend=amend)


def _on_rank(spec: CaseSpec, ranks: Ranks, rank: int) -> CaseSpec:
    """Returns what one rank runs. Its name is its own, so that it draws other data than its peers."""
    args, kwargs = ranks.resolved([spec.args, spec.kwargs], rank)
    return replace(spec, name=f"{spec.name} on rank {rank}", args=args, kwargs=kwargs, ranks=ranks.on_rank(rank))


def _program(spec: CaseSpec, seed: int, blobs: list[Blob]) -> Program:
    """Builds the program of one rank, and appends its inputs' data to `blobs`."""
    builder = ProgramBuilder()
    builder.raises = spec.raises
    with_gradients = bool(spec.grad) and spec.form == "call" and not spec.raises
    inputs = _add_inputs(builder, spec, seed, with_gradients)

    def filled(argument: Any) -> Any:
        if isinstance(argument, DrawnNumber):
            return generator_for(seed, spec.name, argument).uniform(argument.low, argument.high)
        return inputs[argument.position] if isinstance(argument, TensorSpec) else argument

    def add_unjudged(call: Call | None) -> None:
        if call:
            builder.step(call.op, mapped(call.args, filled), mapped(call.kwargs, filled), name=None)

    add_unjudged(spec.ranks.before if spec.ranks else None)
    is_factory = not spec.reference and all(tensor.is_out for tensor in spec.tensors)
    args, kwargs = on_target(spec.op, mapped(spec.args, filled), mapped(spec.kwargs, filled), is_factory)
    plain_kwargs = {key: value for key, value in kwargs.items() if key != "out"}
    if spec.form == "out" and "out" not in kwargs:
        kwargs["out"] = _out_tensors(builder, spec, args, kwargs)
    result = builder.step(spec.op, args, kwargs, inplace=spec.form == "inplace")
    add_unjudged(spec.ranks.after if spec.ranks else None)
    if with_gradients:
        _add_gradients(builder, spec, seed, result, kwargs["out"] if spec.grad == "out" else None)
    if spec.agree and "out" in kwargs and not spec.raises:
        plain = builder.step(spec.op, args, plain_kwargs, name=None)
        for leaf in range(len(leaves(kwargs["out"]))):
            builder.checks.append(SameBits(Output(result.step, leaf), Output(plain.step, leaf)))
    return builder.finish(blobs)


def _own_references(spec: CaseSpec) -> dict[str, Operator]:
    if not spec.reference:
        return {}
    function = load_function(spec.reference)
    return {spec.op: RanksInStep(function) if inspect.isgeneratorfunction(function) else function}


def _add_inputs(builder: ProgramBuilder, spec: CaseSpec, seed: int, with_gradients: bool) -> dict[str, Input]:
    """Adds the case's tensors to the program, and returns them by their position among the arguments."""
    described = spec.tensors
    tensors: dict[str, torch.Tensor] = {}
    inputs = {}
    for one in described:
        if one.data is None and one.buffer is None and one.is_out:
            inputs[one.position] = builder.dirty(one.dtype, one.layout, one.format)
            continue
        if one.position not in tensors:
            sharing = [other for other in described if other.buffer == one.buffer] if one.buffer else [one]
            tensors.update(zip((x.position for x in sharing), lay_out(sharing, seed, spec.name), strict=True))
        can_have_gradient = is_floating(one.dtype) and ITEM_SIZES[one.dtype] > 1 and not one.is_out
        tensor = tensors[one.position].detach()
        if one.rule and not is_valid(one.rule, tensor.long().numpy(), int(one.rule.bound)):
            raise Misfit(f"the values of {one.position} break its own 'indices' or 'lengths'")
        if one.within and not is_within(tensor, one.within):
            raise Misfit(f"the values of {one.position} are outside its own 'within'")
        tensor.requires_grad_(with_gradients and can_have_gradient and one.grad is not False)
        inputs[one.position] = builder.tensor(tensor, one.format, one.host)
    return inputs


def _last_result(builder: ProgramBuilder, spec: CaseSpec) -> Any:
    """Runs the steps so far, to learn the shapes of what the last one returns."""
    blobs: list[Blob] = []
    return run_reference(builder.finish(blobs), blobs, _own_references(spec)).results[-1]


def _out_tensors(builder: ProgramBuilder, spec: CaseSpec, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Adds `out=` tensors shaped like the call's results. They start dirty, so an unwritten element is noticed."""
    if spec.raises:  # There is no result to take a shape from, and an empty `out` may be resized to any.
        return builder.dirty(spec.tensors[0].dtype if spec.tensors else "float32", Layout((0,)))
    builder.step(spec.op, args, kwargs)
    result = _last_result(builder, spec)
    builder.steps.pop()
    parts = result if isinstance(result, tuple | list) else [result]
    for part in parts:
        if not isinstance(part, torch.Tensor):
            raise Misfit(f"the out form needs every result to be a tensor, and {spec.op} gives {type(part).__name__}")
    out = tuple(builder.dirty(dtype_name(part.dtype), Layout(tuple(part.shape))) for part in parts)
    return out if parts is result else out[0]


def _add_gradients(builder: ProgramBuilder, spec: CaseSpec, seed: int, result: Output, out: Input | None) -> None:
    """Adds the backward pass, with normally distributed upstream gradients, from `out` if given or else the results."""
    try:
        outputs = differentiable(leaves(_last_result(builder, spec)))
    except RuntimeError as error:
        if "leaf Variable that requires grad" not in str(error):
            raise
        raise Misfit(
            f"{spec.op} writes to an input, which can have no gradient; give that tensor 'grad: false'"
        ) from None
    if not outputs and builder.variables:
        raise Misfit(f"'grad' is set, but no output of {spec.op} has a gradient")
    upstream = [
        TensorSpec(f"upstream.{leaf}", dtype_name(output.dtype), Layout(tuple(output.shape)), "normal", (0.0, 1.0))
        for leaf, output in outputs.items()
    ]
    if outputs:
        roots = [out or Output(result.step, leaf) for leaf in outputs]
        builder.gradients(roots, [draw(tensor, seed, spec.name) for tensor in upstream])

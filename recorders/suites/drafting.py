"""Builds a suite's case: its tensors, and the steps of its form and gradients."""

from typing import Any

import torch

from goldenstore.arguments import Input, Output
from goldenstore.case import GRADIENT_OP, Blob, Case, Layout, Step
from goldenstore.dtypes import ITEM_SIZES, is_floating
from goldenstore.errors import SourceError, Unsupported, UsageError
from goldenstore.execution.allow_list import Forbidden, Operator, find_operator, known_names
from goldenstore.execution.executor import leaves, run_program
from goldenstore.execution.placement import place
from goldenstore.execution.tensors import dtype_name
from goldenstore.execution.user_code import load_function
from goldenstore.expectation import SameBits
from goldenstore.plugins import did_you_mean
from goldenstore.recorders.draft import Draft
from goldenstore.recorders.expectations import reference_operators
from goldenstore.recorders.program_builder import ProgramBuilder
from goldenstore.recorders.references import all_references
from goldenstore.recorders.suites.drawing import draw, generator_for, lay_out
from goldenstore.recorders.suites.grammar import CaseSpec, DrawnNumber
from goldenstore.recorders.suites.tensor_spec import TensorSpec


def verify_operator(spec: CaseSpec) -> None:
    """Stops the recording early if a case names an operator, reference or form that does not exist."""
    try:
        references = _own_references(spec)
        try:
            find_operator(spec.op)
        except Unsupported:
            if not references and spec.op not in all_references():
                hint = did_you_mean(spec.op, [*known_names(), *all_references()]) or "."
                raise UsageError(
                    f"unknown operator '{spec.op}'{hint} For your own operator, add 'reference: FILE.py:FUNC'."
                ) from None
        reference_operators(references).for_step(Step(spec.op, inplace=spec.form == "inplace"))
    except (UsageError, Forbidden, Unsupported) as error:
        raise SourceError(f"{spec.place}: {error}") from error


def draft_case(spec: CaseSpec, seed: int) -> Draft:
    builder = ProgramBuilder()
    builder.raises = spec.raises
    with_gradients = bool(spec.grad) and spec.form == "call" and not spec.raises
    inputs, differentiated = _add_inputs(builder, spec, seed, with_gradients)
    args, kwargs = _filled([spec.args, spec.kwargs], inputs, seed, spec.name)

    if spec.form == "out" and "out" not in kwargs:
        out = _out_tensors(builder, spec, args, kwargs)
        result = builder.step(spec.op, args, {**kwargs, "out": out[0] if len(out) == 1 else tuple(out)})
        if spec.agree and not spec.raises:
            plain = builder.step(spec.op, args, kwargs, name=None)
            builder.checks += [
                SameBits(Output(result.step, leaf), Output(plain.step, leaf)) for leaf in range(len(out))
            ]
    else:
        result = builder.step(spec.op, args, kwargs, inplace=spec.form == "inplace")
    if with_gradients:
        _add_gradients(builder, spec, seed, result, differentiated, kwargs["out"] if spec.grad == "out" else None)

    blobs: list[Blob] = []
    case = Case(spec.id, spec.op, (builder.finish(blobs),), spec.tags, spec.requires, spec.settings)
    return Draft(case, blobs, _own_references(spec), spec.edges)


def _own_references(spec: CaseSpec) -> dict[str, Operator]:
    return {spec.op: load_function(spec.reference)} if spec.reference else {}


def _add_inputs(
    builder: ProgramBuilder, spec: CaseSpec, seed: int, with_gradients: bool
) -> tuple[dict[str, Input], list[Input]]:
    """Each tensor's view by its position, and the views that get a gradient."""
    described = spec.tensors
    tensors: dict[str, torch.Tensor] = {}
    inputs, differentiated = {}, []
    for one in described:
        if one.data is None and one.buffer is None and one.is_out:
            inputs[one.position] = builder.dirty(one.dtype, one.layout, one.format)
            continue
        if one.position not in tensors:
            sharing = [other for other in described if other.buffer == one.buffer] if one.buffer else [one]
            tensors.update(zip((x.position for x in sharing), lay_out(sharing, seed, spec.name), strict=True))
        wanted = with_gradients and one.grad and not one.is_out and is_floating(one.dtype) and ITEM_SIZES[one.dtype] > 1
        inputs[one.position] = builder.tensor(
            tensors[one.position].detach().requires_grad_(wanted), one.format, one.host
        )
        if wanted:
            differentiated.append(inputs[one.position])
    return inputs, differentiated


def _filled(argument: Any, inputs: dict[str, Input], seed: int, name: str) -> Any:
    if isinstance(argument, TensorSpec):
        return inputs[argument.position]
    if isinstance(argument, DrawnNumber):
        return generator_for(seed, name, argument).uniform(argument.low, argument.high)
    if isinstance(argument, list):
        return [_filled(item, inputs, seed, name) for item in argument]
    if isinstance(argument, dict):
        return {key: _filled(item, inputs, seed, name) for key, item in argument.items()}
    return argument


def _last_results(builder: ProgramBuilder, spec: CaseSpec) -> list[Any]:
    """Runs the steps so far, to learn the shapes of what the last one returns."""
    blobs: list[Blob] = []
    program = builder.finish(blobs)
    run = run_program(program, place(program, blobs).views, reference_operators(_own_references(spec)))
    return leaves(run.results[-1])


def _out_tensors(builder: ProgramBuilder, spec: CaseSpec, args: list[Any], kwargs: dict[str, Any]) -> list[Input]:
    if spec.raises:  # There is no result to take a shape from, and an empty `out` may be resized to any.
        return [builder.dirty(spec.tensors[0].dtype if spec.tensors else "float32", Layout((0,)))]
    builder.step(spec.op, args, kwargs)
    results = _last_results(builder, spec)
    builder.steps.pop()
    return [builder.dirty(dtype_name(result.dtype), Layout(tuple(result.shape))) for result in results]


def _add_gradients(
    builder: ProgramBuilder, spec: CaseSpec, seed: int, result: Output, inputs: list[Input], out: Input | None
) -> None:
    outputs: list[Input | Output] = []
    upstream = []
    for leaf, output in enumerate(_last_results(builder, spec)):
        if isinstance(output, torch.Tensor) and output.requires_grad:
            layout = Layout(tuple(output.shape))
            random = TensorSpec(f"upstream.{leaf}", dtype_name(output.dtype), layout, "normal", (0.0, 1.0))
            outputs.append(out or Output(result.step, leaf))
            upstream.append(draw(random, seed, spec.name))
    if outputs:
        builder.step(GRADIENT_OP, [outputs, inputs, upstream], name="grad")
    elif inputs:
        raise ValueError(f"'grad' is set, but no output of {spec.op} has a gradient")

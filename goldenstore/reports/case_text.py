"""Describes one stored case in text, for `golden show`."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from goldenstore.execution.placement import place
from goldenstore.execution.tensors import dtype_name, load
from goldenstore.model.arguments import Argument, Constant, Fields, Input, Items, Output
from goldenstore.model.case import Blob, Program, Recording, Step
from goldenstore.model.dtypes import is_packed
from goldenstore.model.expectation import SameBits, SameTensor, Value
from goldenstore.reports.text import printable
from goldenstore.verdict import Context
from goldenstore.verdict.calibrated.power import power_of
from goldenstore.verdict.inconclusive import DOUBLING

_SHOWN_ELEMENTS = 8


def case_lines(recording: Recording) -> Iterator[str]:
    """The lines that show a case's facts, and each rank's inputs, steps and expectations."""
    case, blobs = recording
    requires = case.requires
    facts = {
        "op": case.op,
        "tags": ", ".join(case.tags),
        "requires": ", ".join(
            [*requires.soc, *requires.devices, *(f"{k} >= {v}" for k, v in requires.versions.items())]
        ),
        "settings": ", ".join(f"{name}={value}" for name, value in case.settings.items()),
        **case.notes,
    }
    lines = [case.id, *(f"  {name}: {text}" for name, text in facts.items() if text)]
    for rank, program in enumerate(case.programs):
        lines += [f"rank {rank}"] * (len(case.programs) > 1)
        lines += _program_lines(program, blobs)
    return map(printable, lines)


def _program_lines(program: Program, blobs: Sequence[Blob]) -> Iterator[str]:
    yield "  inputs:"
    tensors = place(program, blobs).views
    for number, (view, text) in enumerate(zip(program.views, program.describe_inputs(), strict=True)):
        dirty = program.buffers[view.buffer].data is None
        shared = f" buffer={view.buffer}" if sum(other.buffer == view.buffer for other in program.views) > 1 else ""
        yield f"    input.{number}  {text}{shared}  {'(starts dirty)' if dirty else _elements(tensors[number])}"
    yield "  steps:"
    for number, step in enumerate(program.steps):
        yield f"    step.{number} = {_call(step)}"
    yield "  expects:"
    for check in program.checks:
        if isinstance(check, SameTensor):
            yield f"    {_argument(check.result)} is {_argument(check.input)} itself"
        elif isinstance(check, SameBits):
            yield f"    {_argument(check.first)} equals {_argument(check.second)} bit for bit"
        else:
            shape, rule = ",".join(map(str, check.expected.shape)), check.rule.__struct_config__.tag
            yield f"    {check.name}  {check.dtype}[{shape}] {rule}  {_elements(load(check.expected, blobs))}"
            yield from _power_lines(check, blobs)
            if check.actual:
                yield f"      the device gave {_elements(load(check.actual, blobs))}"
    if program.raises:
        yield f"    {program.raises.type} matching '{program.raises.match}'"


def _power_lines(value: Value, blobs: Sequence[Blob]) -> Iterator[str]:
    detects, judged = power_of(value, Context(blobs))
    if detects == 0:
        yield "      detects any relative error"
    elif detects is not None:
        yield f"      detects a relative error of {detects:g}" + ", so a pass is inconclusive" * (detects >= DOUBLING)
    elif not judged and 0 not in value.expected.shape:
        yield "      any values pass"


def _call(step: Step) -> str:
    arguments = [*map(_argument, step.args), *(f"{name}={_argument(value)}" for name, value in step.kwargs.items())]
    return f"{step.op}({', '.join(arguments)})" + " in place" * step.inplace


def _argument(argument: Argument) -> str:
    match argument:
        case Input(view):
            return f"input.{view}"
        case Output(step, leaf):
            return f"step.{step}" + ("" if leaf is None else f"[{leaf}]")
        case Items(items, kind):
            inner = ", ".join(map(_argument, items))
            return f"[{inner}]" if kind == "list" else f"{kind.removeprefix('tuple')}({inner})"
        case Fields(fields):
            return "{" + ", ".join(f"{name!r}: {_argument(value)}" for name, value in fields.items()) + "}"
        case Constant(kind, name):
            return name or "..."
    return repr(argument)


def _elements(tensor: torch.Tensor) -> str:
    if is_packed(dtype_name(tensor.dtype)):
        tensor = tensor.view(torch.uint8)
    shown = range(min(tensor.numel(), _SHOWN_ELEMENTS))
    values = [tensor.detach()[np.unravel_index(position, tensor.shape)].item() for position in shown]
    texts = [f"{value:.6g}" if isinstance(value, float | complex) else str(value) for value in values]
    return f"[{', '.join(texts + ['...'] * (tensor.numel() > len(shown)))}]"

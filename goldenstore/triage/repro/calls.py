"""Writes the lines of `repro.py` that build a case's inputs and call its operators.

Bundles come from other people, so their text must never become code. It reaches the script only through `repr`, or as
the name of an operator that is known to exist.
"""

import keyword
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

import torch

from goldenstore.errors import Unsupported, UsageError
from goldenstore.execution.allow_list import Forbidden, find_operator
from goldenstore.execution.executor import Run
from goldenstore.execution.placement import initial_blob, whole_views
from goldenstore.execution.tensors import from_blob, torch_dtype
from goldenstore.model.arguments import Argument, Constant, Fields, Input, Items, Output
from goldenstore.model.case import GRADIENT_OP, ITEM_OP, Blob, Layout, Program, Step, inplace_names

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def layout_source(layout: Layout) -> str:
    return f"{list(layout.shape)}, {list(layout.steps)}, {layout.offset}"


def memory_name(program: Program, buffer: int) -> str:
    """The name of a buffer, both as a variable in the script and as a key in `data.pt`."""
    view = whole_views(program).get(buffer)
    return f"input_{program.views.index(view)}" if view else f"memory_{buffer}"


def input_lines(program: Program, blobs: Sequence[Blob], data: dict[str, torch.Tensor], npu: bool) -> Iterator[str]:
    """Yields the lines that put the inputs on the device, and adds the tensors that those lines read to `data`."""
    whole = whole_views(program)
    for number, buffer in enumerate(program.buffers):
        name, part = memory_name(program, number), buffer.stored_part
        shaped = part or whole.get(number) or Layout((buffer.length,))
        data[name] = from_blob(initial_blob(buffer, blobs), buffer.dtype, shaped.shape).clone()
        device = "'cpu'" if buffer.host else "device"
        if part:
            empty = f"torch.empty({buffer.length}, dtype={torch_dtype(buffer.dtype)}, device={device})"
            yield f"whole_{number} = {empty}"
            yield f"{name} = whole_{number}.as_strided({layout_source(part)}).copy_(data[{name!r}])"
        else:
            yield f"{name} = data[{name!r}].to({device}, copy=True)  # {torch_dtype(buffer.dtype)} {list(shaped.shape)}"
    for number, view in enumerate(program.views):
        name, buffer = f"input_{number}", program.buffers[view.buffer]
        if view.buffer not in whole:
            memory = f"{'whole' if buffer.stored_part else 'memory'}_{view.buffer}"
            yield f"{name} = {memory}.as_strided({layout_source(view)})"
        if npu and view.format is not None and view.format >= 0 and not buffer.host:
            yield f"{name} = torch_npu.npu_format_cast({name}, {view.format})"
        if view.requires_grad:
            yield f"{name} = {name}.detach().requires_grad_()"


def step_lines(program: Program, kernels: Mapping[str, str], vouched: Collection[str], compiled: bool) -> Iterator[str]:
    """Yields one line for each operator call.

    Args:
        program: The program whose steps are written.
        kernels: For each operator that a user's kernel replaces, the script's name for that kernel.
        vouched: Operators that are known to exist on the device, although this process cannot find them.
        compiled: Whether each call goes through `torch.compile`.
    """
    for number, step in enumerate(program.steps):
        words = [expression(argument) for argument in step.args]
        words += [
            f"{name}={expression(x)}" if _is_name(name) else f"**{{{name!r}: {expression(x)}}}"
            for name, x in step.kwargs.items()
        ]
        call = _call(step, words, kernels, vouched)
        if compiled and step.op != GRADIENT_OP:
            call = f"torch.compile(lambda: {call}, backend=backend, fullgraph=True, dynamic=False)()"
        yield f"result_{number} = {call}"


def _call(step: Step, words: list[str], kernels: Mapping[str, str], vouched: Collection[str]) -> str:
    arguments = ", ".join(words)
    if step.op == ITEM_OP and len(step.args) == 2:
        return f"({words[0]})[{words[1]}]"
    if step.op == GRADIENT_OP:
        return f"gradients({arguments})"
    names = inplace_names(step.op) if step.inplace else [step.op]
    for name in names:
        if name in kernels:
            return f"{kernels[name]}({arguments})"
    if step.op in kernels:
        return f"({words[0]}).copy_({kernels[step.op]}({arguments}))"
    for name in names:
        if _exists(name, vouched):
            owner, _, attribute = name.rpartition(".")
            if owner == "torch.Tensor" and not callable(getattr(torch.Tensor, attribute)):
                return f"({words[0]}).{attribute}"
            return f"{_dotted(name)}({arguments})"
    if step.inplace and _exists(step.op, vouched):
        return f"{_dotted(step.op)}({arguments}, inplace=True)"
    raise UsageError(f"torch and torch_npu have no operator {step.op!r} for a script to call; supply it with --kernel")


def _exists(name: str, vouched: Collection[str]) -> bool:
    try:
        find_operator(name)
    except Forbidden as error:
        raise UsageError(str(error)) from error
    except Unsupported:
        return name in vouched and name.startswith(("torch_npu.", "torch.ops."))
    return True


def _dotted(name: str) -> str:
    owner, _, attribute = name.rpartition(".")
    if not owner:
        return name
    return f"{_dotted(owner)}.{attribute}" if _is_name(attribute) else f"getattr({_dotted(owner)}, {attribute!r})"


def _is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text)) and not keyword.iskeyword(text) and text != "__debug__"


def expression(argument: Argument) -> str:
    """The Python expression for one argument of a step."""
    match argument:
        case Input(view):
            return f"input_{view}"
        case Output(step, leaf):
            return f"result_{step}" if leaf is None else f"leaves(result_{step})[{leaf}]"
        case Items(items, kind):
            listed = ", ".join(map(expression, items))
            if kind == "tuple":
                return f"({listed}{',' * (len(items) == 1)})"
            return f"[{listed}]" if kind == "list" else f"{kind}({listed})"
        case Fields(fields):
            return "{" + ", ".join(f"{name!r}: {expression(item)}" for name, item in fields.items()) + "}"
        case Constant("device", name):
            return "torch.device('cpu')" if name == "host" else "torch.device(device)"
        case Constant(kind):
            value = Run([]).value(argument)
            return f"float({str(value)!r})" if kind == "float" else repr(value)
    return repr(argument)

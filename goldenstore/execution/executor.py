"""Runs a program's steps in order, turning their stored arguments into live tensors and Python values."""

import re
from collections.abc import Sequence
from typing import Any

import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.error_text import describe_error as describe_error
from goldenstore.execution.groups import GROUP_PREFIX, group_name
from goldenstore.execution.message_patterns import is_found
from goldenstore.execution.operators import CallArguments, Collective, Operators
from goldenstore.execution.placement import HOST
from goldenstore.execution.trees import leaves
from goldenstore.model.arguments import Argument, Constant, Fields, Input, Items, Output
from goldenstore.model.case import Program, Step
from goldenstore.model.expectation import Raises

_NO_KERNEL = re.compile(
    r"\"[^\"]+\" not implemented for '\w+'|Could not run '[\w:.]+' with arguments from the '\w+' backend"
    r"|derivative for \S+ is not implemented"
)


class Run:
    """The state of one rank's program: its input tensors, and what each step so far has returned."""

    def __init__(self, inputs: Sequence[Any], device: Any = HOST) -> None:
        self.inputs = inputs
        self.results: list[Any] = []
        self._device = device

    def call(self, step: Step) -> CallArguments:
        """The live arguments to call a step's operator with."""
        return CallArguments(
            [self.value(x) for x in step.args], {name: self.value(x) for name, x in step.kwargs.items()}
        )

    def value(self, argument: Argument) -> Any:
        """The live value of a stored argument, which may refer to an input or to an earlier step's result."""
        match argument:
            case Input(view):
                return self.inputs[view]
            case Output(step, leaf):
                return self.results[step] if leaf is None else leaves(self.results[step])[leaf]
            case Items(items, kind):
                values = [self.value(item) for item in items]
                if kind == "slice":
                    return slice(*values)
                return complex(*values) if kind == "complex" else tuple(values) if kind == "tuple" else values
            case Fields(fields):
                return {name: self.value(item) for name, item in fields.items()}
            case Constant():
                return self._constant(argument)
        return argument

    def _constant(self, constant: Constant) -> Any:
        match constant.kind:
            case "float":
                return float(constant.name)
            case "device" if constant.name.startswith(GROUP_PREFIX):
                return group_name(constant.name.removeprefix(GROUP_PREFIX), self._device)
            case "device":
                return HOST if constant.name == "host" else self._device
            case "ellipsis":
                return ...
        kind = {"dtype": torch.dtype, "layout": torch.layout, "memory_format": torch.memory_format}[constant.kind]
        value = vars(torch).get(constant.name)
        if not isinstance(value, kind):
            raise Unsupported(f"torch {torch.__version__} has no {constant.kind} {constant.name}")
        return value


def run_program(program: Program, inputs: Sequence[Any], operators: Operators, device: Any = HOST) -> Run:
    """Runs one rank's steps and returns their results. An operator's exception reaches the caller.

    Args:
        program: The steps to run.
        inputs: A tensor for each of the program's views, as `place` builds them.
        operators: Chooses the function for each step.
        device: What an argument that names the device under test stands for.
    """
    run = Run(inputs, device)
    for step in program.steps:
        args, kwargs = run.call(step)
        run.results.append(operators.for_step(step)(*args, **kwargs))
    return run


def run_ranks(programs: Sequence[Program], inputs: Sequence[Sequence[Any]], operators: Operators) -> list[Run]:
    """Runs all ranks on the CPU, one step at a time, so that a collective's reference sees every rank's call."""
    runs = [Run(rank_inputs) for rank_inputs in inputs]
    for steps in zip(*(program.steps for program in programs), strict=True):
        functions = [operators.for_step(step) for step in steps]
        calls = [run.call(step) for run, step in zip(runs, steps, strict=True)]
        if isinstance(functions[0], Collective):
            results = functions[0].function(calls)
        else:
            results = [function(*args, **kwargs) for function, (args, kwargs) in zip(functions, calls, strict=True)]
        for run, result in zip(runs, results, strict=True):
            run.results.append(result)
    return runs


def as_tensor(leaf: Any) -> torch.Tensor | None:
    """One of an operator's outputs as a tensor to compare.

    A Python number becomes a 0-d tensor. Any other object gives None, and is not compared.
    """
    if isinstance(leaf, torch.Tensor):
        # Autograd's lazy zeros have no memory, and old releases crash when it is read.
        return torch.zeros(leaf.shape, dtype=leaf.dtype) if leaf._is_zerotensor() else leaf
    for kind, dtype in ((bool, torch.bool), (int, torch.int64), (float, torch.float64), (complex, torch.complex128)):
        if isinstance(leaf, kind):
            return torch.tensor(leaf, dtype=dtype)
    return None


def is_expected_error(error: BaseException, raises: Raises) -> bool:
    """Whether the error has the type and the message that a case expects.

    Raises `SlowPattern` if the search for `match` has to be given up.
    """
    if raises.type.rpartition(".")[2] not in (kind.__name__ for kind in type(error).__mro__):
        return False
    return is_found(raises.match, str(error))


def missing_kernel(error: BaseException) -> str | None:
    """The part of the error's message which says that torch has no kernel for a dtype or device, or None."""
    found = _NO_KERNEL.search(str(error))
    return found.group() if found else None

"""Chooses the function that runs each step: a user's kernel, a CPU reference, or the host's own operator."""

import functools
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.allow_list import Operator, find_operator
from goldenstore.model.case import GRADIENT_OP, ITEM_OP, Step, inplace_names


class CallArguments(NamedTuple):
    """The live arguments of one operator call."""

    args: list[Any]
    kwargs: dict[str, Any]


@dataclass(frozen=True)
class Collective:
    """A reference that takes every rank's call at once and returns every rank's result."""

    function: Callable[[Sequence[CallArguments]], Sequence[Any]]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function([CallArguments(list(args), kwargs)])[0]


@dataclass(frozen=True)
class Operators:
    """The functions that steps can resolve to. `kernels` are tried first, then `references`, then `stock`."""

    kernels: Mapping[str, Operator] = field(default_factory=dict)
    """Functions that take the place of operators, by the operator's name."""
    references: Mapping[str, Operator] = field(default_factory=dict)
    """CPU implementations of operators that only a device has, by the operator's name."""
    stock: Callable[[str], Operator] = find_operator
    """Looks up the host's own operator by name."""
    keeps_errors: ClassVar[bool] = True
    """An operator's exception reaches the caller as it was raised."""

    def has_kernel_for(self, step: Step) -> bool:
        """Whether a user's kernel runs in this step, under the operator's own name or that of its in-place form."""
        return any(name in self.kernels for name in step.op_names())

    def for_step(self, step: Step) -> Operator:
        """The function to call with the step's arguments. Raises `Unsupported` if this host has none."""
        if step.inplace:
            return self._inplace_form(step.op)
        if step.op in self.kernels:
            return self.kernels[step.op]
        if step.op == ITEM_OP:
            return operator.getitem
        if step.op == GRADIENT_OP:
            return self.references.get(GRADIENT_OP, _gradients)
        return self._own(step.op)

    def _own(self, op: str) -> Operator:
        return with_out_form(self.references[op]) if op in self.references else self.stock(op)

    def _inplace_form(self, op: str) -> Operator:
        names = inplace_names(op)
        for name in names:
            if name in self.kernels:
                return self.kernels[name]
        if op in self.kernels:
            return _written_back(self.kernels[op])
        for name in names:
            try:
                return self._own(name)
            except Unsupported:
                continue
        if op in self.references:
            return _written_back(self.references[op])
        function = self.stock(op)
        if inspect.isfunction(function) and "inplace" in inspect.signature(function).parameters:
            return functools.partial(function, inplace=True)
        raise Unsupported(f"{op} has no in-place form on this host")


def with_out_form(reference: Operator) -> Operator:
    """Adds `out=` to a reference that only returns its result."""
    if isinstance(reference, Collective) or (
        inspect.isfunction(inspect.unwrap(reference)) and "out" in inspect.signature(reference).parameters
    ):
        return reference

    @functools.wraps(reference)
    def call(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        result = reference(*args, **kwargs)
        if out is None:
            return result
        if isinstance(out, torch.Tensor):
            return _fill(out, result)
        return tuple(_fill(target, part) for target, part in zip(out, result, strict=True))

    return call


def _written_back(function: Operator) -> Operator:
    """Makes an in-place form of a function, by copying its result into its first argument."""
    return lambda first, *args, **kwargs: _overwrite(first, function(first, *args, **kwargs))


def _fill(out: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    return _overwrite(out if out.shape == result.shape else out.resize_(result.shape), result)


def _overwrite(target: torch.Tensor, result: object) -> torch.Tensor:
    """Writes a result as torch's own in-place forms do: they refuse what `copy_` would broadcast or truncate."""
    if not isinstance(result, torch.Tensor):
        raise TypeError(f"this form needs one tensor as the result, not {type(result).__name__}")
    if not torch.can_cast(result.dtype, target.dtype):
        raise RuntimeError(f"result type {result.dtype} can't be cast to the desired output type {target.dtype}")
    if result.shape != target.shape:
        raise RuntimeError(f"a result of shape {list(result.shape)} doesn't match the tensor's {list(target.shape)}")
    return target.copy_(result)


def _gradients(outputs: list[torch.Tensor], inputs: list[torch.Tensor], upstream: list[torch.Tensor]) -> Any:
    gradients = torch.autograd.grad(outputs, inputs, upstream, allow_unused=True)
    # No gradient and a gradient of zeros mean the same, and implementations differ in which they give.
    return [
        torch.zeros_like(x) if gradient is None else gradient for x, gradient in zip(inputs, gradients, strict=True)
    ]

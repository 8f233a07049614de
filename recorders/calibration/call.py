"""One traced operator call, which the error formulas can inspect and run again with other values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from goldenstore.execution.trees import found_in, mapped
from goldenstore.recorders.calibration.estimate import Estimate
from goldenstore.recorders.calibration.precision import Precision, is_continuous, is_inexact
from goldenstore.recorders.calibration.refusal import may_refuse

Operator = Any
"""An overload of a torch operator."""

_TENSORS = (Estimate, Tensor)


class Signature(NamedTuple):
    """What the analysis needs of an operator's schema."""

    name: str
    """Without the underscore of an in-place form. An operator from outside torch keeps its namespace."""
    positional: tuple[str, ...]
    defaults: dict[str, Any]
    written: tuple[str, ...]
    outs: tuple[str, ...]
    """The written arguments whose old elements are not read."""
    is_view: bool


@cache
def signature(operator: Operator) -> Signature:
    schema = operator._schema
    name = schema.name.removeprefix("aten::")
    name = name.replace("__i", "__") if name.startswith("__i") else name if "__" in name else name.removesuffix("_")
    written = [x for x in schema.arguments if x.alias_info is not None and x.alias_info.is_write]
    aliases = any(x.alias_info is not None for x in schema.returns) and not written
    return Signature(
        name,
        tuple(x.name for x in schema.arguments if not x.kwarg_only),
        {x.name: x.default_value for x in schema.arguments},
        tuple(x.name for x in written),
        tuple(x.name for x in written if x.kwarg_only),
        aliases or torch.Tag.inplace_view in operator.tags or name == "_unsafe_view",
    )


def names(text: str) -> frozenset[str]:
    """A set of operator names, given as one string with spaces between them."""
    return frozenset(text.split())


def tensors_in(value: Any) -> list[Any]:
    """The tensors and estimates in an argument or a result, which may be a list of them."""
    return found_in(value, _TENSORS)


def map_tensors(value: Any, function: Callable[[Any], Any]) -> Any:
    return mapped(value, lambda leaf: function(leaf) if isinstance(leaf, _TENSORS) else leaf)


def outputs_of(result: Any, written: list[Any]) -> list[Tensor]:
    """What was returned, then what was written without being returned."""
    returned = list(tensors_in(result))
    return returned + [x for x in tensors_in(written) if not any(x is y for y in returned)]


def written_names(operator: Operator, given: dict[str, Any]) -> tuple[str, ...]:
    form = signature(operator)
    if form.name == "native_batch_norm" and given["training"]:  # It updates these, though its schema hides that.
        return (*form.written, "running_mean", "running_var")
    return form.written


@dataclass
class TracedCall:
    operator: Operator
    given: dict[str, Any]
    """The arguments that were passed, with estimates in place of tensors. `out=` tensors are left as they are."""
    own: list[Tensor]
    """What the call gave in its own dtypes."""
    precision: Precision

    @property
    def name(self) -> str:
        return signature(self.operator).name

    def __getitem__(self, name: str) -> Any:
        return self.given[name] if name in self.given else signature(self.operator).defaults[name]

    def get(self, name: str, default: Any = None) -> Any:
        found = self.given.get(name, signature(self.operator).defaults.get(name))
        return default if found is None else found

    def operands(self, *, but: tuple[str, ...] = ()) -> list[Estimate]:
        return found_in([value for name, value in self.given.items() if name not in but], Estimate)

    def is_exact(self) -> bool:
        return all(operand.variance is None for operand in self.operands())

    def changed(self, **arguments: Any) -> "TracedCall":
        return replace(self, given=self.given | arguments)

    def empty_outs(self, dtype: torch.dtype) -> dict[str, Any]:
        """The `out=` arguments for a run in another dtype."""
        outs = signature(self.operator).outs
        return {name: map_tensors(self[name], lambda _: torch.empty(0, dtype=dtype)) for name in outs}

    def as_given(self) -> list[Estimate]:
        """The call's own results, taken as exact."""
        return [Estimate(self.precision, own) for own in self.own]

    def run(self, convert: Callable[[Estimate], Tensor] | None = None, /, **replaced: Any) -> list[Tensor]:
        """Calls the operator again, on float64 values unless `convert` gives others. Changes none of them."""
        convert = convert or widened
        form = signature(self.operator)
        arguments = {
            name: map_tensors(value, lambda x: convert(x) if isinstance(x, Estimate) else x)
            for name, value in (self.given | replaced).items()
        }
        read = tensors_in([value for name, value in arguments.items() if name not in form.outs])
        narrow = any(x.dtype in (torch.float32, torch.complex64) for x in read)
        if isinstance(arguments.get("dtype"), torch.dtype) and "dtype" not in replaced:
            arguments["dtype"] = working_dtype(arguments["dtype"], narrow)
        written = written_names(self.operator, self.given)
        for name in written:
            if name not in form.outs:
                arguments[name] = map_tensors(arguments[name], torch.clone)
            elif name not in replaced:
                arguments[name] = map_tensors(
                    arguments[name], lambda x: torch.empty(0, dtype=working_dtype(x.dtype, narrow))
                )
        last = max((place for place, name in enumerate(form.positional) if name in arguments), default=-1)
        positional = [arguments.get(name, form.defaults[name]) for name in form.positional[: last + 1]]
        with may_refuse():
            result = self.operator(*positional, **{k: v for k, v in arguments.items() if k not in form.positional})
        return outputs_of(result, [arguments[name] for name in written])

    def run_with(self, operands: list[Estimate], values: list[Tensor]) -> list[Tensor]:
        """Calls it again with other values for some of its operands."""
        given = {id(operand): value for operand, value in zip(operands, values, strict=True)}
        return self.run(lambda x: given[id(x)] if id(x) in given else widened(x))


def widened(estimate: Estimate) -> Tensor:
    return estimate.wide if is_inexact(estimate.value.dtype) else estimate.value


def working_dtype(dtype: torch.dtype, narrow: bool = False) -> torch.dtype:
    if not is_continuous(dtype):
        return torch.float64 if is_inexact(dtype) else dtype
    if dtype.is_complex:
        return torch.complex64 if narrow else torch.complex128
    return torch.float32 if narrow else torch.float64

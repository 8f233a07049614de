"""Applies an entry of the operator map to a description, which gives the call to record."""

import builtins
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import torch

from goldenstore.errors import Unsupported
from goldenstore.model.arguments import Constant
from goldenstore.model.case import GRADIENT_OP
from goldenstore.model.dtypes import is_floating
from goldenstore.recorders.drafting.seeding import generator_for
from goldenstore.recorders.sources.cann.description import (
    Call,
    Choice,
    Coordinates,
    Description,
    Distinct,
    DrawnNumber,
    Listed,
    Malformed,
    TensorSpec,
    Uniform,
    Values,
    dtype_named,
    flattened,
)
from goldenstore.recorders.sources.cann.drawing import draw, draw_number, integer_bounds
from goldenstore.recorders.sources.cann.expressions import compiled
from goldenstore.recorders.sources.cann.table import Entry, Signature, signature_of

_ACL_DTYPES = {
    0: "float32", 1: "float16", 2: "int8", 3: "int32", 4: "uint8", 6: "int16", 7: "uint16", 8: "uint32", 9: "int64",
    10: "uint64", 11: "float64", 12: "bool", 16: "complex64", 17: "complex128", 27: "bfloat16", 33: "complex32",
    35: "float8_e5m2", 36: "float8_e4m3fn",
}  # fmt: skip
_WITHOUT_EFFECT = ("dynamic_shape", "use_locking")
"""Attributes that say how a kernel is compiled or scheduled, and not what it computes."""
_MOST_NUMBERS = 1 << 16


@dataclass
class Functions:
    """The functions that the map's expressions can call, and what they leave to be said about the case."""

    data_of: Callable[[TensorSpec], torch.Tensor]
    settings: dict[str, Any] = field(default_factory=dict)
    changes: list[str] = field(default_factory=list)

    len, max, min = builtins.len, builtins.max, builtins.min

    def range(self, *bounds: int) -> list[int]:
        return list(range(*bounds)[:_MOST_NUMBERS])

    def skip(self, reason: str) -> NoReturn:
        raise Unsupported(reason)

    def using(self, call: Call, **settings: Any) -> Call:
        self.settings |= settings
        return call

    def dtype(self, given: int | str | Constant) -> Constant:
        if isinstance(given, Constant):
            return given
        if not isinstance(given, str) and given not in _ACL_DTYPES:
            raise Unsupported(f"torch has no dtype for ACL's number {given}")
        return Constant("dtype", dtype_named(given) if isinstance(given, str) else _ACL_DTYPES[given])

    def flag(self, given: Any) -> bool:
        return bool(self.number(given))

    def reduction(self, name: str) -> int:
        return ["none", "mean", "sum"].index(name)

    def numbers(self, given: Any) -> list[Any]:
        """The elements of a small tensor or of nested lists, for an operator that torch gives them to as numbers."""
        if not isinstance(given, TensorSpec):
            return [] if given is None else flattened(given)
        if given.size > _MOST_NUMBERS:
            raise Unsupported(f"torch takes this tensor as numbers, and it has {given.size:,}")
        if isinstance(given.values, Listed) and not is_floating(given.dtype) and len(given.values.values) != 1:
            return [int(value) for value in given.values.values]
        return list(self.data_of(given).flatten().tolist())

    def number(self, given: Any) -> Any:
        numbers = self.numbers(given)
        if len(numbers) != 1:
            raise Unsupported(f"torch takes one number where the case has {len(numbers)}")
        return numbers[0]

    def indices(self, tensor: TensorSpec, count: int) -> TensorSpec:
        """The tensor if its values all index `count` items, and otherwise one that is drawn from those that do.

        Huawei's scripts repair such tensors too, so their files often leave any range there.
        """
        values = tensor.values
        if isinstance(values, Uniform):
            ends = [*integer_bounds(values, tensor.dtype), *values.present]
        else:
            ends = list(values.values) if isinstance(values, Listed) else [-1]
        if all(0 <= end < count for end in ends):
            return tensor
        return self._redrawn(tensor, Uniform(0, max(count - 1, 0)), f"from 0 to {count - 1}")

    def distinct(self, tensor: TensorSpec, count: int, *dims: int) -> TensorSpec:
        """Indices that do not repeat along `dims`, for an operator whose result is undefined if they do."""
        if math.prod(tensor.shape[dim] for dim in dims) > count:
            raise Unsupported("the indices must repeat, and the result is then undefined")
        return self._redrawn(tensor, Distinct(count, tuple(dim % tensor.ndim for dim in dims)), "without repeats")

    def coordinates(self, tensor: TensorSpec, shape: list[int]) -> TensorSpec:
        leading = tuple(shape[: tensor.shape[-1]])
        if not leading or 0 in leading or len(leading) != tensor.shape[-1]:
            raise Unsupported(f"indices of shape {list(tensor.shape)} name no place in a tensor of shape {shape}")
        return self._redrawn(tensor, Coordinates(leading), f"as places in {list(leading)}")

    def _redrawn(self, tensor: TensorSpec, values: Values, how: str) -> TensorSpec:
        if is_floating(tensor.dtype) or tensor.dtype == "bool" or tensor.strides:
            raise Unsupported(f"indices cannot be drawn for this tensor of {tensor.dtype}")
        self.changes.append(f"input {tensor.position.partition('.')[0]} is drawn {how}")
        return replace(tensor, values=values)

    def axes(self, dims: list[int], ndim: int) -> list[int]:
        """The dimensions in order, each once, as torch wants them."""
        return sorted({dim + ndim * (dim < 0) for dim in dims})

    def spread(self, items: list[Any], mask: list[int]) -> list[Any]:
        """The items at the places where `mask` is set, and None at the others."""
        return [items[sum(map(bool, mask[:place]))] if taken else None for place, taken in enumerate(mask)]

    def reshaped(self, tensor: TensorSpec | None, shape: list[int]) -> TensorSpec | None:
        if tensor is None:
            return None
        other = replace(tensor, shape=tuple(shape))
        if other.size != tensor.size or tensor.strides:
            raise Unsupported(f"torch takes a tensor of shape {shape} where the case has {list(tensor.shape)}")
        return other

    def variable(self, tensor: TensorSpec) -> Call:
        return Call(VARIABLE, (tensor,))

    def grad(self, call: Call, upstream: TensorSpec) -> Call:
        self.changes.append("the gradient is taken through the forward call, which supplies the inputs that it saves")
        return Call(GRADIENT_OP, (call, upstream))

    def pads(self, given: Any) -> list[int]:
        """CANN's paddings, which start at the first dimension, in torch's order, which starts at the last."""
        numbers = self.numbers(given)
        return [size for start in range(len(numbers) - 2, -1, -2) for size in numbers[start : start + 2]]

    def slices(
        self, tensor: TensorSpec, starts: Any, ends: Any = None, steps: Any = None, axes: Any = None, sizes: Any = None
    ) -> tuple[slice, ...]:
        """An index of slices. With `sizes` in place of `ends`, a size of -1 takes the rest of its dimension."""
        starts, parts = self.numbers(starts), [slice(None)] * tensor.ndim
        axes, steps = self.numbers(axes) or range(len(starts)), self.numbers(steps) or [1] * len(starts)
        if sizes is not None:
            ends = [None if n == -1 else start + n for start, n in zip(starts, self.numbers(sizes), strict=True)]
        for axis, start, end, step in zip(axes, starts, self.numbers(ends), steps, strict=True):
            parts[axis] = slice(start, end, step)
        return tuple(parts)


VARIABLE = "golden.variable"
"""Marks a tensor in a call as one whose gradient `grad` gives. It never becomes a step."""


def with_drawn_arguments(case: Description, seed: int) -> Description:
    """The case with a value for each of the scalars and attributes that its file gives as a range or as options."""

    def drawn(value: Any) -> Any:
        if isinstance(value, DrawnNumber):
            return draw_number(value.tensor, seed, case.id)
        if isinstance(value, Choice):
            return value.options[generator_for(seed, case.id, value.position).integers(len(value.options))]
        return [drawn(item) for item in value] if isinstance(value, list) else value

    own = case.own_call
    if own:
        own = Call(own.op, tuple(map(drawn, own.args)), {key: drawn(value) for key, value in own.kwargs.items()})
    return replace(case, inputs=tuple(map(drawn, case.inputs)), own_call=own)


def functions_for(case: Description, seed: int) -> Functions:
    return Functions(lambda spec: draw(spec, seed, case.id))


def mapped_call(case: Description, entry: Entry | None, functions: Functions) -> Call:
    """The call that a case becomes. Raises `Unsupported`, with the reason, if there is no faithful one."""
    if entry is None:
        if case.own_call is None:
            raise Unsupported(f"the operator map has no entry for {case.operator}; --op-map can add one")
        return case.own_call
    signature = signature_of(entry.parameters)
    arguments = bound_arguments(case, signature)
    try:
        call = compiled(entry.expression, signature.names)(arguments, functions)
    except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError, Malformed) as error:
        raise Unsupported(f"the case does not fit the map's entry for {case.operator}: {error}") from error
    if not isinstance(call, Call):
        raise Unsupported(f"the map's entry for {case.operator} gives no call")
    return call


def bound_arguments(case: Description, signature: Signature) -> dict[str, Any]:
    """The case's inputs by position and its attributes by name, under the names of the entry's parameters."""
    # An aclnn row lists only the tensors, which may stand between the other parameters.
    names = [name for name in signature.names if case.kind != "aclnn" or name not in case.attributes]
    if any(extra is not None for extra in case.inputs[len(names) :]):
        raise Unsupported(f"the case has {len(case.inputs)} inputs, and the map's {case.operator} takes {len(names)}")
    arguments = signature.defaults | dict(zip(names, case.inputs, strict=False))
    for name, value in case.attributes.items():
        if name in signature.names:
            arguments[name] = with_stated_values(arguments.get(name), value)
        elif not (signature.takes_any_attribute or name in _WITHOUT_EFFECT or name.startswith(("#", "@"))):
            raise Unsupported(f"the map's entry for {case.operator} does not know the attribute '{name}'")
    if missing := [name for name in signature.names if name not in arguments]:
        raise Unsupported(f"the case gives {case.operator} no {', '.join(missing)}")
    return arguments


def with_stated_values(argument: Any, value: Any) -> Any:
    """In TTK, an attribute that is named like an input tensor holds that tensor's values."""
    if not isinstance(argument, TensorSpec) or value is None:
        return value
    values = tuple(flattened(value))
    if not all(isinstance(x, int | float) for x in values):
        raise Unsupported(f"{value!r:.60} cannot be the values of a tensor")
    return replace(argument, values=Listed(values))

"""Decodes the entries of msprobe's dump.json into calls with Python arguments."""

import re
from typing import Any, NamedTuple

import msgspec

from goldenstore.errors import Unsupported
from goldenstore.execution.trees import found_in, leaves
from goldenstore.files import limits
from goldenstore.model.arguments import Constant
from goldenstore.model.dtypes import canonical_dtype, tensor_bytes
from goldenstore.recorders.drafting.device_arguments import TARGET


class Malformed(Exception):
    """An entry or a tensor file is not as msprobe writes it. Only that call fails, and the rest are still read."""


class DumpedTensor(msgspec.Struct):
    """A tensor's entry, under msprobe's field names. `data_name` is its file, or None if it has only statistics."""

    dtype: str
    shape: tuple[int, ...]
    requires_grad: bool = False
    data_name: str | None = None
    Max: Any = None
    Min: Any = None
    Mean: Any = None
    Norm: Any = None


class _Forward(msgspec.Struct):
    input_args: list[Any]
    input_kwargs: dict[str, Any] = {}


class DumpedCall(NamedTuple):
    """One forward call. Its arguments hold a `DumpedTensor` for each tensor, and `module` is the caller's path."""

    op: str
    args: list[Any]
    kwargs: dict[str, Any]
    upstream: list[DumpedTensor]
    """The gradients that reached the results."""
    module: str
    outputs: tuple[DumpedTensor | None, ...] = ()
    """The flattened results that the device gave, with None for any that is no tensor."""

    @property
    def inputs(self) -> list[DumpedTensor]:
        return found_in([self.args, self.kwargs], DumpedTensor)

    @property
    def input_bytes(self) -> int:
        return sum(tensor_bytes(x.dtype, x.shape) for x in [*self.inputs, *self.upstream])


def read_call(op: str, forward: Any, backward: Any, module: Any) -> DumpedCall:
    """Decodes a call from its forward and backward entries, and its module's name in construct.json."""
    if isinstance(forward, dict) and "input_args" not in forward and "output" in forward:
        raise Unsupported("the dump has no inputs; its data_mode must include them")
    try:
        entry = msgspec.convert(forward, _Forward)
        args = _decode(entry.input_args)
        kwargs = {key: _decode(value) for key, value in entry.input_kwargs.items() if key != "generator"}
        # Only the backward entry's `input` is used. Its `output` is not reliably the gradient of the arguments.
        upstream = _decode(backward.get("input")) if isinstance(backward, dict) else None
    except msgspec.ValidationError as error:
        raise Malformed(str(error)) from error
    if op in ("torch.Tensor.__getitem__", "torch.Tensor.__setitem__") and args[1:] and isinstance(args[1], list):
        if args[1] and all(type(index) is int for index in args[1]):
            raise Unsupported("the dump does not say whether an index was a list or a tuple")
        args[1] = tuple(args[1])
    path = re.fullmatch(r"Module\.(.+)\.forward\.\d+", module) if isinstance(module, str) else None
    return DumpedCall(op, args, kwargs, found_in([upstream], DumpedTensor), path[1] if path else "", _outputs(forward))


def _outputs(forward: dict[str, Any]) -> tuple[DumpedTensor | None, ...]:
    """A call's results, or none if they cannot be read. The call can be recorded without them."""
    try:
        results = leaves(_decode(forward.get("output")))
    except (msgspec.ValidationError, Malformed, Unsupported):
        return ()
    return tuple(result if isinstance(result, DumpedTensor) else None for result in results)


def _decode(value: Any, depth: int = 0) -> Any:
    if depth > limits.MAX_NESTING // 2:
        raise Malformed("the arguments are nested too deeply")
    match value:
        case None:
            return None
        case list():
            return [_decode(item, depth + 1) for item in value]
        case {"type": str(kind), "shape": _, "dtype": _} if kind.startswith("torch."):
            return _tensor(value)
        case {"type": "torch.dtype", "value": str(name)}:
            return None if name == "None" else Constant("dtype", _dtype(name))
        case {"type": "torch.device"}:
            return TARGET
        case {"type": "torch.memory_format", "format": str(name)}:
            return Constant("memory_format", name)
        case {"type": "torch.Size", "value": sizes}:
            return msgspec.convert(sizes, tuple[int, ...])
        case {"type": "slice", "value": bounds}:
            return slice(*msgspec.convert(bounds, tuple[int | None, int | None, int | None]))
        case {"type": "ellipsis"}:
            return ...
        case {"type": str(), "value": bool() | int() | float() | str() as plain}:
            return plain
        case {"type": str(kind)}:
            raise Unsupported(f"an argument of type {kind} cannot be recorded from a dump")
        case dict():
            raise Unsupported("the dump lost an argument, as msprobe does with a dtype or device given by position")
    raise Malformed(f"{str(value)[:40]} is not how msprobe writes an argument")


def _tensor(fields: dict[str, Any]) -> DumpedTensor:
    tensor = msgspec.convert(fields, DumpedTensor)
    if len(tensor.shape) > limits.MAX_DIMENSIONS or not all(0 <= size < 1 << 62 for size in tensor.shape):
        raise Malformed(f"{list(tensor.shape[:9])} is no shape")
    tensor.dtype = _dtype(tensor.dtype)
    return tensor


def _dtype(name: str) -> str:
    if dtype := canonical_dtype(name):
        return dtype
    raise Unsupported(f"tensors of {name} cannot be stored")

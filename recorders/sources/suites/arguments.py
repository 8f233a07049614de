"""Reads a case's `args` and `kwargs`, including tensors and the values that YAML lacks, such as dtypes."""

import re
from dataclasses import dataclass
from typing import Any

from goldenstore.files.yaml_file import Section
from goldenstore.model.arguments import Constant
from goldenstore.model.dtypes import ITEM_SIZES, canonical_dtype
from goldenstore.plugins import did_you_mean
from goldenstore.recorders.drafting.device_arguments import HOST
from goldenstore.recorders.sources.suites.tensor_spec import is_tensor, read_dtype, read_pair, read_tensor

_TAKE_A_DTYPE = ("torch.Tensor.to", "torch.Tensor.type", "torch.Tensor.view")
_QUANTISED_DTYPES = ("qint8", "quint8", "qint32", "quint4x2")
"""No stored tensor has these, but torch_npu's quantisers take them as arguments."""
_MEMORY_FORMATS = ("contiguous_format", "preserve_format", "channels_last", "channels_last_3d")
_AS_IN_PYTHON = {"None": None, **{name: Constant("float", name) for name in ("inf", "-inf", "nan")}}
_TUPLE = re.compile(r"\(\s*-?\d[-\d.,\s]*\)?")
"""Matches text that was meant as a Python tuple.

Inside braces YAML splits it at the commas, so the closing bracket is optional.
"""


@dataclass(frozen=True)
class DrawnNumber:
    """A scalar argument written `{draw: [low, high]}`, which gets a seeded random value when the case is built."""

    position: str
    low: float
    high: float


def read_arguments(entry: Section, op: str) -> tuple[list[Any], dict[str, Any]]:
    """Returns a case's positional and keyword arguments, with a `TensorSpec` for each tensor."""
    args, kwargs = entry.get("args"), entry.get("kwargs")
    if not isinstance(args, list | None):
        raise entry.error("args", "'args' is a list, with a '-' before each argument")
    if not isinstance(kwargs, Section | None):
        raise entry.error("kwargs", "'kwargs' maps names to arguments, as in {dim: 1}")
    named = kwargs or Section()
    _refuse_tuples([args, named], entry, "args")
    return (
        [_positional(value, number, entry, op) for number, value in enumerate(args or [])],
        {str(key): _keyword(named, key) for key in named},
    )


def _refuse_tuples(value: Any, section: Section, key: object) -> None:
    if isinstance(value, Section):
        for name, item in value.items():
            _refuse_tuples(item, value, name)
    elif isinstance(value, list):
        for item in value:
            _refuse_tuples(item, section, key)
    elif isinstance(value, str) and _TUPLE.fullmatch(value):
        raise section.error(key, "YAML has no tuples; write a list in square brackets, such as [2, 3]")


def _positional(value: Any, number: int, entry: Section, op: str) -> Any:
    if op == "torch.Tensor.to" and value == "cpu":
        return HOST
    return (op in _TAKE_A_DTYPE and _dtype(value)) or _argument(value, f"args.{number}", entry, "args")


def _keyword(kwargs: Section, key: object) -> Any:
    value, name = kwargs[key], str(key)
    if name == "device" and value == "cpu":
        return HOST
    if (name.endswith("dtype") or name == "dst_type") and (dtype := _dtype(value)):
        return dtype
    argument = _argument(value, f"kwargs.{name}", kwargs, key)
    # Other keywords may take text that only looks like a dtype.
    if name == "dtype" and isinstance(argument, str) and (hint := did_you_mean(argument, ITEM_SIZES)):
        raise kwargs.error(key, f"unknown dtype '{argument}'{hint}")
    return argument


def _dtype(value: Any) -> Constant | None:
    if not isinstance(value, str):
        return None
    name = value.removeprefix("torch.")
    dtype = name if name in _QUANTISED_DTYPES else canonical_dtype(value)
    return Constant("dtype", dtype) if dtype else None


def _argument(value: Any, position: str, section: Section, key: object) -> Any:
    """Converts one YAML value to an argument. `section` and `key` say where it was written, for error messages."""
    if isinstance(value, list):
        return [_argument(item, f"{position}.{number}", section, key) for number, item in enumerate(value)]
    if isinstance(value, Section):
        if is_tensor(value):
            return read_tensor(value, position)
        if list(value) == ["dtype"]:
            return _dtype(value["dtype"]) or Constant("dtype", read_dtype(value, "dtype"))
        if list(value) == ["draw"]:
            return DrawnNumber(position, *read_pair(value, "draw", "low, high"))
        return {str(name): _argument(item, f"{position}.{name}", value, name) for name, item in value.items()}
    if isinstance(value, str):
        return _torch_value(value, section, key) if value.startswith("torch.") else _AS_IN_PYTHON.get(value, value)
    return value


def _torch_value(text: str, section: Section, key: object) -> Constant | str:
    name = text.removeprefix("torch.")
    if name in _MEMORY_FORMATS:
        return Constant("memory_format", name)
    if dtype := _dtype(text):
        return dtype
    if name.islower() and (hint := did_you_mean(name, [*ITEM_SIZES, *_QUANTISED_DTYPES, *_MEMORY_FORMATS])):
        raise section.error(key, f"'{text}' is no dtype or memory format" + hint.replace("'", "'torch.", 1))
    return text

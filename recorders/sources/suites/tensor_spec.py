"""Reads and checks a suite's description of one tensor, such as `{shape: [2, 3], uniform: [-1, 1]}`."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from goldenstore.files import limits
from goldenstore.files.yaml_file import Section
from goldenstore.model.case import Layout
from goldenstore.model.contract import IndexRule, Range
from goldenstore.model.dtypes import ITEM_SIZES, canonical_dtype, is_complex, is_floating
from goldenstore.plugins import did_you_mean
from goldenstore.recorders.drafting.npu_formats import FORMATS, UNDEFINED
from goldenstore.recorders.drafting.valid_indices import can_draw
from goldenstore.recorders.sources.suites.contract_keys import (
    RULE_KEYS,
    TENSOR_CONTRACT_KEYS,
    formula_value,
    read_contiguity,
    read_flag,
    read_range,
    read_rule,
)
from goldenstore.recorders.sources.suites.patterns import MATRIX_PATTERNS, PATTERNS
from goldenstore.recorders.sources.suites.tensor_files import TensorFile, find_file

DATA_KEYS = ("uniform", "normal", "fill", "values", "pattern", "file")
TENSOR_KEYS = (
    *("shape", "dtype", *DATA_KEYS, "key", *TENSOR_CONTRACT_KEYS),
    *("strides", "offset", "format", "buffer", "host", "grad"),
)
_TORCHS_WORDS = {"size": "shape", "requires_grad": "grad", "storage_offset": "offset", "data": "values"}


@dataclass(frozen=True)
class TensorSpec:
    """A tensor's dtype, layout and kind of data, as a suite describes them. `drawing` makes the values."""

    position: str
    """Where the tensor stands among the arguments, such as `args.0.1`."""
    dtype: str
    layout: Layout
    data: str | None = None
    """One of `DATA_KEYS`, or `rule` for values that are drawn to fit `rule`.

    It is None if the tensor is empty, an unwritten `out`, or a view of another's buffer.
    """
    parameters: tuple[Any, ...] = ()
    """Two bounds, a mean and a deviation, a fill value, all the values row by row, a pattern's name or a file."""
    format: int | None = None
    buffer: str | None = None
    host: bool = False
    grad: bool | None = None
    """Whether the tensor's gradient is checked, or None if the suite does not say."""
    rule: IndexRule | None = None
    """What makes its values valid as indices or lengths. The bound is a plain number here."""
    overwritten: bool = False
    contiguous: Literal["whole", "rows"] | None = None
    within: Range | None = None

    @property
    def is_out(self) -> bool:
        return is_out(self.position)


def is_out(position: str) -> bool:
    return position.split(".")[:2] == ["kwargs", "out"]


def is_tensor(section: Section) -> bool:
    """Returns whether a mapping is meant as a tensor.

    A near miss counts, so that a mistyped `shape` is reported instead of being passed to the operator.
    """
    keys = {str(key).lower() for key in section}
    drawn = any(isinstance(section.get(key), list) for key in ("uniform", "normal"))
    return drawn or bool(keys & {"shape", "values", "file"}) or ("dtype" in keys and bool(keys.intersection(DATA_KEYS)))


def read_tensor(written: Section, position: str) -> TensorSpec:
    """Reads and checks the mapping that describes the tensor at `position` among a case's arguments."""
    for key in written.keys() & _TORCHS_WORDS.keys():
        raise written.error(key, f"unknown key '{key}'; did you mean '{_TORCHS_WORDS[key]}'?")
    section = written.with_keys(TENSOR_KEYS)
    for key in ("dtype", "format", "pattern"):
        if isinstance(section.get(key), list):
            raise section.error(key, f"a tensor has one {key}; list several in 'matrix' and write '{key}: ${key}'")
    given = [key for key in DATA_KEYS if key in section]
    if len(given) > 1:
        raise section.error(given[1], f"a tensor takes one of {', '.join(DATA_KEYS)}, not {' and '.join(given)}")
    data = given[0] if given else None
    if "key" in section and data != "file":
        raise section.error("key", "'key' picks one tensor of a file, so it needs 'file'")
    values, nested_shape = _flatten(section) if data == "values" else ([], None)
    file = _file(section) if data == "file" else None
    if file:
        section["dtype"], nested_shape = file.dtype, file.shape
    has_rule = any(key in section for key in RULE_KEYS)
    data = data or ("rule" if has_rule else None)
    if "shape" not in section and nested_shape is None:
        raise section.error(
            None, "a tensor needs 'shape' or 'values'; for one random number, write {draw: [low, high]}"
        )
    shape = _sizes(section, "shape") if nested_shape is None or "shape" in section else nested_shape
    if nested_shape not in (None, shape, (math.prod(shape),)):
        raise section.error("values", f"the values have the shape {list(nested_shape or ())}, not {list(shape)}")
    if data is None and 0 not in shape and "buffer" not in section and not is_out(position):
        raise section.error(None, f"this tensor has no data; give one of {', '.join(DATA_KEYS)}")
    dtype = read_dtype(section, "dtype") if "dtype" in section else "int64" if has_rule else _default_dtype(values)

    parameters: tuple[Any, ...] = ()
    if data in ("uniform", "normal"):
        parameters = _distribution(section, data, dtype)
    elif data == "pattern":
        parameters = (_pattern(section, shape),)
    elif file:
        parameters = (file,)
    elif data in ("values", "fill"):
        parameters = tuple(_element(x, dtype, section, data) for x in (values if data == "values" else [section[data]]))
    layout = _layout(section, shape)
    if data == "values" and not _repeats_when_broadcast(parameters, layout):
        raise section.error("values", "an axis of stride 0 holds one element, so its values must be equal")
    buffer = str(section["buffer"]) if "buffer" in section else None
    host, grad = read_flag(section, "host"), read_flag(section, "grad") if "grad" in section else None
    if data in ("file", "rule") and layout.stored_shape != shape:
        raise section.error("strides", "an axis of stride 0 holds one element, so it cannot hold these values")
    spec = TensorSpec(position, dtype, layout, data, parameters, _format(section), buffer, host, grad)
    return replace(
        spec,
        rule=_rule(section, shape, dtype),
        overwritten=read_flag(section, "overwritten"),
        contiguous=read_contiguity(section),
        within=read_range(section, dtype),
    )


def _file(section: Section) -> TensorFile:
    """Finds a tensor's file, and opens it to learn or to check its dtype and shape."""
    dtype = read_dtype(section, "dtype") if "dtype" in section else None
    file = find_file(section, dtype, _sizes(section, "shape") if "shape" in section else None)
    tensor = file.load()
    return replace(file, dtype=str(tensor.dtype).removeprefix("torch."), shape=tuple(tensor.shape))


def _rule(section: Section, shape: tuple[int, ...], dtype: str) -> IndexRule | None:
    rule = read_rule(section, dtype)
    key = "indices" if "indices" in section else "lengths"
    if rule and not can_draw(rule, shape, bound := formula_value(rule.bound, {}, section, key), dtype):
        raise section.error(key, f"no {dtype} tensor of the shape {list(shape)} has such {key} within {bound}")
    return rule


def read_dtype(section: Section, key: str) -> str:
    dtype = canonical_dtype(str(section[key]))
    if dtype is None:
        raise section.error(key, f"unknown dtype '{section[key]}'{did_you_mean(str(section[key]), ITEM_SIZES)}")
    return dtype


def _sizes(section: Section, key: str) -> tuple[int, ...]:
    sizes = section.numbers(key) if isinstance(section[key], list) else [section.numbers(key)]
    if len(sizes) > limits.MAX_DIMENSIONS or not all(type(size) is int and 0 <= size < 1 << 62 for size in sizes):
        raise section.error(key, f"'{key}' is a list of whole numbers from 0 up, such as [3, 5], not {section[key]}")
    return tuple(sizes)


def _layout(section: Section, shape: tuple[int, ...]) -> Layout:
    strides = _sizes(section, "strides") if "strides" in section else None
    if strides is not None and len(strides) != len(shape):
        raise section.error("strides", f"there are {len(strides)} strides for {len(shape)} dimensions")
    offset = section.numbers("offset", 0)
    if type(offset) is not int or offset < 0:
        raise section.error("offset", f"'offset' is a whole number of elements from 0 up, not {offset!r}")
    return Layout(shape, strides, offset)


def _repeats_when_broadcast(values: tuple[Any, ...], layout: Layout) -> bool:
    if layout.stored_shape == layout.shape:
        return True
    written = np.array([repr(value) for value in values]).reshape(layout.shape)  # As text, NaN equals itself.
    return bool((written == written[tuple(map(slice, layout.stored_shape))]).all())


def _format(section: Section) -> int | None:
    written = section.numbers("format")
    if written is None or written == UNDEFINED:
        return None
    number = {**FORMATS, "NZ": FORMATS["FRACTAL_NZ"]}.get(written.upper()) if isinstance(written, str) else written
    if type(number) is not int or number not in FORMATS.values():
        raise section.error("format", f"unknown format {written!r}; use a torch_npu.Format name or number, such as 29")
    return number


def _flatten(section: Section) -> tuple[list[Any], tuple[int, ...]]:
    level, shape = [section["values"]], []
    while any(isinstance(item, list) for item in level):
        if not all(isinstance(item, list) and len(item) == len(level[0]) for item in level):
            raise section.error("values", "the rows of 'values' differ in length")
        shape.append(len(level[0]))
        level = [part for item in level for part in item]
    return level, tuple(shape)


def _default_dtype(values: list[Any]) -> str:
    kinds = set(map(type, values))
    return "bool" if kinds == {bool} else "int64" if kinds == {int} else "float32"


def integer_range(dtype: str) -> range:
    bits = 8 * ITEM_SIZES[dtype]
    return (
        range(2) if dtype == "bool" else range(1 << bits) if dtype[0] == "u" else range(-1 << bits - 1, 1 << bits - 1)
    )


def _element(value: Any, dtype: str, section: Section, key: str) -> Any:
    """Converts one value to `dtype`'s kind of number. Text is accepted too, for `nan`, `-inf` and `1+2j`."""
    try:
        if is_floating(dtype):
            return (
                complex(value.replace(" ", "") if isinstance(value, str) else value)
                if is_complex(dtype)
                else float(value)
            )
        if (isinstance(value, str) or int(value) == value) and int(value) in integer_range(dtype):
            return int(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise section.error(key, f"{value!r} is not a value of {dtype}")


def read_pair(section: Section, key: str, meaning: str) -> tuple[float, float]:
    pair = section.numbers(key)
    if not (
        isinstance(pair, list) and len(pair) == 2 and all(type(x) in (int, float) and abs(x) < 1e308 for x in pair)
    ):
        raise section.error(key, f"'{key}' takes two finite numbers, [{meaning}], not {pair}")
    return pair[0], pair[1]


def _distribution(section: Section, key: str, dtype: str) -> tuple[float, float]:
    first, second = read_pair(section, key, "low, high" if key == "uniform" else "mean, deviation")
    if second < (first if key == "uniform" else 0):
        raise section.error(key, "low is above high" if key == "uniform" else "a deviation cannot be negative")
    if key == "normal" or is_floating(dtype) or dtype == "bool":
        return float(first), float(second)
    low, high, held = math.ceil(first), math.ceil(second), integer_range(dtype)
    if not held.start <= low < high <= held.stop:
        raise section.error(
            key, f"integers are drawn from low up to but not including high, within the range of {dtype}"
        )
    return low, high


def _pattern(section: Section, shape: tuple[int, ...]) -> str:
    name = str(section["pattern"]).lower().replace("_", "-")
    if name not in PATTERNS:
        raise section.error("pattern", f"unknown pattern '{name}' (known: {', '.join(PATTERNS)})")
    if name in MATRIX_PATTERNS and len(shape) < 2:
        raise section.error("pattern", f"the pattern '{name}' needs a shape of at least two dimensions")
    if name == "causal-bias-nz" and len(shape) < 3:
        raise section.error("pattern", "the pattern 'causal-bias-nz' needs a shape such as [1, columns / 16, rows, 16]")
    if name == "rotate-half" and (shape[-2] != shape[-1] or shape[-1] % 2):
        raise section.error("pattern", "the pattern 'rotate-half' is a square matrix of even size")
    return name

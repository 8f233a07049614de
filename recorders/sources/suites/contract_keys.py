"""Reads the keys of a contract: `dims`, `edges`, `upstream`, and what it says of a tensor."""

import math
import re
from collections.abc import Mapping
from typing import Any, Literal

from goldenstore.files.yaml_file import Section
from goldenstore.model.contract import Dim, IndexRule, Range
from goldenstore.model.edge_families import FAMILIES, SKIPPABLE
from goldenstore.model.size_formulas import evaluate, is_formula, names_in
from goldenstore.plugins import did_you_mean

DIM_KEYS = ("size", "min", "max", "multiple_of")
RULE_KEYS = {"indices": ("below", "min", "distinct", "padding"), "lengths": ("sum", "max", "min", "as")}
LENGTH_FORMS = ("lengths", "ends", "offsets")
INDEX_DTYPES = ("int64", "int32", "int16", "int8", "uint8")
TENSOR_CONTRACT_KEYS = (*RULE_KEYS, "overwritten", "contiguous", "within")
_TRUE, _FALSE = ("true", "yes", "on"), ("false", "no", "off")


def read_flag(section: Section, key: str) -> bool:
    word = str(section.get(key, False)).lower()
    if word not in (*_TRUE, *_FALSE):
        raise section.error(key, f"'{key}' is true or false, not {'empty' if word == 'none' else repr(word)}")
    return word in _TRUE


def read_mapping(entry: Section, key: str, example: str) -> Section:
    value = entry.get(key) or Section()
    if not isinstance(value, Section):
        raise entry.error(key, f"'{key}' is a mapping, such as {example}")
    return value


def dim_names(entry: Section) -> list[str]:
    """Returns the names that an entry's `dims` declares."""
    dims = read_mapping(entry, "dims", "{b: {size: 3, min: 1}}")
    for name in dims:
        if not re.fullmatch(r"[^\W\d]\w*", str(name)):
            raise dims.error(name, f"'{name}' cannot name a size; use letters, digits and '_', with no '$'")
    return [str(name) for name in dims]


def read_dims(entry: Section, seen: Mapping[str, int] | None = None) -> dict[str, Dim]:
    """Returns an entry's named sizes. `seen` gives the sizes of those that need not state one."""
    dims, found = read_mapping(entry, "dims", "{b: {size: 3, min: 1}}"), {}
    for key, name in zip(dims, dim_names(entry), strict=True):
        if isinstance(dims[key], Section):
            section = dims[key].with_keys(DIM_KEYS)
            numbers = {limit: _whole_number(section, limit) for limit in section}
        else:
            numbers = {} if dims[key] is None else {"size": _whole_number(dims, key)}
        if seen and name in seen:
            numbers.setdefault("size", seen[name])
        if "size" not in numbers:
            raise dims.error(key, f"${name} needs a 'size', which is its value in this case")
        if numbers.get("multiple_of") == 0:
            raise dims.error(key, "'multiple_of' is a whole number from 1 up")
        dim = found[name] = Dim(**numbers)
        if not dim.allows(dim.size):
            limits = ", ".join(f"{limit}: {value}" for limit, value in numbers.items() if limit != "size")
            raise dims.error(key, f"${name} is {dim.size}, which breaks its own limits ({limits})")
    return found


def read_edges(entry: Section) -> tuple[bool, tuple[str, ...]]:
    """Returns whether an entry asks for edge cases, and the families that it leaves out."""
    if isinstance(entry.get("edges"), list):
        raise entry.error("edges", "'edges' is true, false or a mapping, such as {skip: [empty]}")
    if not isinstance(entry.get("edges"), Section):
        return read_flag(entry, "edges"), ()
    return True, tuple(dict.fromkeys(entry["edges"].with_keys(("skip",)).names("skip", _family)))


def _family(word: str) -> str:
    name = word.lower().replace("_", "-")
    if name not in SKIPPABLE:
        hint = did_you_mean(name, SKIPPABLE) or f"; the families are {', '.join(FAMILIES)}"
        raise ValueError(f"unknown family of edge cases '{word}'{hint}")
    return name


def overwrites_upstream(entry: Section) -> bool:
    upstream = read_mapping(entry, "upstream", "{overwritten: true}").with_keys(("overwritten",))
    return read_flag(upstream, "overwritten")


def read_contiguity(tensor: Section) -> Literal["whole", "rows"] | None:
    """Returns how much of a tensor its `contiguous` asks to be contiguous."""
    word = str(tensor.get("contiguous", False)).lower()
    if word == "rows":
        return "rows"
    if word not in (*_TRUE, *_FALSE):
        raise tensor.error("contiguous", f"'contiguous' is true, false or rows, not {word!r}")
    return "whole" if word in _TRUE else None


def read_range(tensor: Section, dtype: str) -> Range | None:
    """Returns the values that a tensor's `within` allows."""
    if "within" not in tensor:
        return None
    limits = tensor.numbers("within")
    is_pair = isinstance(limits, list) and len(limits) == 2 and all(type(limit) in (int, float) for limit in limits)
    if not is_pair or not limits[0] <= limits[1] or limits[0] == math.inf or limits[1] == -math.inf:
        raise tensor.error("within", "'within' is [least, greatest], such as [0, 1] or [0, .inf]")
    if dtype.startswith("complex"):
        raise tensor.error("within", "complex numbers have no order, so 'within' cannot limit them")
    low, high = (float(limit) if math.isfinite(limit) else None for limit in limits)
    return Range(low, high)


def read_rule(tensor: Section, dtype: str) -> IndexRule | None:
    """Returns the rule that a tensor's `indices` or `lengths` states, with the bound as it is written."""
    if "indices" in tensor and "lengths" in tensor:
        raise tensor.error("lengths", "a tensor holds 'indices' or 'lengths', not both")
    key = next((key for key in RULE_KEYS if key in tensor), None)
    if key is None:
        return None
    if dtype not in INDEX_DTYPES:
        raise tensor.error(key, f"a tensor of {key} has one of the dtypes {', '.join(INDEX_DTYPES)}, not {dtype}")
    section = read_mapping(tensor, key, "{below: $n}" if key == "indices" else "{sum: $n}").with_keys(RULE_KEYS[key])
    bounds = [bound for bound in ("below", "sum", "max") if bound in section]
    if len(bounds) != 1:
        raise tensor.error(key, "'indices' needs 'below'" if key == "indices" else "'lengths' takes 'sum' or 'max'")
    bound = str(section[bounds[0]]).strip()
    least = _whole_number(section, "min") if "min" in section else int(key == "lengths")
    if key == "indices":
        padding = section.numbers("padding")
        if padding is not None and (type(padding) is not int or not _fits(padding, dtype)):
            raise section.error("padding", f"'padding' is a value of {dtype}, such as -1")
        return IndexRule("distinct" if read_flag(section, "distinct") else "indices", bound, least, padding)
    form: Any = str(section.get("as", "lengths")).lower()
    if form not in LENGTH_FORMS or ("as" in section and "max" in section):
        raise section.error("as", f"'as' goes with 'sum', and is one of {', '.join(LENGTH_FORMS)}")
    return IndexRule("bounded" if "max" in section else form, bound, least)


def formula_value(formula: str, sizes: Mapping[str, int], section: Section, key: object) -> int:
    """Evaluates a formula that a user wrote under `key`, or raises the error that says what is wrong with it."""
    if not is_formula(formula):
        raise section.error(key, f"'{formula}' is no size; write a number, or a formula such as $b+1, $h*$d or $d/2")
    for name in names_in(formula):
        if name not in sizes:
            hint = did_you_mean(name, sizes)
            raise section.error(key, f"${name} is not in 'dims', and is no whole number of the matrix{hint}")
    value = evaluate(formula, sizes)
    if value is None:
        raise section.error(key, f"'{formula}' does not come to a whole number from 0 up")
    return value


def _fits(value: int, dtype: str) -> bool:
    bits = int(dtype.removeprefix("u").removeprefix("int"))
    return value in (range(1 << bits) if dtype == "uint8" else range(-1 << bits - 1, 1 << bits - 1))


def _whole_number(section: Section, key: Any) -> int:
    value = section.numbers(key)
    if type(value) is not int or not 0 <= value < 1 << 62:
        raise section.error(key, f"'{key}' is a whole number from 0 up, not {value!r}")
    return value

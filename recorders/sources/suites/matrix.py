"""Expands an entry's `matrix` into one entry for each combination."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from goldenstore.files import limits
from goldenstore.files.yaml_file import Section
from goldenstore.model.dtypes import canonical_dtype
from goldenstore.model.size_formulas import is_formula
from goldenstore.plugins import did_you_mean
from goldenstore.recorders.sources.suites.contract_keys import dim_names

_VARIABLE = re.compile(r"\$(\w+(?:\.\w+)*)|\$\{(\w+(?:\.\w+)*)\}")
_WITH_SIZES = ("args", "kwargs", "expected")


class Combination(NamedTuple):
    """An entry with one value chosen for each variable of its matrix. The names of its `dims` are still `$name`."""

    labels: list[str]
    """`name=value` for each variable."""
    entry: Section
    named: dict[str, Any]
    """The entry's `args`, `kwargs` and `expected` again, with the matrix's whole numbers left as `$name` too."""
    sizes: dict[str, int]
    """Those whole numbers."""


def count_combinations(entry: Section) -> int:
    """Returns the number of combinations in an entry's matrix, without expanding them."""
    return math.prod(map(len, _axes(entry)[1].values()))


def _axes(entry: Section) -> tuple[Section, dict[str, list[Any]]]:
    """The entry's matrix, and the values of each of its variables."""
    matrix = entry.get("matrix") or Section()
    if not isinstance(matrix, Section):
        raise entry.error("matrix", "'matrix' maps each variable to a list, as in {dtype: [float16, float32]}")
    axes = {str(name): values if isinstance(values, list) else [values] for name, values in matrix.items()}
    for name, values in axes.items():
        if not values:
            raise matrix.error(name, f"the matrix variable '{name}' has no values")
    count = math.prod(map(len, axes.values()))
    if count > limits.MAX_MATRIX_CASES:
        raise entry.error("matrix", f"{count:,} combinations are over the limit of {limits.MAX_MATRIX_CASES:,}")
    return matrix, axes


def combinations(entry: Section) -> Iterator[Combination]:
    matrix, axes = _axes(entry)
    dims = {name: f"${name}" for name in dim_names(entry)}
    for name in dims.keys() & axes.keys():
        raise entry.error("dims", f"${name} is both in 'dims' and in 'matrix'; rename one of them")
    body = Section(entry.file, entry.line, entry.lines)
    body.update((key, value) for key, value in entry.items() if key != "matrix")
    for chosen in itertools.product(*axes.values()):
        variables: dict[str, Any] = dict(dims)
        named_variables: dict[str, Any] = dict(dims)
        sizes: dict[str, int] = {}
        for name, value in zip(axes, chosen, strict=True):
            variables[name] = _substitute(value, variables, matrix, name)  # A variable may use earlier ones.
            if _size(variables[name], {}) > limits.MAX_YAML_NODES:
                raise matrix.error(name, f"${name} expands past the limit of {limits.MAX_YAML_NODES:,} values")
            named_variables[name] = _named(_substitute(value, named_variables, matrix, name, True), name, sizes)
        labels = [f"{name}={_label(variables[name], 'type' in name.lower())}" for name in axes]
        expanded = _substitute(body, variables, entry, None)
        named = {key: _substitute(body.get(key), named_variables, entry, key, True) for key in _WITH_SIZES}
        yield Combination(labels, expanded, named, sizes)


def _named(value: Any, path: str, sizes: dict[str, int]) -> Any:
    """Returns a variable's value with each whole number in it replaced by its name, and adds those to `sizes`."""
    if isinstance(value, Section):
        copy = Section(value.file, value.line, value.lines)
        copy.update((key, _named(item, f"{path}.{key}", sizes)) for key, item in value.items())
        return copy
    if isinstance(value, list):
        return [_named(item, f"{path}.{number}", sizes) for number, item in enumerate(value)]
    if type(value) is not int or value < 0 or not _VARIABLE.fullmatch(f"${path}"):
        return value
    sizes[path] = value
    return f"${path}"


def _size(value: Any, sizes: dict[int, int]) -> int:
    """Counts the values and characters that `value` would have if written out in full.

    Variables can refer to one list many times, so `sizes` remembers each container's count by its id.
    """
    if not isinstance(value, list | dict):
        return len(value) + 1 if isinstance(value, str) else 1
    if id(value) not in sizes:
        sizes[id(value)] = 1 + sum(_size(x, sizes) for x in (value.values() if isinstance(value, dict) else value))
    return sizes[id(value)]


def _label(value: Any, is_dtype: bool) -> str:
    """Returns a matrix value as it appears in a case's id, such as `2x3` for the list [2, 3]."""
    if isinstance(value, dict):
        return str(value["name"]) if "name" in value else "_".join(_label(part, False) for part in value.values())
    if isinstance(value, list):
        separator = "x" if all(type(part) is int for part in value) else "_"
        return separator.join(_label(part, is_dtype) for part in value) or "()"
    if isinstance(value, str):
        return (is_dtype and canonical_dtype(value)) or value
    return str(value).lower()


def _substitute(value: Any, variables: dict[str, Any], section: Section, key: object, formulas: bool = False) -> Any:
    """Replaces the variables in a value.

    A string that is only `$name` becomes the variable's value, of any type. Inside longer text, a variable becomes its
    label. With `formulas`, text such as `$n+1` is left as it is.
    """
    if isinstance(value, Section):
        copy = Section(value.file, value.line, value.lines)
        copy.update((name, _substitute(item, variables, value, name, formulas)) for name, item in value.items())
        return copy
    if isinstance(value, list):
        return [_substitute(item, variables, section, key, formulas) for item in value]
    if not isinstance(value, str) or "$" not in value:
        return value
    whole = _VARIABLE.fullmatch(value)
    if whole:
        return _look_up(whole[1] or whole[2], variables, section, key)
    if formulas and is_formula(value):
        return value

    def within_text(found: re.Match[str]) -> str:
        name, dot, rest = (found[1] or "").partition(".")
        if found[2]:
            return _label(_look_up(found[2], variables, section, key), False)
        return _label(variables[name], False) + dot + rest if name in variables else found[0]

    return _VARIABLE.sub(within_text, value)


def _look_up(path: str, variables: dict[str, Any], section: Section, key: object) -> Any:
    value: Any = variables
    for name in path.split("."):
        choices = {str(k): item for k, item in (enumerate(value) if isinstance(value, list) else _items(value))}
        if name not in choices:
            raise section.error(key, f"${path} is not in this case's matrix or dims{did_you_mean(name, choices)}")
        value = choices[name]
    return value


def _items(value: Any) -> Any:
    return value.items() if isinstance(value, dict) else ()

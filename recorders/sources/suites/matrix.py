"""Expands an entry's `matrix` into one entry for each combination."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

from goldenstore.files import limits
from goldenstore.files.yaml_file import Section
from goldenstore.model.dtypes import canonical_dtype
from goldenstore.plugins import did_you_mean

_VARIABLE = re.compile(r"\$(\w+(?:\.\w+)*)|\$\{(\w+(?:\.\w+)*)\}")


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


def combinations(entry: Section) -> Iterator[tuple[list[str], Section]]:
    """Each combination's `name=value` labels, and the entry with its variables replaced."""
    matrix, axes = _axes(entry)
    body = Section(entry.file, entry.line, entry.lines)
    body.update((key, value) for key, value in entry.items() if key != "matrix")
    for chosen in itertools.product(*axes.values()):
        variables: dict[str, Any] = {}
        for name, value in zip(axes, chosen, strict=True):
            variables[name] = _substitute(value, variables, matrix, name)  # A variable may use earlier ones.
            if _size(variables[name], {}) > limits.MAX_YAML_NODES:
                raise matrix.error(name, f"${name} expands past the limit of {limits.MAX_YAML_NODES:,} values")
        labels = [f"{name}={_label(value, 'type' in name.lower())}" for name, value in variables.items()]
        yield labels, _substitute(body, variables, entry, None)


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


def _substitute(value: Any, variables: dict[str, Any], section: Section, key: object) -> Any:
    """Replaces the variables in a value.

    A string that is only `$name` becomes the variable's value, of any type. Inside longer text, a variable becomes its
    label.
    """
    if isinstance(value, Section):
        copy = Section(value.file, value.line, value.lines)
        copy.update((name, _substitute(item, variables, value, name)) for name, item in value.items())
        return copy
    if isinstance(value, list):
        return [_substitute(item, variables, section, key) for item in value]
    if not isinstance(value, str) or "$" not in value:
        return value
    whole = _VARIABLE.fullmatch(value)
    if whole:
        return _look_up(whole[1] or whole[2], variables, section, key)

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
            raise section.error(key, f"${path} is not in this case's matrix{did_you_mean(name, choices)}")
        value = choices[name]
    return value


def _items(value: Any) -> Any:
    return value.items() if isinstance(value, dict) else ()

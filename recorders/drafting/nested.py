"""Walks a call's arguments, which may nest in lists, tuples, dicts and slices."""

from collections.abc import Callable, Iterable
from typing import Any


def found_in(values: Iterable[Any], kind: Any) -> list[Any]:
    """The instances of `kind` among arguments or results, at any depth."""
    found = []
    for value in values:
        if isinstance(value, kind):
            found.append(value)
        elif isinstance(value, tuple | list):
            found += found_in(value, kind)
        elif isinstance(value, dict):
            found += found_in(value.values(), kind)
        elif isinstance(value, slice):
            found += found_in((value.start, value.stop, value.step), kind)
    return found


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of nested arguments, with `change` applied to everything that is no container."""
    if isinstance(value, list):
        return [mapped(item, change) for item in value]
    if isinstance(value, tuple):
        return tuple(mapped(item, change) for item in value)
    if isinstance(value, dict):
        return {key: mapped(item, change) for key, item in value.items()}
    if isinstance(value, slice):
        return slice(*mapped((value.start, value.stop, value.step), change))
    return change(value)

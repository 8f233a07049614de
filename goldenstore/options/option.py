"""Describes an option as a field of a dataclass, and reads and writes all the options of such a class."""

import copy
import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from goldenstore.options.kinds import Kind

Value = TypeVar("Value")


class Option(NamedTuple):
    """All that the command line, pytest and the rerun command know about one option. See `option` for the fields."""

    flag: str
    kind: Kind
    default: Any
    help: str
    metavar: str | None
    show_default: bool
    is_condition: bool


def option(
    flag: str,
    kind: Kind,
    default: Value,
    help: str,
    *,
    metavar: str | None = None,
    show_default: bool = False,
    is_condition: bool = True,
) -> Value:
    """Declares a dataclass field that users can set. The field's name is the keyword in the Python API.

    Args:
        flag: The flag on the command line. pytest's flag is the same with `--golden-` in the place of `--`.
        kind: The kind of value, from `goldenstore.options.kinds`.
        default: The value when the option is not given.
        help: The text for `--help`.
        metavar: What `--help` calls the value.
        show_default: Whether `--help` shows the default.
        is_condition: Whether a pass with one value says nothing about a failure with another. Results record such
            options, and `golden report` compares them before it lets a pass replace a failure.

    Example:
        repeat: int = option("--repeat", Count(), 1, "Run each case this often.")
    """
    metadata = {Option: Option(flag, kind, default, help, metavar, show_default, is_condition)}
    if isinstance(default, dict):  # A dataclass refuses a default that its instances could share and change.
        return dataclasses.field(default_factory=functools.partial(copy.copy, default), metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


@functools.cache
def options_of(group: type) -> dict[str, Option]:
    """The options that a dataclass declares, by the names of their fields, in the order of `--help`."""
    return {field.name: field.metadata[Option] for field in dataclasses.fields(group) if Option in field.metadata}


def accepted_values(group: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """Picks a group's options out of `given` and checks them. Those that are None are left to their defaults."""
    chosen = {name: declared for name, declared in options_of(group).items() if given[name] is not None}
    return {name: declared.kind.accept(declared.flag, given[name]) for name, declared in chosen.items()}


def flags_of(values: object, only_conditions: bool = False) -> Iterable[tuple[str, ...]]:
    """Each flag, with its value, that a command needs to set the options of `values` that are not at their default."""
    group: type = type(values)
    for name, declared in options_of(group).items():
        value = getattr(values, name)
        if value != declared.default and (declared.is_condition or not only_conditions):
            yield from declared.kind.spell(declared.flag, value)

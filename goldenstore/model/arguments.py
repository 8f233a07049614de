"""The arguments of a step, as data. Nothing here can name code, a file or an attribute."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

import msgspec


class Model(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The base of everything that a bundle stores as JSON."""


class Input(Model, tag="input"):
    """One of the program's views."""

    view: int


class Output(Model, tag="output"):
    """A leaf of what an earlier step returned or, with no leaf, all of it."""

    step: int
    leaf: int | None = None


class Items(Model, tag="items"):
    items: tuple[Argument, ...]
    kind: Literal["list", "tuple", "slice", "complex"] = "list"


class Fields(Model, tag="fields"):
    fields: dict[str, Argument]


class Constant(Model, tag="constant"):
    """A value that JSON cannot hold.

    A `float` is `nan`, `inf` or `-inf`. A `device` is `host`, or `target` for the one under test.
    """

    kind: Literal["float", "dtype", "device", "memory_format", "layout", "ellipsis"]
    name: str = ""


Argument: TypeAlias = bool | int | float | str | Input | Output | Items | Fields | Constant | None


def references(arguments: Iterable[Argument]) -> Iterator[Input | Output]:
    """The tensors that the arguments mention, at any depth, in order."""
    for argument in arguments:
        if isinstance(argument, Input | Output):
            yield argument
        elif isinstance(argument, Items):
            yield from references(argument.items)
        elif isinstance(argument, Fields):
            yield from references(argument.fields.values())

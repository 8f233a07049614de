"""The arguments of an operator call, as plain data. None of them can name code, a file or an attribute."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

import msgspec


class Model(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The base of every part of a case. `goldenstore.bundle.schema` declares how each part is stored."""


class Tagged(Model):
    """A member of a union, such as one kind of argument or rule. Its tag pairs it with its stored record."""

    @property
    def type(self) -> object:
        """The tag, which `msgspec.convert` looks for as an attribute."""
        return self.__struct_config__.tag


class Input(Tagged, tag="input"):
    """A tensor argument: the program's view at position `view`."""

    view: int


class Output(Tagged, tag="output"):
    """A result of an earlier step. `leaf` picks one item of its flattened return value, and None means the whole."""

    step: int
    leaf: int | None = None


class Items(Tagged, tag="items"):
    """A list or tuple of arguments, or the parts of a slice or of a complex number."""

    items: tuple[Argument, ...]
    kind: Literal["list", "tuple", "slice", "complex"] = "list"


class Fields(Tagged, tag="fields"):
    """A dictionary of arguments."""

    fields: dict[str, Argument]


class Constant(Tagged, tag="constant"):
    """A value that JSON cannot hold.

    A `float` is `nan`, `inf` or `-inf`. A `device` is `host`, or `target` for the one under test.
    """

    kind: Literal["float", "dtype", "device", "memory_format", "layout", "ellipsis"]
    name: str = ""


Argument: TypeAlias = bool | int | float | str | Input | Output | Items | Fields | Constant | None


def references(arguments: Iterable[Argument]) -> Iterator[Input | Output]:
    """Yields the inputs and earlier results that `arguments` mention, at any depth, in order."""
    for argument in arguments:
        if isinstance(argument, Input | Output):
            yield argument
        elif isinstance(argument, Items):
            yield from references(argument.items)
        elif isinstance(argument, Fields):
            yield from references(argument.fields.values())

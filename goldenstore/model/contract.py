"""What a kernel's author says about the calls that the kernel takes. Edge cases and shrinking keep to it.

Arguments are named by their position in the call, such as `args.0`, `args.2.1` or `kwargs.mask`. A size is written as a
formula over the contract's named sizes, such as `$heads*$d`, which `goldenstore.model.size_formulas` evaluates.
"""

from collections.abc import Iterator
from typing import Literal

from goldenstore.model.arguments import Argument, Fields, Items, Model

UPSTREAM = "upstream"
"""Stands, among the overwritten positions, for the gradients that are passed to the backward call."""


class Dim(Model):
    """A named size: its value in this case, and the values that it may take in a derived one."""

    size: int
    min: int = 0
    max: int | None = None
    multiple_of: int = 1

    def allows(self, size: int) -> bool:
        return self.min <= size and (self.max is None or size <= self.max) and size % self.multiple_of == 0


class IndexRule(Model):
    """What makes the values of an integer tensor valid."""

    kind: Literal["indices", "distinct", "bounded", "lengths", "ends", "offsets"]
    """`indices` and `distinct` values are below the bound, and `bounded` lengths are at most the bound. Each row of
    `lengths` sums to it. `ends` are the running totals of such lengths, and `offsets` are those with a 0 in front."""
    bound: str
    least: int = 0
    """The smallest index, or the shortest length."""
    padding: int | None = None
    """The value that marks an index as unused, if the kernel has one."""


class Range(Model):
    """The values that a tensor may hold: finite ones, between these limits. None is no limit."""

    least: float | None = None
    greatest: float | None = None


class Contract(Model):
    """The contract of one case. Everything that it does not mention is found by trial on the CPU reference."""

    dims: dict[str, Dim] = {}
    shapes: dict[str, tuple[str | None, ...]] = {}
    """For a tensor, the formula of each axis, or None for an axis that uses no name."""
    integers: dict[str, str] = {}
    """The formula of each integer argument that uses a name."""
    indices: dict[str, IndexRule] = {}
    overwritten: tuple[str, ...] = ()
    """The tensors in which the kernel may leave anything."""
    skip: tuple[str, ...] = ()
    """The families of edge cases, or the single kinds of case in them, that are left out."""
    contiguous: dict[str, Literal["whole", "rows"]] = {}
    """The tensors that must be contiguous, as a whole or only along their last axis."""
    ranges: dict[str, Range] = {}
    """The tensors whose values are limited."""


def positioned(args: tuple[Argument, ...], kwargs: dict[str, Argument]) -> Iterator[tuple[str, Argument]]:
    """Yields each argument of a call that is not a container, with its position."""
    yield from _within("args", Items(args))
    yield from _within("kwargs", Fields(kwargs))


def _within(position: str, argument: Argument) -> Iterator[tuple[str, Argument]]:
    if isinstance(argument, Items | Fields):
        parts = enumerate(argument.items) if isinstance(argument, Items) else argument.fields.items()
        for key, part in parts:
            yield from _within(f"{position}.{key}", part)
    else:
        yield position, argument

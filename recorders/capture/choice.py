"""Which of a program's calls a capture keeps, and what it keeps of them."""

import math
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from goldenstore.errors import UsageError


class Place(NamedTuple):
    """Where in a model a call is made. The default is outside every module, before the first step."""

    label: str = ""
    """The outermost module's class followed by the path, such as `Net.blocks.0.mlp`. Ids are made of it."""
    path: str | None = None
    """The module's path as `named_modules` gives it, such as `blocks.0.mlp`."""
    step: int | None = None
    """How many times the outermost module had been called before."""


class Choice(NamedTuple):
    """The options of a capture. `goldenstore.capture` describes each."""

    max_calls: int | None = None
    max_bytes: int = 2 << 30
    outputs: bool = False
    modules: tuple[str, ...] = ()
    ops: tuple[str, ...] = ()
    steps: tuple[tuple[int, int], ...] = ()
    """The first and the last step of each chosen range."""
    per_module: bool = False
    largest: bool = False

    @property
    def calls_of_each(self) -> float:
        """How many calls to keep of each signature. A run is judged by all of its calls, unless the user says not."""
        keeps_all = self.outputs and not (self.per_module or self.largest)
        return self.max_calls or (math.inf if keeps_all else 1)

    def selects(self, op: str, place: Place) -> bool:
        """Whether a call is in a chosen module or below one, of a chosen operator, and in a chosen step."""
        in_module = place.path is not None and any(
            _has_parts(name, pattern) for pattern in self.modules for name in (place.path, place.label)
        )
        in_step = place.step is not None and any(first <= place.step <= last for first, last in self.steps)
        is_op = any(_has_parts(op, pattern) for pattern in self.ops)
        return (in_module or not self.modules) and (in_step or not self.steps) and (is_op or not self.ops)


def _has_parts(name: str, pattern: str) -> bool:
    """Whether a dotted name holds the pattern as whole parts, so that `layers.1` is not found in `layers.12`."""
    return fnmatchcase(f".{name}.", f"*.{pattern}.*")


def step_ranges(given: Iterable[int | str]) -> tuple[tuple[int, int], ...]:
    """Reads steps such as `3`, `2-5` and `0,7` as ranges."""
    ranges = []
    for text in (part.strip() for item in given for part in str(item).split(",")):
        found = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", text)
        if found is None or int(found[1]) > int(found[2] or found[1]):
            raise UsageError(f"'{text}' is no step; give a number from 0, or a range such as 2-5")
        ranges.append((int(found[1]), int(found[2] or found[1])))
    return tuple(ranges)

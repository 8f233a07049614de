"""The kinds of value that an option can take, each of which checks a value and writes it back as command-line words."""

import math
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from goldenstore.errors import UsageError

Name: TypeAlias = str | os.PathLike[str]
"""A name or a path, as a Python caller may give it."""


class Kind:
    """The base class, which is also the kind of an option that takes any one word."""

    word_type: type = str
    """What a parser turns a typed word into."""
    repeats = False
    """Whether the flag may be given several times."""

    def accept(self, flag: str, given: Any) -> Any:
        """Returns the value to store for what a parser or a Python caller gave, or raises `UsageError`."""
        return given

    def spell(self, flag: str, value: Any) -> list[tuple[str, ...]]:
        """Returns each use of the flag that it takes to give this value, such as `[("--repeat", "3")]`."""
        return [(flag, str(value))]


class Switch(Kind):
    """A flag that takes no value."""

    def accept(self, flag: str, given: Any) -> bool:
        return bool(given)

    def spell(self, flag: str, value: Any) -> list[tuple[str, ...]]:
        return [(flag,)]


class Choice(Kind):
    """One of a few names. An empty text leaves the choice to golden."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names

    def accept(self, flag: str, given: str) -> str:
        if given and given not in self.names:
            raise UsageError(f"{flag} is one of {', '.join(self.names)}, not '{given}'")
        return given


class Soc(Kind):
    """The name of an Ascend chip or family, which is stored as that of the family."""

    def accept(self, flag: str, given: str) -> str:
        from goldenstore.model.soc import known_family  # Here, so that the pytest plugin costs nothing until used.

        try:
            return known_family(given)
        except ValueError as error:
            raise UsageError(f"{flag}: {error}") from error


class InputFile(Kind):
    """The path of a file to read."""

    def accept(self, flag: str, given: Name) -> str:
        return os.fspath(given)


class Count(Kind):
    """A whole number from 1 up."""

    word_type = int

    def accept(self, flag: str, given: int) -> int:
        if not given >= 1:
            raise UsageError(f"{flag} takes a number above zero")
        return given


class Seconds(Kind):
    """A length of time above zero."""

    word_type = float

    def accept(self, flag: str, given: float) -> float:
        if not given > 0:  # Written this way round so that NaN is refused too.
            raise UsageError(f"{flag} takes a number above zero")
        return given

    def spell(self, flag: str, value: float) -> list[tuple[str, ...]]:
        return [(flag, f"{value:g}")]


class Tolerance(Kind):
    """A finite number, zero or more."""

    word_type = float

    def accept(self, flag: str, given: float) -> float:
        if not 0 <= given < math.inf:
            raise UsageError(f"{flag} takes a finite number, zero or more")
        return given


class Names(Kind):
    """Any number of names or paths. A Python caller may give a single one without a list around it."""

    repeats = True

    def accept(self, flag: str, given: Any) -> tuple[str, ...]:
        return one_or_more(given)

    def spell(self, flag: str, value: Iterable[str]) -> list[tuple[str, ...]]:
        return [(flag, name) for name in value]


class Kernels(Kind):
    """A `FILE.py:FUNC` for each of some operators: a mapping in Python, and `OP=FILE.py:FUNC` on a command line."""

    repeats = True

    def accept(self, flag: str, given: Mapping[str, str] | Iterable[str]) -> dict[str, str]:
        if isinstance(given, Mapping):
            if not all(isinstance(target, str) for target in given.values()):
                raise UsageError("kernels run in a worker process, so name each one as 'FILE.py:FUNC'")
            return dict(given)
        table: dict[str, str] = {}
        for text in given:
            op, _, target = (part.strip() for part in text.partition("="))
            if not op or ":" not in target:
                raise UsageError(f"{flag} '{text}' should have the form OP=FILE.py:FUNC")
            if table.setdefault(op, target) != target:
                raise UsageError(f"{flag}: {op} is given two kernels")
        return table

    def spell(self, flag: str, value: Mapping[str, str]) -> list[tuple[str, ...]]:
        return [(flag, f"{op}={target}") for op, target in value.items()]


def one_or_more(given: Name | Iterable[Name]) -> tuple[str, ...]:
    """Turns one name or path, or several, into a tuple of texts."""
    return tuple(os.fspath(name) for name in ([given] if isinstance(given, str | os.PathLike) else given))

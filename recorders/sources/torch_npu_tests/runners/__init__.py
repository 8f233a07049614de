"""Finds the tests of a file and calls them, as unittest or as pytest would."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False)
class Test:
    """One test method or function, with one set of parameters."""

    title: str
    """The part of its id that follows the file's."""
    name: str
    marks: dict[str, Any]
    """What the decorators of `stand_in.decorators` say about it."""
    call: Callable[["Test | None"], None]
    """Runs it and raises what it raised. The argument is the next test to run, whose fixtures are kept alive."""
    notes: dict[str, str] = field(default_factory=dict)
    """Notes for each of its cases."""

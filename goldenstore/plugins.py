"""The registry behind each extension point: built-in entries first, then installed entry points."""

import difflib
import pkgutil
from collections.abc import Iterable, Mapping
from importlib.metadata import entry_points
from typing import Generic, TypeVar, cast

from goldenstore.errors import UsageError

Entry = TypeVar("Entry")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A clause to end an error message with, or nothing when no known word is near."""
    nearest = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""


class Registry(Generic[Entry]):
    """Names for `module:attribute` targets, which are imported only when asked for."""

    def __init__(self, kind: str, built_in: Mapping[str, str]) -> None:
        self._kind = kind
        self._built_in = built_in

    def names(self) -> list[str]:
        return list({**self._built_in, **self._installed()})

    def require(self, name: str) -> str:
        """The target of a name, found without importing it."""
        target = self._built_in.get(name) or self._installed().get(name)
        if target is None:
            known = self.names()
            raise UsageError(f"unknown {self._kind} '{name}' (known: {', '.join(known)}){did_you_mean(name, known)}")
        return target

    def load(self, name: str) -> Entry:
        return cast(Entry, pkgutil.resolve_name(self.require(name)))

    def _installed(self) -> dict[str, str]:
        return {point.name: point.value for point in entry_points(group=f"goldenstore.{self._kind}s")}

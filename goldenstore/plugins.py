"""Finds plugins, such as devices and precision standards, by name: built-in ones first, then installed entry points."""

import difflib
import pkgutil
from collections.abc import Iterable, Mapping
from importlib.metadata import entry_points
from typing import Generic, TypeVar, cast

from goldenstore.errors import UsageError

Entry = TypeVar("Entry")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A clause that ends an error message by suggesting the `known` word nearest to `word`. Empty if none is near."""
    nearest = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""


class Registry(Generic[Entry]):
    """The plugins of one kind. Each is imported only when it is loaded.

    Args:
        kind: The noun for messages, such as `device`. The entry-point group is its plural: `goldenstore.devices`.
        built_in: The `module:attribute` of each built-in plugin, by name.
    """

    def __init__(self, kind: str, built_in: Mapping[str, str]) -> None:
        self._kind = kind
        self._built_in = built_in

    def names(self) -> list[str]:
        """The names of all built-in and installed plugins."""
        return list({**self._built_in, **self._installed()})

    def require(self, name: str) -> str:
        """Returns the `module:attribute` for `name` without importing it. Raises `UsageError` if it is unknown."""
        target = self._built_in.get(name) or self._installed().get(name)
        if target is None:
            known = self.names()
            raise UsageError(f"unknown {self._kind} '{name}' (known: {', '.join(known)}){did_you_mean(name, known)}")
        return target

    def load(self, name: str) -> Entry:
        """Imports and returns the plugin called `name`."""
        return cast(Entry, pkgutil.resolve_name(self.require(name)))

    def _installed(self) -> dict[str, str]:
        return {point.name: point.value for point in entry_points(group=f"goldenstore.{self._kind}s")}

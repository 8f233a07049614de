"""Reads `--module-map`, which says where a port's modules differ from the recorded ones by more than their insides."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from goldenstore.errors import SourceError
from goldenstore.files.yaml_file import Section, load_yaml

_KEYS = ("renamed", "merged", "quantised", "ignored")


class Scheme(NamedTuple):
    """Symmetric integer quantisation, with a scale for each output channel of the weights and for each token."""

    weight_bits: int
    activation_bits: int
    """16 means that the activations stay floating."""

    def __str__(self) -> str:
        return f"w{self.weight_bits}a{self.activation_bits}"


class _Pattern(NamedTuple):
    text: str
    place: str
    """The file and line, for messages."""

    def match(self, path: str, inside: bool = False) -> re.Match[str] | None:
        """A `*` stands for any text. With `inside`, descendants match too, and the last group is the rest."""
        pattern = "(.*?)".join(map(re.escape, self.text.split("*")))
        return re.fullmatch(pattern + (r"(\..*|)" if inside else "()"), path)


def _filled(template: str, match: re.Match[str]) -> str:
    parts = iter(match.groups())
    return re.sub(r"\*", lambda _: next(parts), template) + match.groups()[-1]


class ModuleMap:
    """Every path in the file is a recorded one, except the new names under `renamed` and the keys under `merged`."""

    def __init__(self, file: Path | None = None) -> None:
        document = load_yaml(file) if file else Section()
        if not isinstance(document, Section):
            raise SourceError(f"{file} should be a YAML mapping with some of the keys {', '.join(_KEYS)}")
        document = document.with_keys(_KEYS)
        renamed, merged, quantised = (_mapping(document, key) for key in _KEYS[:3])
        self._renamed = [_renaming(renamed, old, str(old), _one(renamed, old)) for old in renamed]
        self._merged = [
            (*_renaming(merged, new, old, str(new)), position)
            for new in merged
            for position, old in enumerate(merged.names(new))
        ]
        self._quantised = [(_Pattern(str(path), quantised.place(path)), _scheme(quantised, path)) for path in quantised]
        self._ignored = [_Pattern(path, document.place("ignored")) for path in document.names("ignored")]

    def require_used(self, recorded: Collection[str]) -> None:
        """Raises `SourceError` for a path that names no recorded module, since it would silently do nothing."""
        entries: list[tuple[_Pattern, object]] = [*self._renamed, *(x[:2] for x in self._merged), *self._quantised]
        for pattern in [*(entry[0] for entry in entries), *self._ignored]:
            if not any(pattern.match(path, inside=True) for path in recorded):
                raise SourceError(
                    f"{pattern.place}: no recorded module is named {pattern.text}; `golden ls` lists them"
                )

    def in_port(self, path: str) -> tuple[str, int | None]:
        """The path of a recorded module in the port and, if it was merged with others, its position among them."""
        for old, new, position in self._merged:
            if match := old.match(path):
                return _filled(new, match), position
        # The entry that covers most of the path is the most specific one.
        matches = [(match, new) for old, new in self._renamed if (match := old.match(path, inside=True))]
        best = min(matches, key=lambda pair: len(pair[0].groups()[-1]), default=None)
        return path if best is None else _filled(best[1], best[0]), None

    def scheme(self, path: str) -> Scheme | None:
        return next((scheme for pattern, scheme in self._quantised if pattern.match(path, inside=True)), None)

    def ignores(self, path: str) -> bool:
        return any(pattern.match(path) for pattern in self._ignored)


def _mapping(document: Section, key: str) -> Section:
    section = document.get(key) or Section()
    if not isinstance(section, Section):
        raise document.error(key, f"'{key}' should be a mapping, with one line for each path")
    return section


def _one(section: Section, key: str) -> str:
    if len(words := section.words(key)) != 1:
        raise section.error(key, f"{key} needs one value")
    return words[0]


def _renaming(section: Section, key: str, old: str, new: str) -> tuple[_Pattern, str]:
    if old.count("*") != new.count("*"):
        raise section.error(key, f"{old} and {new} should have the same number of *")
    return _Pattern(old, section.place(key)), new


def _scheme(section: Section, key: str) -> Scheme:
    if not (match := re.fullmatch(r"w([2-8])a([4-8]|16)", _one(section, key).lower())):
        raise section.error(key, f"'{section[key]}' is no scheme; use w8a8, w8a16, w4a8 or the like")
    return Scheme(int(match[1]), int(match[2]))

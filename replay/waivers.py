"""A site's known failures. They still run, so that one which has been mended is noticed."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from goldenstore.errors import SourceError
from goldenstore.result import BAD_STATUSES, Result
from goldenstore.selection import contains
from goldenstore.soc import known_family
from goldenstore.versions import PARTS, Bound, read_bounds
from goldenstore.yaml_file import Section, load_yaml

KEYS = ("case", "id", "reason", "soc", *PARTS)

_FORM = "{case: addmm/basic, reason: ...}"


class Waiver(NamedTuple):
    patterns: tuple[str, ...]
    reason: str
    soc: tuple[str, ...]
    versions: dict[str, tuple[Bound, ...]]

    def binds(self, environment: Mapping[str, str]) -> bool:
        """A bound that this host cannot be held against waives nothing."""
        return (not self.soc or environment.get("soc") in self.soc) and all(
            bound.admits(environment.get(part, "")) for part, bounds in self.versions.items() for bound in bounds
        )


class Waivers:
    """Patterns work as in `-k`, so one that is a whole id waives that case alone."""

    def __init__(self, waivers: Sequence[Waiver], ids: Iterable[str]) -> None:
        self._waivers = waivers
        self._whole = {pattern for waiver in waivers for pattern in waiver.patterns}.intersection(ids)

    def apply(self, result: Result, environment: Mapping[str, str]) -> None:
        for waiver in self._waivers:
            if any(self._covers(pattern, result.id) for pattern in waiver.patterns) and waiver.binds(environment):
                if result.status in BAD_STATUSES and not result.damaged:
                    result.notes["waived_status"] = result.status
                    result.status, result.reason = "waived", f"{waiver.reason} ({result.status}: {result.reason})"
                elif result.status == "passed":
                    result.reason = result.notes["stale_waiver"] = f"now passes, although it is waived: {waiver.reason}"
                return

    def _covers(self, pattern: str, case_id: str) -> bool:
        return pattern == case_id if pattern in self._whole else contains(pattern, case_id)


def load_waivers(path: Path) -> tuple[Waiver, ...]:
    document = load_yaml(path)
    entries = document.with_keys(["waivers"]).get("waivers") if isinstance(document, Section) else document
    if not isinstance(entries, list | None) or not all(isinstance(entry, Section | None) for entry in entries or ()):
        raise SourceError(f"{path}: expected 'waivers:' and a list of entries such as {_FORM}")
    return tuple(_waiver(entry.with_keys(KEYS)) for entry in entries or () if entry is not None)


def _waiver(entry: Section) -> Waiver:
    patterns = (*entry.words("case"), *entry.words("id"))
    if not patterns or not all(patterns):
        raise entry.error("case", f"a waiver needs 'case', an id or a -k pattern, as in {_FORM}")
    reason = " ".join(str(entry.get("reason") or "").split())
    if not reason:
        raise entry.error("reason", "a waiver needs a 'reason', such as the number of a ticket")
    versions = {part: _bounds(entry, part) for part in PARTS if part in entry}
    return Waiver(patterns, reason, tuple(entry.names("soc", known_family)), versions)


def _bounds(entry: Section, part: str) -> tuple[Bound, ...]:
    advice = f'give \'{part}\' bounds in quotes, such as ">=2.6,<2.8" or "==2.7.*"'
    if not isinstance(entry[part], str):
        raise entry.error(part, advice)
    try:
        return read_bounds(entry[part])
    except ValueError:
        raise entry.error(part, advice) from None

"""`--waivers`: reads a site's list of known failures, and excuses the results that it covers.

Waived cases still run, so that one which has been fixed is noticed.
"""

import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from goldenstore.errors import SourceError
from goldenstore.files.yaml_file import Section, load_yaml
from goldenstore.model.result import BAD_STATUSES, Result
from goldenstore.model.soc import known_family
from goldenstore.model.versions import PARTS, Bound, read_bounds
from goldenstore.replay.known_failures.waiver_patterns import PatternIndex

KEYS = ("case", "id", "reason", "max_error", "expires", "soc", *PARTS)

_FORM = "{case: addmm/basic, reason: ...}"


class Waiver(NamedTuple):
    """One entry of a waivers file: the cases that it excuses, why, and under which conditions."""

    patterns: tuple[str, ...]
    reason: str
    soc: tuple[str, ...]
    versions: dict[str, tuple[Bound, ...]]
    max_error: float | None = None
    """The largest error that is waived, as a multiple of the budget."""
    expires: date | None = None
    """The last day on which the waiver holds."""

    def binds(self, environment: Mapping[str, str]) -> bool:
        """Whether the waiver applies to this host's SoC and versions. A version that is unknown meets no bound."""
        return (not self.soc or environment.get("soc") in self.soc) and all(
            bound.admits(environment.get(part, "")) for part, bounds in self.versions.items() for bound in bounds
        )

    def objection(self, result: Result, today: date) -> str:
        """Why this waiver does not excuse the failure of a case that it names. Empty if it does."""
        if self.expires and today > self.expires:
            return f"its waiver expired on {self.expires}"
        if self.max_error is None:
            return ""
        multiples = [finding.budget_multiple() for finding in result.outputs if finding.problem]
        if result.status != "failed" or not multiples or None in multiples:
            return "its waiver has a max_error, and this failure cannot be measured against a budget"
        largest = max(filter(None, multiples), default=0)
        if largest > self.max_error:
            return f"the error is {largest:.3g} times the budget, over its waiver's max_error of {self.max_error:g}"
        return ""


class Waivers:
    """The waivers of one run. A pattern that is one of `ids` waives that case alone."""

    def __init__(self, waivers: Sequence[Waiver], ids: Iterable[str]) -> None:
        self._waivers = waivers
        self._today = date.today()
        self._numbers: dict[str, list[int]] = defaultdict(list)
        """For each pattern, the places in `waivers` of those that have it."""
        for number, waiver in enumerate(waivers):
            for pattern in waiver.patterns:
                self._numbers[pattern].append(number)
        self._index = PatternIndex(self._numbers, ids)

    def apply(self, result: Result, environment: Mapping[str, str]) -> None:
        """Marks a bad result as waived, by the first waiver that excuses it, or notes that a waived case now passes."""
        numbers = sorted({number for pattern in self._index.covering(result.id) for number in self._numbers[pattern]})
        binding = [self._waivers[number] for number in numbers if self._waivers[number].binds(environment)]
        if not binding:
            return
        if result.status == "passed":
            result.reason = result.notes["stale_waiver"] = f"now passes, although it is waived: {binding[0].reason}"
        elif result.status in BAD_STATUSES and not result.damaged:
            excusing = next((waiver for waiver in binding if not waiver.objection(result, self._today)), None)
            if excusing is None:
                result.notes["not_waived"] = binding[0].objection(result, self._today)
            else:
                result.waive(excusing.reason)

    def unmatched(self, ids: Iterable[str]) -> list[str]:
        """The patterns that cover none of these cases, in the file's order."""
        matched = {pattern for case_id in ids for pattern in self._index.covering(case_id)} if self._numbers else ()
        return [pattern for pattern in self._numbers if pattern not in matched]


def load_waivers(path: Path) -> tuple[Waiver, ...]:
    """Reads a waivers file. Raises `SourceError` if it is malformed."""
    document = load_yaml(path)
    entries = document.with_keys(["waivers"]).get("waivers") if isinstance(document, Section) else document
    if not isinstance(entries, list | None) or not all(isinstance(entry, Section | None) for entry in entries or ()):
        raise SourceError(f"{path}: expected 'waivers:' and a list of entries such as {_FORM}")
    return tuple(_waiver(entry.with_keys(KEYS)) for entry in entries or () if entry is not None)


def _waiver(entry: Section) -> Waiver:
    patterns = (*entry.words("case"), *entry.words("id"))
    if not patterns or not all(patterns):
        raise entry.error("case", f"a waiver needs 'case', an id or a pattern, as in {_FORM}")
    reason = " ".join(str(entry.get("reason") or "").split())
    if not reason:
        raise entry.error("reason", "a waiver needs a 'reason', such as the number of a ticket")
    versions = {part: _bounds(entry, part) for part in PARTS if part in entry}
    return Waiver(
        patterns, reason, tuple(entry.names("soc", known_family)), versions, _ceiling(entry), _last_day(entry)
    )


def _ceiling(entry: Section) -> float | None:
    if "max_error" not in entry:
        return None
    ceiling = entry.numbers("max_error")
    if isinstance(ceiling, int | float) and 1 < ceiling < math.inf:
        return ceiling
    raise entry.error("max_error", "'max_error' is a number above 1: how many times its budget the error may be")


def _last_day(entry: Section) -> date | None:
    """Reads `expires`. The year must come first, since 01/02/2027 means different days in different countries."""
    if "expires" not in entry:
        return None
    if found := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", str(entry["expires"]).strip()):
        with contextlib.suppress(ValueError):
            return date(*map(int, found.groups()))
    raise entry.error("expires", f"'expires' is a day written as YYYY-MM-DD, not '{entry['expires']}'")


def _bounds(entry: Section, part: str) -> tuple[Bound, ...]:
    advice = f'give \'{part}\' bounds in quotes, such as ">=2.6,<2.8" or "==2.7.*"'
    if not isinstance(entry[part], str):
        raise entry.error(part, advice)
    try:
        return read_bounds(entry[part])
    except ValueError:
        raise entry.error(part, advice) from None

"""Works out which chips and CANN releases the built-in cases are for, without building any case."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from goldenstore.model.atb_step import PREFIX
from goldenstore.model.case import Requirements
from goldenstore.model.soc import FAMILIES
from goldenstore.model.versions import at_least
from goldenstore.recorders.references.atb.rules.row import chip_of
from goldenstore.recorders.sources.atb.casefile import read_case_file
from goldenstore.recorders.sources.listing import builtin_files
from goldenstore.recorders.sources.suites.grammar import read_suite

OLDEST_CANN = "8.3"
"""The oldest release that the suites were checked against. A case with no `requires.cann` still runs on older ones."""

_FIRST_CANN = {"Ascend950": "9.0"}
"""The chips that torch_npu came to support after `OLDEST_CANN`."""


class BuiltinCase(NamedTuple):
    op: str
    suite: str
    requires: Requirements


class ChipCoverage(NamedTuple):
    """An operator's built-in cases for one chip."""

    cases: int
    oldest_cann: str
    """The first release on which any of them runs."""
    cann_for_all: str
    """The first release on which all of them run."""


def builtin_cases() -> Iterator[BuiltinCase]:
    """Every case that a built-in suite lists. Those that recording derives have the requirements of their parent."""
    for suite, path in builtin_files().items():
        if path.suffix == ".yaml":
            yield from (BuiltinCase(spec.op, suite, spec.requires) for spec in read_suite(path))
            continue
        for row in read_case_file(path, None):
            chips = tuple(family for family in FAMILIES if chip_of(family) in map(chip_of, row.socs))
            yield BuiltinCase(PREFIX + row.op, suite, Requirements(chips))


def coverage_by_chip(cases: list[BuiltinCase]) -> dict[str, ChipCoverage]:
    """The coverage of each chip that some of the cases are for. A case that names no chip is for all of them."""
    releases = defaultdict(list)
    for chip in FAMILIES:
        first = _FIRST_CANN.get(chip, OLDEST_CANN)
        for case in cases:
            if chip in (case.requires.soc or FAMILIES):
                required = case.requires.versions.get("cann", first)
                releases[chip].append(required if at_least(required, first) else first)
    return {
        chip: ChipCoverage(len(needed), min(needed, key=_release_order), max(needed, key=_release_order))
        for chip, needed in releases.items()
    }


def _release_order(release: str) -> tuple[int, ...]:
    """The built-in suites name a release by numbers alone, as in `9.1`."""
    return tuple(map(int, release.split(".")))

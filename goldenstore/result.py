"""What became of each case. These are the fields of the JSON reports."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import msgspec

Status = Literal[
    "recorded", "skipped", "error",
    "ok", "repaired", "invalid", "unsupported",
    "passed", "failed", "crashed", "flaky", "waived",
]  # fmt: skip

BAD_STATUSES = frozenset({"failed", "error", "crashed", "flaky", "invalid"})

DIAGNOSIS_MARK = ". Diagnosis: "
"""In a reason, what stands between the measurements and the diagnosis."""

Number = bool | int | float | str
"""An element's value. JSON has no NaN, infinity or complex number, so those are text."""


class Element(msgspec.Struct):
    index: tuple[int, ...]
    actual: Number
    expected: Number
    permitted: Number = 0


class Diagnosis(msgspec.Struct):
    kind: str
    """A short key, which docs/diagnosis.md lists."""
    text: str


class ErrorMap(msgspec.Struct):
    """An output's errors as shares of the calibrated budget, in ten levels of which those from 4 up are wrong."""

    shape: tuple[int, ...]
    rows: tuple[str, ...]
    """A digit for each cell: the highest level in it. The last axis runs across, and all the others down."""
    histogram: tuple[int, ...]
    """How many elements are at each level."""
    worst: tuple[Element, ...]


class Finding(msgspec.Struct, omit_defaults=True):
    """One standard's view of one output, or a side effect that was seen."""

    name: str
    problem: str | None = None
    """None when all is well. Otherwise a short key, which `goldenstore.comparison.wording` puts into words."""
    mismatches: int = 0
    elements: int = 0
    worst: Element | None = None
    used: float | None = None
    """The share of the budget that was used: over 1 fails."""
    figures: dict[str, Number] = {}
    """Whatever else the problem's wording needs, such as a measured figure and its limit."""
    diagnosis: Diagnosis | None = None
    error_map: ErrorMap | None = None


class Result(msgspec.Struct, omit_defaults=True):
    id: str
    op: str
    status: Status
    reason: str
    tags: tuple[str, ...] = ()
    notes: dict[str, str] = {}
    inputs: tuple[str, ...] = ()
    """Each input's dtype, shape and unusual layout, such as `float16[3,5] strides=(1,3)`."""
    outputs: tuple[Finding, ...] = ()
    standards: dict[str, bool] = {}
    """Whether each standard passed the case, when several were asked for."""
    requires_unmet: bool = False
    """Skipped because of the case's own `requires`."""
    damaged: bool = False
    """The bundle, not the device, is why the case is in error."""
    traceback: str = ""
    bundle: str = ""
    rerun: str = ""
    seconds: float = 0.0
    device_seconds: float | None = None
    """From `--time`."""

    def is_bad(self, strict: bool = False) -> bool:
        """Whether it makes a run fail. With `strict`, so does a skip that the case did not ask for."""
        return self.status in BAD_STATUSES or (strict and self.status == "skipped" and not self.requires_unmet)


class Report(msgspec.Struct):
    command: str
    cases: Sequence[Result]
    environment: dict[str, str] = {}
    complete: bool = True
    stopped_by: str = ""
    """Why an incomplete run ended."""
    seconds: float = 0.0
    device_busy: float | None = None
    """The share of a replay, start-up apart, that the devices spent in operators."""
    reused: int = 0
    """How many cases a recording copied from the bundle that it replaced."""
    dropped: int = 0
    """How many cases of the bundle that a recording replaced are not in the new one."""
    written_by: str = ""
    """The command that made this report, where that is not `command`: `report` keeps the `command` of what it joins."""

    @property
    def summary(self) -> dict[str, int]:
        return dict(Counter(result.status for result in self.cases))

    @property
    def skips(self) -> dict[str, int]:
        return dict(Counter(result.reason for result in self.cases if result.status == "skipped").most_common())

    def bad(self, strict: bool = False) -> list[Result]:
        return [result for result in self.cases if result.is_bad(strict)]


def why_no_verdict(report: Report) -> str:
    """Why a run without a bad case would still prove nothing. Empty if it would."""
    if not report.complete:
        return f"the run is incomplete: {report.stopped_by}"
    if set(report.summary) == {"skipped"}:
        return f"every case was skipped, most often for this reason: {next(iter(report.skips))}"
    return next((result.reason for result in report.cases if result.damaged), "")

"""The outcome of each case, and the report that collects the outcomes of a run.

These classes are written to JSON reports as they are, so their field names are part of the public interface.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Literal

import msgspec
import xxhash

from goldenstore.errors import Unsupported
from goldenstore.model import run_order

if TYPE_CHECKING:
    from goldenstore.model.case import Program

Status = Literal[
    "recorded", "skipped", "error",
    "ok", "repaired", "invalid", "unsupported",
    "passed", "inconclusive", "failed", "crashed", "flaky", "waived",
]  # fmt: skip

BAD_STATUSES = frozenset({"failed", "error", "crashed", "flaky", "invalid"})

PASSING_STATUSES = frozenset({"passed", "inconclusive"})
"""Every check held. A case is `inconclusive` if that would also be so for a kernel that is grossly wrong."""

ROUNDING_PROBLEMS = frozenset({"mismatch", "rms", "bias", "rounding", "row", "residual"})
"""The problems of an output whose values are finite where they should be, but too far off."""

Number = bool | int | float | str
"""An element's value. JSON has no NaN, infinity or complex number, so those are text."""


class Element(msgspec.Struct):
    """One element of an output: its index, its actual and expected values, and the error that was permitted."""

    index: tuple[int, ...]
    actual: Number
    expected: Number
    permitted: Number = 0

    def error(self) -> float:
        """How far the element is off, which is infinite where a value is NaN or no number."""
        try:
            distance = abs(complex(self.actual) - complex(self.expected))
        except (ValueError, OverflowError):
            return math.inf
        return math.inf if math.isnan(distance) else distance


class Diagnosis(msgspec.Struct):
    """The likely cause of a failure, inferred from the pattern of its errors."""

    kind: str
    """A short key, which docs/reference/diagnosis.md lists."""
    text: str


class ErrorMap(msgspec.Struct):
    """A small heat map of an output's errors, for the HTML report.

    Each error is divided by its permitted error and put into one of ten levels. Levels 4 and above are wrong.
    """

    shape: tuple[int, ...]
    rows: tuple[str, ...]
    """A digit for each cell: the highest level in it. The last axis runs across, and all the others down."""
    histogram: tuple[int, ...]
    """How many elements are at each level."""
    worst: tuple[Element, ...]


class Finding(msgspec.Struct, omit_defaults=True):
    """One standard's judgement of one output, or a side effect that the kernel should not have had."""

    name: str
    problem: str | None = None
    """None when all is well. Otherwise a short key, which `goldenstore.verdict.wording` puts into words."""
    mismatches: int = 0
    elements: int = 0
    worst: Element | None = None
    used: float | None = None
    """The share of the budget that was used: over 1 fails."""
    figures: dict[str, Number] = {}
    """Whatever else the problem's wording needs, such as a measured figure and its limit."""
    diagnosis: Diagnosis | None = None
    error_map: ErrorMap | None = None
    detects: float | None = None
    """The smallest relative error of the whole output that `calibrated` would fail. None where there is no such figure.
    """
    hash: str = ""
    """The xxh3-64 hash of the output's elements in row-major order. A random output has none."""

    def budget_multiple(self) -> float | None:
        """How many times its budget the error is. None where the problem or the standard has no such measure."""
        if self.problem == "rounding":  # Such an output is within its budget.
            return 1.0
        if self.problem == "non-finite" or (self.worst and self.worst.error() == math.inf):
            return None
        return self.used


class InputTensor(msgspec.Struct, omit_defaults=True, frozen=True):
    """The dtype, shape and memory layout of one input of a case."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    """In elements. None for a contiguous tensor."""
    offset: int = 0
    format: int | None = None
    """A `torch_npu.Format` number, if the case asks for one."""
    host: bool = False
    """Whether the tensor stays on the CPU, whatever the device."""
    magnitude: float | None = None
    """The largest finite absolute value of a floating input. It is measured only if the operator has a bad case."""


class Waived(msgspec.Struct):
    """A failure that a waiver excused."""

    reason: str
    """The reason that the waivers file gives."""
    status: str
    """The status that the case would have had."""
    failure: str
    """The reason that the case would have had."""


class NonFinite(msgspec.Struct, frozen=True):
    """Which of `nan`, `inf` and `-inf` a call took in, and which it gave out."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class Result(msgspec.Struct, omit_defaults=True):
    """The outcome of recording, checking or replaying one case."""

    id: str
    op: str
    status: Status
    reason: str
    """Why the case has its status, in full, for a person to read. Usually empty for a pass."""
    tags: tuple[str, ...] = ()
    notes: dict[str, str] = {}
    inputs: tuple[str, ...] = ()
    """Each input's dtype, shape and unusual layout, such as `float16[3,5] strides=(1,3)`."""
    outputs: tuple[Finding, ...] = ()
    standards: dict[str, bool] = {}
    """Whether each standard passed the case, when several were asked for."""
    requires_unmet: bool = False
    """Whether the case was skipped because the host does not meet its own `requires`."""
    damaged: bool = False
    """Whether the case is in error because its bundle is damaged, and not because of the device."""
    traceback: str = ""
    bundle: str = ""
    digest: str = ""
    """The case's digest in its bundle, which tells it from another recording with the same id."""
    rerun: str = ""
    """The command that replays this case alone. Only bad cases have one."""
    seconds: float = 0.0
    device_seconds: float | None = None
    """How long the operators take on the device once warm. Only `--time` measures it."""
    input_tensors: tuple[InputTensor, ...] = ()
    """The same facts as `inputs`, as data."""
    headline: str = ""
    """`reason` without `diagnosis` and `raised`. Empty when there is neither."""
    diagnosis: str = ""
    """The likely cause of the failure, which `reason` also gives."""
    raised: str = ""
    """For a skip, the text of the error that showed what is lacking, which `reason` also gives."""
    waiver: Waived | None = None
    run_with: tuple[str, ...] = ()
    """The options that changed how this case was run or judged, such as `--kernel torch.neg=k.py:neg`."""
    module: str | None = None
    """The path of the module that the call belongs to, as `named_modules` gives it. The outermost module's is empty."""
    step: int | None = None
    """Which call of the outermost module this was part of, from 0. In generation, 0 is the prefill."""
    call: int | None = None
    """The call's position in its run, from 0."""
    non_finite: NonFinite | None = None
    """Set for a call of a run that took in or gave out NaN or infinity."""
    drift: float | None = None
    """The relative error that had built up in this module's output when the whole model ran on its own values."""
    honest_drift: float | None = None
    """How much of such error rounding alone explains."""

    def __post_init__(self) -> None:
        if self.notes and (self.module, self.step, self.call) == (None, None, None):
            self.module = self.notes.get(run_order.MODULE_NOTE)
            self.step = run_order.noted_number(self.notes, run_order.STEP_NOTE)
            self.call = run_order.noted_number(self.notes, run_order.CALL_NOTE)

    def set_inputs(self, program: "Program") -> None:
        """Describes a program's inputs, both as text and as data."""
        self.inputs = program.describe_inputs()
        self.input_tensors = tuple(
            InputTensor(buffer.dtype, view.shape, view.strides, view.offset, view.format, buffer.host)
            for view in program.views
            for buffer in [program.buffers[view.buffer]]
        )

    def set_skipped(self, skip: Unsupported, clean: Callable[[str], str] = str) -> None:
        """Makes this the result of a skipped case. All of the skip's text passes through `clean`."""
        self.status, self.reason = "skipped", clean(str(skip))
        self.headline, self.raised = (clean(skip.lack), clean(skip.raised)) if skip.raised else ("", "")

    def add_to_reason(self, before: str = "", after: str = "") -> None:
        """Puts text around the reason, and keeps the headline in step."""
        self.reason = f"{before}{self.reason}{after}"
        if self.headline:
            self.headline = f"{before}{self.headline}{after}"

    def short_reason(self) -> str:
        """The reason without its diagnosis or the text of a skip's error."""
        return self.headline or self.reason

    def waive(self, reason: str) -> None:
        """Excuses this failure, for the reason that a waiver gives."""
        self.waiver = Waived(reason, self.status, self.reason)
        self.notes["waived_status"] = self.status
        self.add_to_reason(f"{reason} ({self.status}: ", ")")
        self.status = "waived"

    def is_bad(self, strict: bool = False) -> bool:
        """Whether it makes a run fail. With `strict`, so do an inconclusive case and a skip not asked for."""
        proves_nothing = self.status == "inconclusive" or (self.status == "skipped" and not self.requires_unmet)
        return self.status in BAD_STATUSES or (strict and proves_nothing)

    def weakest_detects(self) -> float | None:
        """The largest `detects` among the outputs, which is the least error that would be noticed in any of them."""
        return max((finding.detects for finding in self.outputs if finding.detects is not None), default=None)

    def failure(self) -> tuple[str, str]:
        """The status and the reason, as they were before any waiver."""
        return (self.waiver.status, self.waiver.failure) if self.waiver else (self.status, self.reason)


class Coverage(msgspec.Struct):
    """Which cases one replay set out to run, so that a missing shard or case can be noticed later."""

    bundles: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    digest: str = ""
    """Identifies the cases that `patterns` select in `bundles`. It is the same in every shard, on any host."""
    shard: int = 1
    shards: int = 1
    rerun: bool = False
    """Whether `--failed-from` left some of those cases out."""
    stopped_by: str = ""
    not_run: dict[str, list[str]] = {}
    """For each bundle, the ids of the cases that had no result when the replay was cut short."""
    excludes: tuple[str, ...] = ()
    """The texts of `--exclude`, whose cases `digest` leaves out."""


def digest_of_cases(cases: Iterable[tuple[str, str]]) -> str:
    """One digest for a set of cases, each given as its id and its own digest.

    The hashes are summed, so the order of cases and bundles does not matter.
    """
    total = sum(xxhash.xxh3_128_intdigest(msgspec.json.encode(case)) for case in cases)
    return f"{total % (1 << 128):032x}"


class Report(msgspec.Struct):
    """The results of one command, with the environment in which it ran."""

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
    """The command that wrote the file. It differs from `command` for `report`, which keeps that of what it joins."""
    coverage: list[Coverage] = []
    """One entry for a replay, and one for each part of a joined report. Version 1.0.0 wrote none."""
    unmatched_waivers: list[str] = []
    """The patterns of `--waivers` that cover no case of the bundles."""
    left_out: dict[str, int] = {}
    """For each reason, how many calls a capture saw and did not list."""

    @property
    def first_bad(self) -> Result | None:
        """The earliest bad result. Cases from a running program are in the order in which they ran."""
        return next((result for result in self.cases if result.is_bad()), None)

    @property
    def first_non_finite(self) -> Result | None:
        """The call at which NaN or infinity first came out of finite inputs and stayed, even if that call passed."""
        return run_order.first_non_finite(self.cases)

    @property
    def summary(self) -> dict[str, int]:
        """How many cases have each status."""
        return dict(Counter(result.status for result in self.cases))

    @property
    def skips(self) -> dict[str, int]:
        """How many cases were skipped for each reason, commonest first.

        The text of the underlying error is left out, because its sizes and process numbers differ from case to case.
        """
        reasons = (result.short_reason() for result in self.cases if result.status == "skipped")
        return dict(Counter(reasons).most_common())

    def bad(self, strict: bool = False) -> list[Result]:
        """The results that make the run fail. See `Result.is_bad`."""
        return [result for result in self.cases if result.is_bad(strict)]


def why_no_verdict(report: Report) -> str:
    """Why a run proves nothing even if none of its cases is bad. Empty if the run can be trusted."""
    if not report.complete:
        return f"the run is incomplete: {report.stopped_by}"
    if set(report.summary) == {"skipped"}:
        return f"every case was skipped, most often for this reason: {next(iter(report.skips))}"
    if set(report.summary) - {"skipped"} == {"inconclusive"}:
        first = next(result for result in report.cases if result.status == "inconclusive")
        return f"every case that ran is inconclusive, such as {first.id}: {first.reason}"
    return next((result.reason for result in report.cases if result.damaged), "")

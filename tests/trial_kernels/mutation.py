"""Multiplies each floating output of a recorded case by small gains, and notes which of them still pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from goldenstore.execution.executor import as_tensor, run_ranks
from goldenstore.execution.placement import place
from goldenstore.execution.tensors import load
from goldenstore.model.case import Case, Recording
from goldenstore.model.expectation import Value
from goldenstore.recorders.calibration.tracing.half_products import quick_half_products
from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.drafting.record_case import reference_operators
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.plan_recording import record_plan
from goldenstore.recorders.sources.listing import list_plans
from goldenstore.verdict import STANDARDS, Context, is_deterministic
from goldenstore.verdict.calibrated.power import power_of
from goldenstore.verdict.inconclusive import is_about_values, why_no_value_is_judged, why_too_loose

GAINS = (1.01, 1.02, 2.0)
ENOUGH_ELEMENTS = 64
"""With fewer elements than this, a small gain can look like honest rounding. Such outputs face only the gain of 2."""


@dataclass
class Outcome:
    id: str
    status: str = "passed"
    """The status of the reference's own outputs, which should be `passed`."""
    large_outputs: int = 0
    """How many outputs have enough elements to face the small gains."""
    missed: dict[float, list[str]] = field(default_factory=lambda: {gain: [] for gain in GAINS})
    """For each gain, the names of the outputs that pass it."""


def _outputs(recording: Recording) -> Iterator[tuple[Value, Tensor]]:
    """Yields each judged output of each rank, as the CPU reference computes it."""
    programs = recording.case.programs
    inputs = [place(program, recording.blobs).views for program in programs]
    with quick_half_products(view for views in inputs for view in views):
        runs = run_ranks(programs, inputs, reference_operators({}))
    for program, run in zip(programs, runs, strict=True):
        for value in program.values():
            if (output := as_tensor(run.value(value.of))) is not None:
                yield value, output.detach()


def _changeable_elements(value: Value, output: Tensor, recording: Recording) -> int:
    """Counts the finite, non-zero, deterministic floating elements of 16 bits or more that are judged."""
    if not (is_deterministic(value) and output.is_floating_point() and output.element_size() > 1):
        return 0
    changeable = output.isfinite() & (output != 0)
    if value.rule.unspecified is not None:
        changeable &= ~load(value.rule.unspecified, recording.blobs).bool()
    return int(changeable.sum())


def _is_inconclusive(case: Case, context: Context) -> bool:
    values = [value for program in case.programs for value in program.values()]
    too_loose = any(why_too_loose(case, value, power_of(value, context).detects, 1.0) for value in values)
    return too_loose or bool(why_no_value_is_judged(case, context, lambda value: power_of(value, context).judged))


def mutate(recording: Recording) -> Outcome:
    """Judges a case's own outputs, and then each floating one times each gain."""
    case, standard = recording.case, STANDARDS.load("calibrated")()
    outcome, context = Outcome(case.id), Context(recording.blobs, case.op)
    if not is_about_values(case):
        return outcome
    if _is_inconclusive(case, context):
        outcome.status = "inconclusive"
    for value, output in _outputs(recording):
        if standard.judge(output, value, context).problem:
            outcome.status = "failed"
        count = _changeable_elements(value, output, recording)
        outcome.large_outputs += count >= ENOUGH_ELEMENTS
        for gain in GAINS if count >= ENOUGH_ELEMENTS else GAINS[-1:] if count else ():
            if standard.judge((output.double() * gain).to(output.dtype), value, context).problem:
                break  # A larger gain fails too.
            outcome.missed[gain].append(value.name)
    return outcome


def sweep(sources: Sequence[str], max_case_bytes: int, seed: int = 0, containing: str = "") -> Iterator[Outcome]:
    """Records and mutates the cases of `sources`, leaving out those over `max_case_bytes`."""
    options = RecordOptions(SourceOptions(seed), max_case_bytes=max_case_bytes)
    for plan in list_plans(sources, options.source):
        for recorded in record_plan(plan, options) if containing in plan.id else ():
            if isinstance(recorded, Recording):
                yield mutate(recorded)
            elif recorded.status != "skipped":
                yield Outcome(recorded.id, recorded.status)

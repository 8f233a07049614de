"""Decides whether a case passed, by comparing what a device did with what the case expects."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from goldenstore.execution.executor import Run
from goldenstore.execution.memory import is_out_of_memory
from goldenstore.execution.observation import Observation
from goldenstore.execution.placement import strided
from goldenstore.execution.tensors import from_blob
from goldenstore.model.arguments import references
from goldenstore.model.case import Blob, Case, Program
from goldenstore.model.chip_arithmetic import arithmetic_in_force
from goldenstore.model.expectation import Budget, Value
from goldenstore.model.result import Finding, Result, Status
from goldenstore.verdict import DECLARED_RULES_NOTE, STANDARDS, Context, Standard
from goldenstore.verdict.calibrated.flushing import judge_flushed
from goldenstore.verdict.calibrated.power import is_wholly_unspecified, power_of, stored_power
from goldenstore.verdict.diagnosis import examine
from goldenstore.verdict.inconclusive import is_about_values, why_no_value_is_judged, why_too_loose
from goldenstore.verdict.judging import Judging
from goldenstore.verdict.side_effects import side_effects
from goldenstore.verdict.widening import Widening, widening_for
from goldenstore.verdict.wording import describe

# With one of these problems, the output's rule has not been applied, and so is not known to be well formed.
_NOT_COMPARED = ("missing", "layout", "shape", "dtype")


@dataclass
class Verdict:
    """The judge's conclusion about one run of one program. It is a pass if no finding has a problem."""

    findings: list[Finding] = field(default_factory=list)
    """The deciding standard's finding for each output, followed by any side effects."""
    standards: dict[str, bool] = field(default_factory=dict)
    """Whether each standard passed every output."""
    widened: list[Widening] = field(default_factory=list)
    """The entries of the site's widening file that were applied."""
    doubt: str = ""
    """Why a pass is inconclusive. Empty for a failure, and for a pass that is evidence."""

    @property
    def status(self) -> Status:
        if any(finding.problem for finding in self.findings):
            return "failed"
        return "inconclusive" if self.doubt else "passed"

    def add_details(self, result: Result) -> None:
        """Gives a result this verdict's diagnosis, the answer of each standard, and any widening of the budget."""
        if self.diagnosis:
            result.headline, result.diagnosis = self.headline, self.diagnosis
        if len(self.standards) > 1:
            result.standards = self.standards
        self.note_widening(result)

    def note_widening(self, result: Result) -> None:
        """Tags a result whose budget was widened, so that its pass is not taken for an ordinary one."""
        if self.widened and "widened" not in result.notes:
            result.tags += ("widened",)
            result.notes["widened"] = f"budget widened: {'; '.join(map(str, self.widened))}"

    @property
    def headline(self) -> str:
        """What is wrong with each output, in words. Empty for a pass."""
        return "; ".join(describe(finding) for finding in self.findings if finding.problem)

    @property
    def diagnosis(self) -> str:
        """The first diagnosis, if any. Later outputs, such as gradients, mostly inherit the fault of the first."""
        first = next((finding for finding in self.findings if finding.diagnosis), None)
        if first is None or first.diagnosis is None:
            return ""
        named = f"in {first.name}, " if sum(bool(finding.problem) for finding in self.findings) > 1 else ""
        return f"{named}{first.diagnosis.text}"

    @property
    def reason(self) -> str:
        """The headline followed by the diagnosis. Empty for a pass."""
        return f"{self.headline}. Diagnosis: {self.diagnosis}" if self.diagnosis else self.headline


class Judge:
    """Applies the chosen standards to a case's outputs. The first one decides, and the others are only reported."""

    def __init__(self, judging: Judging) -> None:
        self._standards = {name: _standard(name, judging) for name in judging.names}
        self._widenings = judging.widenings
        self._soc = judging.soc
        self._is_calibrated = judging.names[0] == "calibrated"

    def verdict(self, case: Case, program: Program, blobs: Sequence[Blob], seen: Observation) -> Verdict:
        """Judges one run of a program.

        Args:
            case: The case that the program belongs to.
            program: The steps that ran, with their expectations.
            blobs: The case's stored inputs and expected values.
            seen: What the device returned. Its copies of the input buffers are released here.
        """
        faults = list(side_effects(program, blobs, seen))
        seen.buffers.clear()  # Frees memory for the expected values.
        if seen.error:
            return Verdict(faults)
        miscounted = [
            Finding(step.name or "output", "leaves", figures={"actual": len(seen.results[n]), "expected": step.leaves})
            for n, step in enumerate(program.steps)
            if step.leaves is not None and len(seen.results[n]) != step.leaves
        ]
        if miscounted:
            return Verdict(miscounted + faults, dict.fromkeys(self._standards, False))

        outputs = [(value, seen.tensor(value.of)) for value in program.values()]
        chip, inputs = arithmetic_in_force(self._soc, seen.soc, seen.saturates), partial(_inputs, program, blobs)
        plain = Context(
            blobs,
            case.op,
            seen.mode,
            chip.saturates,
            parameters=_parameters(program),
            flushes=chip.flushes,
            outputs=outputs,
            declared_rules=case.notes.get(DECLARED_RULES_NOTE, ""),
        )
        widened, too_loose = [], []
        by_standard: dict[str, list[Finding]] = {name: [] for name in self._standards}
        for value, actual in outputs:
            context, has_tolerances = plain, isinstance(value.rule, Budget) or value.rule.alternatives is not None
            if has_tolerances and (widening := widening_for(self._widenings, case.op, value.dtype)):
                context = plain._replace(widen=widening.factor)
                widened.append(widening)
            for name, standard in self._standards.items():
                judged = actual
                try:
                    finding = (
                        Finding(value.name, "missing") if actual is None else standard.judge(actual, value, context)
                    )
                    if finding.problem and actual is not None and name == "calibrated" and context.flushes:
                        finding, judged = judge_flushed(finding, actual, value, context, inputs)
                    by_standard[name].append(finding)
                    if name == "calibrated" and self._is_calibrated:
                        finding.detects = _detects(finding, value, context)
                        too_loose.append(why_too_loose(case, value, finding.detects, context.widen))
                except (MemoryError, RuntimeError) as error:
                    # Running out of memory skips a case, which must not erase a failure that is already known.
                    known = next(iter(by_standard.values())) + faults
                    if is_out_of_memory(error) and any(one.problem for one in known):
                        return Verdict(known, widened=list(dict.fromkeys(widened)))
                    raise
                if finding.problem and judged is not None and name == next(iter(self._standards)):
                    examine(finding, judged, value, context, inputs)
        passes = {name: not any(one.problem for one in findings) for name, findings in by_standard.items()}
        verdict = Verdict(next(iter(by_standard.values())) + faults, passes, list(dict.fromkeys(widened)))
        if verdict.status == "passed" and is_about_values(case):
            verdict.doubt = self._doubt(case, verdict, too_loose, plain)
        return verdict

    def _doubt(self, case: Case, verdict: Verdict, too_loose: list[str], context: Context) -> str:
        # An output that has a figure is judged, so the others need not be looked at.
        if any(finding.detects is not None for finding in verdict.findings):
            return "; ".join(filter(None, too_loose))
        return why_no_value_is_judged(case, context, lambda value: self._judges(value, context))

    def _judges(self, value: Value, context: Context) -> bool:
        """Whether the deciding standard could fail the values of an output. No standard looks at unspecified ones."""
        return power_of(value, context).judged if self._is_calibrated else not is_wholly_unspecified(value, context)


def _detects(finding: Finding, value: Value, context: Context) -> float | None:
    power = stored_power(value, context) if finding.problem in _NOT_COMPARED else power_of(value, context)
    return None if power is None else power.detects


def _inputs(program: Program, blobs: Sequence[Blob]) -> dict[str, torch.Tensor]:
    """The input tensors as they were before the run. They share memory with the blobs."""
    return {
        f"input.{number}": strided(from_blob(blobs[buffer.data], buffer.dtype, [buffer.length]), view)
        for number, view in enumerate(program.views)
        for buffer in [program.buffers[view.buffer]]
        if buffer.data is not None and not buffer.stored_part and number not in program.out_views()
    }


def _parameters(program: Program) -> dict[str, Any]:
    """The first step's keywords that hold no tensor. A standard may choose its tolerance by them."""
    keywords = (pair for step in program.steps[:1] for pair in step.kwargs.items())
    return {name: Run([]).value(argument) for name, argument in keywords if not any(references([argument]))}


def _standard(name: str, judging: Judging) -> Standard:
    if name == "tolerance" and judging.has_tolerance:
        from goldenstore.verdict.standards.tolerance import Tolerance

        return Tolerance(judging.rtol or 0.0, judging.atol or 0.0)
    return STANDARDS.load(name)()

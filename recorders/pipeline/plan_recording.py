"""Turns one plan into recorded cases. A case that cannot be recorded gives a result that says why."""

import traceback
from collections.abc import Iterator

from goldenstore.bundle.validation import validate
from goldenstore.errors import GoldenError, SourceError, Unsupported
from goldenstore.execution.message_patterns import SlowPattern
from goldenstore.files.sizes import format_size
from goldenstore.model.case import Recording
from goldenstore.model.result import Result
from goldenstore.model.selection import contains, inclusions, is_surely_excluded
from goldenstore.recorders.drafting.crashes import CrashGuard, FatalCall
from goldenstore.recorders.drafting.draft import Draft, Plan
from goldenstore.recorders.pipeline.options import RecordOptions

EDGES = "/edge"
"""Ends the id of a result that stands for all the edge cases of one parent."""

Outcome = Recording | Result


def record_plan(plan: Plan, options: RecordOptions, guard: CrashGuard | None = None) -> Iterator[Outcome]:
    """Yields a `Recording` for each of a plan's cases, or a `Result` that says why it could not be recorded.

    Args:
        plan: What to build and record, in this process.
        options: Gives the seed, the `-k` patterns, the size limit, and whether to derive edge cases.
        guard: Leaves out the reference calls that crashed earlier workers.
    """
    return _PlanRecorder(plan, options, guard or CrashGuard()).outcomes()


class _PlanRecorder:
    """Records one plan.

    Its methods import the modules that need torch, because the supervisor loads this file too and starts faster without
    torch.
    """

    def __init__(self, plan: Plan, options: RecordOptions, guard: CrashGuard) -> None:
        self._plan, self._options, self._guard = plan, options, guard

    def outcomes(self) -> Iterator[Outcome]:
        plan = self._plan
        if plan.input_bytes > self._options.max_case_bytes:
            yield self._too_large(plan.id, plan.op)
            return
        try:
            for built in plan.build():
                if isinstance(built, Draft):
                    yield from self._with_edges(built)
                elif self._is_wanted(built.id):
                    yield built
        except GoldenError:
            raise
        except (Exception, SystemExit) as error:  # Building may run a reference, or a user's test.
            yield _not_recorded(plan.id, plan.op, error)

    def _is_wanted(self, case_id: str) -> bool:
        if is_surely_excluded(self._options.patterns, case_id):
            return False
        patterns = inclusions(self._options.patterns)
        selected_early = not patterns or not (self._plan.expands or self._options.edges)
        is_selected = selected_early or any(contains(pattern, case_id) for pattern in patterns)
        return is_selected and case_id not in self._guard.earlier.reported

    def _with_edges(self, draft: Draft) -> Iterator[Outcome]:
        case = draft.case
        try:
            yield from self._if_wanted(draft)
        except FatalCall as fatal:
            # Derive no edge cases. Each would probably crash another worker, and the run has failed already.
            yield from [Result(case.id, case.op, "error", str(fatal))] if self._is_wanted(case.id) else []
            return
        if (self._options.edges or draft.edges) and not any(program.raises for program in case.programs):
            yield from self._edges(draft)

    def _edges(self, parent: Draft) -> Iterator[Outcome]:
        from goldenstore.execution.executor import describe_error
        from goldenstore.recorders.edges import derive

        family, op, is_empty = parent.case.id + EDGES, parent.case.op, True
        try:
            for derived in derive(parent, self._options.source.seed, self._guard):
                is_empty = False
                if isinstance(derived, Draft):
                    yield from self._edge(derived)
                elif self._is_wanted(derived.id):
                    yield derived
        except GoldenError:
            raise
        # This is a bug, in golden or in the user's reference, and not a rejected variant. It fails the run.
        except (Exception, SystemExit) as error:
            reason = f"deriving edge cases stopped at {describe_error(error)}"
            yield Result(family, op, "error", reason, traceback="".join(traceback.format_exception(error)))
            return
        if is_empty and self._is_wanted(family):
            yield Result(family, op, "skipped", "no edge case could be derived")

    def _edge(self, draft: Draft) -> Iterator[Outcome]:
        """Records one edge case. If it crashes the reference it is only skipped, since the user did not write it."""
        case = draft.case
        try:
            yield from self._if_wanted(draft, is_variant=True)
        except FatalCall as fatal:
            yield from [Result(case.id, case.op, "skipped", str(fatal))] if self._is_wanted(case.id) else []

    def _if_wanted(self, draft: Draft, is_variant: bool = False) -> list[Outcome]:
        # A case that is not wanted takes a number too, so that the numbers are the same in each run of the plan.
        with self._guard.call():
            return [self._record(draft, is_variant)] if self._is_wanted(draft.case.id) else []

    def _record(self, draft: Draft, is_variant: bool) -> Outcome:
        from goldenstore.recorders.calibration.refusal import is_mistake
        from goldenstore.recorders.drafting.dry_run import refusal_in_any_precision
        from goldenstore.recorders.drafting.record_case import TooLarge, record_draft

        case, most_bytes = draft.case, self._options.max_case_bytes
        if case.nbytes > most_bytes:
            return self._too_large(case.id, case.op)
        try:
            recording = record_draft(draft, self._options.source.seed, most_bytes)
        except TooLarge:
            return self._too_large(case.id, case.op)
        except SlowPattern as error:  # Every other case of a matrix would take as long to fail.
            raise SourceError(f"{case.id}: {error}") from error
        except (Exception, SystemExit) as error:  # A reference may raise anything, and the result says what.
            refusal = refusal_in_any_precision(draft) if is_variant and not is_mistake(error) else None
            return _not_recorded(case.id, case.op, refusal or error)
        try:
            validate(recording.case, [blob.nbytes for blob in recording.blobs])
        # A reader would reject this case as damaged, so it must not be written.
        except ValueError as error:
            return Result(case.id, case.op, "skipped", f"past the limits of a bundle: {error}")
        return self._too_large(case.id, case.op) if recording.case.nbytes > most_bytes else recording

    def _too_large(self, case_id: str, op: str) -> Result:
        limit = format_size(self._options.max_case_bytes)
        return Result(case_id, op, "skipped", f"larger than --max-case-bytes ({limit})")


def _not_recorded(case_id: str, op: str, error: BaseException) -> Result:
    from goldenstore.execution.executor import describe_error, missing_kernel

    if isinstance(error, Unsupported):
        return Result(case_id, op, "skipped", str(error))
    if missing := missing_kernel(error):
        return Result(case_id, op, "skipped", f"this torch has no CPU kernel: {missing}")
    trace = "".join(traceback.format_exception(error))
    return Result(case_id, op, "error", f"the reference raised {describe_error(error)}", traceback=trace)

"""The reference worker's part of `golden check`: it runs a plan's cases once on the CPU, without calibrating them."""

import warnings
from collections.abc import Callable, Iterator

from goldenstore.errors import GoldenError, Unsupported
from goldenstore.execution.error_text import describe_error, format_traceback
from goldenstore.execution.executor import is_expected_error, missing_kernel, run_ranks
from goldenstore.execution.placement import place
from goldenstore.model.result import Result
from goldenstore.recorders.calibration.refusal import is_mistake
from goldenstore.recorders.calibration.tracing.half_products import quick_half_products
from goldenstore.recorders.drafting.draft import Draft, Plan
from goldenstore.recorders.drafting.record_case import reference_operators
from goldenstore.recorders.pipeline.options import RecordOptions


def plan_checker() -> Callable[[tuple[int, Plan]], Iterator[Result]]:
    """The reference worker's work for `golden check`. A task is a plan with its position among all that are listed."""
    return lambda task: try_plan(task[1])


def try_plan(plan: Plan) -> Iterator[Result]:
    """A result for each of the plan's cases: `ok`, `invalid` if the reference rejects it, `unsupported` or `error`."""
    if plan.input_bytes > RecordOptions().max_case_bytes:
        yield Result(plan.id, plan.op, "unsupported", "too large to try")
        return
    if plan.verify:
        plan.verify()
    try:
        for built in plan.build():
            if isinstance(built, Draft):
                yield _try_draft(built)
            else:
                yield Result(
                    built.id, built.op, "unsupported" if built.status == "skipped" else "invalid", built.reason
                )
    except GoldenError:
        raise
    except (Exception, SystemExit) as error:  # Building a form or a gradient calls the operator already.
        yield _refused(plan.id, plan.op, error)


def _try_draft(draft: Draft) -> Result:
    case = draft.case
    try:
        inputs = [place(program, draft.blobs).views for program in case.programs]
        with warnings.catch_warnings(), quick_half_products(view for views in inputs for view in views):
            warnings.simplefilter("ignore")
            run_ranks(case.programs, inputs, reference_operators(draft.references))
    # An operator may reject its arguments with any exception, and that is what the check reports.
    except (Exception, SystemExit) as error:
        for raises in filter(None, (program.raises for program in case.programs)):
            is_expected_error(error, raises)  # A `match` that `record` would refuse is refused here too.
        return _refused(case.id, case.op, error)
    return Result(case.id, case.op, "ok", "")


def _refused(case_id: str, op: str, error: BaseException) -> Result:
    if isinstance(error, Unsupported):
        return Result(case_id, op, "unsupported", str(error))
    if missing := missing_kernel(error):
        return Result(case_id, op, "unsupported", f"this torch has no CPU kernel: {missing}")
    if is_mistake(error):
        return Result(case_id, op, "error", describe_error(error), traceback=format_traceback(error))
    return Result(case_id, op, "invalid", describe_error(error))

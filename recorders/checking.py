"""`golden check`: whether each case of the sources is one that its operator accepts."""

import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from goldenstore.errors import GoldenError, SourceError, Unsupported
from goldenstore.execution.executor import describe_error, missing_kernel, run_ranks
from goldenstore.execution.placement import place
from goldenstore.recorders.atb.casefile import case_id, read_case_file
from goldenstore.recorders.atb.checking import check_row
from goldenstore.recorders.atb.row import Row
from goldenstore.recorders.atb.tensorfile import with_file_headers
from goldenstore.recorders.calibration.half_products import quick_half_products
from goldenstore.recorders.draft import Draft, Plan, SourceOptions
from goldenstore.recorders.expectations import reference_operators
from goldenstore.recorders.options import RecordOptions
from goldenstore.recorders.sources import SOURCES, expand_source
from goldenstore.result import Report, Result


def check(sources: Sequence[str], soc: str | None = None) -> tuple[Report, list[Row]]:
    """The report, and every ATB row: repaired where that was needed and possible, and otherwise as it was."""
    started = time.perf_counter()
    results, rows = [], []
    for kind, target, folder in dict.fromkeys(part for source in sources for part in expand_source(source)):
        if kind != ".csv":
            plans = SOURCES.load(kind)(target, SourceOptions(soc=soc, folder=folder))
            results += [result for plan in plans for result in _try_plan(plan)]
            continue
        for row in read_case_file(Path(target), folder):
            verdict = check_row(with_file_headers(row), soc)
            notes = {"place": row.place, "soc": row.soc(soc)}
            results.append(Result(case_id(row, folder), f"atb.{row.op}", verdict.status, verdict.reason, notes=notes))
            rows.append(verdict.row)
    if not results:
        raise SourceError(f"{', '.join(sources)} holds no case")
    return Report("check", results, seconds=round(time.perf_counter() - started, 3)), rows


def _try_plan(plan: Plan) -> Iterator[Result]:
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
    except Exception as error:  # Building a form or a gradient calls the operator already.
        yield _refused(plan.id, plan.op, error)


def _try_draft(draft: Draft) -> Result:
    case = draft.case
    try:
        inputs = [place(program, draft.blobs).views for program in case.programs]
        with warnings.catch_warnings(), quick_half_products(view for views in inputs for view in views):
            warnings.simplefilter("ignore")
            run_ranks(case.programs, inputs, reference_operators(draft.references))
    except Exception as error:  # The operator's refusal, which is the answer.
        return _refused(case.id, case.op, error)
    return Result(case.id, case.op, "ok", "")


def _refused(case_id: str, op: str, error: Exception) -> Result:
    if isinstance(error, Unsupported):
        return Result(case_id, op, "unsupported", str(error))
    if missing := missing_kernel(error):
        return Result(case_id, op, "unsupported", f"this torch has no CPU kernel: {missing}")
    return Result(case_id, op, "invalid", describe_error(error))

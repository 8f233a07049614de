"""`golden check`: whether each case of the sources is one that its operator accepts."""

import functools
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from goldenstore.errors import SourceError
from goldenstore.model.result import Report, Result
from goldenstore.model.selection import matcher, nothing_matches, require_each_matches
from goldenstore.recorders.drafting.draft import Plan, SourceOptions
from goldenstore.recorders.pipeline.check_worker import CheckWorker
from goldenstore.recorders.pipeline.jobs import REFERENCE_VARIABLES
from goldenstore.recorders.pipeline.plan_filter import plan_matcher
from goldenstore.recorders.pipeline.private_results import without_private_paths
from goldenstore.recorders.references.atb.checking import check_row
from goldenstore.recorders.references.atb.rules.row import Row
from goldenstore.recorders.sources.atb.casefile import case_id, read_case_file
from goldenstore.recorders.sources.atb.tensorfile import with_file_headers
from goldenstore.recorders.sources.listing import SOURCES, expand_source, require_room
from goldenstore.workers import Lost, Pool, Sent

_SEE_THE_IDS = "check without -k to see the ids"


class _AtbCase(NamedTuple):
    id: str
    row: Row


def check(
    sources: Sequence[str],
    soc: str | None = None,
    patterns: Sequence[str] = (),
    imports: Sequence[str] = (),
    timeout: float | None = None,
) -> tuple[Report, list[Row]]:
    """The report, and each selected ATB row: repaired where that was needed and possible, and otherwise as it was."""
    started, where = time.perf_counter(), ", ".join(sources)
    listed = list(_listed(sources, soc))
    if not listed:
        raise SourceError(f"{where} holds no case")
    ids = [one.id for one in listed]
    selects, selects_plan = matcher(patterns, ids), plan_matcher(patterns, ids)
    plans = {number: one for number, one in enumerate(listed) if isinstance(one, Plan) and selects_plan(one)}
    found, rows = _tried(plans, imports, timeout), []
    for number, one in enumerate(listed):
        if isinstance(one, _AtbCase) and selects(one.id):
            verdict = check_row(with_file_headers(one.row), soc)
            notes = {"place": one.row.place, "soc": one.row.soc(soc)}
            found[number] = [Result(one.id, f"atb.{one.row.op}", verdict.status, verdict.reason, notes=notes)]
            rows.append(verdict.row)
    results = [without_private_paths(result) for number in sorted(found) for result in found[number]]
    # Every id is known by now. A plan that was refused as a whole may have held the cases asked for.
    selects, planned = matcher(patterns, (result.id for result in results)), {plan.id for plan in plans.values()}
    results = [one for one in results if selects(one.id) or (one.status == "invalid" and one.id in planned)]
    if not results:
        raise nothing_matches(patterns, where, _SEE_THE_IDS)
    expanding = {plan.id for plan in plans.values() if plan.expands}
    if not any(one.status == "invalid" and one.id in expanding for one in results):
        require_each_matches(patterns, (one.id for one in results), where, _SEE_THE_IDS)
    return Report("check", results, seconds=round(time.perf_counter() - started, 3)), rows


def _listed(sources: Sequence[str], soc: str | None) -> Iterator[_AtbCase | Plan]:
    opened: list[tuple[str, Iterable[_AtbCase | Plan]]] = []
    for kind, target, folder in dict.fromkeys(part for source in sources for part in expand_source(source)):
        if kind == ".csv":
            rows = read_case_file(Path(target), folder)
            opened.append((target, [_AtbCase(case_id(row, folder), row) for row in rows]))
        else:
            opened.append((target, SOURCES.load(kind)(target, SourceOptions(soc=soc, folder=folder))))
    require_room(opened)
    return (one for _, cases in opened for one in cases)


def _tried(plans: dict[int, Plan], imports: Sequence[str], timeout: float | None) -> dict[int, list[Result]]:
    found: dict[int, list[Result]] = {number: [] for number in plans}
    openers = [functools.partial(CheckWorker, imports)] if plans else []
    with Pool[tuple[int, Plan]](openers, timeout, REFERENCE_VARIABLES) as pool:
        for event in pool.run(plans.items()):
            if isinstance(event, Sent):
                found[event.task[0]].append(event.reply)
            elif isinstance(event, Lost):
                (number, plan), reason = event.task, f"the reference did not finish: {event.reason}"
                found[number].append(Result(plan.id, plan.op, "invalid", reason, traceback=event.traceback))
    return found

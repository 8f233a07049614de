"""`golden check`: whether each case of the sources is one that its operator accepts."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from goldenstore.errors import SourceError
from goldenstore.model.result import BAD_STATUSES, Report, Result
from goldenstore.model.selection import inclusions, matcher, nothing_matches, require_each_matches
from goldenstore.recorders.drafting.draft import Plan, RuleCheck, SourceOptions
from goldenstore.recorders.pipeline.plan_checking import plan_checker
from goldenstore.recorders.pipeline.plan_filter import plan_matcher
from goldenstore.recorders.pipeline.private_results import without_private_paths
from goldenstore.recorders.pipeline.reference_worker import reference_pool
from goldenstore.recorders.sources.listing import checkable_cases, expand_source, require_room
from goldenstore.workers import Lost, Sent

_SEE_THE_IDS = "check without -k to see the ids"


def check(
    sources: Sequence[str],
    soc: str | None = None,
    patterns: Sequence[str] = (),
    imports: Sequence[str] = (),
    timeout: float | None = None,
    op_maps: Sequence[Path] = (),
) -> tuple[Report, list[Any]]:
    """Checks the cases of `sources` whose ids match `patterns`.

    Args:
        sources: Files, folders or `SCHEME:NAME`, as for `golden record`.
        soc: The SoC family whose rules apply.
        patterns: The `-k` patterns. With none, every case is checked.
        imports: The user's modules, to load before any reference runs.
        timeout: The seconds that one reference may take.
        op_maps: The user's operator maps, for ATK and TTK files.

    Returns:
        The report, and each ATB row that was checked, repaired where possible.
    """
    started, where = time.perf_counter(), ", ".join(sources)
    listed = list(_listed(sources, SourceOptions(soc=soc, op_maps=tuple(op_maps))))
    if not listed:
        raise SourceError(f"{where} holds no case")
    ids = [one.id for one in listed]
    selects, selects_plan = matcher(patterns, ids), plan_matcher(patterns, ids)
    plans = {number: one for number, one in enumerate(listed) if isinstance(one, Plan) and selects_plan(one)}
    found, repaired = _tried(plans, imports, timeout), []
    for number, one in enumerate(listed):
        if isinstance(one, RuleCheck) and selects(one.id):
            result, case = one.run()
            found[number] = [result]
            repaired += [] if case is None else [case]
    results = [without_private_paths(result) for number in sorted(found) for result in found[number]]
    # Every id is known by now. A plan that was refused as a whole may have held the cases asked for.
    ids = [one.id for one in results] + [one.id for one in listed if not (isinstance(one, Plan) and one.expands)]
    selects, planned = matcher(patterns, ids), {plan.id for plan in plans.values()}
    results = [one for one in results if selects(one.id) or (one.status in BAD_STATUSES and one.id in planned)]
    if not results:
        raise nothing_matches(patterns, where, _SEE_THE_IDS)
    expanding = {plan.id for plan in plans.values() if plan.expands}
    if not any(one.status in BAD_STATUSES and one.id in expanding for one in results):
        require_each_matches(inclusions(patterns), (one.id for one in results), where, _SEE_THE_IDS)
    return Report("check", results, seconds=round(time.perf_counter() - started, 3)), repaired


def _listed(sources: Sequence[str], options: SourceOptions) -> Iterator[Plan | RuleCheck]:
    parts = dict.fromkeys(part for source in sources for part in expand_source(source))
    opened = [
        (target, checkable_cases(kind, target, replace(options, folder=folder))) for kind, target, folder in parts
    ]
    require_room(opened)
    return (one for _, cases in opened for one in cases)


def _tried(plans: dict[int, Plan], imports: Sequence[str], timeout: float | None) -> dict[int, list[Result]]:
    found: dict[int, list[Result]] = {number: [] for number in plans}
    with reference_pool(plan_checker, 1 if plans else 0, timeout, imports) as pool:
        for event in pool.run(plans.items()):
            if isinstance(event, Sent):
                found[event.task[0]].append(event.reply)
            elif isinstance(event, Lost):
                (number, plan), reason = event.task, f"the reference did not finish: {event.reason}"
                found[number].append(Result(plan.id, plan.op, "invalid", reason, traceback=event.traceback))
    return found

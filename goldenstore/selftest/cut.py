"""Chooses the few cases of every built-in suite that a self-test records and replays."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from goldenstore.model import atb_step
from goldenstore.model.case import Case
from goldenstore.model.result import Result
from goldenstore.model.selection import matcher, require_each_matches
from goldenstore.recorders.drafting.draft import Draft, Plan, SourceOptions
from goldenstore.recorders.sources.listing import list_plans
from goldenstore.replay.devices.requirements import unmet_requirement

SOURCE = "builtin:*"

_CASES_EACH = 2
_SMALL_BYTES = 256 << 10
_MOST_BYTES = 64 << 20
"""A suite with no small case for the host gives its smallest, if its inputs are within this size."""


def list_suites(patterns: Sequence[str] = ()) -> dict[str, list[Plan]]:
    """The plans that `-k` selects, by suite. Each of ATB's operations counts as a suite, though they share one file."""
    plans = list_plans([SOURCE], SourceOptions())
    ids = [plan.id for plan in plans]
    require_each_matches(patterns, ids, "the built-in suites", "`golden ops` lists the suites")
    selects = matcher(patterns, ids)
    suites = defaultdict(list)
    for plan in plans:
        if selects(plan.id):
            suite = plan.id.partition("/")[0]
            is_atb = plan.op.startswith(atb_step.PREFIX)
            suites[f"{suite}/{plan.op.removeprefix(atb_step.PREFIX)}" if is_atb else suite].append(plan)
    return suites


def cut_plans(suites: Mapping[str, Sequence[Plan]], kind: str, host: Mapping[str, str]) -> list[Plan]:
    """One plan for each suite, which gives the cases that suit a device of this kind and environment.

    The choice is left to the recording worker, because what a case requires is known only once it has been built.
    """
    return [
        Plan(name, plans[0].op, functools.partial(_choose, name, plans, kind, dict(host)), expands=True)
        for name, plans in suites.items()
    ]


def _choose(suite: str, plans: Sequence[Plan], kind: str, host: Mapping[str, str]) -> Iterator[Draft | Result]:
    """Yields a suite's first small case that suits the host, and the next one of another dtype."""
    dtypes: set[str] = set()
    first_misfit = ""
    # The small cases keep the order of their file, which starts with the most typical ones.
    for plan in sorted(plans, key=lambda plan: max(plan.input_bytes, _SMALL_BYTES)):
        if len(dtypes) == _CASES_EACH or plan.input_bytes > (_SMALL_BYTES if dtypes else _MOST_BYTES):
            break
        for built in plan.build():
            if isinstance(built, Result):
                if built.status == "error":
                    yield built
                first_misfit = first_misfit or built.reason
            elif misfit := _misfit(built, kind, host):
                first_misfit = first_misfit or misfit
            elif _leading_dtype(built.case) not in dtypes:
                dtypes.add(_leading_dtype(built.case))
                yield dataclasses.replace(built, edges=False)
    if not dtypes:
        reason = f"the suite has no case for this self-test: {first_misfit or 'all are large'}"
        yield Result(suite, plans[0].op, "skipped", reason)


def _misfit(draft: Draft, kind: str, host: Mapping[str, str]) -> str | None:
    case = draft.case
    if len(case.programs) > 1:
        return "needs several cards"
    if draft.only_accepted or case.programs[0].raises:
        return "has no values to compare"
    return unmet_requirement(case.requires, kind, host)


def _leading_dtype(case: Case) -> str:
    return next((buffer.dtype for buffer in case.programs[0].buffers), "")

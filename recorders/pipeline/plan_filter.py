"""Applies `-k` to plans. Some plans expand into cases whose ids are not known until they are built."""

from collections.abc import Callable, Sequence

from goldenstore.model.selection import inclusions, matcher
from goldenstore.recorders.drafting.draft import Plan


def plan_matcher(patterns: Sequence[str], ids: Sequence[str], edges: bool = False) -> Callable[[Plan], bool]:
    """A test of whether a plan may give a case that matches one of the `patterns`.

    `ids` are those of all the plans. A plan that expands has to be built to know, so it is selected unless every
    pattern starts with the id of some other plan. With `edges`, every plan expands.
    """
    selects = matcher(patterns, ids)
    wanted = inclusions(patterns)
    unclaimed = not wanted or any(not any(map(pattern.startswith, ids)) for pattern in wanted)

    def may_give_a_match(plan: Plan) -> bool:
        return (plan.expands or edges) and (unclaimed or any(pattern.startswith(plan.id) for pattern in wanted))

    return lambda plan: selects(plan.id) or may_give_a_match(plan)

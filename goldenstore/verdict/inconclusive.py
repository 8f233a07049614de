"""Tells a pass that is evidence from one that a wrong kernel would have earned too, which is `inconclusive`."""

from collections.abc import Callable

from goldenstore.model.atb_step import stops_at_a_stage
from goldenstore.model.case import Case
from goldenstore.model.expectation import AsStated, Distribution, Value
from goldenstore.verdict import Context
from goldenstore.verdict.calibrated.power import is_wholly_unspecified

DOUBLING = 1.0
"""The relative error of an output that is twice as large as it should be."""


def is_about_values(case: Case) -> bool:
    """False for a case that tests only whether a call is refused or accepted."""
    return not any(program.raises or any(map(stops_at_a_stage, program.steps)) for program in case.programs)


def why_too_loose(case: Case, value: Value, detects: float | None, widen: float) -> str:
    """Says that an output would also pass twice as large, and what to do about it. Empty if it would not."""
    if detects is None or detects < DOUBLING:
        return ""
    if detects / widen < DOUBLING:
        remedy = f"--widen multiplies its tolerance by {widen:g}, so give a smaller factor"
    elif isinstance(value.rule, Distribution):
        remedy = "so few random elements cannot show their distribution, so draw more"
    elif isinstance(value.rule, AsStated):
        remedy = "the test's own tolerance is wider than its values, so tighten that or use larger data"
    elif case.migrated_from:
        remedy = "the release that recorded it gave deep references too much room, so record it again"
    else:
        remedy = (
            "honest rounding is as large as its values, so use a wider dtype, or data that cancels or underflows less"
        )
    return f"{value.name} would also pass twice as large (it takes a relative error of {detects:.3g} to fail): {remedy}"


def why_no_value_is_judged(case: Case, context: Context, is_judged: Callable[[Value], bool]) -> str:
    """Says that any values would pass the case, and why. Empty if one output of one rank is judged.

    Many operators return an undefined placeholder beside their real results, which takes nothing from the pass. Nor is
    anything left unjudged in a case whose outputs are all empty.
    """
    values = [value for program in case.programs for value in program.values()]
    if not values:
        return "no value is judged: the case has no expected output, so give its operator a reference"
    filled = [value for value in values if 0 not in value.expected.shape]
    if not filled or any(map(is_judged, filled)):
        return ""
    causes = (
        f"every element of {value.name} is unspecified"
        if is_wholly_unspecified(value, context)
        else f"rounding could give any value of {value.name}"
        for value in filled
    )
    remedy = "record the case again" if case.migrated_from else "use data or a reference that settles the result"
    return f"no value is judged, only shapes and dtypes: {', and '.join(causes)}; {remedy}"

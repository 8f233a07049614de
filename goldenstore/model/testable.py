"""Tells a case that tests something from one that every kernel would pass."""

from goldenstore.model.atb_step import stops_at_a_stage
from goldenstore.model.case import Case


def can_fail(case: Case) -> bool:
    """Whether some rank checks an output, expects an error, or is an ATB row that asks only to be accepted."""
    return any(
        program.checks or program.raises or any(map(stops_at_a_stage, program.steps)) for program in case.programs
    )

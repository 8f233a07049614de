"""What every report says first about a run: where it went wrong, and how much of it the cases cover."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from goldenstore.model.result import NonFinite, Report, Result
from goldenstore.model.run_order import CALLS_NOTE, MINUS_INFINITY, NAN, first_non_finite, noted_number

_FILLS_A_BUFFER = re.compile(r"\.(__setitem__|copy_|fill_|(new_)?full(_like)?|index_(put|copy)_|scatter_)(\.|$)")
"""Operators that write into memory whose other elements may be anything, and may never be read."""


class First(NamedTuple):
    """A place at which a run first went wrong in some way, with what happened there in words."""

    title: str
    result: Result
    words: str


def firsts(report: Report) -> Iterator[First]:
    """What the terminal and the page lead with. A suite's cases never ran as one program, so it has no such places."""
    bad, non_finite = report.first_bad, report.first_non_finite
    if bad and (bad.call is not None or bad.module is not None):
        yield First("First bad", bad, bad.short_reason())
    if non_finite:
        yield First("First non-finite", non_finite, _non_finite_words(non_finite))


def non_finite_failure(report: Report) -> str:
    """Says so if NaN or infinity stays in a run. That fails the run, even if each call did what the CPU does.

    Minus infinity does not count here, because models leave it in logits and log-probabilities on purpose.
    """

    def counted(kinds: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(kind for kind in kinds if kind != MINUS_INFINITY)

    origin = first_non_finite(
        replace(result, non_finite=NonFinite(counted(found.inputs), counted(found.outputs)))
        for result in report.cases
        if (found := result.non_finite) and not _FILLS_A_BUFFER.search(result.op)
    )
    return f"The run fails: it has NaN or infinity from {origin.id} on." if origin else ""


def pointer(result: Result | None) -> dict[str, object] | None:
    """A result as `first_bad` and `first_non_finite` name it in JSON."""
    if result is None:
        return None
    return {"id": result.id, "module": result.module, "step": result.step, "op": result.op}


def place_words(result: Result) -> str:
    """Where a call ran, such as `layers.3.mlp, step 2, backward`."""
    module = "outside any module" if result.module is None else result.module or "the outermost module"
    step = [] if result.step is None else [f"step {result.step}"]
    return ", ".join([module, *step, *["backward"] * ("backward" in result.tags)])


def _non_finite_words(result: Result) -> str:
    """What happened at the call that `first_non_finite` names."""
    assert result.non_finite
    if NAN in result.non_finite.inputs:
        return "NaN is already in its inputs, and no recorded call made it"
    kinds = " and ".join(result.non_finite.outputs).replace(NAN, "NaN").replace("inf", "infinity")
    source = (
        f"inputs with only {' and '.join(result.non_finite.inputs)}" if result.non_finite.inputs else "finite inputs"
    )
    return f"{kinds} out of {source}" + ", as the CPU reference allows" * (result.status == "passed")


def coverage_warning(report: Report) -> str:
    """Says so if the cases are only some of the calls that a captured run made."""
    calls: dict[str, int] = {}
    covered = 0
    for result in report.cases:
        if total := noted_number(result.notes, CALLS_NOTE):
            calls[result.bundle] = total
            covered += result.status != "skipped"
    made = sum(calls.values())
    if covered >= made:
        return ""
    return f"These cases cover {covered:,} of the run's {made:,} calls; {made - covered:,} were left out."

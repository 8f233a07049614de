"""What every report says first about a run: where it went wrong, and how much of it the cases cover."""

from goldenstore.model.result import Report, Result
from goldenstore.model.run_order import CALLS_NOTE, NAN, noted_number


def pointer(result: Result | None) -> dict[str, object] | None:
    """A result as `first_bad` and `first_non_finite` name it in JSON."""
    return result and {"id": result.id, "module": result.module, "step": result.step, "op": result.op}


def place_words(result: Result) -> str:
    """Where a call ran, such as `layers.3.mlp, step 2, backward`."""
    module = "outside any module" if result.module is None else result.module or "the outermost module"
    step = [] if result.step is None else [f"step {result.step}"]
    return ", ".join([module, *step, *["backward"] * ("backward" in result.tags)])


def non_finite_words(result: Result) -> str:
    """What happened at the call that `first_non_finite` names."""
    assert result.non_finite
    if NAN in result.non_finite.inputs:
        return "NaN is already in its inputs, and no recorded call made it"
    kinds = " and ".join(result.non_finite.outputs).replace(NAN, "NaN")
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

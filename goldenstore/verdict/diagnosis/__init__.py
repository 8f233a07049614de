"""Infers the likely cause of a failure from the pattern of an output's errors.

Each pattern is a function that takes an `Evidence` and returns a `Diagnosis`, or None if it does not fit. To add one,
write it and list it in `_PATTERNS`. A diagnosis never changes whether a case passes.
"""

from collections.abc import Callable

import numpy as np
import torch

from goldenstore.execution.memory import is_out_of_memory
from goldenstore.model.expectation import Value
from goldenstore.model.result import Diagnosis, Finding
from goldenstore.verdict import Context
from goldenstore.verdict.diagnosis import arithmetic, contents, movement, places, precision
from goldenstore.verdict.diagnosis.error_map import error_map
from goldenstore.verdict.diagnosis.evidence import Evidence, Inputs, is_comparable

# The first pattern that fits is reported, so a specific one comes before any that it could be mistaken for.
_PATTERNS: tuple[Callable[[Evidence], Diagnosis | None], ...] = (
    contents.gap_read,
    contents.unwritten,
    contents.saturation,
    places.confined,
    contents.non_finite,
    movement.transposed,
    movement.shifted,
    contents.flushed,
    contents.zeros,
    precision.rounding_bias,
    places.border,
    arithmetic.factor_or_offset,
    arithmetic.short_sum,
    arithmetic.input_term,
    precision.approximation,
    precision.cancellation,
    arithmetic.row_factor,
    precision.accumulator,
    precision.short_mantissa,
)

_INDEX = Diagnosis("index", "no way of breaking ties gives these indices")
_APART = Diagnosis("tie", "the values and the indices could each be right, but do not belong together")
_RANDOM = Diagnosis("random", "the rate, range or independence of the random draws is wrong")
_BY_PROBLEM = {
    **dict.fromkeys(("index-range", "index-repeated", "index-not-tied", "index-outside"), _INDEX),
    "no-alternative": Diagnosis("tie", "the rows with a tie are wrong, and the others are right"),
    **dict.fromkeys(("other-alternative", "unpaired"), _APART),
    **dict.fromkeys(("distribution", "impossible-draw"), _RANDOM),
}


def examine(finding: Finding, actual: torch.Tensor, value: Value, context: Context, inputs: Inputs) -> None:
    """Adds to a failed finding the region of its errors, a heat map of them and, if a pattern fits, a diagnosis."""
    finding.diagnosis = _BY_PROBLEM.get(finding.problem or "")
    if finding.diagnosis or not is_comparable(actual, value):
        return
    try:
        _look_for_patterns(finding, actual, value, context, inputs)
    except (MemoryError, RuntimeError) as error:
        # Running out of memory would skip the case, which has already failed. It only goes without a diagnosis.
        if not is_out_of_memory(error):
            raise


def _look_for_patterns(finding: Finding, actual: torch.Tensor, value: Value, context: Context, inputs: Inputs) -> None:
    with np.errstate(all="ignore"):
        evidence = Evidence(finding, actual, value, context, inputs)
        finding.error_map = error_map(evidence)
        # If the counts differ, the standard used another measure of error, and this region would mislead.
        if evidence.count == finding.mismatches > 1 and (where := places.region(evidence)):
            finding.figures["where"] = where
        if evidence.count or finding.problem in ("bias", "rms", "rounding", "row", "residual"):
            finding.diagnosis = next(filter(None, (pattern(evidence) for pattern in _PATTERNS)), None)

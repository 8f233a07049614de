"""Turns a finding into the sentence that reports show. Importing this module does not import torch."""

from goldenstore.model.result import Element, Finding, Number

_PHRASES = {
    "layout": "layout is {actual}, expected {expected}",
    "shape": "shape is {actual}, expected {expected}",
    "dtype": "dtype is {actual}, expected {expected}",
    "leaves": "returned {actual} values, expected {expected}",
    "mismatch": "{mismatches:,} of {elements:,} elements are out of tolerance",
    "non-finite": "{mismatches:,} of {elements:,} elements are wrong, with NaN or infinity out of place",
    "rms": "the errors are larger than rounding explains: on average (RMS) {rms:.0%} of the permitted error, "
    "where the limit is {limit:.0%}",
    "bias": "the errors lean one way: their mean is {bias:+.0%} of the permitted error, where the limit is {limit:.0%}",
    "row": "the errors in one row are {times:.2g} times what honest rounding explains",
    "residual": "once each row's common factor is taken out, the errors are {times:.2g} times what honest rounding "
    "explains",
    "rounding": "results are rounded {direction}, not to nearest",
    "index-range": "{mismatches:,} of {elements:,} indices are out of range",
    "index-repeated": "{mismatches:,} of {elements:,} indices are chosen more than once",
    "index-not-tied": "{mismatches:,} of {elements:,} indices point at neither the expected value nor one tied with it",
    "index-outside": "{mismatches:,} of {elements:,} indices point outside their windows",
    "no-alternative": "{mismatches:,} of {elements:,} elements are wrong however the ties are broken",
    "other-alternative": "{mismatches:,} of {elements:,} elements come from breaking a tie otherwise than the other "
    "outputs show",
    "unpaired": "{mismatches:,} of {elements:,} values are not those that {indices} points at",
    "impossible-draw": "{mismatches:,} of {elements:,} random elements have a value that cannot be drawn",
    "distribution": "the random elements do not fit their distribution, going by {test} (chance under 1e-{digits})",
    "input-changed": "the operator changed an input that it should only read",
    "input-reshaped": "the operator changed the shape of this input",
    "missing": "the operator returned no tensor here",
    "stray-write": "the operator wrote outside its output",
    "not-same-tensor": "the result is a copy, not the out= or in-place tensor itself",
    "not-same-bits": "two forms of the call should agree bit for bit, and do not",
    "unstable": "repeat runs on the same inputs disagree",
    # The problems below are reported only by the standards in `standards/`.
    "counted": "{mismatches:,} of {elements:,} elements miss the absolute tolerance of {tolerance:g} and "
    "{relative_misses:,} the relative one, where {allowed:,} may",
    "nan-places": "{mismatches:,} of {elements:,} elements are NaN on one side only",
    "lone-nan": "assertRtolEqual raises on a 0-dimensional NaN",
    "no-rule": "this standard's tool cannot compare {dtype} outputs, and fails them",
    "share": "{percentage:g}% of the elements are within tolerance, where {required:g}% must be",
    "figure": "{metric} is {measured:.4g}, where the limit is {limit:.4g}",
    "msprobe-error": "msprobe error: {mismatches:,} of {elements:,} elements have a relative error of {bound:g} "
    "or more",
    "msprobe-warning": "msprobe warning: {mismatches:,} of {elements:,} elements have a relative error of {bound:g} "
    "or more",
    "cosine": "msprobe error: the cosine similarity is {cosine:.4g}, and must exceed 0.99",
    "one-side-zero": "msprobe error: only the {side} output is all zeros",
    "zeros-share": "msprobe error: the share of zeros is off by {gap:.3g}, and must be within 0.1",
}
"""The sentence for each kind of problem, as a format string that is filled from the finding's figures."""


def describe(finding: Finding) -> str:
    """One line that names the output and says what is wrong with it."""
    mode = f" (with the budget for {finding.figures['mode']} operands)" if "mode" in finding.figures else ""
    if finding.problem is None:
        used = f", using {finding.used:.0%} of its budget" if finding.used else ""
        return f"{finding.name}: passed{used}{mode}"
    phrase = _PHRASES.get(finding.problem, "")
    try:
        text = phrase.format_map({"mismatches": finding.mismatches, "elements": finding.elements} | finding.figures)
    # A plug-in's standard may use the same problem name with other figures.
    except (KeyError, ValueError):
        text = ""
    if not text:
        text = ", ".join([finding.problem, *(f"{name} {_short(x)}" for name, x in finding.figures.items())])
    if finding.mismatches and "{mismatches" not in phrase:
        text += f" ({finding.mismatches:,} of {finding.elements:,} elements)"
    if "where" in finding.figures:
        text += f", all in {finding.figures['where']}"
    worst = f"; worst {_element(finding.worst)}" if finding.worst else ""
    return f"{finding.name}: {text}{mode}{worst}"


def _element(element: Element) -> str:
    # As few digits as tell the two values apart.
    digits = next((n for n in range(6, 18) if _short(element.actual, n) != _short(element.expected, n)), 6)
    return (
        f"at {list(element.index)}: actual {_short(element.actual, digits)}, "
        f"expected {_short(element.expected, digits)}, permitted error {_short(element.permitted, 3)}"
    )


def _short(number: Number, digits: int = 6) -> str:
    return f"{number:.{digits}g}" if isinstance(number, float) else str(number)

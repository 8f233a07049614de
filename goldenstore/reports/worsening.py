"""Decides, for `golden diff`, whether a case that already failed now fails in another way or much worse."""

import re

from goldenstore.model.result import ROUNDING_PROBLEMS, Finding, Result

_ERROR_RATIO = 2.0
_COUNT_RATIO = 2
_COUNT_STEP = 10
_SHARE_STEP = 0.25

# Paths, addresses, times and process numbers differ from run to run, so they are ignored when reasons are compared. An
# error code, such as CANN's, identifies the fault and is kept.
_INCIDENTAL = re.compile(r"(?P<code>code(?: is)?[ :=]*\d+|\bE[A-Z\d]\d{4}\b)|(?<!\S)\S*/\S*|0x[\da-fA-F]+|\d+")


def how_it_worsened(old: Result, new: Result) -> str:
    """Compares two bad or waived results of one case. Empty if the new failure is much the same, or milder."""
    (old_status, old_reason), (new_status, new_reason) = old.failure(), new.failure()
    before, after = _problems(old), _problems(new)
    if old_status != new_status:
        return f"{old_status} -> {new_status}: {new_reason}"
    if after.keys() - before.keys() or (not after and _wording(old_reason) != _wording(new_reason)):
        return f"fails in another way: {new_reason}"
    return next(filter(None, (_growth(before[key], finding) for key, finding in after.items())), "")


def _problems(result: Result) -> dict[tuple[str, str], Finding]:
    """The failed findings, keyed by output and kind of problem.

    All rounding problems count as one kind, because a small drift can move a failure from one of them to another.
    """
    return {
        (finding.name, "values" if finding.problem in ROUNDING_PROBLEMS else finding.problem): finding
        for finding in result.outputs
        if finding.problem
    }


def _wording(reason: str) -> str:
    return _INCIDENTAL.sub(lambda found: found["code"] or "", reason)


def _growth(old: Finding, new: Finding) -> str:
    was, now = old.budget_multiple(), new.budget_multiple()
    if was is not None and now is not None:
        if now > _ERROR_RATIO * max(was, 1):
            return f"{new.name}: the error grew from {was:.3g} to {now:.3g} times the budget"
    elif old.worst and new.worst and new.worst.error() > _ERROR_RATIO * old.worst.error():
        return f"{new.name}: the largest error grew from {old.worst.error():.3g} to {new.worst.error():.3g}"
    more = new.mismatches - old.mismatches
    if more > _SHARE_STEP * new.elements or (more >= _COUNT_STEP and new.mismatches > _COUNT_RATIO * old.mismatches):
        return f"{new.name}: {old.mismatches:,} -> {new.mismatches:,} of {new.elements:,} elements are wrong"
    return ""

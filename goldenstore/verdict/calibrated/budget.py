"""Judges a floating-point output against its error budget.

The budget has three parts: a tolerance for each element (its permitted error), a limit on the root mean square of the
errors, and a limit on their mean. The last two catch a kernel that is slightly wrong everywhere. An output of many
operators also has limits for each row.
"""

import math

import torch
from msgspec.structs import replace

from goldenstore.errors import RuleMisfit
from goldenstore.execution.tensors import load, to_blob, torch_dtype
from goldenstore.model.case import Blob, hash_of
from goldenstore.model.expectation import Budget, Nearest, Value
from goldenstore.model.result import Finding, Number
from goldenstore.verdict import Context
from goldenstore.verdict.calibrated.error_ratios import Shares
from goldenstore.verdict.calibrated.rounding import FEWEST_ELEMENTS, directed_rounding
from goldenstore.verdict.calibrated.rows import row_errors
from goldenstore.verdict.elements import element_at, real_elements

# The cap on a reported error ratio, since JSON cannot hold infinity.
_LARGEST_SHARE = 1e30
_HEAD = 1 << 16


def budget_in_force(rule: Budget, context: Context) -> Budget:
    """The budget for the device's matrix precision mode, such as HF32, if one was recorded, and otherwise `rule`."""
    return rule.modes.get(context.mode, rule) if context.mode else rule


def judge_nearest(value: Value, rule: Budget, context: Context) -> Nearest | None:
    """Judges the correctly rounded reference at recording time, and returns its hashes if it passes.

    Many kernels give exactly that output. Replay then recognises it by its hash, and need not read the reference.
    """
    nearest = load(value.expected, context.blobs).to(torch_dtype(value.dtype))
    finding, bits = judge_budget(nearest, value, replace(rule, nearest=None), context), to_blob(nearest)
    return None if finding.problem else Nearest(hash_of(bits[:_HEAD]).hex(), hash_of(bits).hex(), finding.used or 0.0)


def _is_nearest(bits: Blob, nearest: Nearest) -> bool:
    """Whether the output is the correctly rounded reference. Hashing the head first rejects most others early."""
    return (len(bits) <= _HEAD or hash_of(bits[:_HEAD]).hex() == nearest.head) and hash_of(bits).hex() == nearest.digest


def judge_budget(actual: torch.Tensor, value: Value, recorded: Budget, context: Context) -> Finding:
    """Judges an output whose shape and dtype are already known to be right."""
    rule = budget_in_force(recorded, context)
    elements, bits = actual.numel(), to_blob(actual)
    if rule.nearest and _is_nearest(bits, rule.nearest):
        return Finding(value.name, elements=elements, used=rule.nearest.used / context.widen)
    if not (rule.rms > 0 and rule.bias > 0):
        raise RuleMisfit("its limits are not positive")
    shares = Shares(bits, value, rule, context)
    tally = shares.tally()
    count = max(rule.count, 1)
    rms = math.sqrt(tally.squares / count) / context.widen
    bias = max(tally.offset, tally.gain, key=abs) / count / context.widen
    used = min(tally.worst / context.widen, _LARGEST_SHARE)
    if not tally.mismatches:
        used = max(used, rms / rule.rms, abs(bias) / rule.bias)
    figures: dict[str, Number] = {} if rule is recorded else {"mode": context.mode or ""}
    problem = None
    if tally.mismatches:
        problem = "non-finite" if tally.non_finite else "mismatch"
    elif abs(bias) > rule.bias:
        problem, figures = "bias", figures | {"bias": bias, "limit": rule.bias}
    elif rms > rule.rms:
        problem, figures = "rms", figures | {"rms": rms, "limit": rule.rms}
    elif count >= FEWEST_ELEMENTS and abs(bias) > rms / 2 and context.widen <= 1:
        # Truncation leaves a mean error of over 0.8 times the root mean square. The costly test for it is therefore run
        # only when the mean is that large.
        direction = directed_rounding(real_elements(actual), real_elements(load(value.expected, context.blobs)), rule)
        if direction is not None:
            problem, figures = "rounding", figures | {"direction": direction}
    place = tally.worst_place
    if problem is None and rule.rows is not None and tally.row_sums is not None:
        rows = row_errors(tally.row_sums, shares.terms.row_length, count, rule.rows, context)
        used = max(used, rows.worst_row, rows.residual)
        if used > 1:
            place = shares.furthest_in_row(rows.row)
            problem, figures = "residual" if rows.residual > 1 else "row", figures | {"times": used}
    if problem is None:
        return Finding(value.name, elements=elements, used=used, figures=figures)
    share, expected = None if problem == "rounding" else used, load(value.expected, context.blobs)
    worst = element_at(place // (2 if actual.is_complex() else 1), actual, expected, shares.permitted_at(place))
    return Finding(value.name, problem, min(tally.mismatches, elements), elements, worst, share, figures)

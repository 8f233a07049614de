"""Judges outputs that have no tolerance: each element must equal the reference, or lie in a recorded interval.

An interval is for a discrete result, such as a quantised value, whose exact value lies on a rounding boundary.
"""

from collections.abc import Callable

import numpy as np
import torch

from goldenstore.execution.tensors import holds, load, to_blob
from goldenstore.model.expectation import Exact, Interval, Value
from goldenstore.model.result import Finding
from goldenstore.verdict import Context
from goldenstore.verdict.elements import (
    BLOCK,
    Array,
    comparable,
    element_at,
    load_shaped,
    saturated,
    unspecified_mask,
)


def judge_exact(actual: torch.Tensor, value: Value, rule: Exact, context: Context) -> Finding:
    """Requires each element to equal the reference. Any NaN equals any other."""
    if value.expected.dtype == value.dtype and holds(context.blobs, value.expected.data, to_blob(actual)):
        return Finding(value.name, elements=actual.numel(), used=0.0)

    def is_right(block: Array, expected: Array, _: slice) -> Array:
        equal = block == expected
        return equal & (np.signbit(block.real) == np.signbit(expected.real)) if rule.signed_zeros else equal

    return _judge_elements(actual, value, context, is_right, lambda _: 0)


def judge_interval(actual: torch.Tensor, value: Value, rule: Interval, context: Context) -> Finding:
    """Requires each element to lie between its two recorded bounds, which are included."""
    low, high = (load_shaped(bound, value.expected.shape, context).reshape(-1) for bound in (rule.low, rule.high))

    def is_right(block: Array, _: Array, part: slice) -> Array:
        return (comparable(low[part]) <= block) & (block <= comparable(high[part]))

    def width(place: int) -> float:
        return float(high[place].double() - low[place].double())

    return _judge_elements(actual, value, context, is_right, width)


def _judge_elements(
    actual: torch.Tensor,
    value: Value,
    context: Context,
    is_right: Callable[[Array, Array, slice], Array],
    permitted_at: Callable[[int], float],
) -> Finding:
    """Applies `is_right(actual, expected, part)` block by block, and reports the wrong element furthest off."""
    whole = load(value.expected, context.blobs)
    # torch has no arithmetic for packed float4, so its bytes are compared.
    if actual.dtype == getattr(torch, "float4_e2m1fn_x2", None):
        actual, whole = actual.view(torch.uint8), whole.view(torch.uint8)
    actuals, expecteds = actual.reshape(-1), whole.reshape(-1)
    skipped = unspecified_mask(value, context)
    mismatches, worst, worst_place, non_finite = 0, -1.0, 0, False
    with np.errstate(all="ignore"):
        for start in range(0, len(actuals), BLOCK):
            part = slice(start, start + BLOCK)
            block, expected = comparable(actuals[part]), comparable(expecteds[part])
            right = is_right(block, expected, part) | ((block != block) & (expected != expected))
            if context.saturates and actual.is_floating_point():
                right |= saturated(block, expected, torch.finfo(actual.dtype).max)
            places = np.flatnonzero(~right if skipped is None else ~(right | skipped[part]))
            if len(places) == 0:
                continue
            mismatches += len(places)
            errors = np.abs(block[places].astype(np.complex128) - expected[places])
            non_finite |= not np.isfinite(errors).all()
            errors[np.isnan(errors)] = np.inf
            if errors.max() > worst:
                worst, worst_place = float(errors.max()), start + int(places[errors.argmax()])
    if not mismatches:
        return Finding(value.name, elements=len(actuals), used=0.0)
    element = element_at(worst_place, actual, whole, permitted_at(worst_place))
    return Finding(value.name, "non-finite" if non_finite else "mismatch", mismatches, len(actuals), element)

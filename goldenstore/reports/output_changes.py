"""Compares the outputs that two devices gave for one case, with each other and with the CPU reference."""

import math
from collections.abc import Iterator
from typing import Literal

import msgspec
import torch

from goldenstore.execution.tensors import dtype_name, load, same_bits
from goldenstore.model.case import Recording
from goldenstore.model.dtypes import is_packed
from goldenstore.model.expectation import Budget, Exact, Value
from goldenstore.verdict import is_deterministic
from goldenstore.verdict.floats import agree, widen

_BLOCK = 1 << 20
"""How many elements are widened to float64 at a time."""


class OutputChange(msgspec.Struct):
    """How one output differs between two bundles. The figures are None where they are infinite or have no meaning."""

    name: str
    text: str
    differing: int | None = None
    elements: int | None = None
    largest: float | None = None
    """The largest absolute difference between the two."""
    old_error: float | None = None
    """The RMS distance from the reference, relative to the reference's own RMS unless that is zero."""
    new_error: float | None = None
    nearer: Literal["old", "new", "neither"] | None = None


def output_changes(old: Recording, new: Recording) -> Iterator[OutputChange]:
    """Yields each kept output that differs between two copies of one case. Random outputs are passed over."""
    earlier = {value.name: value for program in old.case.programs for value in program.values()}
    for value in (value for program in new.case.programs for value in program.values()):
        before = earlier.get(value.name)
        if before is None or not is_deterministic(value) or not (before.actual or value.actual):
            continue
        if not (before.actual and value.actual):
            yield OutputChange(value.name, f"only the {'new' if value.actual else 'old'} bundle has it")
            continue
        was, now = load(before.actual, old.blobs), load(value.actual, new.blobs)
        if (was.dtype, was.shape) != (now.dtype, now.shape):
            yield OutputChange(value.name, " -> ".join(f"{dtype_name(x.dtype)}{list(x.shape)}" for x in (was, now)))
        elif is_packed(dtype_name(now.dtype)) or tuple(now.shape) != value.expected.shape:
            yield from [] if same_bits(was, now) else [OutputChange(value.name, "its bits differ")]
        elif not same_bits(was, now):
            yield _measured(value, was, now, new)


def _measured(value: Value, old: torch.Tensor, new: torch.Tensor, recording: Recording) -> OutputChange:
    truth, rule = load(value.expected, recording.blobs), value.rule
    free = torch.zeros((), dtype=torch.bool) if rule.unspecified is None else load(rule.unspecified, recording.blobs)
    differing, largest, old_squares, new_squares, true_squares = 0, 0.0, 0.0, 0.0, 0.0
    blocks = (x.reshape(-1).split(_BLOCK) for x in (old, new, truth, free.bool().expand(truth.shape)))
    for was, now, true, is_free in zip(*blocks, strict=True):
        apart = _distance(was, now)
        differing, largest = differing + int(apart.count_nonzero()), max(largest, float(apart.max()))
        old_squares += float(_distance(was, true)[~is_free].square().sum())
        new_squares += float(_distance(now, true)[~is_free].square().sum())
        true_squares += float(widen(true).abs().nan_to_num(0, 0, 0)[~is_free].square().sum())
    text = f"{differing:,} of {new.numel():,} elements differ, by up to {largest:.3g}"
    if not differing:
        text = "only the signs of zeros or the bits of NaNs differ"
    change = OutputChange(value.name, text, differing, new.numel(), _finite(largest))
    # Under any other rule, the stored reference is only one of several right answers.
    if differing and isinstance(rule, Budget | Exact) and rule.any_order is None:
        before, after = (math.sqrt(squares / (true_squares or new.numel())) for squares in (old_squares, new_squares))
        change.old_error, change.new_error = _finite(before), _finite(after)
        change.nearer = "old" if before < after else "new" if after < before else "neither"
        change.text += f"; error {before:.3g} -> {after:.3g}, so {change.nearer} is nearer the truth"
    return change


def _distance(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """How far apart each pair of elements is. That is infinite where only one of them is NaN."""
    one, other = widen(first), widen(second)
    distance = (one - other).abs().nan_to_num(math.inf, math.inf).masked_fill(agree(one, other), 0)
    if first.dtype == second.dtype == torch.int64:  # Large integers that differ may be equal in float64.
        return torch.maximum(distance, (first != second).double())
    return distance


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None

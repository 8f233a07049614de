"""Stores, for the few elements that it changes, what an output is on a chip that flushes subnormal numbers."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from goldenstore.execution.tensors import store
from goldenstore.model.expectation import Budget, Exact, Flushed, Interval, Rule
from goldenstore.recorders.calibration.analyses import Analysed, Subject
from goldenstore.recorders.calibration.operators.flushing import Flushing
from goldenstore.recorders.calibration.passes import in_blocks
from goldenstore.recorders.calibration.precision import Observations, Precision
from goldenstore.recorders.calibration.rules.envelope import Envelope
from goldenstore.verdict.floats import agree, tolerances

_NEGLIGIBLE = 1 / 8
"""A change of less than this share of an element's tolerance is not stored. It is about one rounding."""


def add_flushed_values(
    subject: Subject,
    analysed: Sequence[Analysed],
    rules: Sequence[Rule],
    precision: Precision,
    analyse: Callable[[Subject, Precision], list[Analysed]],
) -> None:
    """Simulates such a chip if the analysis saw a subnormal number that it would flush, and fills in the rules."""
    stored = len(subject.blobs)
    runs = [
        analyse(subject, precision._replace(seen=Observations(), simulation=Flushing(division)))
        for division in sorted(precision.seen.flushed_divisions)
    ]
    del subject.blobs[stored:]
    for true, rule, *ways in zip(analysed, rules, *runs, strict=True):
        if not isinstance(rule, Budget | Exact | Interval) or true.any_order is not None:
            continue
        changes = [(way.envelope.expected, _changed(true.envelope, way.envelope)) for way in ways]
        if not (changes := [(values, changed) for values, changed in changes if changed.numpy().any()]):
            continue
        mask = functools.reduce(torch.logical_or, (changed for _, changed in changes))
        places = torch.from_numpy(np.flatnonzero(mask.numpy()))
        dtype = true.envelope.expected.dtype if isinstance(rule, Budget) else torch.float64
        rows = torch.stack([values.to(dtype).take(places) for values, _ in changes])
        rule.flushed = Flushed(store(mask, subject.blobs), store(rows, subject.blobs))


def _changed(true: Envelope, flushed: Envelope) -> Tensor:
    """The elements that flushing moves by enough to matter."""
    if true.expected.is_complex() or true.expected.shape != flushed.expected.shape:
        return torch.tensor(False)
    permitted = [] if true.permitted is None else [true.permitted]
    changed = in_blocks(_differ, true.expected, flushed.expected, *permitted)
    for unspecified in (true.unspecified, flushed.unspecified):
        changed = changed if unspecified is None else changed & ~unspecified
    return changed


def _differ(true: Tensor, flushed: Tensor, permitted: Tensor | None = None) -> Tensor:
    before, after = true.double().numpy(force=True), flushed.double().numpy(force=True)
    room = 0.0 if permitted is None else tolerances(permitted).mul_(_NEGLIGIBLE).numpy()
    return torch.as_tensor(~(agree(before, after) | (abs(before - after) <= room)))

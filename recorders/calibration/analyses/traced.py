"""The usual analysis, which follows the whole computation operator by operator."""

import torch

from goldenstore.execution.tensors import store
from goldenstore.recorders.calibration.analyses import Analysed, Subject
from goldenstore.recorders.calibration.estimate import Estimate
from goldenstore.recorders.calibration.precision import Precision
from goldenstore.recorders.calibration.rules.envelope import Envelope, enclose
from goldenstore.recorders.calibration.rules.random_rules import Chance
from goldenstore.recorders.calibration.rules.ties import (
    allow_for_turns,
    free_axis,
    other_turns,
    selection_rule,
    tied_keys,
)
from goldenstore.recorders.calibration.tracing.shadows import Untraceable
from goldenstore.recorders.calibration.tracing.tracer import Trace, trace


def analyse_traced(subject: Subject, precision: Precision) -> list[Analysed]:
    """Traces once, and again for each other way of breaking the ties that the first trace met."""
    computation = subject.computation

    def again(turn: int = 0, fixed: float | None = None) -> Trace:
        number = None if fixed is None else torch.tensor(fixed, dtype=torch.float64)
        return trace(computation, computation.inputs(), precision, turn, number)

    first = again()
    others = other_turns(first, again)
    chance = Chance(computation, subject.plain, [first, *others], lambda number: again(fixed=number))
    results = []
    for place in subject.places:
        own, estimate = subject.plain[place], first.estimates[place]
        if first.random[place] and own.numel() and (found := chance.expectation(place, subject.blobs)):
            results.append(Analysed(Envelope(found[0]), found[1]))
            continue
        if estimate.shape != own.shape:
            raise Untraceable("a shape that depends on rounding")
        allow_for_turns(estimate, [other.estimates[place] for other in others], first.choices, own.dtype)
        results.append(_enclosed(subject, estimate, first, own.dtype))
    return results


def _enclosed(subject: Subject, estimate: Estimate, first: Trace, dtype: torch.dtype) -> Analysed:
    if (axis := free_axis(estimate, first.choices)) is not None:
        order = estimate.value.argsort(axis)
        return Analysed(enclose(estimate.moved(lambda x: x.gather(axis, order)), dtype), any_order=axis)
    envelope = enclose(estimate, dtype)
    if (tied := tied_keys(estimate, first.choices)) is None:
        return Analysed(envelope)
    rule = selection_rule(*tied, subject.blobs)
    if estimate.variance is not None:
        rule.unspecified = store((estimate.variance != 0).expand(estimate.shape), subject.blobs)
    return Analysed(envelope, rule)

"""The usual analysis, which follows the whole computation operator by operator."""

from dataclasses import replace

import torch

from goldenstore.recorders.calibration.analyses import Analysed, Subject
from goldenstore.recorders.calibration.analyses.alternatives import alternatives, beyond_selection, decided, loosened
from goldenstore.recorders.calibration.analyses.tie_search import TieSearch
from goldenstore.recorders.calibration.precision import Precision
from goldenstore.recorders.calibration.rules.envelope import Envelope, enclose
from goldenstore.recorders.calibration.rules.random_rules import Chance
from goldenstore.recorders.calibration.rules.ties import pairing, selection_rule, tied_keys
from goldenstore.recorders.calibration.tie_breaking import TieBreaker
from goldenstore.recorders.calibration.tracing.shadows import Untraceable
from goldenstore.recorders.calibration.tracing.tracer import Trace, trace


def analyse_traced(subject: Subject, precision: Precision) -> list[Analysed]:
    """Traces once, and again for the other ways of breaking any ties that the first trace met."""
    computation = subject.computation

    def again(breaker: TieBreaker | None = None, fixed: float | None = None) -> Trace:
        number = None if fixed is None else torch.tensor(fixed, dtype=torch.float64)
        return trace(computation, computation.inputs(), precision, breaker, number)

    first = again()
    search = TieSearch(first, again, sum(x.numel() for x in (*subject.inputs, *subject.plain)))
    traces = [first, *search.counted, *search.shuffled()]
    chance = Chance(computation, subject.plain, traces, lambda number: again(fixed=number))
    results = []
    for place in subject.places:
        own = subject.plain[place]
        if first.random[place] and own.numel() and (found := chance.expectation(place, subject.blobs)):
            results.append(Analysed(Envelope(found[0]), found[1]))
        elif first.estimates[place].shape != own.shape:
            raise Untraceable("a shape that depends on rounding")
        else:
            results.append(_not_random(subject, search, place))
    return results


def _not_random(subject: Subject, search: TieSearch, place: int) -> Analysed:
    """The envelope of an output, with what its ties allow."""
    first, blobs, dtypes = search.first, subject.blobs, [x.dtype for x in subject.plain]
    estimate = first.estimates[place]
    holds_indices = tied_keys(estimate, first.choices) is not None
    found = beyond_selection(search, place, decided(search, place)) if search.counted else None
    # A `Selection` rule takes unsorted indices in any order by itself, but their alternatives are listed sorted.
    is_sorted = place in search.free and (not holds_indices or (found is not None and bool(found.changed.any())))
    if is_sorted:
        estimate = replace(search.answer(first, place), origin=estimate.origin if holds_indices else None)
    if found is not None:
        estimate = replace(estimate, variance=loosened(search, place, estimate, found.changed))
    envelope = enclose(estimate, dtypes[place], values_only=estimate.precision.simulation is not None)
    envelope.alternatives = None if found is None else alternatives(search, place, found, dtypes, blobs)
    envelope.pairing = pairing(place, first, search.free, blobs) if is_sorted and not holds_indices else None
    if (rule := selection_rule(estimate, first.choices, blobs)) is not None:
        rule.alternatives = envelope.alternatives
    return Analysed(envelope, rule, search.free[place].axis if is_sorted else None)

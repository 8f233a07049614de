"""From a computation to the expectation of each of its outputs."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from goldenstore.execution.tensors import dtype_name, store, to_blob
from goldenstore.model.arguments import Output
from goldenstore.model.case import Blob
from goldenstore.model.expectation import Budget, Facts, Rule, Selection, Stored, Value
from goldenstore.recorders.calibration.computation import Computation
from goldenstore.recorders.calibration.estimate import Estimate
from goldenstore.recorders.calibration.operators.perturbation import probe
from goldenstore.recorders.calibration.precision import (
    FLOAT32,
    Observations,
    Precision,
    is_continuous,
    is_inexact,
    roundoff,
    working_roundoff,
)
from goldenstore.recorders.calibration.refusal import Refused, may_refuse
from goldenstore.recorders.calibration.rules.envelope import Envelope, enclose, narrowest, rule_for
from goldenstore.recorders.calibration.rules.random_rules import Chance
from goldenstore.recorders.calibration.rules.slicing import sliced
from goldenstore.recorders.calibration.rules.tags import INACCURATE_TAG, UNSPECIFIED_TAG, tags_for
from goldenstore.recorders.calibration.rules.ties import (
    allow_for_turns,
    free_axis,
    other_turns,
    selection_rule,
    tied_keys,
)
from goldenstore.recorders.calibration.tracing.shadows import Untraceable
from goldenstore.recorders.calibration.tracing.tracer import Trace, trace
from goldenstore.verdict import Context
from goldenstore.verdict.standards.baseline import baseline_figures

_LOG = logging.getLogger(__name__)


class Calibrated(NamedTuple):
    expected: Stored
    rule: Rule
    tags: tuple[str, ...]
    facts: Facts


@dataclass
class _Analysed:
    envelope: Envelope
    rule: Rule | None = None
    """Set for an output that is not judged by its distance from the expected one."""
    any_order: int | None = None


def calibrate(computation: Computation, plain: list[Tensor], blobs: list[Blob]) -> list[Calibrated]:
    """`plain` is what one ordinary run gave. The tensors that the rules need are appended to `blobs`."""
    inputs, plain = computation.inputs(), [x.detach().clone() if x._is_zerotensor() else x.detach() for x in plain]
    groups: dict[tuple[float, bool], list[int]] = {}
    for place, own in enumerate(plain):
        unit = working_roundoff(own.dtype, [x.dtype for x in inputs])
        groups.setdefault((unit, is_inexact(own.dtype)), []).append(place)
    results: dict[int, Calibrated] = {}
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for (unit, floating), places in groups.items():
            precision = Precision(Observations(), unit, counts_to=0.0 if floating else 1.0)
            analysis = _Analysis(computation, inputs, plain, places, blobs)
            analysed, seen = analysis.run(precision), precision.seen
            rules = [
                x.rule or rule_for(x.envelope, plain[place].dtype, seen, blobs)
                for place, x in zip(places, analysed, strict=True)
            ]
            if seen.matrix_unit and unit == FLOAT32 and any(x.dtype == torch.float32 for x in inputs):
                analysis.add_modes(rules, precision)
            for place, found, rule in zip(places, analysed, rules, strict=True):
                rule.any_order = found.any_order
                results[place] = _calibrated(plain[place], found.envelope, rule, seen, inputs, blobs)
    ordered = [results[place] for place in range(len(plain))]
    if all(UNSPECIFIED_TAG in x.tags or 0 in x.expected.shape for x in ordered):
        return ordered
    # Many operators return a placeholder beside what they compute.
    return [x._replace(tags=tuple(tag for tag in x.tags if tag != UNSPECIFIED_TAG)) for x in ordered]


def _calibrated(
    own: Tensor, envelope: Envelope, rule: Rule, seen: Observations, inputs: list[Tensor], blobs: list[Blob]
) -> Calibrated:
    expected = store(narrowest(envelope.expected, own.dtype), blobs)
    kind: Literal["move", "cast", "integer", "quantise", "float"]
    if not seen.computed:
        kind = "cast" if seen.cast else "move"
    elif is_continuous(own.dtype):
        kind = "float"
    else:
        kind = (
            "quantise"
            if own.dtype != torch.bool and own.element_size() == 1 and envelope.low is not None
            else "integer"
        )
    baseline = baseline_figures(own, envelope.expected) if isinstance(rule, Budget) else {}
    value = Value("", Output(0), dtype_name(own.dtype), expected, rule)
    tags = tags_for(value, envelope, own, inputs, Context(blobs))
    if isinstance(rule, Selection) and rule.slack is None and rule.unspecified is None and INACCURATE_TAG not in tags:
        # Any way of breaking exact ties will do here, and the named standards' tools expect the CPU's.
        blobs[expected.data] = to_blob(own)
    return Calibrated(expected, rule, tuple(tags), Facts(kind, seen.reduction, baseline))


@dataclass
class _Analysis:
    """Of the outputs that have one precision."""

    computation: Computation
    inputs: list[Tensor]
    plain: list[Tensor]
    places: list[int]
    blobs: list[Blob]

    def run(self, precision: Precision) -> list[_Analysed]:
        try:
            return self._sliced(precision) or self._traced(precision)
        except (Untraceable, Refused):
            _LOG.debug("%s is analysed from outside", self.computation.ops, exc_info=True)
        return self._probed(precision)

    def add_modes(self, rules: Sequence[Rule], precision: Precision) -> None:
        """The budgets for a matrix unit that rounds its operands. One serves both modes unless range matters."""
        if not any(isinstance(rule, Budget) for rule in rules):
            return
        for modes in [("hf32",), ("float16",)] if precision.seen.strains_float16 else [("hf32", "float16")]:
            seen = replace(precision.seen, leans=True)
            analysed = self.run(precision._replace(seen=seen, mode=modes[-1]))
            for place, rule, found in zip(self.places, rules, analysed, strict=True):
                if not isinstance(rule, Budget):
                    continue
                if isinstance(wider := rule_for(found.envelope, self.plain[place].dtype, seen, self.blobs), Budget):
                    rule.modes = rule.modes | dict.fromkeys(modes, wider)

    def _sliced(self, precision: Precision) -> list[_Analysed] | None:
        def analyse(inputs: list[Tensor]) -> list[Envelope] | None:
            part = trace(self.computation, inputs, precision)
            if part.choices.made or part.dice.rolls or not precision.seen.computed:
                return None
            return [enclose(part.estimates[place], self.plain[place].dtype, in_full=True) for place in self.places]

        envelopes = sliced(self.computation, self.inputs, self.plain, self.places, analyse)
        return None if envelopes is None else [_Analysed(envelope) for envelope in envelopes]

    def _traced(self, precision: Precision) -> list[_Analysed]:
        def again(turn: int = 0, fixed: float | None = None) -> Trace:
            number = None if fixed is None else torch.tensor(fixed, dtype=torch.float64)
            return trace(self.computation, self.computation.inputs(), precision, turn, number)

        first = again()
        others = other_turns(first, again)
        chance = Chance(self.computation, self.plain, [first, *others], lambda number: again(fixed=number))
        results = []
        for place in self.places:
            own, estimate = self.plain[place], first.estimates[place]
            if first.random[place] and own.numel() and (found := chance.expectation(place, self.blobs)):
                results.append(_Analysed(Envelope(found[0]), found[1]))
                continue
            if estimate.shape != own.shape:
                raise Untraceable("a shape that depends on rounding")
            allow_for_turns(estimate, [other.estimates[place] for other in others], first.choices, own.dtype)
            results.append(self._enclosed(estimate, first, own.dtype))
        return results

    def _enclosed(self, estimate: Estimate, first: Trace, dtype: torch.dtype) -> _Analysed:
        if (axis := free_axis(estimate, first.choices)) is not None:
            order = estimate.value.argsort(axis)
            return _Analysed(enclose(estimate.moved(lambda x: x.gather(axis, order)), dtype), any_order=axis)
        envelope = enclose(estimate, dtype)
        if (tied := tied_keys(estimate, first.choices)) is None:
            return _Analysed(envelope)
        rule = selection_rule(*tied, self.blobs)
        if estimate.variance is not None:
            rule.unspecified = store((estimate.variance != 0).expand(estimate.shape), self.blobs)
        return _Analysed(envelope, rule)

    def _probed(self, precision: Precision) -> list[_Analysed]:
        def run(tensors: list[Tensor]) -> list[Tensor]:
            pairs = zip(tensors, self.inputs, strict=True)
            inputs = [x.requires_grad_(like.requires_grad) for x, like in pairs]
            with may_refuse():
                return self.computation(inputs)

        if precision.unit < FLOAT32:  # A Python number is a float64 however it was worked out.
            precision = precision._replace(unit=max([precision.unit, *(roundoff(x.dtype) for x in self.inputs)]))
        operands = [Estimate(precision, x.detach()) for x in self.inputs]
        if not is_inexact(self.plain[self.places[0]].dtype):
            # Unlike one operator's, a whole reference's integers may have come from rounded values.
            operands = [x.rounded(2.0) if is_continuous(x.value.dtype) else x for x in operands]
        estimates = probe(run, operands, self.plain, precision)
        return [_Analysed(enclose(estimates[place], self.plain[place].dtype)) for place in self.places]

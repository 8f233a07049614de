"""The entry point of calibration, which gives each output of a computation its expected values and its rule."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from goldenstore.execution.tensors import dtype_name, store, to_blob
from goldenstore.model.arguments import Output
from goldenstore.model.case import Blob
from goldenstore.model.expectation import Budget, Facts, Rule, Selection, Stored, Value
from goldenstore.recorders.calibration.analyses import Analysed, Subject
from goldenstore.recorders.calibration.analyses.sliced import analyse_sliced
from goldenstore.recorders.calibration.analyses.traced import analyse_traced
from goldenstore.recorders.calibration.analyses.untraced import analyse_untraced
from goldenstore.recorders.calibration.computation import Computation
from goldenstore.recorders.calibration.precision import (
    FLOAT32,
    Observations,
    Precision,
    is_continuous,
    is_inexact,
    working_roundoff,
)
from goldenstore.recorders.calibration.refusal import Refused
from goldenstore.recorders.calibration.rules.envelope import Envelope, rule_for
from goldenstore.recorders.calibration.rules.expected_values import stored_form
from goldenstore.recorders.calibration.rules.flushed_values import add_flushed_values
from goldenstore.recorders.calibration.rules.tags import INACCURATE_TAG, UNSPECIFIED_TAG, tags_for
from goldenstore.recorders.calibration.tracing.ensemble import TooLoose
from goldenstore.recorders.calibration.tracing.shadows import Untraceable
from goldenstore.verdict import Context
from goldenstore.verdict.calibrated.power import store_power
from goldenstore.verdict.standards.baseline import baseline_figures

_LOG = logging.getLogger(__name__)


class Calibrated(NamedTuple):
    expected: Stored
    rule: Rule
    tags: tuple[str, ...]
    facts: Facts


def calibrate(
    computation: Computation,
    plain: list[Tensor],
    blobs: list[Blob],
    for_bundle: bool = True,
    least_units: Sequence[float] = (),
) -> list[Calibrated]:
    """Analyses a computation once for each precision among its outputs.

    Args:
        computation: The case, as a function of its inputs.
        plain: The outputs of one ordinary run, in their own dtypes.
        blobs: The case's stored tensors. Those that the rules need are appended.
        for_bundle: False leaves out what the default standard never reads when it judges by IEEE arithmetic: the rules
            for chips that flush subnormals or round a product's operands, the tags and the CPU's own error figures.
        least_units: For each output, a roundoff that a kernel may work in even if the output's own dtype is finer.

    Returns:
        What to store for each tensor of `plain`, in the same order.
    """
    inputs, plain = computation.inputs(), [x.detach().clone() if x._is_zerotensor() else x.detach() for x in plain]
    groups: dict[tuple[float, bool], list[int]] = {}
    for place, own in enumerate(plain):
        unit = working_roundoff(own.dtype, [x.dtype for x in inputs])
        unit = max(unit, least_units[place]) if least_units else unit
        groups.setdefault((unit, is_inexact(own.dtype)), []).append(place)
    results: dict[int, Calibrated] = {}
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for (unit, floating), places in groups.items():
            precision = Precision(Observations(), unit, counts_to=0.0 if floating else 1.0)
            subject = Subject(computation, inputs, plain, places, blobs)
            analysed, seen = _analyse(subject, precision), precision.seen
            rules = [
                x.rule or rule_for(x.envelope, plain[place].dtype, seen, blobs)
                for place, x in zip(places, analysed, strict=True)
            ]
            if for_bundle:
                add_flushed_values(subject, analysed, rules, precision, _analyse)
                if seen.matrix_unit and unit == FLOAT32 and any(x.dtype == torch.float32 for x in inputs):
                    _add_modes(subject, rules, precision)
            for place, found, rule in zip(places, analysed, rules, strict=True):
                rule.any_order = found.any_order
                own, envelope = plain[place], found.envelope
                expected = store(stored_form(envelope.expected, envelope.permitted, own.dtype), blobs)
                fit = Calibrated(expected, rule, (), Facts(_kind(own, envelope, seen), seen.reduction, {}))
                results[place] = _described(fit, own, envelope, inputs, blobs) if for_bundle else fit
    ordered = [results[place] for place in range(len(plain))]
    if all(UNSPECIFIED_TAG in x.tags or 0 in x.expected.shape for x in ordered):
        return ordered
    # Many operators return a placeholder beside their real results. That does not make the case weak.
    return [x._replace(tags=tuple(tag for tag in x.tags if tag != UNSPECIFIED_TAG)) for x in ordered]


def _kind(
    own: Tensor, envelope: Envelope, seen: Observations
) -> Literal["move", "cast", "integer", "quantise", "float"]:
    if not seen.computed:
        return "cast" if seen.cast else "move"
    if is_continuous(own.dtype):
        return "float"
    return "quantise" if own.dtype != torch.bool and own.element_size() == 1 and envelope.low is not None else "integer"


def _described(fit: Calibrated, own: Tensor, envelope: Envelope, inputs: list[Tensor], blobs: list[Blob]) -> Calibrated:
    """Adds what a bundle says about an output besides its rule: its tags, its power and the CPU's error figures."""
    expected, rule = fit.expected, fit.rule
    baseline = baseline_figures(own, envelope.expected) if isinstance(rule, Budget) else {}
    value = Value("", Output(0), dtype_name(own.dtype), expected, rule)
    tags = tags_for(value, envelope, own, inputs, Context(blobs))
    if isinstance(rule, Selection) and rule.slack is None and rule.unspecified is None and INACCURATE_TAG not in tags:
        # This rule accepts any way of breaking exact ties. Store the CPU's, which the named standards expect.
        blobs[expected.data] = to_blob(own)
    store_power(value, Context(blobs))
    return Calibrated(expected, rule, tuple(tags), Facts(fit.facts.kind, fit.facts.reduction, baseline))


def _analyse(subject: Subject, precision: Precision) -> list[Analysed]:
    """The analysis alone where it is tight, and with the ensemble where it is not."""
    stored = len(subject.blobs)
    try:
        return analyse_sliced(subject, precision) or analyse_traced(subject, precision)
    except TooLoose:
        del subject.blobs[stored:]
        # A small output has few elements to pool, so it needs more runs.
        is_small = sum(x.numel() for x in subject.inputs) < 1 << 14
        return _analyse(subject, precision._replace(runs=16 if is_small else 8))
    except (Untraceable, Refused) as cause:
        _LOG.debug("%s is analysed from outside", subject.computation.ops, exc_info=True)
        del subject.blobs[stored:]
        return analyse_untraced(subject, precision, cause)


def _add_modes(subject: Subject, rules: Sequence[Rule], precision: Precision) -> None:
    """Adds the budgets for a matrix unit that rounds its operands. One serves both modes unless range matters."""
    if not any(isinstance(rule, Budget) for rule in rules):
        return
    for modes in [("hf32",), ("float16",)] if precision.seen.strains_float16 else [("hf32", "float16")]:
        seen = replace(precision.seen, leans=True)
        analysed = _analyse(subject, precision._replace(seen=seen, mode=modes[-1]))
        for place, rule, found in zip(subject.places, rules, analysed, strict=True):
            if not isinstance(rule, Budget):
                continue
            if isinstance(wider := rule_for(found.envelope, subject.plain[place].dtype, seen, subject.blobs), Budget):
                rule.modes = rule.modes | dict.fromkeys(modes, wider)

"""From a computation to the expectation of each of its outputs."""

from typing import NamedTuple

from torch import Tensor

from goldenstore.arguments import Output
from goldenstore.case import Blob
from goldenstore.comparison import Context
from goldenstore.comparison.named.baseline import baseline_figures
from goldenstore.execution.tensors import dtype_name, store
from goldenstore.expectation import Facts, Rule, Stored, Value
from goldenstore.recorders.calibration.computation import Computation
from goldenstore.recorders.calibration.envelope import enclose, narrowest, rule_for
from goldenstore.recorders.calibration.estimate import Estimate
from goldenstore.recorders.calibration.opaque import probe
from goldenstore.recorders.calibration.precision import Observations, Precision, is_inexact, working_roundoff
from goldenstore.recorders.calibration.weakness import tags_for


class Calibrated(NamedTuple):
    expected: Stored
    rule: Rule
    tags: tuple[str, ...]
    facts: Facts


def calibrate(computation: Computation, plain: list[Tensor], blobs: list[Blob]) -> list[Calibrated]:
    """`plain` is what one ordinary run gave. The tensors that the rules need are appended to `blobs`."""
    inputs, plain = computation.inputs(), [x.detach() for x in plain]

    def run(tensors: list[Tensor]) -> list[Tensor]:
        return computation([x.requires_grad_(like.requires_grad) for x, like in zip(tensors, inputs, strict=True)])

    results = []
    for place, own in enumerate(plain):
        precision = Precision(Observations(), working_roundoff(own.dtype, [x.dtype for x in inputs]))
        estimate = probe(run, [Estimate(precision, x.detach()) for x in inputs], plain, precision)[place]
        envelope = enclose(estimate, own.dtype)
        expected = store(narrowest(envelope.expected, own.dtype), blobs)
        rule = rule_for(envelope, precision.seen, blobs)
        facts = Facts("float" if is_inexact(own.dtype) else "integer", 1, baseline_figures(own, envelope.expected))
        value = Value("", Output(0), dtype_name(own.dtype), expected, rule)
        results.append(Calibrated(expected, rule, tuple(tags_for(value, envelope, own, inputs, Context(blobs))), facts))
    return results

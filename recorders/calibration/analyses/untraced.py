"""The analysis of a reference that cannot be traced, such as one in NumPy, from how it answers to disturbed inputs."""

from torch import Tensor

from goldenstore.recorders.calibration.analyses import Analysed, Subject
from goldenstore.recorders.calibration.estimate import Estimate
from goldenstore.recorders.calibration.operators.perturbation import probe
from goldenstore.recorders.calibration.precision import FLOAT32, Precision, is_continuous, is_inexact, roundoff
from goldenstore.recorders.calibration.refusal import may_refuse
from goldenstore.recorders.calibration.rules.envelope import enclose


def analyse_untraced(subject: Subject, precision: Precision) -> list[Analysed]:
    def run(tensors: list[Tensor]) -> list[Tensor]:
        inputs = [x.requires_grad_(like.requires_grad) for x, like in zip(tensors, subject.inputs, strict=True)]
        with may_refuse():
            return subject.computation(inputs)

    if precision.unit < FLOAT32:  # A Python number is a float64 however it was worked out.
        precision = precision._replace(unit=max([precision.unit, *(roundoff(x.dtype) for x in subject.inputs)]))
    operands = [Estimate(precision, x.detach()) for x in subject.inputs]
    if not is_inexact(subject.plain[subject.places[0]].dtype):
        # Unlike one operator's, a whole reference's integers may have come from rounded values.
        operands = [x.rounded(2.0) if is_continuous(x.value.dtype) else x for x in operands]
    estimates = probe(run, operands, subject.plain, precision)
    return [Analysed(enclose(estimates[place], subject.plain[place].dtype)) for place in subject.places]

"""Holds a case's kernel to float32 intermediates, as the suite key `intermediates: float32` asks.

The request is one of the case's notes. It is therefore stored in the bundle, and every case that is derived from this
one, such as an edge case or a shrunk one, is calibrated in the same way.
"""

from goldenstore.execution.allow_list import Operator
from goldenstore.execution.operators import Operators
from goldenstore.model.case import GRADIENT_OP, Case, Step
from goldenstore.recorders.calibration import computed_in_float32

INTERMEDIATES_NOTE = "intermediates"


class _Float32Operators(Operators):
    def for_step(self, step: Step) -> Operator:
        # A gradient is in float32 because the step that it is taken of is.
        function = super().for_step(step)
        return function if step.op == GRADIENT_OP else computed_in_float32(function)


def with_stated_intermediates(operators: Operators, case: Case) -> Operators:
    """Returns the operators with which to calibrate `case`."""
    if case.notes.get(INTERMEDIATES_NOTE) != "float32":
        return operators
    return _Float32Operators(operators.kernels, operators.references, operators.stock)

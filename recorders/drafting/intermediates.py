"""Says how finely a case's kernel must compute, where its outputs' dtypes do not say it all.

The suite key `intermediates: float32` holds a kernel to float32. The request is one of the case's notes. It is
therefore stored in the bundle, and every case that is derived from this one, such as an edge case or a shrunk one, is
calibrated in the same way.
"""

from goldenstore.execution.allow_list import Operator
from goldenstore.execution.operators import Operators
from goldenstore.execution.tensors import torch_dtype
from goldenstore.model.arguments import Input, Output, references
from goldenstore.model.case import GRADIENT_OP, Case, Program, Step
from goldenstore.recorders.calibration import computed_in_float32
from goldenstore.recorders.calibration.precision import roundoff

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


def least_unit(of: Input | Output, program: Program, operators: Operators) -> float:
    """The roundoff that a kernel may work in for one judged tensor, whatever its dtype. It is 0 except for a gradient.

    A gradient cannot be finer than the result that it differentiates. In mixed precision the weight and its gradient
    are float32, but the kernel may round what it saves for the backward pass to its result's 16 bits. That does not
    hold for a kernel that is known to work in float32: one whose case says so, or a built-in fused operator.
    """
    step = program.steps[of.step] if isinstance(of, Output) else None
    if step is None or step.op != GRADIENT_OP or isinstance(operators, _Float32Operators):
        return 0.0
    if any(_is_built_in(other.op, operators) for other in program.steps):
        return 0.0
    upstream = (program.views[x.view] for x in references([step.args[2]]) if isinstance(x, Input))
    return max((roundoff(torch_dtype(program.buffers[view.buffer].dtype)) for view in upstream), default=0.0)


def _is_built_in(op: str, operators: Operators) -> bool:
    reference = None if op in operators.kernels else operators.references.get(op)
    return getattr(reference, "__module__", "").startswith("goldenstore.")

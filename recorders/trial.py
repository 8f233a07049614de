"""A first run of a call that was made elsewhere, where the CPU's refusal is a reason to skip and no error."""

from collections.abc import Sequence

from goldenstore.case import Blob, Program
from goldenstore.errors import Unsupported
from goldenstore.execution.executor import Run, describe_error, run_program
from goldenstore.execution.placement import place
from goldenstore.recorders.calibration.opaque import REFUSALS
from goldenstore.recorders.expectations import reference_operators


def trial(program: Program, blobs: Sequence[Blob]) -> Run:
    try:
        return run_program(program, place(program, blobs).views, reference_operators({}))
    except REFUSALS as error:
        raise Unsupported(f"the CPU refuses the call with {describe_error(error)[:120]}") from error

"""A first run of a call that was made elsewhere, where the CPU's refusal is a reason to skip and no error."""

from collections.abc import Sequence
from typing import Any

import torch

from goldenstore.case import Blob, Program
from goldenstore.errors import Unsupported
from goldenstore.execution.executor import Run, describe_error, leaves
from goldenstore.recorders.calibration.opaque import REFUSALS
from goldenstore.recorders.expectations import run_reference
from goldenstore.recorders.program_builder import ProgramBuilder, require_dense


def trial(program: Program, blobs: Sequence[Blob]) -> Run:
    try:
        return run_reference(program, blobs, {})
    except REFUSALS as error:
        raise Unsupported(f"the CPU refuses the call with {describe_error(error)[:120]}") from error


def trial_results(builder: ProgramBuilder) -> list[Any]:
    """The leaves of what the last step so far gives."""
    blobs: list[Blob] = []
    results = leaves(trial(builder.finish(blobs), blobs).results[-1])
    for result in results:
        if isinstance(result, torch.Tensor):
            require_dense(result)
    return results

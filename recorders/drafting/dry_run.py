"""Tries a call on the CPU before it is recorded, to learn what it returns or whether the reference rejects it.

It serves calls that were made elsewhere or derived, for which a rejection is a reason to skip and not an error.
"""

from collections.abc import Sequence
from typing import Any

import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.executor import Run, run_ranks
from goldenstore.execution.placement import place
from goldenstore.execution.trees import leaves
from goldenstore.model.case import Blob, Program
from goldenstore.recorders.calibration.tracing.half_products import quick_half_products
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.program_builder import ProgramBuilder, require_dense
from goldenstore.recorders.drafting.record_case import reference_operators, run_reference
from goldenstore.recorders.drafting.refusals import calling_reference


def trial(program: Program, blobs: Sequence[Blob]) -> Run:
    """Runs a program once on its CPU references. Raises `Unsupported` if they reject the call."""
    with calling_reference():
        return run_reference(program, blobs, {})


def refusal_in_any_precision(draft: Draft) -> Unsupported | None:
    """The reference's rejection of a case, in its own dtypes or the wider ones that calibration uses.

    Calibration itself is not run. So if recording failed and this returns None, the fault is golden's.
    """
    programs = draft.case.programs
    for precision in (None, torch.float32, torch.float64):
        inputs = [[_widened(view, precision) for view in place(program, draft.blobs).views] for program in programs]
        try:
            with quick_half_products(view for views in inputs for view in views), calling_reference():
                run_ranks(programs, inputs, reference_operators(draft.references))
        except Unsupported as refusal:
            return refusal
    return None


def _widened(tensor: torch.Tensor, precision: torch.dtype | None) -> torch.Tensor:
    if precision is None or not (tensor.is_floating_point() or tensor.is_complex()):
        return tensor
    dtype = torch.promote_types(precision, torch.complex64) if tensor.is_complex() else precision
    return tensor.detach().to(dtype).requires_grad_(tensor.requires_grad)


def trial_results(builder: ProgramBuilder) -> list[Any]:
    """Runs the program built so far, and returns the flattened outputs of its last step."""
    blobs: list[Blob] = []
    results = leaves(trial(builder.finish(blobs), blobs).results[-1])
    for result in results:
        if isinstance(result, torch.Tensor):
            require_dense(result)
    return results

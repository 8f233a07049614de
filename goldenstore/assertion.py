"""Records one call and judges a result against it, all in this process."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map

from goldenstore.errors import UsageError
from goldenstore.execution.executor import as_tensor
from goldenstore.execution.observation import Observation
from goldenstore.execution.trees import leaves
from goldenstore.model.case import Blob, Case
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.program_builder import ProgramBuilder
from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging

_OP = "reference"


def complaints(actual: Any, reference: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    """Empty if the result is sound."""
    builder = ProgramBuilder()
    builder.step(_OP, *tree_map(_on_host, (list(args), dict(kwargs))))
    blobs: list[Blob] = []
    draft = Draft(Case(_OP, _OP, (builder.finish(blobs),)), blobs, {_OP: reference})
    with torch.random.fork_rng(devices=[]):  # Recording seeds the generator, which is the caller's.
        case, recorded = record_draft(draft)
    (program,) = case.programs
    if program.writes:
        raise UsageError("the reference writes to an argument; give one that returns its result")
    seen = Observation(results={0: [_on_host(as_tensor(leaf)) for leaf in leaves(actual)]})
    return Judge(Judging()).verdict(case, program, recorded, seen).reason


def _on_host(value: Any) -> Any:
    return value.detach().cpu() if isinstance(value, torch.Tensor) else value

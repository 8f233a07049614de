"""What `repro.py` calls once its operators have run: hands their outcome to replay's judge."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from goldenstore.execution.error_text import describe_error
from goldenstore.execution.executor import as_tensor, is_expected_error
from goldenstore.execution.observation import Observation
from goldenstore.execution.placement import whole_views
from goldenstore.execution.tensors import to_blob
from goldenstore.execution.trees import leaves
from goldenstore.model.case import Case, Program
from goldenstore.model.expectation import SameTensor
from goldenstore.triage.repro.carried.plain_data import from_plain
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging
from goldenstore.verdict.wording import describe


class Expectation(NamedTuple):
    """All that the judge needs besides tensors. `data.pt` holds it as JSON."""

    case: Case
    judging: Judging
    mode: str | None
    saturates: bool
    soc: str | None
    """These three are what replay found out about the device. `Observation` explains them."""


class Outcome(NamedTuple):
    """The verdict on one run, in replay's words."""

    wrong: list[str]
    """Empty for a pass."""
    doubt: str = ""
    """Why a pass is inconclusive, if it is."""


def outcome(
    data: Mapping[str, Any],
    inputs: Sequence[torch.Tensor],
    buffers: Sequence[torch.Tensor],
    results: Sequence[Any] = (),
    error: BaseException | None = None,
) -> Outcome:
    """Judges one run.

    Args:
        data: The contents of `data.pt`.
        inputs: The tensors that the operators were given, as they are afterwards.
        buffers: The memory behind those tensors.
        results: What each step returned.
        error: What a step raised, in a case that expects an error.
    """
    case, judging, mode, saturates, soc = from_plain(json.loads(data["expectation"]))
    (program,) = case.programs
    if raises := program.raises:
        wanted = raises.type + (f" matching '{raises.match}'" if raises.match else "")
        if error is None:
            return Outcome([f"expected {wanted}, but nothing was raised"])
        if not is_expected_error(error, raises):
            return Outcome([f"expected {wanted}, but got {describe_error(error)}"])
    seen = _observe(program, inputs, buffers, results)
    seen.error, seen.mode, seen.saturates, seen.soc = error, mode, saturates, soc
    verdict = Judge(judging).verdict(case, program, list(map(to_blob, data["blobs"])), seen)
    return Outcome([describe(finding) for finding in verdict.findings if finding.problem], verdict.doubt)


def _observe(
    program: Program, inputs: Sequence[torch.Tensor], buffers: Sequence[torch.Tensor], results: Sequence[Any]
) -> Observation:
    """Copies the outcome to the host, as a device does for replay."""
    seen = Observation()
    for step, result in enumerate(results):
        seen.results[step] = [x if x is None else x.detach().cpu() for x in map(as_tensor, leaves(result))]
    seen.written = {view: tensor.detach().cpu() for view, tensor in enumerate(inputs)}
    seen.reshaped = [number for number, view in enumerate(program.views) if inputs[number].shape != view.shape]
    written, whole = {program.views[view].buffer for view in program.writes}, whole_views(program)
    for number, tensor in enumerate(buffers):
        # A buffer that the operator may overwrite from end to end has no part that must stay the same.
        if number not in written or not (number in whole or program.buffers[number].stored_part):
            seen.buffers[number] = to_blob(tensor.detach().cpu())
    for check in program.checks if results else ():
        if isinstance(check, SameTensor):
            step, leaf, view = check.result.step, check.result.leaf, check.input.view
            if any(_same_memory(result, inputs[view]) for result in leaves(results[step])[leaf or 0 :][:1]):
                seen.same_tensors.add((step, leaf, view))
    return seen


def _same_memory(result: Any, given: torch.Tensor) -> bool:
    if not isinstance(result, torch.Tensor):
        return False
    return (result.data_ptr(), result.shape, result.stride()) == (given.data_ptr(), given.shape, given.stride())

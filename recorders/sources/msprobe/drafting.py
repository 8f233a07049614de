"""Builds the case of a dumped call. The dump's outputs are kept to be judged, and never serve as expected values."""

import contextlib
import functools
import re
from pathlib import Path
from typing import Any

import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.kept_outputs import with_outputs
from goldenstore.execution.observation import Observation
from goldenstore.execution.trees import mapped
from goldenstore.model.arguments import Output
from goldenstore.model.case import Blob, Case, Recording
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.device_arguments import host_argument, on_target
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.dry_run import trial_results
from goldenstore.recorders.drafting.operator_names import require_reference
from goldenstore.recorders.drafting.program_builder import ProgramBuilder, differentiable
from goldenstore.recorders.drafting.seeding import generator_for
from goldenstore.recorders.sources.msprobe.entries import DumpedCall, DumpedTensor, Malformed
from goldenstore.recorders.sources.msprobe.tensors import draw_tensor, load_tensor


def draft_call(case_id: str, call: DumpedCall, folder: Path, seed: int, place: dict[str, str]) -> list[Draft | Result]:
    """Returns the call's draft. If the dump has an upstream gradient that cannot be used, a skipped result follows."""
    require_reference(call.op)
    inputs = call.inputs
    drawn = any(x.data_name is None and 0 not in x.shape for x in inputs)

    def data(dumped: DumpedTensor, position: int) -> torch.Tensor:
        if dumped.data_name is None or 0 in dumped.shape:
            return draw_tensor(dumped, generator_for(seed, case_id.rpartition("/")[2], position))
        return load_tensor(dumped, folder)

    tensors = {id(x): data(x, position) for position, x in enumerate(inputs)}
    builder = _call(call, tensors, gradients=False)
    state = torch.get_rng_state()
    results = trial_results(builder)
    left_out = []
    if call.upstream:
        try:
            if not torch.equal(state, torch.get_rng_state()):
                raise Unsupported("the gradient depends on what the device draws at random")
            upstream = [data(x, len(inputs) + position) for position, x in enumerate(call.upstream)]
            builder = _with_gradients(_call(call, tensors, gradients=True), upstream)
        except Unsupported as lack:
            left_out.append(Result(f"{case_id}/grad", call.op, "skipped", str(lack)))

    notes = ({"module": call.module} if call.module else {}) | place
    if drawn:
        notes["data"] = "inputs drawn from the dump's statistics"
    blobs: list[Blob] = []
    case = Case(case_id, call.op, (builder.finish(blobs),), ("drawn-inputs",) * drawn, notes=notes)
    # The device's outputs say nothing about inputs that were drawn.
    amend = None if drawn else functools.partial(_with_dumped_outputs, call.op, _outputs(call, results, folder))
    return [Draft(case, blobs, amend=amend), *left_out]


def _outputs(call: DumpedCall, results: list[Any], folder: Path) -> list[torch.Tensor | None]:
    """The device's outputs, with None for each that the dump cannot give. `results` are those of the CPU."""
    outputs: list[torch.Tensor | None] = [None] * len(results)
    for leaf, dumped in enumerate(call.outputs if len(call.outputs) == len(results) else ()):
        with contextlib.suppress(Unsupported, Malformed):  # `golden judge` reports the output as not kept.
            tensor = load_tensor(dumped, folder) if dumped and dumped.data_name else None
            # Another dtype is the work of autocast, whose casts of the inputs the dump does not show.
            if tensor is not None and tensor.dtype == getattr(results[leaf], "dtype", None):
                outputs[leaf] = tensor
    return outputs


def _with_dumped_outputs(op: str, outputs: list[torch.Tensor | None], recording: Recording, _: list[Any]) -> Recording:
    if all(output is None for output in outputs):
        return recording
    # A dump does not say how the device was set, so it is taken to have torch_npu's default: HF32 in convolutions.
    return with_outputs(recording, Observation({0: outputs}, mode="hf32" if re.search("conv(?!ert)", op) else None))


def _call(call: DumpedCall, tensors: dict[int, torch.Tensor], gradients: bool) -> ProgramBuilder:
    builder, pinned = ProgramBuilder(), host_argument(call.op, call.args)

    def filled(value: Any) -> Any:
        if not isinstance(value, DumpedTensor):
            return value
        tensor = tensors[id(value)].detach()
        tensor.requires_grad_(gradients and value.requires_grad and tensor.is_floating_point())
        return builder.tensor(tensor, host=value is pinned)

    args, kwargs = mapped([call.args, call.kwargs], filled)
    builder.step(call.op, *on_target(call.op, args, kwargs, is_factory=not tensors))
    return builder


def _with_gradients(builder: ProgramBuilder, upstream: list[torch.Tensor]) -> ProgramBuilder:
    """Adds the backward pass from the dumped upstream gradients, and checks that the CPU can run it."""
    results = differentiable(trial_results(builder))
    if [(x.shape, x.dtype) for x in results.values()] != [(x.shape, x.dtype) for x in upstream]:
        raise Unsupported("the upstream gradients do not fit the results")
    builder.gradients([Output(0, leaf) for leaf in results], upstream)
    trial_results(builder)
    return builder

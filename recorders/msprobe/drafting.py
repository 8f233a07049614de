"""Builds the case of a dumped call. The dump's outputs are a device's answers, so none of them is used."""

import contextlib
from pathlib import Path
from typing import Any

import torch

from goldenstore.arguments import Input, Output
from goldenstore.case import GRADIENT_OP, Blob, Case
from goldenstore.errors import Unsupported
from goldenstore.execution.executor import leaves
from goldenstore.recorders.draft import Draft
from goldenstore.recorders.msprobe.entries import TARGET, DumpedCall, DumpedTensor, dumped_tensors
from goldenstore.recorders.msprobe.tensors import draw_tensor, load_tensor
from goldenstore.recorders.operator_names import is_allowed
from goldenstore.recorders.program_builder import ProgramBuilder
from goldenstore.recorders.references import all_references
from goldenstore.recorders.suites.drawing import generator_for
from goldenstore.recorders.trial import trial


def draft_call(case_id: str, call: DumpedCall, folder: Path, seed: int) -> Draft:
    if not (call.op in all_references() or is_allowed(call.op)):
        raise Unsupported(f"there is no CPU reference for {call.op}")
    inputs = list(dumped_tensors([call.args, call.kwargs]))
    drawn = any(x.data_name is None and 0 not in x.shape for x in inputs)

    def data(dumped: DumpedTensor, position: int) -> torch.Tensor:
        if dumped.data_name is None or 0 in dumped.shape:
            return draw_tensor(dumped, generator_for(seed, case_id.rpartition("/")[2], position))
        return load_tensor(dumped, folder)

    tensors = {id(x): data(x, position) for position, x in enumerate(inputs)}
    builder = _call(call, tensors, gradients=False)
    state = torch.get_rng_state()
    _results(builder)
    # A gradient cannot be compared if it depends on a random draw.
    if call.upstream and torch.equal(state, torch.get_rng_state()):
        with contextlib.suppress(Unsupported):
            upstream = [data(x, len(inputs) + position) for position, x in enumerate(call.upstream)]
            builder = _with_gradients(_call(call, tensors, gradients=True), upstream)

    notes = {"module": call.module} if call.module else {}
    if drawn:
        notes["data"] = "inputs drawn from the dump's statistics"
    blobs: list[Blob] = []
    return Draft(Case(case_id, call.op, (builder.finish(blobs),), ("drawn-inputs",) * drawn, notes=notes), blobs)


def _call(call: DumpedCall, tensors: dict[int, torch.Tensor], gradients: bool) -> ProgramBuilder:
    def filled(value: Any) -> Any:
        if isinstance(value, DumpedTensor):
            tensor = tensors[id(value)].detach()
            return tensor.requires_grad_(gradients and value.requires_grad and tensor.is_floating_point())
        return type(value)(map(filled, value)) if isinstance(value, list | tuple) else value

    builder = ProgramBuilder()
    kwargs = {key: filled(value) for key, value in call.kwargs.items()}
    builder.step(call.op, filled(call.args), kwargs if tensors else {**kwargs, "device": TARGET})
    return builder


def _results(builder: ProgramBuilder) -> list[Any]:
    blobs: list[Blob] = []
    return leaves(trial(builder.finish(blobs), blobs).results[0])


def _with_gradients(builder: ProgramBuilder, upstream: list[torch.Tensor]) -> ProgramBuilder:
    results = {leaf: x for leaf, x in enumerate(_results(builder)) if isinstance(x, torch.Tensor) and x.requires_grad}
    if [(x.shape, x.dtype) for x in results.values()] != [(x.shape, x.dtype) for x in upstream]:
        raise Unsupported("the upstream gradients do not fit the results")
    inputs = [Input(number) for number, view in enumerate(builder.finish([]).views) if view.requires_grad]
    builder.step(GRADIENT_OP, [[Output(0, leaf) for leaf in results], inputs, upstream], name="grad")
    _results(builder)
    return builder

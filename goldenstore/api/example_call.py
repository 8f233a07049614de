"""Turns a call on a user's own tensors, which may be on any device, into a draft that can be recorded."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map

from goldenstore.errors import UsageError
from goldenstore.execution.placement import HOST
from goldenstore.execution.trees import leaves
from goldenstore.model.arguments import Output
from goldenstore.model.case import Blob, Case
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.program_builder import ProgramBuilder, differentiable, require_dense
from goldenstore.recorders.drafting.record_case import run_reference
from goldenstore.recorders.sources.suites.live_contract import contract_of_call

OP = "kernel"
CASE_ID = "example"


class ExampleCall:
    """The arguments of one call, and the device that its tensors are on."""

    def __init__(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._call = (list(args), dict(kwargs))
        self._tensors = [x for x in leaves(self._call) if isinstance(x, torch.Tensor)]
        devices = {x.device for x in self._tensors} - {HOST}
        if len(devices) > 1:
            raise UsageError(f"the tensors are on several devices: {', '.join(sorted(map(str, devices)))}")
        self.device = devices.pop() if devices else HOST

    def draft(
        self, reference: Callable[..., Any], grad: bool, contract: Mapping[str, Any], notes: dict[str, str], seed: int
    ) -> Draft:
        """The case of this call, on copies of its tensors. With `grad`, a backward pass follows the call."""
        builder, references = ProgramBuilder(), {OP: reference}
        copies = self._host_copies(grad)
        for tensor in self._tensors:
            builder.tensor(copies[id(tensor)], host=tensor.device != self.device)
        args, kwargs = tree_map(lambda x: copies.get(id(x), x), self._call)
        call = builder.step(OP, args, kwargs)
        if grad:
            _add_gradients(builder, call, references, seed)
        blobs: list[Blob] = []
        program = builder.finish(blobs)
        case = Case(CASE_ID, OP, (program,), notes=notes, contract=contract_of_call(contract, args, kwargs))
        return Draft(case, blobs, references)

    def _host_copies(self, grad: bool) -> dict[int, torch.Tensor]:
        """By each tensor's `id`, a copy with the same strides and offset. Tensors that share memory still do."""
        memories: dict[tuple[int, torch.dtype], torch.Tensor] = {}
        has_marked_inputs = any(x.requires_grad for x in self._tensors)
        copies = {}
        for given in self._tensors:
            require_dense(given)
            tensor = given.detach().resolve_conj().resolve_neg()
            key = (tensor.untyped_storage()._cdata, tensor.dtype)
            if key not in memories:
                memories[key] = _whole_memory(tensor)
            copy = memories[key].as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).detach()
            can_have_gradient = tensor.is_floating_point() and tensor.element_size() > 1
            is_variable = given.requires_grad if has_marked_inputs else can_have_gradient
            copies[id(given)] = copy.requires_grad_(grad and is_variable)
        return copies


def _whole_memory(tensor: torch.Tensor) -> torch.Tensor:
    """All of a tensor's storage as a flat host tensor. Copying the tensor itself would close the gaps in it."""
    length = tensor.untyped_storage().nbytes() // tensor.element_size()
    is_whole = tensor.is_contiguous() and tensor.numel() == length
    return (tensor if is_whole else tensor.as_strided([length], [1], 0)).cpu().reshape(-1)


def _add_gradients(builder: ProgramBuilder, call: Output, references: Mapping[str, Any], seed: int) -> None:
    blobs: list[Blob] = []
    outputs = differentiable(leaves(run_reference(builder.finish(blobs), blobs, references).results[-1]))
    if not outputs:
        raise UsageError("grad is set, but no output of the reference has a gradient")
    generator = torch.Generator().manual_seed(seed)
    upstream = [torch.randn(x.shape, generator=generator).to(x.dtype) for x in outputs.values()]
    builder.gradients([Output(call.step, leaf) for leaf in outputs], upstream)

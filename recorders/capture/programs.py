"""Turns a call that was observed in a running program into a case that any device can run."""

import re
from collections.abc import Sequence
from typing import Any

import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.trees import mapped
from goldenstore.model.case import Blob, Case
from goldenstore.recorders.capture.snapshot import host_copies, private_format
from goldenstore.recorders.drafting.device_arguments import host_argument, on_target
from goldenstore.recorders.drafting.program_builder import ProgramBuilder

_ATTENTION = "torch.nn.functional.scaled_dot_product_attention"
_CPU_ATTENTION = "torch.ops.aten._scaled_dot_product_flash_attention_for_cpu"
_NOT_KEPT = ("generator", "pin_memory", "requires_grad")
_CPU_ONLY = re.compile(r"mkldnn|_nnpack")


def call_program(
    op: str, args: Sequence[Any], kwargs: dict[str, Any], tensors: Sequence[torch.Tensor]
) -> tuple[Case, list[Blob]]:
    """A case for the call, with no id yet, and its data. It holds host copies of `tensors`, the call's inputs."""
    if _CPU_ONLY.search(op):
        raise Unsupported("no device but the CPU has this operator")
    builder, copies = ProgramBuilder(), host_copies(tensors)
    if op.startswith(_CPU_ATTENTION):
        _add_attention(builder, _replaced(args, copies), _replaced(kwargs, copies), backward="backward" in op)
    else:
        on_device = any(not x.is_cpu for x in tensors)
        pinned = host_argument(op, args)
        inputs = {
            id(x): builder.tensor(copies[id(x)], private_format(x), host=x.is_cpu and (on_device or x is pinned))
            for x in tensors
        }
        kwargs = {key: value for key, value in kwargs.items() if key not in _NOT_KEPT}
        builder.step(op, *on_target(op, _replaced(args, inputs), _replaced(kwargs, inputs), is_factory=not tensors))
    blobs: list[Blob] = []
    return Case("", builder.steps[0].op, (builder.finish(blobs),)), blobs


def _replaced(value: Any, tensors: dict[int, Any]) -> Any:
    """The arguments with each tensor swapped for the entry under its `id`.

    A tensor with no entry is the bound of a slice, and is replaced by its number.
    """

    def change(item: Any) -> Any:
        if not isinstance(item, torch.Tensor):
            return item
        return tensors[id(item)] if id(item) in tensors else int(item)

    return mapped(value, change)


def _add_attention(builder: ProgramBuilder, args: Sequence[Any], kwargs: dict[str, Any], backward: bool) -> None:
    """Every backend has its own operators for attention, so the case calls the function that chooses among them."""
    operands, scalars = (args[1:4], args[6:]) if backward else (args[:3], args[3:])
    query, key, _ = operands = [x.detach().requires_grad_(backward) for x in operands]
    keywords = {**kwargs, **dict(zip(("dropout_p", "is_causal"), scalars, strict=False))}
    if query.shape[-3] != key.shape[-3]:
        keywords["enable_gqa"] = True
    output = builder.step(_ATTENTION, operands, keywords, name=None if backward else "output")
    if backward:
        builder.gradients([output], [args[0]])

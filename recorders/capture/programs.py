"""From an observed call to a program that any device can run."""

import re
from collections.abc import Sequence
from typing import Any

import torch

from goldenstore.arguments import Constant
from goldenstore.case import GRADIENT_OP, Blob, Case
from goldenstore.errors import Unsupported
from goldenstore.recorders.capture.snapshot import host_copies, private_format
from goldenstore.recorders.program_builder import ProgramBuilder

_TARGET = Constant("device", "target")
_ATTENTION = "torch.nn.functional.scaled_dot_product_attention"
_CPU_ATTENTION = "torch.ops.aten._scaled_dot_product_flash_attention_for_cpu"
_CPU_ONLY = re.compile(r"mkldnn|_nnpack")
_HOST_ARGUMENTS = {"tensor_split": 1, "_pack_padded_sequence": 1, "_pad_packed_sequence": 1}
"""Tensors that torch wants on the host whatever the device."""
_RECURRENT = frozenset({"torch.gru", "torch.lstm", "torch.rnn_relu", "torch.rnn_tanh"})


def call_program(
    op: str, args: Sequence[Any], kwargs: dict[str, Any], tensors: Sequence[torch.Tensor]
) -> tuple[Case, list[Blob]]:
    """A case without an id, on copies of the tensors."""
    if _CPU_ONLY.search(op):
        raise Unsupported("no device but the CPU has this operator")
    builder, copies = ProgramBuilder(), host_copies(tensors)
    if op.startswith(_CPU_ATTENTION):
        _add_attention(builder, _replaced(args, copies), _replaced(kwargs, copies), backward="backward" in op)
    else:
        on_device = any(not x.is_cpu for x in tensors)
        position = 1 if op in _RECURRENT else _HOST_ARGUMENTS.get(op.rpartition(".")[2])
        pinned = args[position] if position and position < len(args) else None
        inputs = {
            id(x): builder.tensor(copies[id(x)], private_format(x), host=x.is_cpu and (on_device or x is pinned))
            for x in tensors
        }
        args, kwargs = _replaced(args, inputs), _replaced(kwargs, inputs)
        if op == "torch.Tensor.to":
            args = [_TARGET if isinstance(x, str) else x for x in args]
        kwargs = {key: value for key, value in kwargs.items() if key not in ("generator", "pin_memory")}
        kwargs.pop("requires_grad", None)
        if kwargs.get("device") is not None or not tensors:
            kwargs["device"] = _TARGET
        builder.step(op, args, kwargs)
    blobs: list[Blob] = []
    return Case("", builder.steps[0].op, (builder.finish(blobs),)), blobs


def _replaced(value: Any, tensors: dict[int, Any]) -> Any:
    if isinstance(value, torch.Tensor):
        return tensors[id(value)]
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(_replaced(item, tensors) for item in value)
    if isinstance(value, slice):
        return slice(*(int(x) if isinstance(x, torch.Tensor) else x for x in (value.start, value.stop, value.step)))
    return {key: _replaced(item, tensors) for key, item in value.items()} if isinstance(value, dict) else value


def _add_attention(builder: ProgramBuilder, args: Sequence[Any], kwargs: dict[str, Any], backward: bool) -> None:
    """Every backend has its own operators for attention, so the case calls the function that chooses among them."""
    operands, scalars = (args[1:4], args[6:]) if backward else (args[:3], args[3:])
    query, key, _ = operands = [x.detach().requires_grad_(backward) for x in operands]
    keywords = {**kwargs, **dict(zip(("dropout_p", "is_causal"), scalars, strict=False))}
    if query.shape[-3] != key.shape[-3]:
        keywords["enable_gqa"] = True
    output = builder.step(_ATTENTION, operands, keywords, name=None if backward else "output")
    if backward:
        builder.step(GRADIENT_OP, [[output], operands, [args[0]]], name="grad")

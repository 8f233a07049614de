"""Holds a port's weights to the recorded fingerprints."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor
from torch.nn import Module

from goldenstore.execution.tensors import to_blob, torch_dtype
from goldenstore.model.case import hash_of
from goldenstore.model.module_call import Weight
from goldenstore.modules.replaying.recorded import RecordedCall

State = Literal["same", "transposed", "differs", "int8", "unknown"]
"""`unknown` is for a weight that the port lacks, or keeps in a shape or a dtype that cannot be compared."""


def find_weight(module: Module | None, name: str) -> Tensor | None:
    found: object = module
    for part in name.split("."):
        found = getattr(found, part, None)
    return found if isinstance(found, Tensor) else None


def compare_weights(call: RecordedCall, module: Module | None, merged: Sequence[RecordedCall]) -> dict[str, State]:
    """The state of each of a call's weights. `merged` lists all the calls that the port's module stands for."""
    states: dict[str, State] = {}
    for weight in call.stored.weights:
        tensor = find_weight(module, weight.name)
        if tensor is not None and call.merged_at is not None and tensor.dtype != torch.int8:
            sizes = [x.shape[0] for part in merged for x in part.stored.weights if x.name == weight.name and x.shape]
            is_joined = len(sizes) == len(merged) and tensor.shape[:1] == (sum(sizes),)
            tensor = tensor.detach().cpu().split(sizes)[merged.index(call)] if is_joined else None
        states[weight.name] = _state(tensor, weight)
    return states


def _state(tensor: Tensor | None, weight: Weight) -> State:
    if tensor is not None and tensor.dtype == torch.int8:
        return "int8"
    if tensor is None or tensor.is_meta or not tensor.is_floating_point() or tensor.element_size() == 1:
        return "unknown"
    host = tensor.detach().cpu().to(torch_dtype(weight.dtype))
    if host.shape == weight.shape and hash_of(to_blob(host)).hex() == weight.digest:
        return "same"
    if host.dim() == 2 and host.T.shape == weight.shape:
        return "transposed" if hash_of(to_blob(host.T)).hex() == weight.digest else "differs"
    return "differs" if host.shape == weight.shape else "unknown"

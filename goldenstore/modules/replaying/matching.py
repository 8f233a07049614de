"""Pairs a port's tensors with recorded ones, and turns each into the form of the other."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from goldenstore.execution.tensors import same_bits, torch_dtype
from goldenstore.model.expectation import Stored
from goldenstore.model.module_call import Crossing
from goldenstore.modules.boundary import MASKED, is_additive_mask


def fits(tensor: Tensor, stored: Stored) -> bool:
    """Whether two tensors can be the same data. A port may have other widths, and may flatten batch and sequence."""
    dtype, shape = torch_dtype(stored.dtype), tuple(tensor.shape)
    if (tensor.is_floating_point(), tensor.dtype == torch.bool) != (dtype.is_floating_point, dtype == torch.bool):
        return False
    if [size for size in shape if size != 1] == [size for size in stored.shape if size != 1]:
        return True
    is_flattened = len(shape) != len(stored.shape) and shape[-1:] == stored.shape[-1:]
    return is_flattened and tensor.numel() == math.prod(stored.shape)


def paired(crossings: Sequence[Crossing], tensors: Mapping[str, Tensor]) -> dict[str, str]:
    """The port's name for each recorded tensor that it has. Tensors pair by name, and what is left pairs in order."""
    names = {x.name: x.name for x in crossings if x.name in tensors and fits(tensors[x.name], x.value)}
    taken = {x.name for x in crossings}
    for place, crossing in enumerate(crossings):
        if crossing.name in tensors:
            continue
        for at, (name, tensor) in enumerate(tensors.items()):
            # Positions, slots and lengths all look alike, so integers pair in order only as the first argument.
            if name not in taken and fits(tensor, crossing.value) and (tensor.is_floating_point() or at == place == 0):
                names[crossing.name] = name
                taken.add(name)
                break
    return names


def is_same_call(crossings: Sequence[Crossing], tensors: Mapping[str, Tensor], names: Mapping[str, str]) -> bool:
    """Whether a port's module takes the recorded one's main input, and nothing else like it.

    A norm that also adds the residual takes a second such tensor. It does other work, which is judged with its caller.
    """
    if not crossings:
        return True
    others = (x for name, x in tensors.items() if name not in names.values() and x.is_floating_point())
    return crossings[0].name in names and not any(fits(x, crossings[0].value) for x in others)


def as_recorded(tensor: Tensor, recorded: Tensor) -> Tensor:
    """A copy on the host, in the recorded shape and dtype. A coarser dtype is kept, so that the judge reports it."""
    host = tensor.detach().to("cpu", copy=True).reshape(recorded.shape)
    if host.is_floating_point() and is_additive_mask(recorded):
        masks = (host <= MASKED) & (recorded <= MASKED)
        return torch.where(masks, recorded, host.to(recorded.dtype))
    is_coarser = host.is_floating_point() and torch.finfo(host.dtype).eps > torch.finfo(recorded.dtype).eps
    return host if is_coarser else host.to(recorded.dtype)


def padded_tokens(recorded: Tensor) -> Tensor | None:
    """For an attention mask of [batch, heads, queries, keys], the queries that may see no key, if there are any.

    Those are padding. Eager attention gives them the mean of the values, and fused kernels give them zero or NaN.
    """
    if recorded.dim() != 4 or not (recorded.dtype == torch.bool or is_additive_mask(recorded)):
        return None
    hidden = ~recorded if recorded.dtype == torch.bool else recorded <= MASKED
    padded = hidden.all(-1).all(1)
    # Some row of a batch always ends in a real token. If none does here, True must mean hidden.
    return padded if padded.any() and not padded[:, -1].all() else None


def with_recorded_padding(seen: Tensor, recorded: Tensor, padded: Tensor | None) -> Tensor:
    """`seen` itself, unless it holds a vector for each token. Then a copy, with the recorded vectors for padding."""
    if padded is None or seen.dim() < 3 or seen.shape[:2] != padded.shape or not seen.is_floating_point():
        return seen
    return torch.where(padded.reshape(*padded.shape, *[1] * (seen.dim() - 2)), recorded.to(seen.dtype), seen)


@dataclass
class Gate:
    """While it is closed, no gradient passes the inputs of the module that it belongs to."""

    is_closed: bool = False


class _Exchange(torch.autograd.Function):
    """Gives the recorded values, while gradients go on to the port's own tensor."""

    @staticmethod
    def forward(ctx: Any, own: Tensor, recorded: Tensor, gate: Gate) -> Tensor:
        ctx.gate = gate
        ctx.set_materialize_grads(False)
        # The strides are kept, since a kernel may be wrong only for those that the port really gives it.
        strides = own.stride() if 0 not in own.stride() else torch.empty(own.shape, device="meta").stride()
        fresh = torch.empty_strided(own.shape, strides, dtype=own.dtype, device=own.device)
        return fresh.copy_(recorded.reshape(own.shape).to(own.dtype))

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        return None if ctx.gate.is_closed else gradients[0], None, None


def exchanged(own: Tensor, seen: Tensor, recorded: Tensor, gate: Gate) -> Tensor:
    """A tensor like `own` that holds the recorded values. `seen` is `as_recorded` of it."""
    if not own.requires_grad and own.dtype == recorded.dtype and same_bits(seen, recorded):
        return own
    return _Exchange.apply(own, recorded, gate)

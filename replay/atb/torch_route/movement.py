"""torch's counterparts of the ATB operations that only move or pick elements."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from goldenstore.replay.atb.card import Card
from goldenstore.replay.atb.step import AtbCall, require

Nearest = Callable[[Card, AtbCall], Any]


def untiled(x: Tensor) -> Tensor:
    """Converts the NZ layout `[batch, strips, rows, width]` to `[batch, rows, columns]`."""
    return x.transpose(1, 2).flatten(2)


def _copy(view: Tensor) -> Tensor:
    """Copies a view, because making the view alone would run no kernel on the device."""
    return view.clone(memory_format=torch.contiguous_format)


def _split(card: Card, call: AtbCall) -> list[Tensor]:
    axis = call.integer("splitDim")
    return [_copy(part) for part in call.tensors[0].split([part.shape[axis] for part in call.outputs or ()], axis)]


def _slice(card: Card, call: AtbCall) -> Tensor:
    (x,) = call.tensors
    for axis, (start, size) in enumerate(zip(call.integers("offsets"), call.output.shape, strict=True)):
        x = x.narrow(axis, start, size)
    return _copy(x)


def _as_strided(card: Card, call: AtbCall) -> Tensor:
    size, stride, (offset,) = (call.integers(key) for key in ("size", "stride", "offset"))
    return _copy(call.tensors[0].as_strided(size, stride, offset))


def _gather(card: Card, call: AtbCall) -> Tensor:
    require(not call.integer("batchDims"), "index_select has no batchDims")
    x, indices = call.tensors
    return x.index_select(call.integer("axis"), indices.flatten()).view(call.output.shape)


def _set_value(card: Card, call: AtbCall) -> None:
    target, source = call.tensors
    target[tuple(map(slice, call.integers("starts"), call.integers("ends")))] = source


def _fill(card: Card, call: AtbCall) -> Tensor:
    (value,) = call.params["value"]
    if not call.tensors:
        return torch.full(call.output.shape, value, dtype=torch.float16, device=card.device)
    x, mask = call.tensors
    require(not x.is_floating_point() or abs(value) <= torch.finfo(x.dtype).max, "masked_fill refuses an overflow")
    return x.masked_fill(mask.bool(), value)


def _onehot(card: Card, call: AtbCall) -> Tensor:
    x, one, zero = call.tensors
    require((int(one), int(zero)) == (1, 0), "one_hot gives only 1 and 0")
    return _copy(functional.one_hot(x.long(), call.integer("depth")).to(x.dtype).movedim(-1, call.integer("axis")))


def _nonzero(card: Card, call: AtbCall) -> tuple[Tensor, Tensor]:
    found = call.tensors[0].nonzero()
    coordinates = found.new_zeros(call.output.shape)
    coordinates[:, : len(found)] = found.T
    return coordinates, found.new_tensor([len(found)])


def _scatter(card: Card, call: AtbCall) -> None:
    x, indices, updates = call.tensors
    (x.scatter_add_ if call.integer("reduction") else x.scatter_)(-1, indices.long(), updates)


def _transdata(card: Card, call: AtbCall) -> Tensor:
    (x,) = call.tensors
    if call.integer("transdataType") == 1:
        return _copy(untiled(x)[:, : call.output.shape[1], : call.output.shape[2]])
    batch, strips, rows, width = call.output.shape
    padded = functional.pad(x, (0, strips * width - x.shape[-1], 0, rows - x.shape[-2]))
    return _copy(padded.view(batch, rows, strips, width).transpose(1, 2))


def _unpad_hidden(card: Card, call: AtbCall) -> Tensor:
    return torch.cat([call.tensors[0][number, :length] for number, length in enumerate(call.integers("qSeqLen"))])


def _pad_hidden(card: Card, call: AtbCall) -> Tensor:
    parts = call.tensors[0].split(call.integers("qSeqLen"))
    return torch.stack([functional.pad(part, (0, 0, 0, call.output.shape[1] - len(part))) for part in parts])


def _attention_mask(card: Card, call: AtbCall) -> Tensor:
    corners = [call.tensors[0][number, 0, :length, :length] for number, length in enumerate(call.integers("seqLen"))]
    return torch.cat([corner.flatten().repeat(call.integer("headNum", 1)) for corner in corners])


def _last_rows(card: Card, call: AtbCall) -> Tensor:
    hidden, _, lengths, _ = call.tensors
    return hidden.index_select(0, lengths.flatten().cumsum(0) - 1)


def _block_copy(card: Card, call: AtbCall) -> None:
    *caches, sources, targets, ends = call.tensors
    counts = ends.cpu().diff(prepend=torch.zeros(1, dtype=ends.dtype))
    origins = sources.cpu().repeat_interleave(counts).to(card.device)
    for cache in caches:
        cache.index_copy_(0, targets.long(), cache.index_select(0, origins))


def _kv_cache(card: Card, call: AtbCall) -> None:
    new, layer, past, ends, lengths = call.tensors
    require(past.dim() == 4, "slice assignment does not suit a tiled cache")
    parts = new.reshape(-1, past.shape[-1]).split(lengths.tolist())
    for sequence, (part, end) in enumerate(zip(parts, ends.tolist(), strict=True)):
        past[int(layer), sequence, end - len(part) : end] = part


MOVEMENT: dict[str, Nearest] = {
    "AsStrided": _as_strided,
    "BlockCopy": _block_copy,
    "Concat": lambda card, call: torch.cat(list(call.tensors), call.integer("concatDim")),
    "Fill": _fill,
    "Gather": _gather,
    "GenAttentionMask": _attention_mask,
    "KvCache": _kv_cache,
    "Nonzero": _nonzero,
    "Onehot": _onehot,
    "Pad": _last_rows,
    "PadWithHiddenState": _pad_hidden,
    "Repeat": lambda card, call: call.tensors[0].repeat(call.integers("multiples")),
    "ScatterElementsV2": _scatter,
    "SetValue": _set_value,
    "Slice": _slice,
    "Split": _split,
    "Transdata": _transdata,
    "Transpose": lambda card, call: _copy(call.tensors[0].permute(call.integers("perm"))),
    "UnpadWithHiddenState": _unpad_hidden,
    "Where": lambda card, call: torch.where(call.tensors[0].bool(), call.tensors[1], call.tensors[2]),
}

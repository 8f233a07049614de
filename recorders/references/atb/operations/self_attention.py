"""SelfAttention: flash attention over sequences packed end to end, with or without a cache."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from goldenstore.errors import Unsupported
from goldenstore.recorders.references.atb.operation import AcceptedCall, Data, Inputs, Operation, Rules
from goldenstore.recorders.references.atb.operations import _attention as shared
from goldenstore.recorders.references.atb.operations import _self_attention_rules as modes
from goldenstore.recorders.references.atb.operations._self_attention_rules import (
    ALIBI,
    COMPRESSED,
    DECODER,
    NO_MASK,
    NORMAL,
    PA_ENCODER,
    PREFIX_ENCODER,
    WINDOW,
)
from goldenstore.recorders.references.atb.operations._sequence_cache import appended, by_position
from goldenstore.recorders.references.atb.rules.row import A1, A2, A5, F16, P310
from goldenstore.recorders.references.maths import attention, widen

_OPTIONS_NOT_MODELLED = ("quantType", "scaleType", "mlaVHeadSize", "inputLayout", "batchRunStatusEnable", "cacheType")


class SelfAttention(Operation):
    chips = (A2, P310, A1, A5)
    repairs = ("dtype", "format", "shape")
    float32_chips = (A2,)

    def rules(self, c: Rules) -> None:
        modes.state_parameters(c)
        c.keep(implied_triangle=False)
        if c.call["inputLayout"]:
            modes.state_heads_first(c)
        elif c.call["calcType"] == PREFIX_ENCODER:
            modes.state_prefix_encoder(c)
        elif c.call["calcType"] == PA_ENCODER:
            modes.state_encoder(c)
        else:
            modes.state_cached(c)

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        if _not_modelled(call):
            return {}
        reach = shared.query_reach(call["head_size"], call["qkScale"] * _query_scale(call))
        made: dict[str, Any] = shared.own_values(
            call, data, {"q": reach, "k": 1, "v": 1, "key_cache": 1, "value_cache": 1}
        )
        made |= _lengths(call, data)
        if "mask" in call.inputs:
            made["mask"] = shared.from_planes(_mask_planes(call, data), call.inputs["mask"])
        return made

    def is_float32(self, call: AcceptedCall) -> bool:
        # In float16, the default kernel keeps its scores in float16, and it and the decoder's divide in float16.
        is_high_precision = call["kernelType"] == modes.HIGH_PRECISION and call["calcType"] == PA_ENCODER
        return super().is_float32(call) and (call.inputs["q"].dtype != F16 or is_high_precision)

    def reference(self, call: AcceptedCall, q: Tensor, lengths: Tensor, **tensors: Tensor) -> list[Tensor]:
        if mode := _not_modelled(call):
            raise Unsupported(f"the reference of SelfAttention does not model {mode}")
        lengths = lengths.long().reshape(-1, lengths.shape[-1])
        caches: list[Tensor] = []
        if call["calcType"] == PA_ENCODER:
            keys, values = (tensors[name].split(lengths[-1].tolist()) for name in "kv")
        else:
            layer, ends = int(tensors["layer"]), tensors["ends"]
            caches = [tensors["key_cache"], tensors["value_cache"]]
            if call.changed:
                caches = [
                    appended(cache, tensors[new], layer, ends, lengths[0])
                    for cache, new in zip(caches, "kv", strict=True)
                ]
            keys, values = (
                tuple(rows[:end] for rows, end in zip(by_position(cache, layer), ends.tolist(), strict=True))
                for cache in caches
            )
        if _query_scale(call) != 1:
            q = (widen(q) * _query_scale(call)).to(q.dtype)
        queries = q.reshape(call["tokens"], -1).split(lengths[0].tolist())
        planes: list[Tensor | None] = [None]
        if "mask" in tensors and not call["implied_triangle"]:
            planes = list(shared.to_planes(tensors["mask"], call.inputs["mask"], _mask_heads(call)))
        outputs = [
            _attend(call, query, key, value, planes[index % len(planes)])
            for index, (query, key, value) in enumerate(zip(queries, keys, values, strict=True))
        ]
        return [torch.cat(outputs).reshape(call.outputs["y"].shape), *(caches if call.changed else [])]


def _attend(call: AcceptedCall, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    """Computes attention for one sequence. The query, key and value have a row for each token."""
    rows, columns, dtype = len(query), len(key), query.dtype
    query = query.reshape(rows, call["heads"], -1).transpose(0, 1)
    key, value = (x.reshape(columns, call["groups"], -1).transpose(0, 1) for x in (key, value))
    added = mask is not None and _is_additive(call)
    with shared.score_precision(query):
        scores = widen(query) @ widen(attention.share_heads(key, call["heads"])).mT * call["qkScale"]
        # The encoder accepts a clamp, and never hands it to its kernel.
        if call["clampType"] and call["calcType"] != PA_ENCODER:
            scores = scores.clamp(call["clampMin"], call["clampMax"])
        if mask is not None and added:
            scores = scores + widen(mask[:, :rows, :columns])
    hidden = None
    if call["implied_triangle"]:
        hidden = attention.causal(rows, columns)
    elif mask is None and call["windowSize"]:
        hidden = attention.outside_band(rows, columns, call["windowSize"] - 1, 0, align_end=True)
    elif mask is not None and not added:
        hidden = mask[:, :rows, :columns] != 0
    if dtype == torch.float16 and call["kernelType"] == 0:
        # The default kernel keeps its scores in float16.
        scores = widen(scores.to(dtype))
    return attention.weigh(scores, value, hidden=hidden, operand_dtype=dtype).output.transpose(0, 1)


def _not_modelled(call: AcceptedCall) -> str | None:
    """Names the call's mode if the reference does not model it, and returns None otherwise."""
    masks = [NO_MASK, NORMAL, ALIBI, WINDOW, *[COMPRESSED] * (call["calcType"] == PA_ENCODER)]
    if call["calcType"] == PREFIX_ENCODER:
        return "calcType 4"
    if call["maskType"] not in masks:
        return f"maskType {call['maskType']} with calcType {call['calcType']}"
    if call["kernelType"] == modes.FAST_EXPONENT or (call["kernelType"] and call["maskType"] != NO_MASK):
        return f"kernelType {call['kernelType']} with maskType {call['maskType']}"
    return next((key for key in _OPTIONS_NOT_MODELLED if call[key]), None)


def _query_scale(call: AcceptedCall) -> float:
    return 1.0 if call["calcType"] == PA_ENCODER else call["qScale"]


def _is_additive(call: AcceptedCall) -> bool:
    """Returns whether the mask is added to the scores. If not, any value other than 0 hides its key."""
    return call["maskType"] == ALIBI or call.inputs["mask"].dtype == F16


def _is_causal(call: AcceptedCall) -> bool:
    """Whether the kernel may skip all that lies above the diagonal."""
    return call["calcType"] != DECODER and bool(call["isTriuMask"] or call["maskType"] in (COMPRESSED, WINDOW))


def _mask_heads(call: AcceptedCall) -> int:
    return call["heads"] if call["maskType"] == ALIBI else 1


def _lengths(call: AcceptedCall, data: Data) -> dict[str, Any]:
    sequences, rows, columns = call.inputs["lengths"].shape[-1], 2**31, 2**31
    if "mask" in call.inputs and not call["implied_triangle"]:
        rows, columns = shared.plane_size(call.inputs["mask"])
    if call.inputs["lengths"].rank == 2:
        sides = (call["tokens"], rows), (call.inputs["k"].shape[0], columns)
        if call["tokens"] == call.inputs["k"].shape[0]:
            return {"lengths": [data.lengths(call["tokens"], sequences, high=min(rows, columns))] * 2}
        return {"lengths": [data.lengths(total, sequences, high=limit) for total, limit in sides]}
    if call["calcType"] == PA_ENCODER:
        return {"lengths": call["lengths"] or data.lengths(call["tokens"], sequences, high=min(rows, columns))}
    room = min(call.inputs["key_cache"].shape[-2], columns)
    step = call["length_step"]
    lengths = step * np.array(data.lengths(call["tokens"] // step, sequences, high=min(rows, room) // step))
    # The kernel does not shift a mask by the tokens already cached, so a causal mask would hide the new keys from every
    # query. Causal cases therefore start with an empty cache.
    return {"lengths": lengths, "ends": lengths if _is_causal(call) else data.rng.integers(lengths, room + 1)}


def _mask_planes(call: AcceptedCall, data: Data) -> Tensor:
    mask, heads = call.inputs["mask"], _mask_heads(call)
    rows, columns = shared.plane_size(mask)
    shape = (shared.plane_count(mask) // heads, heads, rows, columns)
    ahead = torch.arange(columns) - torch.arange(rows).unsqueeze(1)
    if call["maskType"] == ALIBI:
        bias = shared.alibi_slopes(heads).reshape(-1, 1, 1) * -ahead.abs()
        causal = _is_causal(call) or call["calcType"] == PA_ENCODER
        return bias.masked_fill((ahead > 0) & causal, shared.BLOCKED).expand(shape)
    if _is_causal(call):
        blocked = (ahead > 0) | (ahead <= -(call["windowSize"] or rows))
    else:
        blocked = shared.scattered(data, *shape) & (torch.arange(columns) > 0)
    return (blocked * shared.BLOCKED if _is_additive(call) else blocked).expand(shape)

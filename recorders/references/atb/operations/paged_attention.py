"""PagedAttention: a few new queries of each sequence attend to keys and values that lie in blocks of a cache."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from goldenstore.errors import Unsupported
from goldenstore.execution.tensors import torch_dtype
from goldenstore.recorders.calibration import in_float32, unspecified
from goldenstore.recorders.references.atb.operation import AcceptedCall, Data, Inputs, Operation, Rules
from goldenstore.recorders.references.atb.operations import _attention as shared
from goldenstore.recorders.references.atb.operations._paged_attention_rules import (
    ALIBI,
    COMPRESSED,
    INT8_CACHE,
    MASK_FREE,
    MASK_FREE_BLOCK,
    NORMAL,
    SPECULATIVE,
    state_parameters,
    state_tensors,
)
from goldenstore.recorders.references.atb.operations.linear import drawn_scale, scale_values
from goldenstore.recorders.references.atb.rules.row import A1, A2, A5, F16, P310
from goldenstore.recorders.references.maths import attention, paged_cache, quantisation, widen

# Generated sequences stop at this length, because a block table often spans far more tokens than its cache holds.
_LONGEST_CONTEXT = 4096
_MASK_FREE_BLOCKED = -60000.0


class PagedAttention(Operation):
    chips = (A2, P310, A1, A5)
    repairs = ("dtype", "format", "shape")
    float32_chips = (A2,)

    def rules(self, c: Rules) -> None:
        state_parameters(c)
        state_tensors(c)

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        made = _values(call, data) | _lengths(call, data)
        tables, blocks = call.inputs["block_tables"], call.inputs["key_cache"].shape[0]
        # The table is filled column by column, so that no block is used twice until the cache runs out.
        made["block_tables"] = np.resize(data.rng.permutation(blocks), tables.shape[::-1]).T.copy()
        if "mask" in call.inputs:
            made["mask"] = shared.from_planes(_mask_planes(call, data, made), call.inputs["mask"])
        return made

    def is_float32(self, call: AcceptedCall) -> bool:
        # With several queries to a sequence, the float16 kernel keeps its scores in float16 and divides in it.
        # The int8 kernels restore their operands in 16 bits.
        has_float16_scores = call["calcType"] and call.inputs["query"].dtype == F16
        return super().is_float32(call) and not (has_float16_scores or call["quantType"])

    def reference(
        self, call: AcceptedCall, query: Tensor, block_tables: Tensor, lengths: Tensor, **tensors: Tensor
    ) -> Tensor:
        if call["maskType"] == COMPRESSED:
            raise Unsupported("the reference of PagedAttention does not model maskType 5")
        if call["qScale"] not in (0, 1):
            query = (widen(query) * call["qScale"]).to(query.dtype)
        per_token = call["groups"] if call["compressType"] else 1
        queries = query.reshape(len(query) * per_token, -1, query.shape[2])
        counts = tensors["query_lengths"].tolist() if call["calcType"] else [1] * len(lengths)
        outputs, row = [], 0
        # A sequence with no keys takes no query, and those after it move up.
        for index, (length, count) in enumerate(zip(lengths.tolist(), counts, strict=True)):
            if length:
                mask = _mask_of(call, tensors["mask"], index, row, count, length) if "mask" in tensors else None
                sequence = queries[row : row + count].transpose(0, 1)
                outputs.append(_attend(call, tensors, index, sequence, block_tables[index], length, mask))
                row += count
        unwritten = torch.arange(len(queries)) >= row
        y = torch.cat([*outputs, outputs[0].new_zeros(len(queries) - row, *outputs[0].shape[1:])])
        shape = call.outputs["y"].shape
        if row == len(queries):
            return y.reshape(shape)
        return unspecified(y.reshape(shape), unwritten.reshape(-1, 1, 1).expand(y.shape).reshape(shape))


def _attend(
    call: AcceptedCall,
    tensors: dict[str, Tensor],
    index: int,
    query: Tensor,
    blocks: Tensor,
    length: int,
    mask: Tensor | None,
) -> Tensor:
    """Computes attention for one sequence, from a query of [heads, tokens, head size] to [tokens, heads, head size]."""
    key = _cached(call, tensors, "key", index, blocks, length)
    combined = call["mlaVHeadSize"]
    value = key[..., :combined] if combined else _cached(call, tensors, "value", index, blocks, length)
    scores = _scores(call, tensors, index, query, key, blocks, mask)
    if call["all_int8"]:
        return _weighed_in_int8(tensors, scores, value).transpose(0, 1)
    if call["tiled"]:
        # These chips keep the scores in float16.
        scores = widen(scores.to(query.dtype))
    return attention.weigh(scores, value, operand_dtype=query.dtype).output.transpose(0, 1)


def _scores(
    call: AcceptedCall,
    tensors: dict[str, Tensor],
    index: int,
    query: Tensor,
    key: Tensor,
    blocks: Tensor,
    mask: Tensor | None,
) -> Tensor:
    with shared.score_precision(query):
        scores = widen(query) @ widen(attention.share_heads(key, len(query))).mT
        if call["all_int8"]:
            scores = scores * tensors["key_scale"].reshape(-1, 1, 1)
        if "score_offsets" in tensors:
            scores = scores + paged_cache.gather(tensors["score_offsets"], blocks, key.shape[1])
        scores = scores * call["qkScale"]
        if "log_n" in tensors:
            scores = scores * widen(tensors["log_n"][index])
        return scores if mask is None else scores + widen(mask)


def _weighed_in_int8(tensors: dict[str, Tensor], scores: Tensor, value: Tensor) -> Tensor:
    """Returns the softmax-weighted sum of int8 values, rounding the weights to integers as the kernel does."""
    gain = tensors["weight_scale"].reshape(-1, 1, 1) if "weight_scale" in tensors else 127
    with in_float32():
        weights = torch.exp(scores - scores.amax(-1, keepdim=True))
        products = widen((weights * gain).half()).round() @ widen(attention.share_heads(value, len(scores)))
    # An offline value scale has the weights' scale folded into it.
    scale = tensors["value_scale"].reshape(-1, 1, 1) / (1 if "weight_scale" in tensors else 127)
    return products * scale / weights.sum(-1, keepdim=True)


def _cached(
    call: AcceptedCall, tensors: dict[str, Tensor], name: str, index: int, blocks: Tensor, length: int
) -> Tensor:
    """A sequence's keys or values, as [heads, tokens, head size]."""
    cache = tensors[f"{name}_cache"]
    rows = paged_cache.gather(cache.transpose(1, 2) if call["tiled"] or call["inputLayout"] else cache, blocks, length)
    rows = rows.reshape(length, call["cache_heads"], -1)
    if call["quantType"] == INT8_CACHE:

        def own(channels: Tensor) -> Tensor:
            by_head = channels.reshape(-1, *rows.shape[1:])
            return by_head[index % len(by_head)]

        offset = own(tensors[f"{name}_offset"]) if call["hasQuantOffset"] else None
        scale = own(scale_values(tensors[f"{name}_scale"]))
        rows = quantisation.dequantise(rows, scale, offset).to(torch_dtype(call.outputs["y"].dtype))
    return rows.transpose(0, 1)


def _mask_of(call: AcceptedCall, values: Tensor, index: int, row: int, count: int, length: int) -> Tensor:
    """What is added to the scores of one sequence, whose queries start at `row`."""
    kind, per_token = call["maskType"], call["groups"] if call["compressType"] else 1
    if kind == MASK_FREE:
        return attention.causal(count, length) * _MASK_FREE_BLOCKED
    if kind == ALIBI:
        planes = shared.to_planes(values, call.inputs["mask"], call["heads"] // per_token)
        return planes[index % len(planes), :, :1, :length]
    planes = shared.to_planes(values, call.inputs["mask"], 1)
    first = row if kind == SPECULATIVE else length - count if call["calcType"] else 0
    return planes[index // per_token % len(planes), :, first : first + count, :length]


def _values(call: AcceptedCall, data: Data) -> dict[str, Any]:
    reach = shared.query_reach(call.inputs["query"].shape[2], call["qkScale"] * (call["qScale"] or 1))
    if not call["quantType"]:
        return shared.own_values(call, data, {"query": reach, "key_cache": 1, "value_cache": 1})
    # The scales bring int8 values back to about the size that floating ones are drawn with.
    made = shared.own_values(
        call, data, {"query": 64 if call["all_int8"] else reach, "key_cache": 64, "value_cache": 64}
    )
    for name, typical in (("key_scale", reach / 64**2 if call["all_int8"] else 1 / 64), ("value_scale", 1 / 64)):
        made[name] = drawn_scale(replace(call.inputs[name], legal=(typical / 2, typical * 1.5)), data)
    return made


def _lengths(call: AcceptedCall, data: Data) -> dict[str, Any]:
    """Draws sequence lengths that fit the block table and the mask, and chooses which sequences are running."""
    (sequences, width), rows = call.inputs["block_tables"].shape, call.inputs["query"].shape[0]
    room = width * call["block_size"]
    if call["maskType"] in (NORMAL, ALIBI, SPECULATIVE):
        sides = shared.plane_size(call.inputs["mask"])
        room = min(room, min(sides) if call["maskType"] == NORMAL and call["calcType"] else sides[1])
    if call["own_blocks"]:
        room = min(room, call.inputs["key_cache"].shape[0] // sequences * call["block_size"])
    if call["all_int8"]:
        # The kernel rounds the weights tile by tile, against a running maximum. The reference matches that only within
        # one block, so sequences are kept that short.
        room = min(room, call["block_size"])
    counts = np.array(data.lengths(rows, sequences, high=room) if call["calcType"] else [1] * sequences)
    room = min(room, max(_LONGEST_CONTEXT, counts.max()))
    lengths = data.rng.integers(np.maximum(counts, min(room, 2)), room + 1)
    lengths[data.rng.integers(sequences)] = room
    if call["maskType"] == MASK_FREE:
        lengths -= (lengths - counts) % MASK_FREE_BLOCK
    running = np.ones(sequences, dtype=int)
    if call["batchRunStatusEnable"]:
        capacity = rows * call["groups"] if call["compressType"] else rows
        running[data.rng.permutation(sequences)[min(capacity, sequences - (sequences + 1) // 3) :]] = 0
    return {"lengths": lengths * running, "query_lengths": counts, "running": running}


def _mask_planes(call: AcceptedCall, data: Data, made: dict[str, Any]) -> Tensor:
    mask, kind = call.inputs["mask"], call["maskType"]
    (rows, columns), count = shared.plane_size(mask), shared.plane_count(mask)
    if kind in (MASK_FREE, COMPRESSED):
        return attention.causal(rows, columns)[None, None] * _MASK_FREE_BLOCKED
    if kind == NORMAL and call["calcType"]:
        return attention.causal(rows, columns, align_end=False)[None, None] * shared.BLOCKED
    if kind == ALIBI:
        last = torch.from_numpy(made["lengths"][: count // call["heads"]] - 1).reshape(-1, 1, 1, 1)
        bias = shared.alibi_slopes(call["heads"]).reshape(-1, 1, 1) * -(torch.arange(columns) - last).abs()
        return bias.expand(-1, -1, rows, -1)
    return (shared.scattered(data, count, 1, rows, columns) & (torch.arange(columns) > 0)) * shared.BLOCKED

"""Recorded attention and norm cases tell a faulty kernel from an honest one."""

import pytest
import torch

from goldenstore.recorders.references.atb.kernels import atb_references
from tests.recorders.references.atb.drawn_calls import row_of
from tests.recorders.references.atb.rows import record_row
from tests.support import replay_case

PAGED = {"headNum": 4, "kvHeadNum": 2, "qkScale": 0.125}
PAGED_TENSORS = "h:3,4,64 h:9,16,2,64 h:9,16,2,64 i32:3,3 i32:3"


def recorded(name, params, tensors):
    return record_row(row_of(name, params, tensors), "case"), atb_references()[f"atb.{name}Operation"]


@pytest.mark.parametrize(
    ("slot", "fault"),
    [
        (4, lambda lengths: lengths - 1),
        (3, lambda tables: tables.sort().values),
        (1, lambda keys: keys.flip(2)),
    ],
    ids=["drops the last key", "reads blocks in cache order", "takes the wrong key head"],
)
def test_a_faulty_paged_kernel_fails(slot, fault):
    recording, reference = recorded("PagedAttention", PAGED, PAGED_TENSORS)

    def kernel(*inputs, **keywords):
        return reference(*inputs[:slot], fault(inputs[slot]), *inputs[slot + 1 :], **keywords)

    assert replay_case(recording, kernel).status == "failed"


def tile_by_tile(query, keys, values, tables, lengths, key_scale=None, value_scale=None, *, qkScale, **_):
    """A flash kernel for one key head: float32 on the vector unit, and rounded weights on the matrix unit."""
    rows = []
    for q, blocks, length in zip(query.float(), tables.long(), lengths.tolist(), strict=True):
        k, v = (cache[blocks].flatten(0, 2)[:length].float() for cache in (keys, values))
        top, total, y = torch.full((len(q), 1), -torch.inf), 0, 0
        for k_tile, v_tile in zip(k.split(keys.shape[1]), v.split(keys.shape[1]), strict=True):
            scores = q @ k_tile.T * (qkScale if key_scale is None else qkScale * key_scale[:, None])
            earlier, top = top, torch.maximum(top, scores.amax(-1, keepdim=True))
            weights, decay = (scores - top).exp(), (earlier - top).exp()
            if key_scale is None:
                part = weights.bfloat16().float() @ v_tile
            else:
                part = (weights * 127).half().round().float() @ v_tile * (value_scale[:, None] / 127)
            total, y = total * decay + weights.sum(-1, keepdim=True), y * decay + part
        rows.append(y / total)
    return torch.stack(rows).bfloat16()


@pytest.mark.parametrize(
    ("params", "tensors"),
    [
        ({}, "b:3,4,64 b:9,16,1,64 b:9,16,1,64 i32:3,3 i32:3"),
        ({"quantType": 3, "outDataType": 27}, "i8:2,4,32 i8:9,64,1,32 i8:9,64,1,32 i32:2,2 i32:2 f:4 f:4"),
    ],
    ids=["bfloat16", "int8"],
)
def test_a_bfloat16_output_is_not_given_room_for_bfloat16_scores(params, tensors):
    recording, _ = recorded("PagedAttention", {**PAGED, "kvHeadNum": 1, **params}, tensors)
    assert replay_case(recording, tile_by_tile).status == "passed"
    assert replay_case(recording, lambda *inputs, **keys: tile_by_tile(*inputs, **keys) * 1.06).status == "failed"


@pytest.mark.parametrize(("row", "status"), [(-1, "passed"), (0, "failed")])
def test_the_rows_left_over_by_paused_sequences_are_not_judged(row, status):
    recording, reference = recorded("PagedAttention", {**PAGED, "batchRunStatusEnable": True}, f"{PAGED_TENSORS} i32:3")

    def kernel(*inputs, **keywords):
        y = reference(*inputs, **keywords)
        y[row] = 7
        return y

    assert replay_case(recording, kernel).status == status


@pytest.mark.parametrize(("writes_back", "status"), [(True, "passed"), (False, "failed")])
def test_self_attention_must_leave_its_new_tokens_in_the_cache(writes_back, status):
    tensors = "h:6,32 h:6,32 h:6,32 h:2,2,9,32 h:2,2,9,32 i32:2 i32:2 i32:1"
    recording, reference = recorded("SelfAttention", {"headNum": 2, "qkScale": 0.25}, tensors)

    def kernel(*inputs, **keywords):
        return reference(*(x if writes_back else x.clone() for x in inputs), **keywords)

    assert replay_case(recording, kernel).status == status


@pytest.mark.parametrize(
    ("working", "to_whole", "status"),
    [
        (torch.float16, torch.round, "passed"),
        (torch.float32, torch.round, "passed"),
        (torch.float32, torch.trunc, "failed"),
    ],
)
def test_a_norm_may_quantise_in_either_precision_but_must_round(working, to_whole, status):
    params = {"layerType": 1, "normParam": {"quantType": 2}}
    recording, _ = recorded("LayerNorm", params, "h:16,256 h:256 h:256 h:1 i8:1")

    def kernel(x, gamma, beta, scale, offset, **_):
        y = torch.nn.functional.layer_norm(x.float(), [256], gamma.float(), beta.float()).to(working)
        return to_whole(y * (1 / scale.to(working)) + offset.to(working)).clamp(-128, 127).to(torch.int8)

    assert replay_case(recording, kernel).status == status

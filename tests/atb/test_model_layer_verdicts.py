"""Recorded attention and norm cases tell a faulty kernel from an honest one."""

import pytest
import torch

from goldenstore.recorders.atb.kernels import atb_references
from goldenstore.recorders.atb.source import draft_row
from goldenstore.recorders.draft import SourceOptions
from goldenstore.recorders.expectations import record_draft
from tests.atb.drawn_calls import row_of
from tests.support import replay_case

PAGED = {"headNum": 4, "kvHeadNum": 2, "qkScale": 0.125}
PAGED_TENSORS = "h:3,4,64 h:9,16,2,64 h:9,16,2,64 i32:3,3 i32:3"


def recorded(name, params, tensors):
    draft = draft_row(row_of(name, params, tensors), "case", SourceOptions())
    return record_draft(draft), atb_references()[f"atb.{name}Operation"]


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

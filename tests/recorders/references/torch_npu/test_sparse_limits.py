"""The indexers and sparse attention refuse what CANN's tiling refuses, and judge only what its kernels define."""

import pytest
import torch

from goldenstore.errors import Unsupported
from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.recorders.edges import derive
from goldenstore.recorders.sources.suites.drafting import draft_case
from tests.recorders.references.torch_npu.calls import FUSED, call_maker, small_cases
from tests.support import record_call, replay_case

INDEXER, QUANT_INDEXER = "torch_npu.npu_lightning_indexer", "torch_npu.npu_quant_lightning_indexer"
ATTENTION, QUANT_ATTENTION = "torch_npu.npu_sparse_flash_attention", "torch_npu.npu_kv_quant_sparse_flash_attention"


def case(op, name):
    return next(spec for spec in small_cases(op) if spec.name == name)


@pytest.mark.parametrize(
    ("op", "name", "place", "change", "error", "message"),
    [
        (INDEXER, "paged", 1, lambda key: key[:, :15].contiguous(), RuntimeError, "multiple of 16 tokens"),
        (
            INDEXER,
            "paged",
            1,
            lambda key: key.transpose(1, 3).contiguous().transpose(1, 3),
            Unsupported,
            "other strides",
        ),
        (INDEXER, "paged", "block_table", torch.Tensor.long, RuntimeError, "dtype of block_table"),
        (INDEXER, "packed", "block_table", lambda _: torch.zeros(2, 1).int(), RuntimeError, "goes with the PA_BSND"),
        (QUANT_INDEXER, "paged", 2, torch.Tensor.bfloat16, RuntimeError, "dtype of weights"),
        (QUANT_INDEXER, "paged", 4, torch.neg, Unsupported, "negative scales"),
        (ATTENTION, "paged-blocks", "sparse_block_size", lambda _: 32, RuntimeError, "must divide"),
        (ATTENTION, "paged-blocks", "return_softmax_lse", lambda _: True, RuntimeError, "paged keys"),
        (ATTENTION, "paged-blocks", 3, lambda indices: indices.flip(-1), RuntimeError, "valid entries first"),
        (QUANT_ATTENTION, "blocks", 0, lambda query: query[:, :3], RuntimeError, "number of heads"),
        (QUANT_ATTENTION, "blocks", 2, torch.neg, Unsupported, "differs from key"),
    ],
)
def test_a_call_is_refused(op, name, place, change, error, message):
    args, kwargs, _ = call_maker(case(op, name))()
    if isinstance(place, int):
        args[place] = change(args[place])
    else:
        kwargs[place] = change(kwargs.get(place))
    with pytest.raises(error, match=message):
        FUSED[op](*args, **kwargs)


def test_an_entry_that_the_kernel_may_not_reach_leaves_its_query_unjudged():
    args, kwargs, _ = call_maker(case(ATTENTION, "paged-blocks"))()
    # The last query sees two blocks, so the kernel stops after two entries.
    args[3][2] = torch.tensor([5, 1, 0])
    recording = record_call(ATTENTION, *args, **kwargs)

    def spoiling(row):
        def kernel(*args, **kwargs):
            output, *others = FUSED[ATTENTION](*args, **kwargs)
            output[row] += 1
            return output, *others

        return kernel

    assert [replay_case(recording, spoiling(row)).status for row in (2, 1)] == ["passed", "failed"]


@pytest.mark.parametrize(("name", "start"), [("the rope part", 512), ("a scale", 640)])
def test_a_kernel_that_misreads_the_packed_cache_fails(name, start):
    def kernel(query, key, value, *args, **kwargs):
        key = key.clone()
        key[..., start : start + 16] = key[..., start : start + 16].roll(4, -1)
        return FUSED[QUANT_ATTENTION](query, key, value, *args, **kwargs)

    assert replay_case(record_draft(draft_case(case(QUANT_ATTENTION, "tokens"), seed=0)), kernel).status == "failed", (
        name
    )


def test_derived_cases_keep_the_64_heads_that_the_oldest_cann_needs():
    derived = list(derive(draft_case(case(INDEXER, "paged"), seed=0), seed=0))
    assert len(derived) > 20
    assert {draft.case.programs[0].views[0].shape[1] for draft in derived} == {64}

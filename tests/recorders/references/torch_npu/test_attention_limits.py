"""The limits of the attention and cache operators, and the edge cases that must keep to them."""

import dataclasses
import inspect

import pytest
import torch
from msgspec.structs import replace

from goldenstore.errors import Unsupported
from goldenstore.execution.executor import Run
from goldenstore.execution.placement import HOST, place
from goldenstore.model.contract import Contract
from goldenstore.recorders.edges import derive
from goldenstore.recorders.sources.suites.drafting import draft_case
from tests.recorders.references.torch_npu.calls import FUSED, call_maker, small_cases

FUSED_INFER = "npu_fused_infer_attention_score"


def case_named(name, case):
    return next(spec for spec in small_cases(f"torch_npu.{name}") if spec.name == case)


def by_name(name, args, kwargs):
    return inspect.signature(FUSED[f"torch_npu.{name}"]).bind(*args, **kwargs).arguments


def call_with(name, case, changed):
    """Calls the reference on a small case, with some arguments replaced or passed through a function."""
    arguments = by_name(name, *call_maker(case_named(name, case))()[:2])
    arguments |= {key: new(arguments[key]) if callable(new) else new for key, new in changed.items()}
    return FUSED[f"torch_npu.{name}"](**arguments)


def resized(axis, size):
    return lambda x: x.index_select(axis, torch.arange(size) % x.shape[axis])


def each(names, change):
    return dict.fromkeys(names.split(), change)


def with_gaps(x):
    return torch.cat((x, x), -1)[..., : x.shape[-1]]


@pytest.mark.parametrize(
    ("name", "case", "changed", "message"),
    [
        ("_npu_reshape_and_cache", "padding-slots", {"value_cache": resized(1, 17)}, "may differ only"),
        (FUSED_INFER, "mask-and-bias", {"atten_mask": resized(0, 17)}, "each of the 2 sequences"),
        ("_npu_flash_attention_unpad", "awkward", {"value": resized(0, 33)}, "as many tokens as query"),
        ("_npu_reshape_and_cache", "padding-slots", {"key_cache": with_gaps}, "must be contiguous"),
        ("_npu_reshape_and_cache", "nz", each("key_cache value_cache", resized(2, 17)), "key_cache must have shape"),
        ("_npu_reshape_and_cache", "nz", each("value value_cache", lambda x: x.char()), "value of an NZ cache"),
        ("_npu_flash_attention_unpad", "awkward", {"out": with_gaps}, "must be contiguous"),
        ("_npu_flash_attention_unpad", "awkward", each("query key value out", resized(2, 592)), "at most 576"),
        ("_npu_flash_attention_unpad_v2", "approximate", each("query key value out", resized(2, 24)), "multiple of 16"),
        ("_npu_flash_attention", "mask-by-sequence", {"mask": resized(0, 2)}, "each of 3 sequences"),
        ("_npu_flash_attention_v3", "awkward", {"mask": lambda x: x[:64, :64]}, "square of 128"),
        ("_npu_paged_attention", "awkward", each("key_cache value_cache", resized(1, 24)), "multiple of 16"),
        ("_npu_paged_attention", "awkward", each("key_cache value_cache", resized(1, 528)), "at most 16384"),
        ("_npu_paged_attention", "nz", each("query key_cache value_cache", lambda x: x.bfloat16()), "an NZ cache"),
        ("_npu_paged_attention_mla", "awkward", {"key_cache": resized(1, 256)}, "blocks of up to 128"),
        ("_npu_paged_attention_splitfuse", "awkward", {"mask": lambda x: x[:17]}, "a row for each query"),
        ("_npu_paged_attention_splitfuse", "awkward", {"context_lens": lambda x: x - 1}, "no more queries than keys"),
        ("npu_scatter_pa_kv_cache", "awkward", each("key value", lambda x: x.view(5, 6, 16)), "must have shape"),
        ("npu_scatter_pa_kv_cache", "nz", each("key value", lambda x: x.view(5, 4, 24)), "multiple of 32 bytes"),
        ("npu_gather_pa_kv_cache", "nz", each("key value", resized(1, 32)), "tiles for each token"),
        ("scatter_update", "awkward", each("input updates", lambda x: x.double()), "dtype of input"),
        (FUSED_INFER, "packed", {"actual_seq_lengths": [1, 8]}, "must end at the number of tokens"),
        (FUSED_INFER, "packed", each("query key value", resized(2, 272)), "one of 64, 128, 192"),
        (FUSED_INFER, "layouts", {"input_layout": "BSH_NBSD"}, "input_layout must be one of"),
        (FUSED_INFER, "layouts", {"input_layout": "BSH_BNSD"}, "one of 64, 128"),
        (FUSED_INFER, "lengths", each("query key value", resized(2, 72)), "multiple of 16"),
        (FUSED_INFER, "int8-result", each("query key value", resized(2, 48)), "multiple of 32"),
        (FUSED_INFER, "mask-and-bias", {"atten_mask": resized(1, 3)}, "the same for every head"),
        (FUSED_INFER, "mask-and-bias", {"pse_shift": resized(2, 1)}, "must cover 17 queries"),
        (FUSED_INFER, "paged-nz", {"query_rope": resized(2, 3), "query": resized(2, 3), "num_heads": 3}, "1, 2, 4"),
        (FUSED_INFER, "int4-cache", {"key_antiquant_scale": lambda x: x.float()}, "the scale of"),
        (FUSED_INFER, "given-outputs", {"out": lambda out: [out[0][:1], out[1]]}, r"out\[0\] must have shape"),
        (f"{FUSED_INFER}_v2", "int8-latent", {"dequant_scale_query": lambda x: x[0]}, "dequant_scale_query"),
        ("npu_incre_flash_attention", "mask-and-bias", {"atten_mask": lambda x: x[:1]}, "each of 2 sequences"),
        ("npu_incre_flash_attention", "layouts", {"inner_precise": 2}, "one of 0, 1"),
        ("npu_fusion_attention", "mask-and-bias", {"atten_mask": lambda x: x[None]}, "rank of atten_mask"),
        ("npu_fusion_attention", "packed", {"actual_seq_kvlen": [4, 20, 30]}, "every query must see a key"),
        ("npu_recurrent_gated_delta_rule", "speculative", {"num_accepted_tokens": resized(0, 3)}, "must have shape"),
        ("npu_chunk_gated_delta_rule", "no-decay", {"actual_seq_lengths": lambda x: x.long()}, "dtype of actual"),
    ],
)
def test_a_call_that_cann_rejects_is_rejected(name, case, changed, message):
    with pytest.raises(RuntimeError, match=message):
        call_with(name, case, changed)


@pytest.mark.parametrize(
    ("name", "case", "changed", "named"),
    [
        (FUSED_INFER, "paged-int8", each("key value", resized(0, 2)), "fewer blocks than"),
        (FUSED_INFER, "int8-nz", {"inner_precise": 0}, "inner_precise other than 1"),
        (FUSED_INFER, "int4-cache", {"query": resized(2, 2)}, "several queries on a quantised cache with int4"),
        (f"{FUSED_INFER}_v2", "int8-latent", {"query": lambda x: x.view(torch.float8_e5m2)}, "float8"),
        ("_npu_flash_attention_v3", "awkward", {"mask": torch.zeros_like}, "not causal"),
        ("npu_ring_attention_update", "awkward", {"cur_softmax_sum": lambda x: x.cumsum(-1)}, "eight copies differ"),
        ("npu_recurrent_gated_delta_rule", "speculative", {"state": with_gaps}, "matrices have strides"),
        ("npu_scatter_pa_cache", "awkward", {"key_cache": with_gaps}, "key_cache with strides"),
        ("npu_gather_pa_kv_cache", "nz", {"seq_lens": lambda x: x - 1}, "beyond the last sequence"),
        ("npu_chunk_gated_delta_rule", "across-chunks", {"g": torch.neg}, "g that is positive"),
    ],
)
def test_a_call_whose_result_is_not_known_is_refused(name, case, changed, named):
    with pytest.raises(Unsupported, match=named):
        call_with(name, case, changed)


def writes_fit(key, value, key_cache, value_cache, slot_indices):
    used = slot_indices[slot_indices >= 0].tolist()
    return (
        key_cache.shape[:3] == value_cache.shape[:3]
        and (key.shape[1:], value.shape[1:]) == (key_cache.shape[2:], value_cache.shape[2:])
        and len(key) == len(value) == len(slot_indices)
        and len(set(used)) == len(used)
        and all(slot < key_cache.shape[:2].numel() for slot in used)
        and key_cache.is_contiguous()
        and value_cache.is_contiguous()
    )


def sequences_fit(query, key, value, seq_len, scale_value, num_heads, num_kv_heads, out):
    return (
        len(query) == len(key) == len(value) == seq_len.sum()
        and key.shape == value.shape == (len(query), num_kv_heads, query.shape[2])
        and query.shape == out.shape
        and query.shape[1] == num_heads
        and num_heads % num_kv_heads == 0
        and out.is_contiguous()
    )


def masks_fit(query, key, value, atten_mask, pse_shift, num_heads, **_):
    batch, keys = key.shape[:2]
    return (
        len(query) == len(atten_mask) == batch
        and key.shape == value.shape
        and pse_shift.shape[:3] in ((batch, num_heads, 1), (1, num_heads, 1))
        and min(atten_mask.shape[-1], pse_shift.shape[-1]) >= keys
        and query.shape[2] % (16 * num_heads) == 0
    )


@pytest.mark.parametrize(
    ("name", "case", "is_valid"),
    [
        ("_npu_reshape_and_cache", "padding-slots", writes_fit),
        ("_npu_flash_attention_unpad", "awkward", sequences_fit),
        ("npu_incre_flash_attention", "mask-and-bias", masks_fit),
    ],
)
def test_every_derived_case_keeps_the_documented_limits(name, case, is_valid):
    """The limits are stated again here, since the reference's own checks are what chose the cases."""
    parent = draft_case(case_named(name, case), seed=0)
    contract = parent.case.contract or Contract()
    quick = replace(contract, skip=("long", "non-finite", "subnormal", "huge", "large", "spread"))
    drafts = list(derive(dataclasses.replace(parent, case=replace(parent.case, contract=quick)), seed=0))
    assert len(drafts) > 30
    for draft in drafts:
        (program,) = draft.case.programs
        args, kwargs = Run(place(program, draft.blobs, HOST, None).views, HOST).call(program.steps[0])
        assert is_valid(**by_name(name, args, kwargs)), draft.case.id


def test_a_decoding_step_ignores_the_query_lengths():
    """vllm-ascend passes running totals there when it captures a graph."""
    with_lengths = call_with(FUSED_INFER, "int8-nz", {"actual_seq_lengths": [1, 2]})
    assert torch.equal(with_lengths[0], call_with(FUSED_INFER, "int8-nz", {})[0])

"""vllm-ascend's references against their oracles, and their suites through the recorder and the verdict."""

import functools

import pytest
import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.trees import found_in, leaves
from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.recorders.references import all_references
from goldenstore.recorders.sources.listing import builtin_files
from goldenstore.recorders.sources.suites.drafting import draft_case
from goldenstore.recorders.sources.suites.grammar import read_suite
from tests.recorders.references.torch_npu.calls import call_maker
from tests.recorders.references.torch_npu.test_fused import check
from tests.recorders.references.vllm_ascend import oracles
from tests.support import ROOT, replay_case

PREFIX = "torch.ops._C_ascend."
SERVED = {op.removeprefix(PREFIX): function for op, function in all_references().items() if op.startswith(PREFIX)}


@functools.cache
def cases(name):
    return read_suite(builtin_files()[f"vllm_{name.removeprefix('npu_')}"])


@pytest.mark.parametrize("name", SERVED)
def test_reference_agrees_with_its_oracle(name):
    assert {spec.op for spec in cases(name)} == {PREFIX + name}
    for spec in cases(name):
        assert spec.requires.soc and "cann" in spec.requires.versions
        check(SERVED[name], getattr(oracles, name), spec)


@pytest.mark.parametrize("name", SERVED)
def test_a_case_passes_the_reference_and_fails_one_wrong_element(name):
    def spoilt(*args, **kwargs):
        before = [(x, x.clone()) for x in found_in(args, torch.Tensor)]
        result = SERVED[name](*args, **kwargs)
        target = next(x for x, old in before if not torch.equal(x, old)) if result is None else leaves(result)[0]
        place = target.double().abs().argmax()
        largest = target.take(place)
        target.put_(place, largest * 1.125 if target.is_floating_point() else largest - 2 * largest.sign())
        return result

    recording = record_draft(draft_case(cases(name)[0], seed=0))
    honest = replay_case(recording)
    assert honest.status == "passed", honest.reason
    assert replay_case(recording, spoilt).status == "failed"


@pytest.mark.parametrize(
    ("name", "place", "value", "error", "message"),
    [
        ("inplace_partial_rotary_mul", 3, "half", Unsupported, "rotary_mode=half"),
        ("inplace_partial_rotary_mul", 4, [0, 32], RuntimeError, "as wide as partial_slice"),
        ("npu_scatter_nd_update_v2", 1, torch.zeros(3, 2, dtype=torch.int32), Unsupported, "repeats a place"),
        ("bgmv_expand", 2, torch.tensor([0, 9, 0]), RuntimeError, "beyond the adapters"),
        ("bgmv_expand", 4, 10_000, RuntimeError, "must lie within y"),
        ("bgmv_shrink", 0, torch.ones(128, 3).half().T, Unsupported, "unless x is contiguous"),
        ("bgmv_shrink", 2, torch.tensor([1, 9, 0, 9, 0, 9])[::2], Unsupported, "unless indices is contiguous"),
        ("inplace_partial_rotary_mul", 0, torch.ones(3, 2, 2, 128).half(), Unsupported, "both sequences and heads"),
        ("npu_dequant_swiglu_quant", 0, torch.ones(3, 96).int(), RuntimeError, "multiple of 64"),
        ("store_kv_block", 4, torch.tensor([3, 0, -1, 8, 5]).int(), Unsupported, "repeats a place"),
        ("store_kv_block", 5, 3, RuntimeError, "no longer than block_size"),
        ("npu_causal_conv1d_custom", 6, torch.tensor([1, 1, 0]), Unsupported, "repeats a place"),
        ("npu_causal_conv1d_custom", 8, torch.tensor([1, 1, 1]), RuntimeError, "is for decoding"),
    ],
)
def test_a_call_without_one_right_result_is_refused(name, place, value, error, message):
    args, kwargs, _ = call_maker(cases(name)[0])()
    args[place] = value
    with pytest.raises(error, match=message):
        SERVED[name](*args, **kwargs)


def test_the_manual_names_every_operator():
    page = (ROOT / "docs/reference/vllm-ascend.md").read_text(encoding="utf-8")
    assert [name for name in SERVED if f"`{name}`" not in page] == []

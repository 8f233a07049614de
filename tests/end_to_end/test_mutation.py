"""A small part of `python -m benchmarks.verdicts.mutation`."""

import pytest
import torch

from tests.support import record_call
from tests.trial_kernels.mutation import mutate, sweep

SUITES = ["npu_swiglu", "npu_rms_norm", "npu_fusion_attention", "npu_incre_flash_attention", "npu_cross_entropy_loss"]


@pytest.mark.parametrize("suite", SUITES)
def test_no_built_in_case_passes_a_gain_of_two_per_cent(suite):
    outcomes = list(sweep([f"builtin:{suite}"], max_case_bytes=100_000))
    assert any(outcome.large_outputs for outcome in outcomes)
    assert [one.id for one in outcomes if one.status != "passed" or one.missed[1.02]] == []


def test_the_sweep_notices_a_blunt_case():
    x = torch.randn(256, generator=torch.Generator().manual_seed(0)).bfloat16()
    recording = record_call("torch.exp", x)
    assert mutate(recording).missed[1.02] == []
    (value,) = recording.case.programs[0].values()
    recording.blobs[value.rule.permitted.data] = recording.blobs[value.rule.permitted.data] + (8 << 7)
    assert mutate(recording).missed[1.02] == ["output"]

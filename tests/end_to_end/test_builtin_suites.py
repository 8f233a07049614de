import itertools

import pytest
import torch

from examples.faulty_kernels import addmm_with_narrow_accumulator, addmm_without_tail
from goldenstore.model.case import Recording
from goldenstore.recorders.references.matmul_out_dtype import mm
from goldenstore.recorders.references.torch_npu.rotary_mul import npu_rotary_mul
from tests.support import record_source, replay_case


def small_cases(name):
    outcomes = record_source(f"builtin:{name}", max_case_bytes=300_000)
    assert all(isinstance(outcome, Recording) or "--max-case-bytes" in outcome.reason for outcome in outcomes)
    return [outcome for outcome in outcomes if isinstance(outcome, Recording)]


@pytest.mark.parametrize("name", ["rotary_mul", "addmm", "mm", "cat"])
def test_the_self_check_passes(name):
    results = [replay_case(recording) for recording in small_cases(name)]
    assert len(results) > 20
    assert [(result.id, result.reason) for result in results if result.status != "passed"] == []


@pytest.mark.parametrize("kernel", [addmm_without_tail, addmm_with_narrow_accumulator])
def test_the_example_faults_fail_on_long_sums_alone(kernel):
    failed = [one.case.id for one in small_cases("addmm") if replay_case(one, kernel).status != "passed"]
    assert "addmm/long-sum[dtype=float16]" in failed
    assert all("long-sum" in case_id for case_id in failed)


@pytest.mark.parametrize("mode", ["half", "interleave"])
def test_rotary_mul_agrees_with_a_scalar_loop(mode):
    generator = torch.Generator().manual_seed(0)
    x, cos, sin = (torch.randn(shape, generator=generator) for shape in [(2, 3, 6), (1, 3, 6), (1, 3, 6)])
    expected = torch.empty_like(x)
    for batch, token, pair in itertools.product(range(2), range(3), range(3)):
        a, b = (pair, pair + 3) if mode == "half" else (2 * pair, 2 * pair + 1)
        row, c, s = x[batch, token], cos[0, token], sin[0, token]
        expected[batch, token, a] = row[a] * c[a] - row[b] * s[a]
        expected[batch, token, b] = row[b] * c[b] + row[a] * s[b]
    torch.testing.assert_close(npu_rotary_mul(x, cos, sin, mode), expected)


def test_the_suites_rotate_matrix_is_the_half_rotation():
    (recording,) = [one for one in small_cases("rotary_mul") if "rotate-matrix" in one.case.id]
    assert (
        replay_case(recording, lambda x, cos, sin, rotary_mode, rotate: npu_rotary_mul(x, cos, sin)).status == "passed"
    )


def test_mm_with_out_dtype_keeps_what_bfloat16_would_lose():
    left, right = torch.tensor([[256.0, 1.0]]).bfloat16(), torch.ones(2, 1).bfloat16()
    assert mm(left, right, torch.float32).item() == 257


@pytest.mark.parametrize(
    ("given", "asked"), list(itertools.product([torch.half, torch.bfloat16, torch.float], repeat=2))
)
def test_mm_refuses_the_out_dtypes_that_torchs_meta_kernel_does(given, asked):
    def outcome(function, device):
        try:
            return function(*torch.ones(2, 2, 2, dtype=given, device=device), out_dtype=asked).dtype
        except RuntimeError as error:
            return str(error)

    assert outcome(mm, "cpu") == outcome(torch.mm, "meta")

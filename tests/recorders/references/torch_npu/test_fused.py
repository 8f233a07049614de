"""Each fused reference against its oracle, on the small cases of its suite."""

import pytest
import torch

from goldenstore.execution.executor import as_tensor
from goldenstore.execution.trees import leaves
from tests.recorders.references.torch_npu.calls import FUSED, call_maker, small_cases, suite_cases
from tests.recorders.references.torch_npu.oracles import ORACLES
from tests.recorders.references.torch_npu.oracles.numbers import nibbles


def results(function, spec, fresh, dtype=None):
    """What a call returns, then its tensors afterwards, then their gradients."""

    def convert(x):
        return x.to(dtype or x.dtype).requires_grad_(bool(spec.grad)) if x.is_floating_point() else x

    args, kwargs, tensors = fresh(convert=convert)
    returned = [as_tensor(leaf) for leaf in leaves(function(*args, **kwargs))]
    return returned, tensors


def gradients(outputs, tensors):
    # Eighths are exact in every dtype, so both sides get the same upstream gradient.
    upstream = [torch.randint(-8, 9, y.shape, generator=torch.Generator().manual_seed(0)).to(y) / 8 for y in outputs]
    return torch.autograd.grad(outputs, [x for x in tensors if x.requires_grad], upstream)


def assert_agrees(actual, expected, roundoff, label):
    if expected is None or expected.numel() == 0:
        return
    if actual.dim() and expected.shape[-1] == 8 * actual.shape[-1]:
        actual = nibbles(actual)
    actual = actual[: len(expected)] if actual.dim() else actual
    assert actual.shape == expected.shape, label
    # A float8 result must be exact. The oracle of a cache cannot see its dtype, so the rounding is done here.
    if actual.dtype in (torch.float8_e4m3fn, torch.float8_e5m2):
        top = torch.finfo(actual.dtype).max
        expected = expected.double().clamp(-top, top).to(actual.dtype)
    if not expected.is_floating_point() or "float8" in str(actual.dtype):
        assert actual.tolist() == expected.tolist(), label
        return
    defined = ~expected.isnan()
    scale = max(expected.nan_to_num(0, 0, 0).abs().max().item(), 1e-3)
    # A quantiser may round to float16 first, which moves a value below 128 by up to 1/32.
    tolerance = 3 * roundoff * scale + (0 if actual.is_floating_point() else 0.5 + 1 / 32)
    torch.testing.assert_close(
        actual.double()[defined], expected[defined], rtol=0, atol=tolerance, msg=lambda text: f"{label}: {text}"
    )


def check(reference, oracle, spec):
    fresh = call_maker(spec)
    actual, written = results(reference, spec, fresh)
    expected, expected_written = results(oracle, spec, fresh, torch.float64)
    assert len(actual) == len(expected), spec.id
    floating = [x for x in actual + written if x is not None and x.is_floating_point() and x.element_size() > 1]
    roundoff = max([1e-5, *(torch.finfo(x.dtype).eps / 2 for x in floating)])
    pairs = [*zip(actual + written, expected + expected_written, strict=True)]
    if spec.grad:
        used = [place for place, y in enumerate(actual) if y is not None and y.requires_grad]
        ours = gradients([actual[place] for place in used], written)
        pairs += zip(ours, gradients([expected[place] for place in used], expected_written), strict=True)
    for place, (one, other) in enumerate(pairs):
        if other is not None and (other.dtype != torch.bool or not torch.equal(one, other)):
            assert_agrees(one.detach(), other.detach(), roundoff, f"{spec.id}, tensor {place}")


def test_there_are_at_least_sixty_and_each_has_an_oracle():
    assert len(FUSED) >= 60
    assert set(FUSED) == set(ORACLES)


@pytest.mark.parametrize("op", FUSED)
def test_reference_agrees_with_its_oracle(op):
    assert {spec.op for spec in suite_cases(op)} == {op}
    assert small_cases(op)
    for spec in small_cases(op):
        check(FUSED[op], ORACLES[op], spec)


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("npu_gelu", {"approximate": "tanh"}),
        ("npu_fusion_attention", {"sparse_mode": 2}),
        ("npu_moe_init_routing_v2", {"row_idx_type": 1}),
        ("npu_dequant_swiglu_quant", {"glu_bias": 0.9}),
        ("npu_gather_pa_kv_cache", {"seq_offset": None}),
    ],
)
def test_the_comparison_notices_a_misread_argument(name, changed):
    op = f"torch_npu.{name}"

    def misreading(*args, **kwargs):
        return FUSED[op](*args, **kwargs | changed)

    with pytest.raises(AssertionError, match=", tensor "):
        for spec in small_cases(op):
            check(misreading, ORACLES[op], spec)

"""A fused reference allows the 16-bit roundings of CANN's kernel, and no others."""

import pytest
import torch
from torch.nn import functional

from goldenstore.recorders.references import all_references
from goldenstore.recorders.references.maths.rotary import rotate_half
from tests.support import record_call, replay_case
from tests.trial_kernels.trial import Trial

HALVES = [torch.float16, torch.bfloat16]


def normal(dtype, *shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def status(op, kernel, *args, **kwargs):
    return replay_case(record_call(f"torch_npu.{op}", *args, **kwargs), kernel).status


def turned(x, cos, sin):
    return x * cos + rotate_half(x) * sin


@pytest.mark.parametrize("dtype", HALVES)
def test_rotary_mul_may_not_round_its_products(dtype):
    args = [normal(dtype, 2, 8, 1, 64, seed=seed) for seed in range(3)]
    assert status("npu_rotary_mul", lambda *xs: turned(*(x.float() for x in xs)).to(dtype), *args) == "passed"
    assert status("npu_rotary_mul", turned, *args) == "failed"


@pytest.mark.parametrize(("dtype", "expected"), [(torch.float16, "passed"), (torch.bfloat16, "failed")])
def test_apply_rotary_may_round_its_products_in_float16_alone(dtype, expected):
    def kernel(query, key, cos, sin):
        return query.copy_(turned(query, cos, sin)), key.copy_(turned(key, cos, sin))

    args = [normal(dtype, 2, 8, 1, 64, seed=seed) for seed in range(4)]
    assert status("npu_apply_rotary_pos_emb", kernel, *args) == expected


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("sum_is_rounded", [False, True])
def test_add_rms_norm_allows_each_tiling(dtype, sum_is_rounded):
    def kernel(x1, x2, gamma):
        total = (x1 + x2).float() if sum_is_rounded else x1.float() + x2.float()
        rstd = (total.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
        return (total * rstd).to(dtype) * gamma, rstd, total.to(dtype)

    args = normal(dtype, 16, 256), normal(dtype, 16, 256, seed=1), normal(dtype, 256, seed=2)
    assert status("npu_add_rms_norm", kernel, *args) == "passed"


def test_dynamic_quant_may_not_go_through_float16():
    def kernel(working):
        def quantise(x):
            largest = x.float().abs().amax(-1, keepdim=True)
            return (x.float() * (127 / largest)).to(working).round().to(torch.int8), largest.squeeze(-1) / 127

        return quantise

    x = normal(torch.float16, 16, 256)
    assert status("npu_dynamic_quant", kernel(torch.float32), x) == "passed"
    assert status("npu_dynamic_quant", kernel(torch.float16), x) == "failed"


def test_rms_norm_quant_may_go_through_float16():
    def kernel(x, gamma, beta, scale, offset):
        normalised = functional.rms_norm(x.float(), x.shape[-1:], gamma.float(), 1e-6) + beta
        return (normalised / scale + offset).half().round().clamp(-128, 127).to(torch.int8)

    x, gamma, beta = normal(torch.half, 16, 256), normal(torch.half, 256, seed=1), normal(torch.half, 256, seed=2)
    scale, offset = torch.tensor([0.03]).half(), torch.tensor([3], dtype=torch.int8)
    assert status("npu_rms_norm_quant", kernel, x, gamma, beta, scale, offset) == "passed"


def test_the_float16_gate_may_rank_rounded_weights():
    def kernel(x, k):
        weights, experts = x.float().softmax(-1).half().sort(descending=True, stable=True)
        return weights[:, :k], experts[:, :k].int(), torch.arange(k, dtype=torch.int32)[None]

    def wrong(x, k):
        weights, experts, rows = kernel(x, k)
        return weights, experts + 1, rows

    x = torch.tensor([[0.0100, 0.01001, -1.0, -2.0]]).half()
    assert kernel(x, 1)[1].item() != x.argmax()
    assert status("npu_moe_gating_top_k_softmax", kernel, x, k=1) == "passed"
    assert status("npu_moe_gating_top_k_softmax", wrong, x, k=2) == "failed"


def test_cross_entropy_keeps_a_confident_rows_gradient():
    def gradient(logits, target):
        loss = all_references()["torch_npu.npu_cross_entropy_loss"](logits, target, reduction="sum")[0]
        return torch.autograd.grad(loss, logits)[0]

    logits, target = torch.tensor([[6.9, 0.0]]).bfloat16(), torch.tensor([0])
    trial = Trial(gradient, logits.clone().requires_grad_(), target)
    log_prob, chosen = logits.float().log_softmax(-1), functional.one_hot(target, 2)
    assert trial.findings((log_prob.bfloat16().float().exp() - chosen).bfloat16())[0].problem is None
    assert trial.findings(log_prob.exp().bfloat16() - chosen)[0].problem


@pytest.mark.parametrize(
    ("inner_precise", "tile", "value_mean", "expected"),
    [(1, 128, 0, "passed"), (1, 128, 3, "passed"), (1, 512, 3, "passed"), (0, 128, 0, "failed"), (0, 128, 3, "failed")],
)
def test_only_the_high_performance_mode_may_sum_a_prompt_in_float16(inner_precise, tile, value_mean, expected):
    def kernel(query, key, value, scale, **_):
        largest, total, output = torch.tensor(-6e4), torch.tensor(0.0), torch.tensor(0.0).half()
        for keys, values in zip(key.split(tile, 2), value.split(tile, 2), strict=True):
            scores = ((query.float() @ keys.float().mT).half() * torch.tensor(scale).half()).float()
            previous, largest = largest, torch.maximum(largest, scores.amax(-1, keepdim=True))
            weights, decay = (scores - largest).exp(), (previous - largest).exp()
            total = total * decay + weights.sum(-1, keepdim=True)
            output = output * decay.half() + (weights.half().float() @ values.float()).half()
        return output / total.half(), torch.zeros(0)

    query, key = normal(torch.half, 1, 1, 16, 64), normal(torch.half, 1, 1, 4096, 64, seed=1)
    value = normal(torch.half, 1, 1, 4096, 64, seed=2) + value_mean
    options = {"input_layout": "BNSD", "scale": 0.1, "inner_precise": inner_precise}
    assert status("npu_fused_infer_attention_score", kernel, query, key, value, **options) == expected

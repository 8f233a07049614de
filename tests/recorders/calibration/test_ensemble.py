"""Budgets stay sharp through many operators, and honest kernels stay within them."""

import pytest
import torch
import torch.nn.functional as F

from goldenstore.execution.tensors import load
from goldenstore.recorders.calibration import computed_in_float32
from tests.trial_kernels.subjects import FLOATS, Data
from tests.trial_kernels.trial import Trial

WIDTH = 64


def plain_attention(q, k, v):
    return (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v


def transformer(x, weights, attention=plain_attention):
    for query, key, value, up, down in weights:
        normed = F.layer_norm(x, [WIDTH])
        x = x + attention(*((normed @ w)[None, None] for w in (query, key, value)))[0, 0]
        x = x + F.gelu(F.layer_norm(x, [WIDTH]) @ up) @ down
    return x


def model_inputs(dtype, layers):
    data = Data(dtype, 0)
    return data.normal(24, WIDTH), data.normal(layers, 5, WIDTH, WIDTH, deviation=WIDTH**-0.5)


def rounded_once(function):
    return lambda *inputs: function(*(x.double() for x in inputs)).to(inputs[0].dtype)


@pytest.mark.parametrize(("dtype", "gain"), list(zip(FLOATS, (1.01, 1.05, 1.0001), strict=True)))
def test_eight_layers_pass_honest_runs_and_fail_a_small_gain(dtype, gain):
    trial = Trial(transformer, *model_inputs(dtype, 8))
    assert trial.problems(transformer) == []
    assert trial.problems(rounded_once(transformer)) == []
    assert trial.problems(lambda x, w: transformer(x, w, F.scaled_dot_product_attention)) == []
    assert trial.problems(lambda x, w: transformer(x, w) * gain)
    assert trial.problems(lambda x, w: x * 0)


def test_gradients_through_several_layers_are_sharp():
    def gradient(x, weights, attention=F.scaled_dot_product_attention):
        return torch.autograd.grad(transformer(x, weights, attention).square().sum(), x)[0]

    x, weights = model_inputs(torch.bfloat16, 3)
    trial = Trial(gradient, x.requires_grad_(), weights)
    assert trial.problems(gradient) == trial.problems(lambda x, w: gradient(x, w, plain_attention)) == []
    assert trial.problems(lambda x, w: gradient(x, w) * 1.1)


def test_a_choice_after_many_layers_is_judged():
    trial = Trial(lambda x, w: transformer(x, w).argmax(-1), *model_inputs(torch.bfloat16, 8))
    assert trial.problems(lambda x, w: transformer(x, w).argmax(-1)) == []
    assert trial.problems(lambda x, w: transformer(x, w).topk(5).indices[:, -1])


def test_one_noisy_row_fails_although_each_element_is_within_its_tolerance():
    trial = Trial(transformer, *model_inputs(torch.float16, 2))
    (value,) = trial.values
    output, permitted = load(value.expected, trial.blobs).clone(), load(value.rule.permitted, trial.blobs)
    output[7] += 0.6 * permitted[7] * torch.tensor([1, -1]).repeat(WIDTH // 2)
    (finding,) = trial.findings(output.half())
    assert (finding.problem, finding.mismatches, finding.worst.index[0]) == ("row", 0, 7)


def test_a_rows_common_factor_does_not_hide_other_errors():
    data = Data(torch.bfloat16, 0)
    q, k, v = data.normal(1, 1, 64, 64), data.normal(1, 1, 512, 64), data.normal(1, 1, 512, 64, mean=1)

    def rounds_its_divisor(q, k, v):
        weights = (q.float() @ k.float().mT / 8).exp()
        return (weights @ v.float()).bfloat16() * weights.sum(-1, keepdim=True).bfloat16().reciprocal()

    trial = Trial(F.scaled_dot_product_attention, q, k, v)
    assert trial.problems(rounds_its_divisor) == []
    assert trial.problems(lambda q, k, v: F.scaled_dot_product_attention(q, k, v, scale=1.03 / 8))


def test_recording_again_gives_the_same_bytes():
    first, second = (Trial(transformer, *model_inputs(torch.bfloat16, 2)) for _ in range(2))
    assert first.values == second.values
    assert [blob.tobytes() for blob in first.blobs] == [blob.tobytes() for blob in second.blobs]


def test_the_worked_example_of_the_guide():
    a, b, c = (torch.tensor(x, dtype=torch.float16) for x in ([3.1] * 3, [1.7] * 3, [2, 2, -5.25]))
    trial = Trial(lambda a, b, c: a * b + c, a, b, c)
    assert load(trial.values[0].rule.permitted, trial.blobs)[1:].tolist() == pytest.approx([0.0176, 0.0107], abs=5e-5)


def test_a_subnormal_intermediate_of_the_reference_is_no_false_alarm():
    a, b = torch.full((64,), 1.8e-7, dtype=torch.float16), torch.full((64,), 8.0, dtype=torch.float16)
    trial = Trial(lambda a, b: F.gelu(a) * b, a, b)
    assert trial.problems(lambda a, b: F.gelu(a) * b) == []
    assert trial.problems(rounded_once(lambda a, b: F.gelu(a) * b)) == []


@pytest.mark.parametrize(
    ("reference", "cut"),
    [
        (lambda x, angles: (x * angles.cos()).bfloat16(), lambda x, angles: x * angles.bfloat16().cos()),
        (lambda x, angles: (x * 128 + angles).bfloat16(), lambda x, angles: x * 128 + angles.bfloat16()),
    ],
)
def test_a_float32_operand_may_not_be_cut_to_16_bits(reference, cut):
    trial = Trial(reference, torch.ones(256, dtype=torch.bfloat16), Data(torch.float32, 0).normal(256, mean=-128))
    assert trial.problems(reference) == []
    assert trial.problems(cut)


def test_in_a_float32_stage_only_casts_round():
    def gradient(loss):
        return lambda logits, labels: torch.autograd.grad(loss(logits, labels), logits)[0]

    def summed(logits, labels):
        return F.cross_entropy(logits, labels, reduction="sum")

    inputs = torch.tensor([[6.9, 0.0]], dtype=torch.bfloat16, requires_grad=True), torch.tensor([0])
    sound = gradient(lambda logits, labels: summed(logits.float(), labels))
    lost = torch.tensor([[0.0, 0.001]], dtype=torch.bfloat16)
    assert Trial(gradient(summed), *inputs).findings(lost)[0].problem is None
    fused = Trial(gradient(computed_in_float32(summed)), *inputs)
    assert fused.problems(sound) == []
    assert fused.findings(lost)[0].worst.index == (0, 0)


def test_a_fused_result_is_rounded_for_the_step_after_it():
    data = Data(torch.bfloat16, 0)
    x = data.normal(256, deviation=0.01)
    trial = Trial(lambda x: computed_in_float32(torch.exp)(x).float() - 1, x)
    assert trial.problems(lambda x: x.exp().float() - 1) == []

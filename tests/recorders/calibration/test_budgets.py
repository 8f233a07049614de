"""The budgets of floating outputs: what they let through, and what they must not."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from goldenstore.execution.tensors import load
from goldenstore.model.expectation import Budget, Exact
from goldenstore.recorders.calibration import calibrate, unspecified
from goldenstore.recorders.calibration.analyses import sliced
from goldenstore.verdict import Context, permitted_error
from tests.support import record_call
from tests.trial_kernels import honest
from tests.trial_kernels.catalogue import HALVES, blocks, products, serial_sum, shortened, truncated
from tests.trial_kernels.subjects import FLOATS, Data, embedding_grad
from tests.trial_kernels.trial import Function, Trial


def normal(*shape, dtype=torch.float32, seed=0, **spread):
    return Data(dtype, seed).normal(*shape, **spread)


def expected(trial, place=0):
    return load(trial.values[place].expected, trial.blobs)


def permitted(trial, place=0, **context):
    return permitted_error(trial.values[place], Context(trial.blobs, **context))


def test_one_rounding_is_permitted_four_unit_roundoffs():
    trial = Trial(torch.mul, torch.tensor([1.5, 1000.5], dtype=torch.float16), torch.tensor([0.75, 3.0]).half())
    assert expected(trial).tolist() == [1.125, 3001.5]
    assert permitted(trial).tolist() == pytest.approx([4 * 1.125 / 2048, 4 * 3001.5 / 2048], rel=0.13)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_cpu_sum_that_stalls_is_neither_expected_nor_allowed_for(dtype):
    trial = Trial(embedding_grad, torch.ones(4096, 2, dtype=dtype), torch.zeros(4096, dtype=torch.int64))
    assert trial.plain[0][0, 0] == {torch.float16: 2048, torch.bfloat16: 256}[dtype]
    assert expected(trial)[0].tolist() == [4096, 4096]
    assert "cpu-inaccurate" in trial.tags
    assert trial.problems(embedding_grad) == ["mismatch"]
    assert not trial.problems(lambda x, rows: embedding_grad(x.float(), rows).to(dtype))


def test_a_small_row_is_held_to_its_own_size():
    a, b = normal(8, 64) * torch.logspace(-6, 6, 8)[:, None], normal(64, 8, seed=1)
    trial = Trial(torch.mm, a, b)
    assert not trial.problems(lambda a, b: serial_sum(products(a, b)))
    assert trial.problems(lambda a, b: (a @ b) * torch.tensor([1.001] + [1.0] * 7)[:, None]) == ["mismatch"]


@pytest.mark.parametrize(
    "terms",
    [
        torch.rand(4, 65536, generator=torch.Generator().manual_seed(0)),
        torch.full((1, 65536), 0.1),
        normal(4, 65536).sort().values,
    ],
    ids=["positive", "constant", "sorted"],
)
def test_a_long_serial_sum_passes_and_a_dropped_block_does_not(terms):
    trial = Trial(lambda x: x.sum(-1), terms)
    assert not trial.problems(serial_sum)
    assert trial.problems(lambda x: x[:, :-1024].sum(-1))


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: x.sum(-1),
        lambda x: x @ torch.ones(8192),
        lambda x: torch.zeros(1, len(x)).index_add(0, torch.zeros(8192, dtype=torch.int64), x.T)[0],
    ],
    ids=["sum", "product", "index_add"],
)
def test_one_sorted_row_gets_the_room_that_it_needs_and_the_others_none(reference):
    x = normal(60, 8192)
    plain = Trial(reference, x.clone())
    x[7] = x[7].sort().values
    trial = Trial(reference, x)
    assert not trial.problems(serial_sum)
    assert (permitted(trial) != permitted(plain)).nonzero().tolist() == [[7]]
    assert trial.problems(lambda x: serial_sum(x.half().float())) == ["mismatch"]
    assert trial.findings(x.sum(-1) - x[:, -1] * (torch.arange(60) == 7))[0].worst.index == (7,)


@pytest.mark.parametrize("lanes", [2, 8, 64])
def test_alternating_terms_may_be_summed_in_lanes(lanes):
    trial = Trial(lambda x: x.sum(-1), Data(torch.float32, 0).uniform(8, 8192) * (torch.arange(8192) % 2 * 2 - 1))
    assert not trial.problems(lambda x: serial_sum(serial_sum(blocks(x, lanes).mT)))
    assert trial.problems(lambda x: x[:, 1:].sum(-1)) == trial.problems(lambda x: x.bfloat16().float().sum(-1)) != []


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(
    "operator",
    [
        lambda x, upstream, at: F.threshold(x, at, 5.0),
        lambda x, upstream, at: F.hardshrink(x, at),
        lambda x, upstream, at: torch.ops.aten.threshold_backward(upstream, x, at),
        lambda x, upstream, at: torch.ops.aten.hardtanh_backward(upstream, x, -at, at),
        lambda x, upstream, at: torch.ops.aten.softshrink_backward(upstream, x, at),
        lambda x, upstream, at: torch.ops.aten.logit_backward(upstream, x, at),
    ],
)
@pytest.mark.parametrize("threshold", [0.003, 0.07, 0.1, 0.3])
def test_a_threshold_may_be_rounded_but_not_moved(operator, threshold, dtype):
    def at(number):
        return lambda x, upstream: operator(x.float(), upstream.float(), number).to(dtype)

    near = torch.tensor([threshold, 1 - threshold, threshold * 1.1]).to(dtype)
    x = torch.cat([Data(dtype, 0).uniform(200, high=0.95), near.repeat(50)])
    trial = Trial(lambda x, upstream: operator(x, upstream, threshold), x, normal(350, dtype=dtype).abs())
    assert "cpu-inaccurate" not in trial.tags
    assert trial.problems(at(threshold)) == trial.problems(at(near[0].item())) == []
    assert trial.problems(at(threshold * 1.2)) == ["mismatch"]


def test_one_doubtful_element_does_not_make_a_case_weak():
    assert not Trial(lambda x: F.hardshrink(x, 0.3), torch.tensor([0.1, 0.3, 1, 2], dtype=torch.bfloat16)).tags


def test_a_threshold_that_the_dtype_holds_is_exact():
    trial = Trial(lambda x: F.threshold(x, 0.5, 0), torch.tensor([0.25, 0.5, 1], dtype=torch.bfloat16))
    assert trial.problems(lambda x: x * (x >= 0.5)) == ["mismatch"]


@pytest.mark.parametrize("dtype", HALVES)
def test_a_batch_of_two_may_round_its_statistics(dtype):
    def reference(x):
        return torch.ops.aten._native_batch_norm_legit(x, None, None, True, 0.1, 1e-5)[0]

    def by_hand(x, correction=0):
        scale = (x.float().var(0, correction=correction) + 1e-5).rsqrt()
        return (x - x.mean(0)) * scale.to(dtype)

    trial = Trial(reference, normal(2, 256, dtype=dtype, mean=3))
    assert trial.problems(reference) == trial.problems(by_hand) == []
    assert trial.problems(lambda x: by_hand(x, correction=1))


def test_sums_may_be_regrouped_where_two_terms_cancel():
    a, b, c = (normal(20000, dtype=torch.float16, seed=seed) for seed in range(3))
    assert not Trial(lambda a, b, c: a + b + c, a, b, c).problems(lambda a, b, c: a + (b + c))
    assert not Trial(lambda a, b, c: (a + b) * c, a, b, c).problems(lambda a, b, c: a * c + b * c)


def test_correct_rounding_passes_where_it_leans():
    x = 1 + Data(torch.float16, 0).uniform(4000, high=0.2)
    assert not Trial(torch.add, x, torch.full_like(x, 0.00047)).problems(torch.add)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_truncation_is_told_from_a_rounded_constant(dtype):
    trial = Trial(lambda x: x * 0.7137, normal(4000, dtype=dtype))
    assert not trial.problems(lambda x: x * torch.tensor([0.7137], dtype=dtype))
    assert trial.problems(lambda x: truncated(x.float() * 0.7137, dtype)) == ["rounding"]


def test_errors_that_are_each_permitted_can_fail_together():
    trial = Trial(torch.mul, normal(4000), normal(4000, seed=1))
    room, signs = permitted(trial), torch.arange(4000) % 2 * 2 - 1
    assert trial.findings((expected(trial) + 0.5 * room * signs).float())[0].problem == "rms"
    assert trial.findings((expected(trial) + 0.2 * room).float())[0].problem == "bias"


def test_a_value_past_the_range_is_expected_as_infinity():
    trial = Trial(torch.mul, torch.tensor([300.5, 255.875, 2.5]).half(), torch.tensor([300, 256.0, 2]).half())
    assert expected(trial).tolist() == [math.inf, 65504, 5]

    def problem(*values, **context):
        return trial.findings(torch.tensor(values).half(), **context)[0].problem

    assert problem(math.inf, 65504, 5) is problem(math.inf, math.inf, 5) is None
    assert (
        problem(65504, 65504, 5) == problem(-math.inf, 65504, 5) == problem(math.inf, 65504, math.nan) == "non-finite"
    )
    assert problem(65504, 65504, 5, saturates=True) is None


def test_float64_is_held_to_float64():
    trial = Trial(torch.mm, normal(9, 99).double() / 3, normal(99, 9, seed=1).double() / 3)
    assert not trial.problems(lambda a, b: serial_sum(products(a, b)))
    assert trial.problems(lambda a, b: a @ b * (1 + 1e-13))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_float64_at_the_ends_of_its_range(scale):
    trial = Trial(lambda x: x.sum(-1), normal(9, 99).double() * scale)
    assert not trial.problems(serial_sum)
    assert trial.problems(lambda x: x.sum(-1) * (1 + 1e-9))


@pytest.mark.parametrize("reference", [torch.mul, torch.div, torch.mm, lambda a, b: torch.fft.fft(a.conj()).exp() + b])
def test_complex_outputs(reference):
    a, b = (torch.complex(normal(16, 16, seed=seed), normal(16, 16, seed=seed + 2)) / 4 for seed in range(2))
    trial = Trial(reference, a, b)
    assert not trial.tags
    assert not trial.problems(lambda a, b: reference(a.cdouble(), b.cdouble()).cfloat())
    assert trial.problems(lambda a, b: reference(a, b) * (1 + 1e-4j))


@pytest.mark.parametrize("mode", ["hf32", "float16"])
def test_a_matrix_mode_has_its_own_budget(mode):
    def in_mode(a, b):
        return a.half().float() @ b.half().float()

    for a, b in ((normal(16, 300), normal(300, 16, seed=1)), (torch.full((4, 300), 0.1), torch.full((300, 4), 0.3))):
        trial = Trial(torch.mm, a, b)
        assert trial.problems(in_mode)
        assert not trial.problems(in_mode, mode=mode)
        assert trial.findings(in_mode(a, b), mode=mode)[0].figures == {"mode": mode}
    trial = Trial(torch.mm, normal(16, 300), normal(300, 16, seed=1))
    assert trial.problems(lambda a, b: a.bfloat16().float() @ b.bfloat16().float(), mode=mode)


def test_only_float16_mode_forgives_its_narrow_range():
    trial = Trial(torch.mm, normal(16, 64, deviation=1e-6), normal(64, 16, seed=1))
    assert not trial.problems(lambda a, b: a.half().float() @ b.half().float(), mode="float16")
    assert trial.problems(lambda a, b: a.half().float() @ b.half().float(), mode="hf32")
    assert not trial.problems(lambda a, b: shortened(a, a.dtype) @ shortened(b, b.dtype), mode="hf32")


def test_moves_and_casts_are_exact():
    x = torch.tensor([0.1, -0.0, math.nan, 70000.0])
    trial = Trial(lambda x: torch.cat([x, x.flip(0)]).half(), x)
    assert isinstance(trial.values[0].rule, Exact)
    assert trial.values[0].facts.kind == "cast"
    assert trial.problems(lambda x: torch.cat([x, x.flip(0)]).half() + 0) == ["mismatch"]


def test_a_comparison_with_a_number_keeps_its_sense():
    trial = Trial(lambda x: x == 0.1, torch.tensor([0.1, 0.2], dtype=torch.float16))
    assert expected(trial).tolist() == [True, False]


def test_a_default_that_depends_on_the_dtype_keeps_its_sense():
    x = normal(4, 32, deviation=1e-4)
    by_hand = x.double() / (x.double().square().mean(-1, keepdim=True) + 2**-23).sqrt()
    trial = Trial(lambda x: x * (x.square().mean(-1, keepdim=True) + torch.finfo(x.dtype).eps).rsqrt(), x)
    torch.testing.assert_close(expected(trial), by_hand)


def test_rows_that_a_write_leaves_alone_are_exact():
    def update(cache, rows):
        cache[1:3] = rows * 0.3
        return cache

    trial = Trial(update, normal(4, 8), normal(2, 8, seed=1))
    assert (permitted(trial) > 0).all(1).tolist() == [False, True, True, False]


def test_an_operator_with_no_formula_keeps_small_rows_and_zeros_apart():
    x = normal(5, 2, 64) * torch.tensor([0, 1e-6, 1, 1, 1])[:, None, None]
    trial = Trial(lambda x: F.avg_pool1d(x, 4), x)
    assert permitted(trial)[0].max() == 0
    assert permitted(trial)[1].max() < 1e-11
    assert not trial.problems(lambda x: serial_sum(x.unflatten(-1, (16, 4)).flip(-1) / 4))


def test_a_copy_does_not_follow_later_writes():
    def reference(x):
        state = x.exp()
        state[0] = x[0] * 0.3
        before = state.double()
        state[1] = 7
        return before.float()

    x = normal(3, 4)
    torch.testing.assert_close(expected(Trial(reference, x))[1], x[1].double().exp())


def test_a_kernel_that_conjugates_inside_is_run_as_it_should_be():
    x = torch.complex(normal(4, 4), normal(4, 4, seed=1))
    torch.testing.assert_close(expected(Trial(torch.linalg.pinv, x)), x.cdouble().inverse())


def test_regions_that_are_empty_or_marked_are_not_judged():
    def reference(x):
        out = torch.empty(3, 4)
        out[:2] = x.exp()
        unspecified(out[0], torch.tensor([True, False, False, False]))
        return out * 2

    trial = Trial(reference, normal(2, 4))
    assert permitted(trial).isinf().tolist() == [[True, False, False, False], [False] * 4, [True] * 4]
    output = expected(trial).float()
    output[2] = output[0, 0] = math.nan
    assert trial.findings(output)[0].problem is None
    output[0, 1] = 0
    assert trial.findings(output)[0].worst.index == (0, 1)


def in_numpy(x):
    return torch.from_numpy(np.tanh(x.double().numpy()).sum(-1)).to(x.dtype)


def in_python(x):
    return torch.tensor([sum(map(math.tanh, row)) for row in x.tolist()], dtype=x.dtype)


def element_by_element(x):
    out = torch.zeros(len(x), dtype=x.dtype)
    for row in range(len(x)):
        out[row] = sum(math.tanh(float(element)) for element in x[row])
    return out


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("reference", [in_numpy, in_python, element_by_element])
def test_a_reference_that_leaves_torch_still_gets_a_budget(reference, dtype):
    trial = Trial(reference, normal(6, 40, dtype=dtype))
    assert isinstance(trial.values[0].rule, Budget)
    assert not trial.problems(lambda x: serial_sum(x.tanh().float()).to(dtype))
    assert trial.problems(lambda x: x[:, 1:].tanh().sum(-1))


def test_a_gradient_in_numpy_gets_a_budget():
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x.sin()

        @staticmethod
        def backward(context, upstream):
            return torch.from_numpy(np.cos(context.saved_tensors[0].detach().numpy()) * upstream.numpy())

    trial = Trial(
        lambda x, up: torch.autograd.grad(Sine.apply(x), x, up), normal(99).requires_grad_(), normal(99, seed=1)
    )
    assert not trial.problems(lambda x, up: (x.double().cos() * up).float())
    assert trial.problems(lambda x, up: x.cos() * up * 1.001)


def test_movement_in_numpy_is_exact():
    trial = Trial(lambda x: torch.from_numpy(np.roll(x.numpy(), 1)), normal(40))
    assert isinstance(trial.values[0].rule, Exact)


@pytest.mark.parametrize("dtype", FLOATS)
def test_gradients_are_followed_through_autograd(dtype):
    def gradients(function, working):
        def run(x, w, upstream):
            output = function(x.to(working), w.to(working))
            return torch.autograd.grad(output, [x, w], upstream.to(working))

        return run

    def norm(x, w, eps=1e-5):
        return F.gelu(F.layer_norm(x, w.shape, w, eps=eps))

    x, w = normal(9, 33, dtype=dtype).requires_grad_(), normal(33, dtype=dtype, seed=1).requires_grad_()
    trial = Trial(gradients(norm, dtype), x, w, normal(9, 33, dtype=dtype, seed=2))
    assert not trial.problems(gradients(norm, torch.float64))
    assert len(trial.problems(gradients(lambda x, w: norm(x, w, 0.3), torch.float64))) == 2


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_a_gradient_may_pass_through_the_subtracted_maximum(name):
    def gradient(function):
        return lambda x, upstream: torch.autograd.grad(function(x), x, upstream)

    x, upstream = (normal(33, 131, dtype=torch.bfloat16, seed=seed) for seed in range(2))
    trial = Trial(gradient(lambda x: getattr(torch, name)(x, -1)), x.requires_grad_(), upstream)
    assert not trial.problems(gradient(getattr(honest, f"{name}_stepwise")))
    assert trial.problems(gradient(lambda x: getattr(torch, name)(x, 0)))


@pytest.mark.parametrize(
    ("reference", "x", "tag"),
    [
        (torch.relu, -normal(50).abs(), "weak-zeros"),
        (torch.relu, normal(50).abs(), "weak-unchanged"),
        (lambda x: x + 1e-9, normal(50), "weak-unchanged"),
        (lambda x: (x + 1e6) - 1e6, normal(50, deviation=0.1), "weak-ill-conditioned"),
        (torch.empty_like, normal(50), "weak-unspecified"),
    ],
)
def test_weak_cases_are_tagged(reference, x, tag):
    assert tag in Trial(reference, x).tags
    assert not Trial(torch.relu, normal(50)).tags


@pytest.mark.parametrize(
    ("reference", "separates"),
    [
        (lambda x, w: (x @ w).relu(), True),
        (lambda x, w: x.mul_(w[0]), True),
        (lambda x, w: x - x.mean() + w[0], False),
    ],
)
def test_slicing_changes_nothing(monkeypatch, reference, separates):
    function = Function(reference, [normal(64, 8, dtype=torch.float16), normal(8, 8, dtype=torch.float16, seed=1)])
    plain, whole, pieces, sizes = function(function.inputs()), [], [], set()
    calibrate(function, plain, whole)
    monkeypatch.setattr(sliced, "LARGE", 1)
    monkeypatch.setattr(sliced, "_SLICE", 256)
    joined = sliced._Slices.joined
    monkeypatch.setattr(sliced._Slices, "joined", lambda self, *args: sizes.add(self.step) or joined(self, *args))
    calibrate(function, plain, pieces)
    assert sizes == ({16} if separates else set())
    assert [blob.tobytes() for blob in pieces] == [blob.tobytes() for blob in whole]


def test_a_sliced_case_gets_the_ensemble_too(monkeypatch):
    def reference(x, w):
        return (x @ w).softmax(-1) @ w

    monkeypatch.setattr(sliced, "LARGE", 1)
    monkeypatch.setattr(sliced, "_SLICE", 2048)
    monkeypatch.setattr("goldenstore.recorders.calibration.calibrating.analyse_traced", None)
    trial = Trial(reference, normal(256, 32, dtype=torch.bfloat16), normal(32, 32, dtype=torch.bfloat16, seed=1) / 4)
    assert trial.values[0].rule.rows.limits.shape == (256, 2)
    assert trial.problems(reference) == []
    assert trial.problems(lambda x, w: reference(x, w) * 1.03)


@pytest.mark.parametrize("call", [("torch.sum", 1), ("torch.mm", torch.rand(40, 3))])
def test_a_long_sum_with_no_outputs_records(call):
    recording = record_call(call[0], torch.rand(0, 40), call[1])
    assert recording.case.programs[0].values()[0].expected.shape[0] == 0

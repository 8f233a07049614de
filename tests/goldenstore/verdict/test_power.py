"""`detects` is the gain at which the real judge starts to fail, and a pass that allows doubling is inconclusive."""

import math

import pytest
import torch
import torch.nn.functional as F
from msgspec.structs import replace

import goldenstore
from goldenstore.execution.tensors import load, store, torch_dtype
from goldenstore.model.case import Recording
from goldenstore.model.expectation import AsStated, Interval, Selection, Stated
from goldenstore.verdict import Context
from goldenstore.verdict.calibrated import power
from goldenstore.verdict.calibrated.power import power_of
from goldenstore.verdict.calibrated.standard import CalibratedStandard
from goldenstore.verdict.floats import widen
from goldenstore.verdict.widening import Widening
from tests.support import record_call, record_suite, replay_case


def normal(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def recorded(reference, *args):
    return record_call("my.op", *args, reference=reference)


def only_value(recording):
    (value,) = recording.case.programs[0].values()
    return value


def with_value(recording, **changes):
    (program,) = recording.case.programs
    program = replace(program, checks=(replace(only_value(recording), **changes),))
    return Recording(replace(recording.case, programs=(program,)), recording.blobs)


def with_rule(recording, **changes):
    """The recording with its rule changed, and with no stored figure."""
    return with_value(recording, rule=replace(only_value(recording).rule, detects=None, **changes))


def smallest_failing_gain(value, context):
    expected, low, high = widen(load(value.expected, context.blobs)), -60.0, 10.0
    for _ in range(14):
        middle = (low + high) / 2
        actual = (expected * (1 + 2**middle)).to(torch_dtype(value.dtype))
        low, high = (low, middle) if CalibratedStandard().judge(actual, value, context).problem else (middle, high)
    return 2**high


def deep(x, weight):
    for _ in range(3):
        x = F.layer_norm(x + torch.softmax(x @ x.T / 8, -1) @ (x @ weight / 8), x.shape[-1:])
    return x


def half_marked(x):
    return goldenstore.unspecified(x.exp(), x > 0)


REFERENCES = {
    "matmul": lambda dtype: (torch.mm, normal(48, 64, dtype=dtype), normal(64, 48, dtype=dtype, seed=1)),
    "softmax": lambda dtype: (lambda x: x.softmax(-1), normal(32, 64, dtype=dtype)),
    "deep": lambda dtype: (deep, normal(32, 64, dtype=dtype), normal(64, 64, dtype=dtype, seed=1)),
    "partly unspecified": lambda dtype: (half_marked, normal(2000, dtype=dtype)),
    "with NaN": lambda dtype: (torch.log, normal(2000, dtype=dtype)),
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *((name, dtype) for name in REFERENCES for dtype in (torch.bfloat16, torch.float16, torch.float32)),
        ("matmul", torch.float64),
        ("matmul", torch.complex64),
    ],
)
def test_the_stored_figure_is_where_the_judge_starts_to_fail(name, dtype):
    recording = recorded(*REFERENCES[name](dtype))
    value = only_value(recording)
    assert value.rule.detects == pytest.approx(smallest_failing_gain(value, Context(recording.blobs)), rel=0.15, abs=0)


@pytest.mark.parametrize("limit", ["element", "rms", "bias", "row"])
def test_each_limit_can_be_the_one_that_decides(limit, monkeypatch):
    monkeypatch.setattr(power, "BLOCK", 100)  # The output is then read in many pieces.
    recording = recorded(*REFERENCES["deep"](torch.float16))
    rule = only_value(recording).rule
    row_limits = torch.full(rule.rows.limits.shape, 10.0)
    row_limits[-2, 0] = 0.1 if limit == "row" else 10
    rows = replace(rule.rows, limits=store(row_limits, recording.blobs), residual=10.0)
    limits = {name: 0.1 if name == limit else 10.0 for name in ("rms", "bias")}
    value, context = only_value(with_rule(recording, rows=rows, **limits)), Context(recording.blobs, widen=8.0)
    assert power_of(value, context).detects == pytest.approx(smallest_failing_gain(value, context), rel=0.03)


def test_a_matrix_precision_mode_has_a_figure_of_its_own():
    recording = recorded(*REFERENCES["matmul"](torch.float32))
    value, context = only_value(recording), Context(recording.blobs, mode="hf32")
    assert power_of(value, context).detects == value.rule.modes["hf32"].detects > 100 * value.rule.detects
    assert value.rule.modes["hf32"].detects == pytest.approx(smallest_failing_gain(value, context), rel=0.03)


@pytest.mark.parametrize(
    ("reference", "low", "high"),
    [
        (lambda x: x.flip(0), 0, 0),
        (lambda x: x.argsort(), 0, 0),
        (lambda x: (x * 20).round().to(torch.int8), 0, 0),
        (lambda x: F.dropout(x, 0.3), 1e-7, 1e-5),
        (torch.randn_like, 0.1, 0.9),
    ],
)
def test_other_rules_have_a_figure_too(reference, low, high):
    result = replay_case(recorded(reference, normal(4000)), reference)
    assert result.status == "passed" and low <= result.outputs[0].detects <= high


@pytest.mark.parametrize("reference", [torch.randn_like, lambda x: torch.normal(x, 2.0), torch.rand_like])
def test_the_figure_of_a_large_random_output_is_a_gain_that_fails(reference):
    recording = recorded(reference, normal(100, 200))
    value = only_value(recording)
    assert 0.8 < value.rule.detects / smallest_failing_gain(value, Context(recording.blobs)) < 20
    assert value.rule.detects < 1


def test_a_failed_output_reports_its_figure():
    recording = recorded(torch.exp, normal(100))
    for kernel in (torch.neg, lambda x: x[:5]):
        result = replay_case(recording, kernel)
        assert (result.status, result.outputs[0].detects) == ("failed", only_value(recording).rule.detects)


def cancelling(x):
    return (x + 1e6) - 1e6


def centred_sum(x):
    return (x - x.mean(-1, keepdim=True)).sum(-1)


@pytest.mark.parametrize(
    ("reference", "x"),
    [
        (torch.relu, -normal(50).abs()),
        (centred_sum, normal(4, 37)),
        (centred_sum, normal(4, 37, dtype=torch.bfloat16) * 100),
        (centred_sum, normal(4, 37, dtype=torch.float64)),
        (torch.exp, torch.full([8], -30.0, dtype=torch.float16)),
        (torch.log, torch.tensor([-1.0, 0.0, math.inf])),
        (torch.exp, normal(0, 3)),
        (lambda x: (x.exp(), torch.empty_like(x)), normal(50)),
        (lambda x: x > 100, normal(50)),
        (lambda x: x.argmax(), torch.ones(9)),
        (lambda x: torch.multinomial(x, 2), torch.ones(9)),
    ],
)
def test_zeros_and_other_outputs_that_no_gain_changes_are_conclusive(reference, x):
    assert replay_case(recorded(reference, x), reference).status == "passed"


@pytest.mark.parametrize(
    ("reference", "x", "words"),
    [
        (cancelling, normal(50) / 100, "output would also pass twice as large"),
        (lambda x: (x.exp(), cancelling(x)), normal(50) / 100, "output.1 would also pass twice as large"),
        (torch.randn_like, normal(4), "draw more"),
        (torch.empty_like, normal(50), "every element of output is unspecified"),
        (lambda x: (torch.empty_like(x), x[:0].exp()), normal(50), "no value is judged"),
    ],
)
def test_a_pass_that_a_wrong_kernel_would_earn_is_inconclusive(reference, x, words):
    result = replay_case(recorded(reference, x), reference)
    assert result.status == "inconclusive" and words in result.reason
    assert result.is_bad(strict=True) and not result.is_bad()


@pytest.mark.parametrize("size", [1.0, 1e-12])
@pytest.mark.parametrize("tolerance", [1e4, 1e30])
def test_a_real_value_under_a_blown_up_tolerance_is_no_zero(size, tolerance):
    recording = recorded(torch.sin, normal(50, dtype=torch.bfloat16) * size)
    permitted = store(torch.full([50], tolerance, dtype=torch.bfloat16), recording.blobs)
    assert replay_case(with_rule(recording, permitted=permitted), torch.sin).status == "inconclusive"


@pytest.mark.parametrize(("slack", "status"), [(0.4, "passed"), (2.0, "inconclusive")])
def test_indices_judge_nothing_if_slack_ties_every_key(slack, status):
    keys = torch.tensor([[0.0, 2.5, 3.0]])
    recording = recorded(lambda x: x.argmax(-1), keys)
    stored = (store(x, recording.blobs) for x in (torch.zeros(1, dtype=torch.int32), keys, torch.full([1, 3], slack)))
    assert replay_case(with_value(recording, rule=Selection(*stored)), lambda x: x.argmax(-1)).status == status


@pytest.mark.parametrize(
    ("low", "high", "detects", "status"),
    [(-30, 25, 0.25, "passed"), (-100, 100, 4.0, "inconclusive"), (-128, 127, None, "inconclusive")],
)
def test_an_interval_detects_what_leaves_it(low, high, detects, status):
    recording = recorded(torch.clone, torch.tensor([20, -10, 0], dtype=torch.int8))
    bounds = (store(torch.full([3], bound, dtype=torch.int8), recording.blobs) for bound in (low, high))
    result = replay_case(with_value(recording, rule=Interval(*bounds)), torch.clone)
    assert (result.outputs[0].detects, result.status) == (detects, status)


@pytest.mark.parametrize(("atol", "detects", "status"), [(0.01, 0.005, "passed"), (6.0, 3.0, "inconclusive")])
def test_a_stated_expectation_detects_what_its_test_would(atol, detects, status):
    recording = recorded(torch.clone, torch.tensor([2.0, -1.0]))
    stated = Stated(only_value(recording).expected, atol=atol)
    result = replay_case(with_value(recording, rule=AsStated(), stated=stated), torch.clone)
    assert result.status == status and result.outputs[0].detects == pytest.approx(detects, rel=0.2)


def test_widening_scales_the_figure_until_the_case_is_inconclusive():
    recording = recorded(torch.exp, normal(100, dtype=torch.float16))
    some, much = (replay_case(recording, torch.exp, widenings=(Widening("*", (), x, ""),)) for x in (10, 1e4))
    assert some.status == "passed" and some.outputs[0].detects == pytest.approx(10 * only_value(recording).rule.detects)
    assert much.status == "inconclusive" and "--widen" in much.reason


def test_another_standard_has_its_own_tolerance_but_judges_nothing_unspecified():
    loose = replay_case(recorded(cancelling, normal(50) / 100), lambda x: x, standards=["assert-close"])
    assert (loose.status, loose.outputs[0].detects) == ("passed", None)
    unspecified = recorded(torch.empty_like, normal(50))
    assert replay_case(unspecified, torch.zeros_like, standards=["assert-close"]).status == "inconclusive"


def test_an_expected_error_is_conclusive():
    (recording,) = record_suite(
        "op: torch.mm\ncases: [{name: a, args: [{values: [1.0]}, {values: [1.0]}], raises: RuntimeError}]"
    )
    assert replay_case(recording).status == "passed"


def test_an_inconclusive_case_can_still_fail_or_be_flaky():
    recording = recorded(cancelling, normal(50) / 100)
    assert replay_case(recording, lambda x: x * math.nan).status == "failed"
    assert replay_case(recording, cancelling, repeat=3).status == "inconclusive"
    factors = iter([1, 1, 1, math.nan])  # The first two calls are unjudged, on disturbed data.
    flaky = replay_case(recording, lambda x: x * next(factors), repeat=2)
    assert flaky.status == "flaky" and "wrong in 1 of 2 runs" in flaky.reason


def test_the_assertion_raises_an_error_that_is_no_assertion_error():
    x = normal(50) / 100
    with pytest.raises(goldenstore.GoldenError, match="inconclusive: output would also pass twice as large"):
        goldenstore.assert_calibrated(x, cancelling, x)
    with pytest.raises(AssertionError):
        goldenstore.assert_calibrated(x + 100, cancelling, x)
    with pytest.raises(goldenstore.GoldenError, match="inconclusive"):
        goldenstore.assert_calibrated(x.numpy(), cancelling, x)

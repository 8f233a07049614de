"""A result that is cached under too short a key fails, and a sound kernel is not disturbed."""

import pytest
import torch

from tests.support import record_call, record_suite, replay_case


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("key", "status"),
    [
        (lambda x: x.shape, "failed"),
        (lambda x: x.data_ptr(), "failed"),
        (lambda x: (x.data_ptr(), x._version), "passed"),
    ],
)
def test_a_cache_must_notice_that_the_data_changed(key, status):
    cache = {}
    result = replay_case(record_call("torch.exp", normal(4, 9)), lambda x: cache.setdefault(key(x), x.exp()))
    assert result.status == status
    assert ("caches by shape or pointer" in result.reason) == (status == "failed")


def test_a_wrong_formula_is_not_called_a_cache():
    for kernel in (torch.sin, torch.zeros_like):
        result = replay_case(record_call("torch.exp", normal(4, 9)), kernel)
        assert result.status == "failed" and "cache" not in result.reason


def test_a_cache_in_the_backward_fails():
    cache = {}

    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.power = x.exp()
            return x.exp()

        @staticmethod
        def backward(ctx, upstream):
            return upstream * cache.setdefault(upstream.shape, ctx.power)

    (case,) = record_suite(
        "cases: [{name: c, op: torch.exp, args: [{shape: [9], dtype: float32, normal: [0, 1]}], grad: true}]"
    )
    assert replay_case(case, Exp.apply).reason.startswith("grad")


def test_inputs_are_restored_whatever_the_kernel_did_to_them():
    def add_to(target, index, source):
        return target.index_add_(0, index, source)

    case = record_call("torch.Tensor.index_add_", normal(6, 8)[:, ::2], 0, torch.tensor([1, 4]), normal(4).expand(2, 4))
    assert replay_case(case, lambda target, axis, *rest: add_to(target, *rest)).status == "passed"


@pytest.mark.parametrize(("size", "calls"), [(100, 3), (100_000, 1)])
def test_only_small_cases_are_rehearsed_and_a_refusal_there_is_not_judged(size, calls):
    seen = []

    def kernel(x):
        seen.append(x.data_ptr())
        assert (x == 1).all()
        return -x

    assert replay_case(record_call("torch.neg", torch.ones(size)), kernel).status == "passed"
    assert seen == seen[:1] * calls


def test_an_error_names_the_innermost_line_of_the_kernel():
    def kernel(x):
        try:
            return x.view(7)
        except RuntimeError as error:
            raise ValueError("wrapped") from error

    result = replay_case(record_call("torch.neg", torch.ones(3)), kernel)
    assert result.notes["raised_at"] == f"test_rehearsal.py:{kernel.__code__.co_firstlineno + 2}"


def test_an_edge_case_of_another_size_judges_the_first_call():
    tuned = set()

    def kernel(x):
        trials = 1 if x.shape in tuned else 3
        tuned.add(x.shape)
        return -x * trials

    case = record_call("torch.neg", normal(17), case_id="s/c/edge[input.0.dim0=17]")
    assert replay_case(case, kernel).status == "failed"


def tuned(kernel, fault):
    """Like an autotuner, this does something else the first time that it sees a shape."""
    shapes = set()

    def call(x, *rest):
        is_new = x.shape not in shapes
        shapes.add(x.shape)
        return (fault if is_new else kernel)(x, *rest)

    return call


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: -x * 3,
        lambda x: -x * 1.001,
        lambda x: (-x).index_fill(0, torch.tensor([5]), torch.nan),
        lambda x: x.neg_().clone(),
        lambda x: x.view(7),
    ],
)
def test_the_rehearsal_hides_no_fault_of_a_first_call(fault):
    result = replay_case(record_call("torch.neg", normal(17)), tuned(torch.neg, fault))
    assert result.status == "failed" and "first call with these shapes" in result.reason


def test_nor_one_of_an_in_place_kernel_or_a_backward():
    twice = tuned(torch.Tensor.add_, lambda x, y: x.add_(y).add_(y))
    assert "first call" in replay_case(record_call("torch.Tensor.add_", normal(9), normal(9)), twice).reason
    backward = tuned(torch.neg, lambda upstream: upstream * -2)

    class Negate(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: -x)
        backward = staticmethod(lambda ctx, upstream: backward(upstream))

    (case,) = record_suite(
        "cases: [{name: c, op: torch.neg, args: [{shape: [9], dtype: float32, normal: [0, 1]}], grad: true}]"
    )
    assert "in gradient 0" in replay_case(case, Negate.apply).reason


def test_a_first_call_may_round_otherwise_and_calls_may_vary():
    x = normal(8, 300).half()
    compiled_later = tuned(lambda x, axis: x.float().softmax(axis).half(), lambda x, _: x.exp() / x.exp().sum(1, True))
    assert replay_case(record_call("torch.softmax", x, 1), compiled_later).status == "passed"

    def in_any_order(x):
        return x[torch.randperm(len(x))].view(-1, 50).sum(1).sum()

    torch.manual_seed(0)
    for case, kernel in [
        (record_call("torch.sum", x.flatten()), in_any_order),
        (record_call("torch.rand_like", x), torch.rand_like),
    ]:
        assert {replay_case(case, kernel).status for _ in range(20)} == {"passed"}

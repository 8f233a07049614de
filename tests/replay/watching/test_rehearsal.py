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


@pytest.mark.parametrize(("size", "calls"), [(100, 2), (100_000, 1)])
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

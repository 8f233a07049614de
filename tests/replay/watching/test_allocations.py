"""The memory that a kernel allocates for itself starts dirty, and has guard cells around it."""

import ctypes
import functools

import pytest
import torch

from goldenstore.replay.watching import allocations
from tests.support import record_suite, replay_case


@functools.cache
def doubling(dtype="float32", grad=False):
    tensor = f"{{shape: [3, 5], dtype: {dtype}, normal: [0, 1]}}"
    return record_suite(f"cases: [{{name: c, op: torch.mul, args: [{tensor}, 2], grad: {grad}}}]")[0]


def clear(tensor, element):
    """Writes a zero at any distance from the tensor's start, as native code can."""
    ctypes.memset(tensor.data_ptr() + element * tensor.element_size(), 0, tensor.element_size())


ALLOCATORS = [torch.empty_like, torch.zeros_like, torch.clone, lambda x: x.new_full(x.shape, 1)]


@pytest.mark.parametrize("allocate", ALLOCATORS)
@pytest.mark.parametrize(("element", "words"), [(15, "past the end"), (-1, "before the start"), (14, None)])
def test_a_write_just_outside_an_allocation_fails(allocate, element, words):
    def kernel(x, factor):
        out = allocate(x)
        assert out.storage_offset() == 0 and out.data_ptr() % 64 == 0 and out._base is None
        clear(out, element)
        return out.copy_(x * factor)

    result = replay_case(doubling("bfloat16"), kernel)
    assert result.status == ("failed" if words else "passed")
    assert not words or f"1 element {words} of the bfloat16[3,5] that it allocated at test_alloc" in result.reason


def test_an_initialised_tensor_keeps_its_values_and_strides():
    def kernel(x, factor):
        twice = torch.full_like(x.T, factor)
        assert twice.stride() == (1, 5)
        return x.clone() * twice.T + torch.zeros(5, requires_grad=True).detach()

    assert replay_case(doubling(), kernel).status == "passed"


def test_a_temporary_that_is_released_early_is_checked_first(monkeypatch):
    monkeypatch.setattr(allocations, "_MOST_KEPT", 2)

    def kernel(x, factor):
        clear(torch.empty(7), 7)
        return sum(torch.zeros(1) for _ in range(5)) + x * factor

    assert "past the end of the float32[7]" in replay_case(doubling(), kernel).reason


def test_a_kernel_may_enlarge_its_own_tensor():
    assert replay_case(doubling(), lambda x, factor: torch.empty(2).resize_(3, 5).copy_(x * factor)).status == "passed"


def test_cells_at_one_end_as_on_an_accelerator():
    overrun, enlarged = (allocations.GuardedTensor(torch.ones(3, 5), both_ends=False) for _ in range(2))
    assert overrun.overrun() == ""
    clear(overrun.tensor, 15)
    enlarged.tensor.resize_(20).zero_()
    assert "1 element past the end" in overrun.overrun() and enlarged.overrun() == ""


@pytest.mark.parametrize(
    ("fault", "words"),
    [(None, ""), ("overrun", "past the end"), ("unwritten", "never written"), ("raises", "ValueError")],
)
def test_a_custom_backward_is_watched_too(fault, words):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, upstream):
            if fault == "raises":
                raise ValueError
            out = torch.empty_like(upstream)
            rows = 2 if fault == "unwritten" else 3
            out[:rows] = upstream[:rows] * 2
            if fault == "overrun":
                clear(out, 15)
            return out

    result = replay_case(doubling(grad=True), lambda x, factor: Double.apply(x).view(3, 5))
    assert words in result.reason and (result.status == "passed") == (fault is None)
    assert torch._C._len_torch_function_stack() == 0

"""`assert_kernel`, as a kernel's author calls it."""

import pytest
import torch

from goldenstore.api.kernel_assertion import assert_kernel
from goldenstore.errors import GoldenError
from goldenstore.model.edge_families import FAMILIES


def only(*families):
    return {"skip": [family for family in FAMILIES if family not in families]}


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def test_a_sound_kernel_passes_in_silence_and_leaves_the_caller_as_it_was(capsys):
    x, state = normal(5), torch.get_rng_state()
    with torch.no_grad():
        assert assert_kernel(lambda x, by: x.mul_(by), lambda x, by: x.mul_(by), [x], {"by": 3}) is None
    assert torch.equal(x, normal(5)) and torch.equal(state, torch.get_rng_state())
    assert capsys.readouterr() == ("", "")


def test_a_fault_that_the_example_misses_is_found_and_shrunk():
    def first_block(x):
        out = torch.empty_like(x)
        out[:64] = x[:64] * 2
        return out

    assert_kernel(first_block, lambda x: x * 2, [normal(8)], edges=False)
    with pytest.raises(AssertionError, match=r"(?s)smallest.*input\.0  float32\[65\]"):
        assert_kernel(first_block, lambda x: x * 2, [normal(8)], edges=only("sizes"))


def test_a_contract_keeps_the_cases_to_what_the_kernel_takes():
    sizes = set()

    def in_eights(x):
        sizes.add(len(x))
        return -x.view(len(x) // 8, 8).flatten()

    with pytest.raises(AssertionError, match=r"raised at test_assert_kernel\.py:\d+"):
        assert_kernel(in_eights, torch.neg, [normal(16)], edges=only("sizes"), shrink_seconds=0)
    sizes.clear()
    contract = {"dims": {"d": {"multiple_of": 8}}, "args": [["$d"]]}
    assert_kernel(in_eights, torch.neg, [normal(16)], edges=only("sizes"), contract=contract)
    assert len(sizes) > 3


def test_a_refused_family_is_named():
    def dense_only(x):
        assert x.is_contiguous() and not x.storage_offset()
        return -x

    with pytest.raises(AssertionError, match=r"pass edges=\{'skip': \['layouts'\]\}"):
        assert_kernel(dense_only, torch.neg, [normal(3, 4)], edges=only("layouts"), shrink_seconds=0)


def test_gradients_are_those_of_the_marked_tensors_or_else_of_all():
    def forgetful(x, weight):
        return x * weight.detach()

    assert_kernel(forgetful, torch.mul, [normal(4), normal(4)], edges=False)
    assert_kernel(forgetful, torch.mul, [normal(4).requires_grad_(), normal(4)], grad=True, edges=False)
    with pytest.raises(AssertionError, match=r"grad\.1"):
        assert_kernel(forgetful, torch.mul, [normal(4), normal(4)], grad=True, edges=False)


def test_the_examples_layout_and_aliasing_reach_the_kernel():
    def kernel(a, b):
        assert (a.stride(), b.data_ptr() - a.data_ptr()) == ((2,), 4)
        return a + b

    memory = normal(8)
    assert_kernel(kernel, torch.add, [memory[::2], memory[1::2]], edges=False)


@pytest.mark.parametrize(
    ("reference", "args", "options", "words"),
    [
        (torch.neg, normal(2), {}, "list or tuple"),
        (lambda x: x.view(7), [normal(2)], {}, "the reference raised"),
        (torch.neg, [normal(2)], {"edges": {"skip": ["emty"]}}, "empty"),
        (torch.neg, [normal(2)], {"intermediates": "half"}, "float32"),
        (torch.neg, [torch.arange(2)], {"grad": True}, "no output"),
    ],
)
def test_a_mistake_in_the_call_is_not_the_kernels_failure(reference, args, options, words):
    with pytest.raises(GoldenError, match=words):
        assert_kernel(torch.neg, reference, args, **options)

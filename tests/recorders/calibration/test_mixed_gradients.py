"""The float32 gradient of a weight, in a kernel whose activations and result have 16 bits."""

import pytest
import torch

from goldenstore import assert_kernel
from goldenstore.execution.operators import Operators
from goldenstore.model.arguments import Output
from goldenstore.recorders.drafting.intermediates import least_unit
from goldenstore.recorders.drafting.program_builder import ProgramBuilder
from goldenstore.recorders.references import all_references

pytestmark = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])


def normalised(x):
    return x.float() * (x.float().square().mean(-1, keepdim=True) + 1e-6).rsqrt()


def reference(x, weight):
    return (normalised(x) * weight).to(x.dtype)


def with_weight_gradient(change):
    """A kernel that is the reference but for a change to the weight's gradient."""

    def kernel(x, weight):
        weight = weight.clone()
        if weight.requires_grad:
            weight.register_hook(change)
        return reference(x, weight)

    return kernel


def check(kernel, dtype, rows=6, **options):
    generator = torch.Generator().manual_seed(0)
    args = [torch.randn(rows, 40, generator=generator).to(dtype), torch.randn(40, generator=generator)]
    assert_kernel(kernel, reference, args, grad=True, edges=False, shrink_seconds=0, **options)


@pytest.mark.parametrize("rows", [1, 6, 500])
def test_it_may_be_as_coarse_as_the_result(dtype, rows):
    check(lambda x, weight: (normalised(x).to(dtype) * weight).to(dtype), dtype, rows)
    check(with_weight_gradient(lambda gradient: gradient.to(dtype).float()), dtype, rows)


def test_a_wrong_one_still_fails(dtype):
    with pytest.raises(AssertionError, match=r"grad\.1"):
        check(with_weight_gradient(lambda gradient: gradient * 1.02), dtype)


def test_float32_intermediates_hold_it_to_float32(dtype):
    check(reference, dtype, intermediates="float32")
    with pytest.raises(AssertionError, match=r"grad\.1"):
        check(with_weight_gradient(lambda gradient: gradient.to(dtype).float()), dtype, intermediates="float32")


def test_only_built_in_references_are_held_to_float32_unasked(dtype):
    def unit(op, references):
        builder = ProgramBuilder()
        call = builder.step(op, [torch.ones(2, requires_grad=True)])
        builder.gradients([call], [torch.ones(2, dtype=dtype)])
        return least_unit(Output(1), builder.finish([]), Operators(references=references))

    built_in = all_references()
    assert {op for op in built_in if unit(op, built_in) and not op.startswith("atb.")} == set()  # ATB has no gradients.
    assert unit("plugin", {"plugin": reference}) == torch.finfo(dtype).eps / 2

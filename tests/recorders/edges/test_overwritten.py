"""A kernel may write to the tensors that its contract calls overwritten, and to no others."""

import pytest
import torch

from tests.recorders.edges.test_contracts import floats
from tests.recorders.edges.test_edges import label
from tests.support import record_suite, replay_case


@pytest.mark.parametrize("declared", [True, False])
def test_an_overwritten_input_may_hold_anything_afterwards(declared):
    def kernel(x):
        result = -x
        x.fill_(7)
        return result

    tensor = f"{{shape: [4, 3], normal: [0, 1], overwritten: {declared}}}"
    recordings = record_suite(
        f"cases: [{{name: p, op: torch.neg, edges: {{skip: [long, empty, sizes]}}, args: [{tensor}]}}]"
    )
    assert ("input.0=expanded" in map(label, recordings)) != declared
    assert {replay_case(one, kernel).status == "passed" for one in recordings} == {declared}
    assert replay_case(recordings[0], lambda x: x.fill_(7) + 0).status == "failed"


@pytest.mark.parametrize("declared", [True, False])
def test_the_backward_call_may_be_allowed_to_overwrite_its_gradient(declared):
    class Negate(torch.autograd.Function):
        forward = staticmethod(lambda context, x: -x)
        backward = staticmethod(lambda context, upstream: upstream.neg_())

    keys = f"grad: true, upstream: {{overwritten: {declared}}}, args: [{floats([4])}]"
    (recording,) = record_suite(f"cases: [{{name: p, op: torch.neg, {keys}}}]")
    assert (replay_case(recording, Negate.apply).status == "passed") == declared

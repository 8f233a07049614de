"""The real wheel's code, up to the launch, on the cases of several ranks and of the attention prologs."""

import pytest
import torch
import torch_npu

from goldenstore.recorders.references import all_references
from tests.npu.host import controls
from tests.npu.test_reference_schemas import format_cast, layouts, runnable_cases  # noqa: F401
from tests.recorders.references.torch_npu.calls import call_maker
from tests.recorders.references.torch_npu.ranks.rank_calls import COLLECTIVES, calls_of, converted


@pytest.mark.parametrize("op", COLLECTIVES)
def test_the_wheel_accepts_each_ranks_call_and_allocates_the_same_results(op):
    for spec in runnable_cases(op):
        calls = calls_of(spec)
        expected = COLLECTIVES[op].function(calls)
        with controls.rehearsal():
            for (args, kwargs), own in zip(converted(calls, torch.Tensor.npu), expected, strict=True):
                assert layouts(getattr(torch_npu, op.removeprefix("torch_npu."))(*args, **kwargs)) == layouts(own), (
                    spec.id
                )


@pytest.mark.parametrize("name", ["npu_mla_prolog_v2", "npu_mla_prolog_v3"])
def test_the_wheel_accepts_each_prolog_and_allocates_the_same_results(name, format_cast):  # noqa: F811
    for spec in runnable_cases(f"torch_npu.{name}"):
        fresh = call_maker(spec)
        args, kwargs, _ = fresh()
        expected = layouts(all_references()[spec.op](*args, **kwargs))
        with controls.rehearsal():
            args, kwargs, _ = fresh(torch.device("npu"), format_cast)
            assert layouts(getattr(torch_npu, name)(*args, **kwargs)) == expected, spec.id

"""Large float16 products are recorded with torch's one quick kernel, whatever their operands' layout."""

import itertools

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from goldenstore.execution.tensors import load
from goldenstore.recorders.calibration.analyses import sliced
from goldenstore.recorders.calibration.tracing import half_products
from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.pipeline.plan_checking import try_plan
from goldenstore.recorders.sources.listing import list_plans
from tests.support import record_call, record_suite, replay_case, write

SUITE = """
    op: torch.addmm
    cases:
      - name: a
        forms: [call, out, inplace]
        grad: true
        args:
          - {shape: [40, 24], dtype: half, normal: [0, 1]}
          - {shape: [40, 33], dtype: half, normal: [0, 1], strides: [1, 40]}
          - {shape: [33, 24], dtype: half, normal: [0, 1]}
"""


class Layouts(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if "mm" in func.__name__ and args[-1].dtype == torch.float16:
            self.seen.add((args[-2].is_contiguous(), args[-1].mT.is_contiguous()))
        return func(*args, **(kwargs or {}))


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch):
    monkeypatch.setattr(half_products, "_LARGE", 1)
    monkeypatch.setattr(sliced, "LARGE", 1)
    monkeypatch.setattr(sliced, "_SLICE", 256)


@pytest.mark.parametrize("batch", [(), (3,)])
def test_only_the_quick_kernel_runs_and_the_case_keeps_its_layout_and_value(batch):
    generator = torch.Generator().manual_seed(0)
    left, right = (torch.randn(*batch, 70, size, generator=generator).half() for size in (200, 65))
    with Layouts() as layouts:
        recording = record_call("torch.matmul", left.mT, right)
    (program,) = recording.case.programs
    assert layouts.seen == {(True, True)}
    assert program.views[0].strides == left.mT.stride()
    expected = load(program.values()[0].expected, recording.blobs).double()
    torch.testing.assert_close(expected, left.mT.double() @ right.double(), rtol=1e-6, atol=1e-6)
    assert (replay_case(recording).status, recording.case.tags) == ("passed", ())


class ConvolvedDtypes(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if "convolution" in func.__name__:
            self.seen.add((func.__name__.split(".")[0], args[0].dtype))
        return func(*args, **(kwargs or {}))


def test_convolutions_and_their_gradients_never_run_in_float16():
    suite = """
        op: torch.nn.functional.conv2d
        cases:
          - name: a
            grad: true
            args:
              - {shape: [2, 16, 14, 14], dtype: half, normal: [0, 1]}
              - {shape: [8, 16, 3, 3], dtype: half, normal: [0, 1]}
              - {shape: [8], dtype: half, normal: [0, 1]}
    """
    with ConvolvedDtypes() as dtypes:
        (recording,) = record_suite(suite)
    assert dtypes.seen == set(
        itertools.product(["convolution", "convolution_backward"], [torch.float32, torch.float64])
    )
    assert [value.dtype for value in recording.case.programs[0].values()] == ["float16"] * 4
    assert recording.case.tags == ()


def test_every_form_and_the_gradients_are_checked_with_it(tmp_path):
    with Layouts() as layouts:
        plans = list_plans([str(write(tmp_path / "s.yaml", SUITE))], SourceOptions())
        assert {result.status for plan in plans for result in try_plan(plan)} == {"ok"}
    assert layouts.seen == {(True, True)}

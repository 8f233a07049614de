"""Capturing a program that runs on the NPU."""

import pytest
import torch
import torch_npu

from goldenstore.execution.placement import place
from goldenstore.execution.tensors import load
from goldenstore.recorders.capture.choice import Choice
from goldenstore.recorders.capture.collector import Collector
from goldenstore.recorders.capture.observer import observing
from goldenstore.recorders.capture.recording import spool_plans
from goldenstore.recorders.capture.spool import Spool
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.plan_recording import record_plan
from tests.npu.host.kernels import HostKernels
from tests.support import replay_case


@pytest.fixture
def captured(tmp_path):
    def run(program):
        spool = Spool(tmp_path)
        with HostKernels(), observing(Collector(spool, "run", Choice())):
            program()
        return {plan.id: next(record_plan(plan, RecordOptions())) for plan in spool_plans(spool)}

    return run


def test_only_the_devices_calls_are_kept_with_their_layouts(captured):
    def program():
        x = (torch.arange(6.0) + 1).view(2, 3).npu().requires_grad_()
        (x.t()[1:] * torch.tensor(2.0)).tanh().backward(torch.ones(2, 2).npu())
        torch.ones(3).exp()

    cases = captured(program)
    assert [case_id for case_id in cases if "backward/" not in case_id] == ["run/mul-0", "run/tanh-0"]
    assert "run/backward/tanh_backward-0" in cases
    (program,) = cases["run/mul-0"].case.programs
    assert program.describe_inputs() == ("float32[2,2] strides=(1,3) offset=1", "float32[] host")
    assert place(program, cases["run/mul-0"].blobs).views[0].tolist() == [[2, 5], [3, 6]]
    assert {replay_case(recording).status for recording in cases.values()} == {"passed"}


def test_a_fused_operator_is_expected_to_match_the_cpu_reference_and_not_the_device(captured, monkeypatch):
    monkeypatch.setattr("tests.npu.host.kernels.cpu_kernel", lambda op: wrong if "swiglu" in str(op) else op)

    def wrong(x, dim=-1):
        return torch.zeros(1, 1)

    (recording,) = captured(lambda: torch_npu.npu_swiglu(torch.tensor([[1.0, 3.0]]).npu())).values()
    assert recording.case.op == "torch_npu.npu_swiglu"
    expected = load(recording.case.programs[0].values()[0].expected, recording.blobs)
    assert expected.item() == pytest.approx(3 * 0.7310586)

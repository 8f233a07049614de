"""Capturing a program that runs on the NPU."""

import itertools

import pytest
import torch
import torch_npu
from torch import nn

from goldenstore.execution.placement import place
from goldenstore.execution.tensors import load
from goldenstore.export.kept_judging import judge_kept
from goldenstore.model.result import Report
from goldenstore.recorders.capture.choice import Choice
from goldenstore.recorders.capture.collector import Collector
from goldenstore.recorders.capture.observer import observing
from goldenstore.recorders.capture.recording import spool_plans
from goldenstore.recorders.capture.spool import Spool
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.plan_recording import record_plan
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging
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


def test_a_run_on_the_npu_is_judged_by_the_outputs_that_it_gave(tmp_path, monkeypatch):
    calls = itertools.count()

    def stale_once(x):
        return torch.zeros_like(x) if next(calls) == 2 else torch.nn.functional.silu(x)

    monkeypatch.setattr("tests.npu.host.kernels.cpu_kernel", lambda op: stale_once if "silu" in str(op) else op)
    torch.manual_seed(0)
    net, spool = nn.Sequential(nn.Linear(8, 8), nn.SiLU(), nn.Linear(8, 8), nn.SiLU()), Spool(tmp_path)
    with HostKernels(), torch.no_grad():
        net, x = net.half().npu(), torch.randn(4, 8).half().npu()
        with observing(Collector(spool, "run", Choice(outputs=True))):
            net(x), net(x)
    recordings = [next(record_plan(plan, RecordOptions())) for plan in spool_plans(spool)]
    report = Report("judge", [judge_kept(recording, Judge(Judging())) for recording in recordings])
    assert report.summary == {"passed": 7, "failed": 1}
    assert (report.first_bad.module, report.first_bad.step) == ("1", 1)

"""Judging what the NPU returned in a run, from the bundle alone."""

import torch
import torch_npu
from torch import nn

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
from tests.npu.host import kernels


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(8, 16)

    def forward(self, x):
        return torch_npu.npu_swiglu(self.up(x))


def judged_run(folder, program):
    spool = Spool(folder)
    with torch.no_grad(), kernels.HostKernels(), observing(Collector(spool, "run", Choice(outputs=True))):
        torch.manual_seed(0)
        program()
    recordings = [next(record_plan(plan, RecordOptions())) for plan in spool_plans(spool)]
    return Report("judge", [judge_kept(recording, Judge(Judging())) for recording in recordings])


def test_a_fused_kernel_that_returns_a_stale_buffer_once_is_blamed(tmp_path, monkeypatch):
    honest, results = kernels.cpu_kernel, []

    def stale_in_fourth_call(op, *args):
        results.append(honest(op)(*args))
        return results[-2 if len(results) == 4 else -1]

    def kernel(op):
        return (lambda *args: stale_in_fourth_call(op, *args)) if "swiglu" in str(op) else honest(op)

    def program():
        model = nn.Sequential(Gated(), Gated()).npu()
        for _ in range(2):
            model(torch.randn(3, 8).npu())

    monkeypatch.setattr(kernels, "cpu_kernel", kernel)
    report = judged_run(tmp_path, program)
    assert report.summary == {"passed": 7, "failed": 1}
    assert (report.first_bad.op, report.first_bad.module, report.first_bad.step) == ("torch_npu.npu_swiglu", "1", 1)
    assert not any("unseen_input" in result.notes or "changed_input" in result.notes for result in report.cases)


def test_a_write_through_a_pointer_and_the_devices_rounding_are_noted(tmp_path):
    def program():
        made = torch.randn(1, 2, 5).npu().tanh()
        kernels.host_view(made).numpy()[0, 0, 0] = 9
        torch.conv1d(made, torch.randn(3, 2, 2).npu())

    tanh, convolution = judged_run(tmp_path, program).cases
    assert (tanh.status, convolution.status) == ("passed", "inconclusive")
    assert convolution.notes["changed_input"] == "input.0 changed after run/tanh-0 made it"
    assert (convolution.notes["device_operands"], convolution.notes["device_chip"]) == ("hf32", "Ascend910B")
    assert "device_operands" not in tanh.notes

"""Capturing a run with its outputs and judging it, and choosing which calls to keep."""

import json
import math

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from goldenstore.errors import UsageError
from goldenstore.execution.placement import place
from goldenstore.export.kept_judging import judge_kept
from goldenstore.model.result import Report, Result
from goldenstore.recorders.capture.choice import Choice, step_ranges
from goldenstore.recorders.capture.collector import Collector
from goldenstore.recorders.capture.observer import observing
from goldenstore.recorders.capture.recording import spool_plans
from goldenstore.recorders.capture.spool import Spool
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.plan_recording import record_plan
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging
from tests.recorders.capture.test_capture import Net
from tests.support import golden, record_call, write, write_bundle


class Faulty(TorchDispatchMode):
    """A device whose kernel for `op` calls `spoil` on its result and arguments, in the call numbered `when` alone."""

    def __init__(self, op, when, spoil):
        super().__init__()
        self.op, self.countdown, self.spoil = op, when + 1, spoil

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if func is self.op:
            self.countdown -= 1
            if self.countdown == 0:
                self.spoil(result, *args)
        return result


@pytest.fixture
def spool(tmp_path):
    torch.manual_seed(0)
    return Spool(tmp_path)


def watched(spool, **choice):
    return observing(Collector(spool, "run", Choice(**choice)))


def recordings(spool):
    outcomes = [outcome for plan in spool_plans(spool) for outcome in record_plan(plan, RecordOptions())]
    return [outcome for outcome in outcomes if not isinstance(outcome, Result)]


def judged(spool):
    return Report("judge", [judge_kept(recording, Judge(Judging())) for recording in recordings(spool)])


def noted(report, key):
    return {result.id: result.notes[key] for result in report.cases if key in result.notes}


def test_an_honest_training_step_raises_no_alarm(spool):
    net, x = nn.Sequential(Net(), nn.Flatten(), nn.BatchNorm1d(15), nn.ReLU(inplace=True)), torch.randn(4, 5, 8)
    optimiser = torch.optim.SGD(net.parameters(), lr=0.1)
    with watched(spool, outputs=True):
        net(x).square().mean().backward()
        optimiser.step()
    report = judged(spool)
    assert not report.bad() and report.summary["passed"] == len(spool.entries()) and report.first_non_finite is None
    assert noted(report, "changed_input") == noted(report, "unseen_input") == spool.left_out() == {}


def test_a_fault_of_one_call_is_found_in_its_module_and_step(spool, tmp_path):
    net, x = Net(), torch.randn(2, 5, 8)
    race = Faulty(torch.ops.aten.gelu.default, 3, lambda result, _: result[1, 2].zero_())
    with torch.no_grad(), race, watched(spool, outputs=True):
        net(x), net(x)
    bundle = tmp_path / "run.h5"
    write_bundle(bundle, recordings(spool))
    outcome = golden("judge", bundle, "--json", tmp_path / "run.json")
    report = json.loads((tmp_path / "run.json").read_text())
    assert (outcome.exit_code, report["summary"]["failed"], report["first_non_finite"]) == (1, 1, None)
    assert report["first_bad"].items() >= {"id": "run/Net.blocks.1/gelu-1", "module": "blocks.1", "step": 1}.items()
    assert outcome.output.startswith("First bad: blocks.1, step 1\n")
    assert [case["call"] for case in report["cases"]] == list(range(len(report["cases"])))


def test_a_kernel_that_overwrites_its_input_fails(spool):
    x = torch.randn(5)
    with Faulty(torch.ops.aten.sin.default, 0, lambda _, given: given.zero_()), watched(spool, outputs=True):
        x.sin()
    assert judged(spool).first_bad.reason == "input.0: the operator changed an input that it should only read"


def test_tensors_that_changed_or_came_from_unseen_code_are_listed(spool):
    x = torch.randn(4, 4)
    with watched(spool, outputs=True):
        made, blank, filled = x.exp(), torch.empty(4), torch.empty(4)
        made.numpy()[0, 0] = 7
        made[:2].sin()
        blank.numpy()[:] = 1
        blank[1:].cos()
        filled.fill_(2)
        filled[1] = 3
        filled.tanh(), torch.tensor([1.0]).neg()
    report = judged(spool)
    assert noted(report, "changed_input") == {"run/sin-0": "input.0 changed after run/exp-0 made it"}
    assert noted(report, "unseen_input") == {"run/cos-0": "input.0"}
    assert [result.id for result in report.bad(strict=True)] == ["run/sin-0"]


def masked_softmax(x):
    return x.masked_fill(torch.tensor([False, True]), -math.inf).add(1).softmax(0)


@pytest.mark.parametrize(
    ("program", "origin"),
    [
        (masked_softmax, None),
        (lambda x: masked_softmax(x.mul(0).log().exp()), None),
        (lambda x: masked_softmax(x).mul(0).log().exp().add(20).exp().mul(0).argmax(), "run/exp-1"),
        (lambda x: (x.mul(-1).sqrt(), masked_softmax(x)), "run/sqrt-0"),
        (lambda x: x.masked_fill(x > 0, -math.inf).softmax(0).add(1), "run/softmax-0"),
        (lambda x: x.add(1).mul(torch.tensor(math.nan)).neg(), "run/mul-0"),
    ],
)
def test_the_first_non_finite_value_is_one_that_stays(spool, program, origin):
    x = torch.tensor([1.0, 2.0]).half()
    with watched(spool, outputs=True):
        program(x)
    report = judged(spool)
    assert (getattr(report.first_non_finite, "id", None), report.bad()) == (origin, [])


def _write_into_a_dirty_buffer(x):
    buffer = torch.full((4,), math.nan, dtype=x.dtype)
    buffer[:2] = x.sin()
    return buffer[:2].cos()


@pytest.mark.parametrize(
    ("program", "status"),
    [
        (lambda x: x.add(20).exp().softmax(0).argmax(), 1),
        (lambda x: x.mul(torch.tensor([math.nan] * 2).half()).neg(), 1),
        (masked_softmax, 0),
        (lambda x: masked_softmax(x).log(), 0),
        (_write_into_a_dirty_buffer, 0),
    ],
)
def test_a_run_that_ends_in_nan_fails_although_every_call_passes(spool, tmp_path, program, status):
    x = torch.tensor([1.0, 2.0]).half()
    with watched(spool, outputs=True):
        program(x)
    write_bundle(tmp_path / "run.h5", recordings(spool))
    outcome = golden("judge", tmp_path / "run.h5", "--json", tmp_path / "run.json", "--junit", tmp_path / "run.xml")
    assert (outcome.exit_code, json.loads((tmp_path / "run.json").read_text())["first_bad"]) == (status, None)
    assert outcome.output.splitlines()[-1].startswith("The run fails") == bool(status)
    assert (tmp_path / "run.xml").read_text().count("<failure") == status
    assert golden("report", tmp_path / "run.json").exit_code == status


def test_the_judge_says_how_many_calls_it_did_not_see(spool, tmp_path):
    x = torch.randn(500)
    with watched(spool, outputs=True, max_bytes=11_000):
        [x.sin() for _ in range(5)]
    write_bundle(tmp_path / "run.h5", recordings(spool))
    assert "cover 2 of the run's 5 calls; 3 were left out" in golden("judge", tmp_path / "run.h5").output


def test_a_bundle_without_outputs_is_refused(tmp_path):
    write_bundle(tmp_path / "plain.h5", [record_call("torch.neg", torch.ones(2))])
    outcome = golden("judge", tmp_path / "plain.h5")
    assert (outcome.exit_code, "capture --outputs" in outcome.output) == (2, True)


@pytest.mark.parametrize(
    ("choice", "kept"),
    [
        ({}, [("blocks.0", 0)]),
        ({"per_module": True}, [("blocks.0", 0), ("blocks.1", 0)]),
        ({"modules": ("blocks.1",)}, [("blocks.1", 0)]),
        ({"modules": ("locks.1", "head")}, []),
        (
            {"modules": ("Net.blocks.*",), "steps": ((1, 2),), "max_calls": 3},
            [("blocks.0", 1), ("blocks.1", 1), ("blocks.0", 2)],
        ),
    ],
)
def test_calls_are_chosen_by_module_operator_and_step_and_the_rest_are_counted(spool, choice, kept):
    net, x = Net(), torch.randn(2, 5, 8)
    with torch.no_grad(), watched(spool, ops=("gelu",), **choice):
        net(x), net(x), net(x)
    notes = [spool.read(entry).case.notes for entry in spool.entries()]
    assert [(one["module_path"], int(one["step"])) for one in notes] == kept
    assert len(kept) + sum(spool.left_out().values()) == 3 * 11


def test_the_call_with_the_largest_inputs_displaces_earlier_ones(spool):
    operands = [torch.tensor([1.0, size]) for size in (2, -9, 30, 4, -50, math.inf)]
    with watched(spool, largest=True, max_calls=2):
        [x.sin() for x in operands]
    saved = [spool.read(entry) for entry in spool.entries()]
    assert [place(one.case.programs[0], one.blobs).views[0][1].item() for one in saved] == [30, -50]
    assert sum(spool.left_out().values()) == 4


def test_steps_are_numbers_or_ranges():
    assert step_ranges([3, "0, 5-7"]) == ((3, 3), (0, 0), (5, 7))
    for wrong in ("-1", "5-2", "last", ""):
        with pytest.raises(UsageError, match="is no step"):
            step_ranges([wrong])


def test_a_new_capture_clears_what_a_killed_one_left(tmp_path):
    (tmp_path / ".run.h5.calls/calls").mkdir(parents=True)
    (tmp_path / ".run.h5.calls/calls/index.jsonl").write_text('{"id": "old", "op": "torch.neg", "number": 0}\n')
    script = write(tmp_path / "quiet.py", "pass")
    assert "was not written" in golden("capture", "-o", tmp_path / "run.h5", "--", script).output
    assert list(tmp_path.iterdir()) == [script]

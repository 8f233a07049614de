"""When reports are joined, a pass replaces a failure only if the case was run and judged in the same way."""

import contextlib
import itertools
import json
import shlex

import pytest
import torch

from goldenstore.model.result import Result
from tests.support import golden, record_call, write, write_bundle

KERNEL = "--kernel torch.neg=k.py:neg"


@pytest.fixture
def replay(tmp_path, monkeypatch):
    """Runs `golden replay` on a stand-in device that gives every case one status, and returns the report's name."""
    monkeypatch.chdir(tmp_path)
    write_bundle(tmp_path / "b.h5", [record_call(f"torch.{op}", torch.ones(2), case_id=op) for op in ("neg", "abs")])
    for name, factor in [("w2", 2), ("w2-copy", 2), ("w9", 9)]:
        write(tmp_path / f"{name}.yaml", f"widen: [{{op: torch.neg, factor: {factor}}}]")
    names = (f"{number}.json" for number in itertools.count())

    def run(status, options="", device="npu:0 (Ascend910B3)"):
        class Scripted(contextlib.nullcontext):
            busy = None
            environment = {"device": device}

            def run(self, tickets):
                return ((one, Result(one.id, one.op, status, "why", bundle=one.bundle)) for one in tickets)

        monkeypatch.setattr("goldenstore.cli.replay.Session", lambda *_: Scripted())
        golden("replay", "b.h5", "--json", name := next(names), *shlex.split(options))
        return name

    return run


def joined(*reports):
    """The status of the case `neg` in the joined report."""
    return json.loads(golden("report", *reports, "--json", "-").stdout)["cases"][0]["status"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (KERNEL, ""),
        (KERNEL, "--kernel torch.neg=other.py:neg"),
        ("--import mine", ""),
        ("--compile", ""),
        ("--compile", "--compile-backend eager"),
        ("--device-defaults", ""),
        ("--atb-route torch_atb", "--atb-route torch_npu"),
        ("--repeat 5", ""),
        ("--standard atb", ""),
        ("--rtol 1e-6", "--rtol 0.1"),
        ("--widen w2.yaml", "--widen w9.yaml"),
    ],
)
def test_a_pass_with_other_options_leaves_the_failure(replay, one, other):
    assert joined(replay("failed", one), replay("passed", other)) == "failed"
    assert joined(replay("failed", other), replay("passed", one)) == "failed"
    assert joined(replay("failed", one), replay("passed", one)) == "passed"


@pytest.mark.parametrize(
    ("failed", "passed"),
    [
        (f"{KERNEL} --kernel torch.abs=k.py:abs", f"{KERNEL} -k neg"),
        ("--timeout 1", "--timeout 100"),
        ("--standard calibrated", ""),
        ("--widen w2.yaml", "--widen w2-copy.yaml"),
    ],
)
def test_options_that_do_not_bear_on_the_case_may_differ(replay, failed, passed):
    assert joined(replay("failed", failed), replay("passed", passed)) == "passed"


def test_another_card_will_do_but_not_another_kind_of_device(replay):
    on_cards = replay("failed", device="npu:0 (Ascend910B3), npu:1 (Ascend910B3)")
    assert joined(on_cards, replay("passed", device="npu:7 (Ascend910B3)")) == "passed"
    assert joined(replay("failed", device="cuda:0"), replay("passed", device="paddle:cpu")) == "failed"


def test_mending_a_second_failure_does_not_hide_the_first(replay):
    reports = [replay("failed", KERNEL), replay("crashed"), replay("passed")]
    assert joined(*reports) == "failed"
    assert joined(*reports, replay("passed", KERNEL)) == "passed"


def test_a_joined_report_remembers_how_its_failure_came_about(replay):
    golden("report", replay("failed", KERNEL), replay("passed"), "--json", "all.json")
    assert [joined("all.json", replay("passed", options)) for options in ("", KERNEL)] == ["failed", "passed"]

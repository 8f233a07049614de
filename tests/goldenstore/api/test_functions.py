"""The public functions, as a user's program calls them."""

import inspect
import re
import subprocess
import sys

import pytest
import torch

import goldenstore
from goldenstore.model.result import Report, Result
from tests.support import (
    record_call,
    record_suite,
    write,
    write_bundle,
)

SUITE = """
    op: torch.neg
    cases:
      - {name: fine, args: [{values: [-1.0]}]}
      - {name: wrong, args: [{values: [2.0]}]}
      - {name: known, args: [{values: [3.0]}]}
      - {name: later, args: [{values: [4.0]}], requires: {torch: "99"}}
      - {name: unwanted, args: [{values: [5.0]}]}
"""
KERNEL = "def neg(x):\n    return x.abs()\n"


def test_record_open_and_replay(tmp_path):
    bundle = tmp_path / "b.h5"
    assert goldenstore.record_bundle(write(tmp_path / "s.yaml", SUITE), bundle, select="n").summary == {"recorded": 4}
    with goldenstore.open_bundle(bundle) as cases:
        case = cases["s/wrong"]
        assert torch.neg(*case.args, **case.kwargs).tolist() == case.expected["output"].tolist() == [-2]
    kernels = {"torch.neg": f"{write(tmp_path / 'k.py', KERNEL)}:neg"}
    report = goldenstore.replay_bundle(bundle, device="cpu", kernels=kernels, select=["fine", "wrong"])
    assert (report.summary, [result.id for result in report.bad()]) == ({"passed": 1, "failed": 1}, ["s/wrong"])


def test_bad_input_raises_the_public_error(tmp_path):
    with pytest.raises(goldenstore.GoldenError, match="no such file"):
        goldenstore.open_bundle(tmp_path / "missing.h5")


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"atb_route": "torch-atb"}, "one of test-library"),
        ({"atb_route": "torch_atb"}, "is for NPU devices"),
        ({"rtol": float("nan")}, "finite number"),
        ({"repeat": 0}, "above zero"),
        ({"kernels": {"torch.neg": torch.neg}}, "FILE.py:FUNC"),
        ({"standards": "atb", "widen": "w.yaml"}, "calibrated standard alone"),
    ],
)
def test_the_api_refuses_what_the_command_would(tmp_path, given, complaint):
    with pytest.raises(goldenstore.GoldenError, match=complaint):
        goldenstore.replay_bundle(write_bundle(tmp_path / "b.h5", record_suite(SUITE)), device="cpu", **given)


def test_the_assertion_takes_honest_rounding_and_refuses_a_fault():
    left, right = torch.randn(2, 64, 64, generator=torch.Generator().manual_seed(0)).half()
    state = torch.get_rng_state()
    goldenstore.assert_calibrated(left[:, :32] @ right[:32] + left[:, 32:] @ right[32:], torch.mm, left, right)
    assert torch.equal(torch.get_rng_state(), state)
    with pytest.raises(AssertionError, match="output"):
        goldenstore.assert_calibrated(left.bfloat16().half() @ right.bfloat16().half(), torch.mm, left, right)


def test_the_api_raises_where_the_command_would_exit_2(tmp_path, monkeypatch):
    for report in (
        Report("replay", [Result("a", "torch.neg", "skipped", "not enough memory")]),
        Report("replay", [Result("a", "torch.neg", "passed", "")], complete=False, stopped_by="the card is gone"),
    ):
        monkeypatch.setattr("goldenstore.api.replaying.replay", lambda *_, report=report: report)
        with pytest.raises(goldenstore.GoldenError, match=r"not enough memory|the card is gone"):
            goldenstore.replay_bundle(tmp_path / "b.h5")


def test_a_bundle_that_is_left_open_does_not_crash_the_exit(tmp_path):
    bundle = write_bundle(tmp_path / "b.h5", [record_call("torch.neg", torch.ones(3))])
    # A thread that is still running keeps the script's variables from being cleared.
    script = """
        import sys, threading, time, goldenstore
        left = goldenstore.open_bundle(sys.argv[1])
        threading.Thread(target=lambda: time.sleep(600), daemon=True).start()
    """
    assert subprocess.run([sys.executable, write(tmp_path / "left.py", script), bundle], check=False).returncode == 0


@pytest.mark.parametrize("name", ["assert_calibrated", "open_bundle", "record_bundle", "replay_bundle"])
def test_each_argument_is_documented(name):
    function = getattr(goldenstore, name)
    documented = re.findall(r"(?m)^    \**(\w+): ", inspect.getdoc(function).partition("\nRaises:")[0])
    assert documented == list(inspect.signature(function).parameters)

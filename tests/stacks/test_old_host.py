"""Bundles between this stack and Python 3.10 with torch 2.1.2 and NumPy 1, in both directions."""

import json
import os
import subprocess

import pytest
import torch

from goldenstore.bundle import Bundle
from goldenstore.model.expectation import CoinFlip, Selection
from tests.support import ROOT, golden, record_call, write, write_bundle

SUITES = ["rotary_mul", "addmm", "mm", "cat", "npu_rms_norm", "npu_dynamic_quant", "npu_moe_gating_top_k_softmax"]
RECORD = ["record", *(f"builtin:{name}" for name in SUITES), "--max-case-bytes", "200KiB"]


@pytest.fixture(scope="module")
def old_golden():
    python = os.environ.get("GOLDEN_OLD_PYTHON") or pytest.skip("needs an old stack: `make test-stacks` installs it")

    def run(*words):
        command = [python, "-m", "goldenstore", *map(str, words), "--json", "-"]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-5000:]
        return json.loads(done.stdout)

    return run


def test_a_new_bundle_goes_through_s3_and_replays_on_the_old_stack(old_golden, store, tmp_path):
    assert golden(*RECORD, "-o", tmp_path / "b.h5").exit_code == 0
    report = old_golden("replay", golden("push", tmp_path / "b.h5", "s3://bundles/").stdout.strip(), "--device", "cpu")
    assert (report["environment"]["torch"][:5], report["environment"]["python"][:4]) == ("2.1.2", "3.10")
    assert report["summary"]["passed"] > 120
    assert all("requires torch" in reason or "not implemented for" in reason for reason in report["skips"])


def test_an_old_bundle_replays_on_the_new_stack(old_golden, tmp_path):
    recorded = old_golden(*RECORD, "-o", tmp_path / "b.h5")["summary"]["recorded"]
    outcome = golden("replay", tmp_path / "b.h5", "--device", "cpu", "--json", "-")
    assert recorded > 120 and json.loads(outcome.stdout)["summary"] == {"passed": recorded}


def test_the_old_stack_analyses_a_reference_as_the_new_one_does(old_golden, tmp_path):
    suite = """
    cases:
      - {name: tied, op: torch.topk, args: [{values: [5, 2, 5], dtype: float32}, 1]}
      - {name: random, op: torch.nn.functional.dropout, args: [{shape: [99], dtype: float32, normal: [0, 1]}]}
    """
    old_golden("record", write(tmp_path / "s.yaml", suite), "-o", tmp_path / "b.h5")
    with Bundle(tmp_path / "b.h5") as bundle:
        assert [type(bundle.read(number).case.programs[0].values()[-1].rule) for number in (0, 1)] == [
            Selection,
            CoinFlip,
        ]


def test_what_the_old_stack_lacks_is_skipped_with_the_reason(old_golden, tmp_path):
    x = torch.ones(2, 3)
    recordings = [
        record_call("torch.neg", x, case_id="present"),
        record_call("torch.nn.functional.rms_norm", x, [3], case_id="operator"),
        record_call("torch.clone", x.to(torch.uint32), case_id="dtype"),
        record_call("torch.aminmax", x.half(), dim=1, case_id="kernel"),
        record_call("torch.all", x, dim=(0, 1), case_id="form"),
    ]
    cases = old_golden("replay", write_bundle(tmp_path / "b.h5", recordings), "--device", "cpu")["cases"]
    assert [case["status"] for case in cases] == ["passed"] + ["skipped"] * 4
    assert "no operator torch.nn.functional.rms_norm" in cases[1]["reason"] and "no dtype uint32" in cases[2]["reason"]

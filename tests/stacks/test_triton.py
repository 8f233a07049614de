"""Real Triton kernels in Triton's CPU interpreter: the guide's example, and some of liger-kernel's for Ascend."""

import importlib.util
import json
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, golden

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["triton", "liger_kernel"])), reason="`make test-stacks` installs these"
)


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")


def python(*words):
    done = subprocess.run([sys.executable, *words], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_examples_suite_passes_and_fails_once_a_store_loses_its_mask(tmp_path):
    folder = shutil.copytree(ROOT / "examples/triton", tmp_path / "triton", ignore=shutil.ignore_patterns("__*"))
    suite, bundle, kernel = folder / "softmax.yaml", tmp_path / "softmax.h5", folder / "softmax_kernel.py"
    assert golden("record", suite, "-o", bundle).exit_code == 0
    replay = ["replay", bundle, "--kernels-from", suite, "--device", "cpu"]
    outcome = golden(*replay, "--json", "-")
    assert outcome.exit_code == 0 and json.loads(outcome.stdout)["summary"]["passed"] > 30, outcome.output

    kernel.write_text(kernel.read_text().replace("/ total, mask=columns < width", "/ total, mask=columns <= width"))
    outcome = golden(*replay, "-k", "softmax/basic")
    assert outcome.exit_code == 1 and "1 element past the end of the float16[3,40]" in outcome.output


def test_the_examples_pytest_test_passes():
    assert "1 passed" in python("-m", "pytest", "-q", "-p", "no:cacheprovider", "examples/triton")


def test_ligers_kernels_pass_and_a_planted_fault_shrinks():
    outcomes = json.loads(python("-m", "tests.stacks.triton_cpu.liger"))
    assert "float32[1,129]" in outcomes.pop("planted_fault")
    assert outcomes == dict.fromkeys(["softmax", "swiglu", "rms_norm"], "passed")

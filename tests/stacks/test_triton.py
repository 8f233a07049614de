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


def test_the_patches_to_the_interpreter_keep_its_results():
    assert "11 passed" in python(
        "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/stacks/triton_cpu/check_patches.py"
    )


TOY_KERNEL = """
import torch, triton, triton.language as tl

@triton.jit
def kernel(x, y, size):
    at = tl.program_id(0) * 32 + tl.arange(0, 32)
    tl.store(y + at, -tl.load(x + at, mask=at < size), mask=at < size)

def negate(x):
    assert x.is_cuda and {precondition}
    y = torch.zeros_like(x)
    kernel[({programs},)](x, y, len(x))
    return y
"""
TOY_SUITE = """
op: torch.neg
kernel: liger_kernel.ops:negate
cases:
  - {name: sizes, matrix: {n: [32, 33]}, args: [{shape: [$n], normal: [0, 1]}]}
"""


def test_the_benchmark_counts_only_a_result_that_is_wrong_before_a_fix_and_right_after_it(tmp_path):
    versions = {
        "sound": ("True", "triton.cdiv(len(x), 32)"),
        "no-tail": ("True", "len(x) // 32"),
        "still-no-tail": ("True", "len(x) // 32"),
        "refusing": ("len(x) == 32", "1"),
    }
    for name, (precondition, programs) in versions.items():
        ops = tmp_path / "toy" / name / "src/liger_kernel/ops"
        ops.mkdir(parents=True)
        (ops / "__init__.py").write_text("from absent_framework import model\nfrom .negate import negate\n")
        (ops / "negate.py").write_text(TOY_KERNEL.format(precondition=precondition, programs=programs))
    (tmp_path / "negate.yaml").write_text(TOY_SUITE)
    pairs = ["sound,no-tail", "still-no-tail,no-tail", "sound,refusing", "sound,sound"]
    table = tmp_path / "fixes.csv"
    table.write_text("library,commit,parent,suite\n" + "".join(f"toy,{pair},negate\n" for pair in pairs))

    command = ["--work", tmp_path / "work", "fixes", tmp_path, "--table", table, "--suites", tmp_path]
    lines = python("-m", "benchmarks.real_kernels", *command).splitlines()
    verdicts = [line.partition("negate: ")[2] for line in lines if line.startswith("toy ")]
    assert verdicts[0].startswith("caught, failed negate/sizes[n=33]") and verdicts[1:] == ["missed"] * 3
    assert lines[-1] == "caught 1 of 4"

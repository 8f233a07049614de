"""A bundle's cases run as pytest items, in a pytest process of their own."""

import os
import subprocess
import sys

import pytest
import torch

from tests.support import (
    ROOT,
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


def run_pytest(folder, *words):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "goldenstore.pytest_plugin", "-p", "xdist.plugin", "-q", *words]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True).stdout


@pytest.mark.parametrize("spread", [[], ["-n", "2"]])
def test_pytest_makes_each_case_an_item(tmp_path, spread):
    write_bundle(tmp_path / "b.golden.h5", record_suite(SUITE))
    write(tmp_path / "k.py", KERNEL)
    write(tmp_path / "w.yaml", "waivers: [{case: known, reason: sign bug}]")
    options = ["--golden-device=cpu", "--golden-kernel=torch.neg=k.py:neg", "--golden-waivers=w.yaml", "b.golden.h5"]
    output = run_pytest(tmp_path, *options, "-k", "not unwanted", *spread)
    assert all(count in output for count in ("1 failed", "1 passed", "1 skipped", "1 xfailed")), output
    assert "FAILED b.golden.h5::suite/wrong" in output and "rerun: golden replay" in output


def test_pytest_takes_the_options_of_replay(tmp_path):
    absent = record_call("my.absent", torch.ones(1), reference=torch.neg)
    write_bundle(tmp_path / "b.golden.h5", [*record_suite(SUITE), absent])
    write(tmp_path / "k.py", KERNEL)
    options = ["--golden-device=cpu", "--golden-kernel=torch.neg=k.py:neg", "--golden-atol=7", "--golden-strict"]
    output = run_pytest(tmp_path, *options)
    assert "2 failed, 3 passed, 1 skipped" in output and "::suite/unwanted" in output and "::call" in output


def test_the_plugin_costs_nothing_when_unused(tmp_path):
    write(
        tmp_path / "test_plain.py",
        """
        import sys

        def test_imports():
            assert not {"torch", "numpy", "h5py", "click", "msgspec", "goldenstore.model"} & set(sys.modules)
        """,
    )
    assert "1 passed" in run_pytest(tmp_path)

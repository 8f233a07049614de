"""docs/tutorial.md works as it is written, and a reproduction needs torch alone."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement

from goldenstore import open_bundle
from tests.support import ROOT, golden, record_call, write, write_bundle


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """A venv with links to torch and what it requires, and with neither golden nor NumPy."""
    folder = tmp_path_factory.mktemp("bare")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    waiting = ["torch"]
    while waiting:
        distribution = metadata.distribution(waiting.pop())
        needs = map(Requirement, distribution.requires or ())
        waiting += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(distribution.locate_file(name))
    python = folder / "bin/python"
    assert subprocess.run([python, "-I", "-c", "import goldenstore"], capture_output=True).returncode
    return python


def test_the_tutorial(tmp_path, bare_python):
    programs = {"golden": [sys.executable, "-m", "goldenstore"], "python": [bare_python, "-I"]}
    printed, commands = "", 0
    for language, text in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text()):
        if language == "sh":
            printed = ""
            for line in text.replace("\\\n", "").splitlines():
                program, *words = shlex.split(line, comments=True)
                done = subprocess.run(
                    [*programs.get(program, [program]), *words],
                    cwd=tmp_path,
                    env={**os.environ, "PYTHONPATH": str(ROOT)},
                    capture_output=True,
                    text=True,
                )
                printed, commands = printed + done.stdout + done.stderr, commands + 1
                assert done.returncode == line.endswith("# exits 1"), f"{line}\n{printed}"
        elif language == "text":
            for line in text.splitlines():
                assert line.removesuffix("...") in printed, printed
        else:
            write(tmp_path / text.splitlines()[0].removeprefix("# "), text)
    assert commands == 10


def test_a_tail_fault_shrinks_to_a_reproduction_that_stands_alone(tmp_path, bare_python):
    work, vendor = tmp_path / "work", tmp_path / "vendor"
    work.mkdir()
    operands = torch.randn(2, 64, 1000, generator=torch.Generator().manual_seed(0)).half()
    bundle = write_bundle(work / "add.h5", [record_call("torch.add", *map(torch.clone, operands))])
    kernel = write(work / "mine.py", """
        def add(a, b):
            out, whole = a.clone(), a.shape[-1] // 32 * 32
            out[..., :whole] += b[..., :whole]
            return out
    """)  # fmt: skip
    device = ["--device", "cpu", "--kernel", f"torch.add={kernel}:add"]
    assert golden("shrink", bundle, "-k", "call", "-o", work / "small.h5", *device).exit_code == 0
    with open_bundle(work / "small.h5") as small:
        assert [tuple(tensor.shape) for tensor in small["call/shrunk"].inputs] == [(1, 33)] * 2
    assert golden("repro", work / "small.h5", "-k", "call", "-o", work / "repro", *device).exit_code == 0

    shutil.move(work / "repro", vendor)
    shutil.rmtree(work)
    done = subprocess.run([bare_python, "-I", vendor / "repro.py"], capture_output=True, text=True)
    assert done.returncode == 1 and "at [0, 32]: actual 1, expected 2," in done.stderr

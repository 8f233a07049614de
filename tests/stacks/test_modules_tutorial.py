"""The tutorial in docs/how-to/modules.md goes from wrong text to the faulty module, as it is written."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

from tests.support import ROOT

PROGRAMS = {"golden": [sys.executable, "-m", "goldenstore"], "python": [sys.executable]}


def test_the_tutorial(tmp_path):
    work = shutil.copytree(ROOT / "examples/tiny_lm", tmp_path / "tiny_lm")
    page, printed = (ROOT / "docs/how-to/modules.md").read_text(), ""
    for language, text in re.findall(r"(?ms)^```(sh|text)\n(.*?)^```", page):
        for line in text.splitlines():
            if language == "text":
                assert line.removesuffix("...") in printed, printed
                continue
            program, *words = shlex.split(line, comments=True)
            environment = {**os.environ, "PYTHONPATH": str(ROOT)}
            done = subprocess.run(
                [*PROGRAMS[program], *words], cwd=work, env=environment, capture_output=True, text=True
            )
            printed += done.stdout + done.stderr
            assert done.returncode == line.endswith("# exits 1"), f"{line}\n{printed}"

    report = json.loads((work / "report.json").read_text())
    assert report["first_bad"]["module"] == "layers.0.attention"
    assert {case["module"] for case in report["cases"] if case["status"] == "failed"} == {"layers.0.attention"}
    last = report["cases"][-1]
    assert last["module"] == "" and last["drift"] > 3 * last["honest_drift"]

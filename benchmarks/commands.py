"""Runs golden as a user would."""

import json
import subprocess
import sys


def golden(report, *words):
    """The cases of a command's JSON report."""
    report.unlink(missing_ok=True)
    command = [sys.executable, "-m", "goldenstore", *map(str, words), "--json", str(report)]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if not report.exists():
        sys.exit(f"{' '.join(command)} gave no report:\n{finished.stderr}")
    return json.loads(report.read_text(encoding="utf-8"))["cases"]

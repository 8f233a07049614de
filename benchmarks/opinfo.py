"""Records every OpInfo operator and replays the bundle on the CPU.

python -m benchmarks.opinfo [--max-samples 2] [--jobs N] [--keep DIR]

Prints Markdown tables, and exits with 1 when a target is missed.
"""

import argparse
import re
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.commands import golden
from goldenstore.model.result import PASSING_STATUSES
from goldenstore.recorders.sources.opinfo.entries import cpu_dtypes, entries

DTYPES = ("float32", "float16", "bfloat16")
TARGET = 620


def parts(case):
    """The entry's name, the dtype or `errors`, and the form."""
    return re.match(r"opinfo/([^\[]+)(?:\[(?:dtype=)?(\w+)\])?/?([a-z]*)", case["id"]).groups()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--max-samples", default=2)
    parser.add_argument("--jobs", default=1)
    parser.add_argument("--keep", type=Path, help="a folder for the bundle and reports")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        bundle, jobs = folder / "opinfo.h5", ("--jobs", arguments.jobs)
        words = ("opinfo:*", "-o", bundle, "--max-samples", arguments.max_samples, *jobs)
        recorded = golden(folder / "record.json", "record", *words)
        replayed = golden(folder / "replay.json", "replay", bundle, "--device", "cpu", *jobs)

    bad = [case for case in replayed if case["status"] not in PASSING_STATUSES]
    inaccurate = [case for case in bad if "cpu-inaccurate" in case.get("tags", ())]
    unexplained = [case for case in bad if case not in inaccurate] + [x for x in recorded if x["status"] == "error"]
    print(
        "| | Entries the CPU supports | Entries recorded | Cases | Pass | `inconclusive` | `cpu-inaccurate` | Other |"
    )
    print("|---|---:|---:|---:|---:|---:|---:|---:|")
    counts = {}
    for dtype in (*DTYPES, "errors"):
        supported = [x.error_inputs_func if dtype == "errors" else dtype in cpu_dtypes(x) for x in entries().values()]
        cases, tagged, other = (
            [x for x in group if parts(x)[1] == dtype] for group in (replayed, inaccurate, unexplained)
        )
        counts[dtype] = len({parts(case)[0] for case in cases})
        passing = [sum(case["status"] == status for case in cases) for status in ("passed", "inconclusive")]
        figures = (sum(map(bool, supported)), counts[dtype], len(cases), *passing, len(tagged), len(other))
        print(f"| {dtype} | {' | '.join(f'{figure:,}' for figure in figures)} |")

    findings = defaultdict(Counter)
    for name, dtype, form in map(parts, inaccurate):
        findings[name][f"{dtype}{' gradient' if form == 'grad' else ''}"] += 1
    print("\n| `cpu-inaccurate` | Cases |\n|---|---|")
    for name, kinds in findings.items():
        print(f"| {name} | {', '.join(f'{count} {kind}' for kind, count in kinds.items())} |")
    for case in unexplained:
        print(f"{case['id']}: {case['reason']}", file=sys.stderr)
    sys.exit(counts["float32"] < TARGET or bool(unexplained))


if __name__ == "__main__":
    main()

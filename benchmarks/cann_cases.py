"""Records a sample of Huawei's ATK and TTK cases, and replays it on the CPU.

python -m benchmarks.cann_cases CASES [--sample 1] [--seed 0] [--every 1] [--check] [--reasons]

CASES is a folder of the files, or an archive of them. From each file, `--sample` cases are drawn among those with at
most 16 MiB of input. Prints a Markdown table, and exits with 1 when a target is missed.
"""

import argparse
import re
import resource
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.commands import golden
from tests.recorders.sources.cann.sampling import TARGETS, sampled_outcomes, unpacked

CHECK_SECONDS = 120


def time_check(folder, scratch):
    """Runs `golden check` on every file, and says whether it kept to the target. It uses one core."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    statuses = Counter(case["status"] for case in golden(scratch / "check.json", "check", folder))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"check: {statuses.total():,} cases in {seconds:.0f} s of CPU: {dict(statuses)}\n", flush=True)
    return seconds < CHECK_SECONDS


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--sample", type=int, default=1, help="cases to take from each file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth file")
    parser.add_argument("--check", action="store_true", help="also time `golden check` on all the cases")
    parser.add_argument("--reasons", action="store_true", help="also list why cases were skipped")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folder = arguments.cases if arguments.cases.is_dir() else unpacked(arguments.cases, scratch / "cases")
        met = time_check(folder, scratch) if arguments.check else True
        if not arguments.sample:
            sys.exit(not met)
        outcomes = sampled_outcomes(folder, scratch, arguments.sample, arguments.seed, arguments.every)

    print(
        "| | Sampled | Record and pass | of which equivalent calls | of which inconclusive | Skipped | Fail | Target |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for tool, target in TARGETS.items():
        own = [one for one in outcomes if one.tool == tool]
        passing = [one for one in own if one.passes]
        equivalent, inconclusive = sum(x.is_equivalent for x in passing), sum(x.status != "passed" for x in passing)
        skipped = sum(one.status == "skipped" for one in own)
        share = len(passing) / max(len(own), 1)
        figures = (len(own), f"{len(passing)} ({share:.1%})", equivalent, inconclusive, skipped)
        print(f"| {tool} | {' | '.join(map(str, figures))} | {len(own) - len(passing) - skipped} | {target:.0%} |")
        met = met and share >= target
    for one in outcomes:
        if not one.passes and one.status != "skipped":
            print(f"{one.status} {one.id}: {one.reason}", file=sys.stderr)
    if arguments.reasons:
        skips = (one for one in outcomes if one.status == "skipped")
        for (tool, reason), count in Counter(
            (x.tool, re.sub(r"entry for .*;", "entry;", x.reason)) for x in skips
        ).most_common():
            print(count, tool, reason)
    sys.exit(not met)


if __name__ == "__main__":
    main()

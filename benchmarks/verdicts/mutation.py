"""Multiplies each floating output of the built-in cases by a small gain, and lists the cases that still pass.

Each output is judged on its own, so a sharp output cannot hide a blunt one. Exits with 1 if any output passes 1.02, if
over 1% of the cases pass with all their outputs times 1.01, or if a case is inconclusive.
"""

import argparse
import sys
import warnings

import torch

from tests.trial_kernels.mutation import ENOUGH_ELEMENTS, GAINS, sweep


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", default=["builtin:*"])
    parser.add_argument("--max-case-bytes", type=int, default=1_000_000, help="of inputs and outputs together")
    parser.add_argument("--all-sizes", action="store_const", const=sys.maxsize, dest="max_case_bytes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-k", default="", help="only the cases whose id contains this")
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "An output with one or more elements was resized")  # Some cases ask for that.
    outcomes = []
    for outcome in sweep(options.sources, options.max_case_bytes, options.seed, options.k):
        outcomes.append(outcome)
        if outcome.status != "passed":
            print(f"{outcome.status}: {outcome.id}", flush=True)
        if gain := max((gain for gain in GAINS if outcome.missed[gain]), default=None):
            print(f"passes a gain of {gain}: {outcome.id}: {', '.join(outcome.missed[gain])}", flush=True)

    counted = sum(outcome.large_outputs > 0 for outcome in outcomes)
    misses = {gain: sum(bool(outcome.missed[gain]) for outcome in outcomes) for gain in GAINS}
    unsound = sum(outcome.status != "passed" for outcome in outcomes)
    print(f"\n{len(outcomes)} cases, of which {counted} have an output with {ENOUGH_ELEMENTS} or more elements.\n")
    whole = {gain: sum(0 < one.large_outputs <= len(one.missed[gain]) for one in outcomes) for gain in GAINS}
    print("| Gain | Cases that pass | Cases in which some output passes |\n|---|--:|--:|")
    print(*(f"| {gain} | {whole[gain]} | {misses[gain]} |" for gain in GAINS), sep="\n")
    print(f"\n{unsound} cases are inconclusive, or fail with their own reference.")
    return 1 if not outcomes or unsound or misses[2.0] or misses[1.02] or whole[1.01] > counted / 100 else 0


if __name__ == "__main__":
    sys.exit(main())

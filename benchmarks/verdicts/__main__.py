"""Prints each standard's false alarms and misses. Exits with 1 if `calibrated` has any."""

import argparse
import sys

from goldenstore.verdict import STANDARDS
from goldenstore.verdict.wording import describe
from tests.trial_kernels.catalogue import entries
from tests.trial_kernels.scoring import outcomes, wrongly_judged


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--standard", action="append", help="beside calibrated (default: all)")
    parser.add_argument("-k", default="", help="only the kernels whose name contains this")
    options = parser.parse_args()
    kernels = [x for x in entries() if options.k in x.name]
    standards = list(dict.fromkeys(["calibrated", *(options.standard or STANDARDS.names())]))
    results = list(outcomes(kernels, range(options.seeds), standards))

    honest = {entry for entry in kernels if entry.kind is None}
    faults = len(kernels) - len(honest)
    print(f"{len({x.subject for x in kernels})} operators, {options.seeds} seeds, {len(results):,} runs\n")
    print(f"| Standard | False alarms, of {len(honest)} | Misses, of {faults} | Misses with one dtype alone |")
    print("|---|--:|--:|--:|")
    for standard in standards:
        wrong, alone = wrongly_judged(results, standard), wrongly_judged(results, standard, each_dtype=True)
        print(f"| `{standard}` | {len(wrong & honest)} | {len(wrong - honest)} | {len(alone - honest)} |")

    print()
    for entry in sorted(wrongly_judged(results, "calibrated", each_dtype=True), key=lambda x: x.name):
        own = [result for result in results if result.entry == entry]
        if entry in honest:
            first = next(result for result in own if result.fails("calibrated"))
            complaint = next(describe(x) for x in first.findings["calibrated"] if x.problem)
            print(f"false alarm: {entry.name}, {first.dtype}, {first.case}, seed {first.seed}: {complaint}")
        else:
            unseen = [x for x in entry.dtypes if wrongly_judged([r for r in own if r.dtype == x], "calibrated")]
            print(f"not seen in {' or '.join(map(str, unseen))} alone: {entry.name}")
    return 1 if wrongly_judged(results, "calibrated") else 0


if __name__ == "__main__":
    sys.exit(main())

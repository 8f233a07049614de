"""Records real models, plants one fault at a time in each, and also replays honest variants of them.

python -m benchmarks.model_faults [MODEL ...] [--tokens N] [--sample N] [--honest NAME,...] [--keep DIR]

Needs transformers 5.27 or later, and downloads the models. Prints Markdown tables, and exits with 1 on a missed target.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.model_faults.dumps import dump, first_flagged
from benchmarks.model_faults.subjects import HONEST, SUBJECTS
from goldenstore.modules.blocks import capture_modules, replay_modules
from goldenstore.modules.programs import add_free_pass

COLUMNS = (
    *("Faults", "Blamed alone", "Named first", "By msprobe", "By its cosine rule"),
    *("Honest variants", "False alarms", "msprobe's", "Its cosine rule's"),
)


def replayed(bundle, program):
    """The report that `golden replay` would give. Its second pass cannot change `first_bad` once there is one."""
    with replay_modules(bundle, device="cpu") as report:
        program()
    if report.first_bad is None:
        with replay_modules(bundle, device="cpu", substitute=False) as free:
            program()
        add_free_pass(report, free)
    assert report.complete, report.stopped_by
    return report


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def named(path, right=None):
    return "nothing" if path is None else "right" if path == right else f"`{path}`"


def measure(name, options, folder):
    """Prints a row for each fault and variant. Returns the cost of recording, and the counts of `COLUMNS`."""
    subject, bundle = SUBJECTS[name], folder / f"{name}-{options.tokens}.h5"
    model, program = subject.load(options.tokens)
    recording = "kept"
    if not bundle.exists():
        started = time.process_time()
        with capture_modules(bundle):
            program()
        recording = f"{time.process_time() - started:.0f} s"
    right_dump, counts = dump(model, program), Counter()
    for fault in subject.faults[: options.sample]:
        with fault.plant(model.get_submodule(fault.module)):
            report, flagged = replayed(bundle, program), first_flagged(dump(model, program), right_dump)
        found = (report.first_bad and report.first_bad.module, *flagged)
        is_alone = {result.module for result in report.bad()} == {fault.module}
        hits = (True, is_alone, *(path == fault.module for path in found))
        counts.update(column for column, hit in zip(COLUMNS[:5], hits, strict=True) if hit)
        print_row(name, f"`{fault.module}`", f"{fault.kind}: {fault.what}", *(named(x, fault.module) for x in found))
    for variant in options.honest:
        with HONEST[variant](model, subject):
            report = replayed(bundle, program)
            # A compiled module's hooks would be traced, so there is no dump of that variant.
            flagged = (None, None) if variant == "inductor" else first_flagged(dump(model, program), right_dump)
        alarms = (True, *(found is not None for found in (report.first_bad, *flagged)))
        counts.update(column for column, alarm in zip(COLUMNS[5:], alarms, strict=True) if alarm)
        used, bad = max(x.used or 0 for result in report.cases for x in result.outputs), report.first_bad
        ours = f"{bad.id}: {bad.reason}" if bad else f"nothing ({report.summary}, at most {used:.0%} of a budget)"
        print_row(name, "", f"honest: {variant}", ours, *map(named, flagged))
    return f"{recording}, {bundle.stat().st_size / 2**20:.0f} MiB", counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(SUBJECTS), help=f"of {', '.join(SUBJECTS)}")
    parser.add_argument("--tokens", type=int, default=8, help="how many to generate")
    parser.add_argument("--sample", type=int, help="plant only this many faults in each model")
    parser.add_argument("--honest", type=lambda text: list(filter(None, text.split(","))), default=list(HONEST))
    parser.add_argument("--keep", type=Path, help="keep the bundles here, and reuse those that are there")
    options = parser.parse_args()
    print_row("Model", "Module", "Change", "golden names", "msprobe names", "Its cosine rule names")
    print_row(*["---"] * 6)
    with tempfile.TemporaryDirectory() as folder:
        measured = {name: measure(name, options, options.keep or Path(folder)) for name in options.models}
    print()
    print_row("Model", "Recording (CPU time, size)", *COLUMNS)
    print_row("---", *["--:"] * (1 + len(COLUMNS)))
    for name, (cost, counts) in measured.items():
        print_row(name, cost, *(counts[column] for column in COLUMNS))
    total = sum((counts for _, counts in measured.values()), Counter())
    return int(total["Named first"] < 0.9 * total["Faults"] or total["False alarms"] > 0)


if __name__ == "__main__":
    sys.exit(main())

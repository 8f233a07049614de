"""Plants one fault at a time in real models, runs honest variants of them, and counts what golden or msprobe says.

python -m benchmarks.model_faults [MODEL ...] [--judge NAME] [--tokens N] [--sample N] [--honest A,B] [--keep DIR]

Needs transformers 5.27 or later, and downloads the models. Prints Markdown tables, and exits with 1 on a missed target.
"""

import argparse
import multiprocessing
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.model_faults.faults import FAULTS
from benchmarks.model_faults.msprobe_rule import MsprobeRule
from benchmarks.model_faults.subjects import SUBJECTS
from benchmarks.model_faults.variants import HONEST
from goldenstore.modules.blocks import capture_modules, replay_modules
from goldenstore.modules.programs import add_free_pass

COLUMNS = ("Faults", "Noticed", "Named first", "Named alone", "Honest variants", "False alarms")


class Golden:
    def __init__(self, program, bundle):
        self._program, self._bundle, self.report = program, bundle, None
        if not bundle.exists():
            with capture_modules(bundle):
                program()

    def blamed(self):
        """Replays as the command does, and returns the module of each bad result, in order."""
        with replay_modules(self._bundle, device="cpu") as self.report:
            self._program()
        if self.report.first_bad is None:  # The second pass blames nothing once the first has.
            with replay_modules(self._bundle, device="cpu", substitute=False) as free:
                self._program()
            add_free_pass(self.report, free)
        assert self.report.complete, self.report.stopped_by
        return [result.module for result in self.report.bad()]

    def details(self):
        if bad := self.report.first_bad:
            return f"{bad.id}: {bad.short_reason()}"
        used = max(x.used or 0 for result in self.report.cases for x in result.outputs)
        return f"{self.report.summary}, at most {used:.0%} of a budget"


def real_msprobe(model, program, folder):
    from benchmarks.model_faults.msprobe_judge import Msprobe

    return Msprobe(model, program, Path(folder))


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def measure(name, options):
    """Prints a row for each fault and variant of one model, and returns the counts of `COLUMNS`."""
    (model, program), counts = SUBJECTS[name](options.tokens), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        if options.judge == "golden":
            judge = Golden(program, (options.keep or Path(scratch)) / f"{name}-{options.tokens}.h5")
            variants, details = options.honest, judge.details
        else:
            judge = MsprobeRule(model, program) if options.judge == "rule" else real_msprobe(model, program, scratch)
            # A compiler would trace the hooks that take the dump. The rule cannot pair the tensors of other kernels.
            dumped = ("eager", "norms", "threads") if options.judge == "msprobe" else ()
            variants, details = [x for x in options.honest if x in dumped], str
        for fault in FAULTS[name][: options.sample]:
            with fault.plant(model.get_submodule(fault.module)):
                blamed = judge.blamed()
            hits = (True, bool(blamed), blamed[:1] == [fault.module], set(blamed) == {fault.module})
            counts.update(column for column, hit in zip(COLUMNS[:4], hits, strict=True) if hit)
            change = f"{fault.kind}: {fault.what} ({fault.commit})"
            print_row(name, f"`{fault.module}`", change, first_named(blamed, fault.module), details())
        for variant in variants:
            with HONEST[variant](model, name):
                blamed = judge.blamed()
            counts.update({"Honest variants": 1, "False alarms": int(bool(blamed))})
            print_row(name, "", f"honest: {variant}", first_named(blamed), details())
    return counts


def first_named(blamed, right=None):
    return "nothing" if not blamed else "right" if blamed[0] == right else f"`{blamed[0]}`"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(SUBJECTS), help=f"of {', '.join(SUBJECTS)}")
    parser.add_argument("--judge", choices=["golden", "msprobe", "rule"], default="golden", help="rule is msprobe's")
    parser.add_argument("--tokens", type=int, default=2, help="how many to generate")
    parser.add_argument("--sample", type=int, help="plant only this many faults in each model")
    parser.add_argument("--honest", type=lambda text: list(filter(None, text.split(","))), default=list(HONEST))
    parser.add_argument("--keep", type=Path, help="keep the bundles here, and reuse those that are there")
    options = parser.parse_args()
    print_row("Model", "Module", "Change", "Named first", "Details")
    print_row(*["---"] * 5)
    measured = {}
    for name in options.models:
        # msprobe serves one model in a process.
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as fresh:
            measured[name] = fresh.submit(measure, name, options).result()
    total = measured["All"] = sum(measured.values(), Counter())
    print()
    print_row("Model", *COLUMNS)
    print_row("---", *["--:"] * len(COLUMNS))
    for name, counts in measured.items():
        print_row(name, *(counts[column] for column in COLUMNS))
    return int(total["Named first"] < 0.9 * total["Faults"] or total["False alarms"] > 0)


if __name__ == "__main__":
    sys.exit(main())

"""Measures golden on ATB's own case files, through its command line.

python -m benchmarks.atb_rows check CSV_FOLDER
python -m benchmarks.atb_rows record CSV_FOLDER [--sample 20] [--above 1MiB] [--up-to 8MiB] [--errors] [--keep DIR]
python -m benchmarks.atb_rows generated [-n 200] [--keep DIR]

Each prints a Markdown table, and exits with 1 when a target is missed.
"""

import argparse
import json
import os
import random
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from benchmarks.commands import golden
from goldenstore.files.sizes import parse_size
from goldenstore.model.soc import FAMILIES
from goldenstore.recorders.references.atb.checking import check_row
from goldenstore.recorders.references.atb.operations import all_operations
from goldenstore.recorders.references.atb.rules.row import NO_ERROR
from goldenstore.recorders.sources.atb.casefile import case_id, read_case_file, read_rows, write_rows
from goldenstore.recorders.sources.atb.generating import generate
from goldenstore.recorders.sources.atb.source import case_bytes

SMALL_INPUT_BYTES = 16 * 2**20
BATCH_BYTES = 512 * 2**20
# The targets speak of the operations that ATB's case generator has.
OPERATIONS = sorted(set(all_operations()) - {"SoftmaxOperation"})


def real_rows(folder):
    return [row for path in sorted(folder.rglob("*.csv")) for row in read_case_file(path, folder)]


def print_table(counts, columns):
    total = sum(counts.values(), Counter())
    print("| Operation | " + " | ".join(columns) + " |\n|---|" + "---:|" * len(columns))
    for op, row in [*sorted(counts.items()), ("All", total)]:
        print(f"| {op.removesuffix('Operation')} | " + " | ".join(f"{row[column]:,}" for column in columns) + " |")
    print()
    return total


def meets(what, part, whole, target):
    print(f"{what}: {part:,} of {whole:,}, {part / whole:.1%} (target {target:.0%})")
    return part >= target * whole


def measure_check(arguments, scratch):
    statuses = {case["id"]: case["status"] for case in golden(scratch / "check.json", "check", arguments.folder)}
    seconds = os.times().children_user + os.times().children_system
    counts = defaultdict(Counter)
    for row in real_rows(arguments.folder):
        status = statuses[case_id(row, arguments.folder)]
        if row.op in OPERATIONS and row.expected == NO_ERROR:
            counts[row.op].update(["NO_ERROR rows", status])
        elif row.op in OPERATIONS and ":ERROR" in row.expected:
            counts[row.op].update({"error rows": 1, "not ok": int(status != "ok")})
            counts[row.op]["status foreseen"] += check_row(row).error == row.expected
    columns = ["NO_ERROR rows", "ok", "repaired", "invalid", "error rows", "not ok", "status foreseen"]
    total = print_table(counts, columns)
    print(f"{len(statuses):,} rows checked in {seconds:.1f} s of processor time (target 60 s)")
    return all(
        [
            seconds < 60,
            meets("ok", total["ok"], total["NO_ERROR rows"], 0.88),
            meets("ok or repaired", total["ok"] + total["repaired"], total["NO_ERROR rows"], 0.99),
            meets("error rows not ok", total["not ok"], total["error rows"], 0.90),
        ]
    )


def batches(rows):
    """Runs of rows whose bundle stays small."""
    batch, size = [], 0
    for row in rows:
        size += max(case_bytes(row), BATCH_BYTES // 2000)
        batch.append(row)
        if size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def outcomes(rows, scratch, name, self_check, *record_options):
    """Each row with its last report. A batch whose reports are in `scratch` is not run again."""
    for number, batch in enumerate(batches(rows)):
        stem = scratch / f"{name}-{number}"
        done, cases, bundle = (stem.with_suffix(suffix) for suffix in (".done", ".csv", ".h5"))
        if not done.exists():
            write_rows(cases, batch)
            results = golden(stem.with_suffix(".record"), "record", cases, "-o", bundle, *record_options)
            if self_check and bundle.exists():
                replayed = golden(stem.with_suffix(".replay"), "replay", bundle, "--device", "cpu")
                by_id = {case["id"]: case for case in replayed}
                results = [by_id.get(case["id"], case) for case in results]
            bundle.unlink(missing_ok=True)
            done.write_text(json.dumps(results), encoding="utf-8")
        yield from zip(batch, json.loads(done.read_text(encoding="utf-8")), strict=True)


def tally(pairs, good):
    counts, reasons = defaultdict(Counter), Counter()
    for row, case in pairs:
        status = case["status"] if case["status"] in (good, "skipped") else "bad"
        counts[row.op].update(["rows", status])
        if status != good:
            reasons[f"{row.op} {case['status']}: {case['reason'][:160]}"] += 1
    total = print_table(counts, ["rows", good, "skipped", "bad"])
    for reason, count in reasons.most_common(60):
        print(f"{count:>6}  {reason}")
    return total


def measure_record(arguments, scratch):
    by_operation = defaultdict(list)
    for row in real_rows(arguments.folder):
        wanted = ":" in row.expected if arguments.errors else row.expected == NO_ERROR
        wanted = wanted and row.op in OPERATIONS and row.input_bytes <= SMALL_INPUT_BYTES
        if wanted and arguments.above < case_bytes(row) <= arguments.up_to:
            by_operation[row.op].append(row)
    rows = []
    for op, own in sorted(by_operation.items()):
        rows += random.Random(op).sample(own, min(arguments.sample, len(own))) if arguments.sample else own
    # Collectives go apart, and by their number of ranks, since each change of that number starts new processes.
    together = sorted((row for row in rows if "rankSize" in row.params), key=lambda row: str(row.params["rankSize"]))
    groups = {"alone": [row for row in rows if "rankSize" not in row.params], "together": together}
    total = tally((pair for name, own in groups.items() for pair in outcomes(own, scratch, name, True)), "passed")
    enough = arguments.errors or meets("recorded and passed the self-check", total["passed"], total["rows"], 0.98)
    return enough and not total["bad"]


def measure_generated(arguments, scratch):
    pairs, recorded = [], {}
    for soc in FAMILIES:
        write_rows(scratch / f"{soc}.csv", generate(["all"], soc, arguments.n, seed=0))
        rows = read_rows(scratch / f"{soc}.csv")
        verdicts = [check_row(row, soc) for row in rows]
        # A call that an earlier SoC gave too would be the same work again.
        calls = [repr(replace(verdict.call, soc="")) if verdict.status == "ok" else None for verdict in verdicts]
        new = {call: row for call, row in zip(calls, rows, strict=True) if call and call not in recorded}
        cases = [case for _, case in outcomes(new.values(), scratch, soc, False, "--soc", soc)]
        recorded.update(zip(new, cases, strict=True))
        for row, verdict, call in zip(rows, verdicts, calls, strict=True):
            pairs.append((row, recorded[call] if call else {"status": verdict.status, "reason": verdict.reason}))
    total = tally(pairs, "recorded")
    print(f"{len(recorded):,} distinct calls")
    return meets("checked ok and recorded", total["recorded"], total["rows"], 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["check", "record", "generated"])
    parser.add_argument("folder", type=Path, nargs="?", help="ATB's case files")
    parser.add_argument("--sample", type=int, default=0, help="seeded rows for each operation; 0 takes all")
    parser.add_argument("--errors", action="store_true", help="take the rows that expect a status")
    parser.add_argument("--above", type=parse_size, default=-1, help="take only cases with more input and output")
    parser.add_argument("--up-to", type=parse_size, default=2**63, help="take only cases with at most this much")
    parser.add_argument("-n", type=int, default=200, help="generated cases for each operation and SoC")
    parser.add_argument("--keep", type=Path, help="keep the reports here, and go on from those already there")
    arguments = parser.parse_args()
    if arguments.what != "generated" and not (arguments.folder and arguments.folder.is_dir()):
        parser.error("give the folder of ATB's case files")
    measure = {"check": measure_check, "record": measure_record, "generated": measure_generated}[arguments.what]
    with tempfile.TemporaryDirectory() as temporary:
        scratch = arguments.keep or Path(temporary)
        scratch.mkdir(parents=True, exist_ok=True)
        return 0 if measure(arguments, scratch) else 1


if __name__ == "__main__":
    sys.exit(main())

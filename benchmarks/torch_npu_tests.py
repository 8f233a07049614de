"""How many of op-plugin's test methods give a case, and whether those cases pass the CPU self-check.

    python benchmarks/torch_npu_tests.py CHECKOUT [--files N] [--log FILE]

This runs the checkout's code. Files that start processes or remove files are read and counted, but not run.
Files are taken in a fixed random order, so any `--files` is a fair sample, and `--log` lets a later run go on.
"""

import argparse
import ast
import gc
import json
import os
import random
import re
import resource
import warnings
from collections import Counter
from pathlib import Path

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

import torch

from goldenstore.execution.executor import describe_error
from goldenstore.execution.operators import Operators
from goldenstore.files.sizes import parse_size
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.recorders.references import all_references
from goldenstore.recorders.sources.torch_npu_tests.isolation import drafts_of
from goldenstore.recorders.sources.torch_npu_tests.running import SEVERAL_DEVICES, SKIPPED_UPSTREAM
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.devices.cpu import CpuDevice
from goldenstore.replay.runner import CaseRunner
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging

FOLDERS = ("test_base_ops", "test_custom_ops")
UNSAFE = re.compile(
    r"init_process_group|multiprocessing|subprocess|os\.(system|popen|remove|unlink|rmdir)|rmtree|socket"
)
NOT_RUN = "the file starts processes or removes files, and was not run"
LEFT_OUT = (SKIPPED_UPSTREAM, SEVERAL_DEVICES, "the test skipped itself")
KINDS = {
    "compared": "calibrated, with the test's expectation",
    "weak-shape-only": "the shape and dtype that the test asserts",
    "no-reference": "the test's expectation alone",
    "raises": "an expected error",
    "no-test-expectation": "calibrated, without the test's expectation",
}


def read_only(path, reason):
    """A row for each method that the source shows, for a file that is not run or cannot be imported."""
    for owner in ast.walk(ast.parse(path.read_bytes())):
        for method in owner.body if isinstance(owner, ast.ClassDef) else []:
            if isinstance(method, ast.FunctionDef) and method.name.startswith("test"):
                marks = " ".join(map(ast.unparse, method.decorator_list + owner.decorator_list))
                why = SEVERAL_DEVICES if "MultiNPU" in marks else SKIPPED_UPSTREAM if ".skip(" in marks else reason
                yield {"id": f"{path.stem}/{owner.name}.{method.name}", "reason": why}


def measure(path, arguments, runner):
    if UNSAFE.search(path.read_text(encoding="utf-8")):
        yield from read_only(path, NOT_RUN)
        return
    options = SourceOptions(file_timeout=arguments.file_timeout, max_comparisons=arguments.max_comparisons)
    for outcome in drafts_of(path, path.stem, options):
        if not isinstance(outcome, Result):
            yield judged(outcome, arguments.calibrate_up_to, runner)
        elif outcome.id == path.stem:
            yield from read_only(path, outcome.reason)
        else:
            yield {"id": outcome.id, "reason": outcome.reason, "at": outcome.notes.get("test", "")}


def judged(draft, most_bytes, runner):
    case, row = draft.case, {}
    (program,) = case.programs
    if sum(blob.nbytes for blob in draft.blobs) <= most_bytes or program.values():
        try:
            recording = record_draft(draft)
        except Exception as error:  # As `golden record` does, report it and go on.
            return {"id": case.id, "op": case.op, "reason": f"the reference raised {describe_error(error)}"}
        case, result = recording.case, runner.run(recording)
        row = {"self_check": result.status, "why": result.reason}
    kind = "raises" if program.raises else next((tag for tag in KINDS if tag in case.tags), "compared")
    return {"id": case.id, "op": case.op, "kind": kind, "tags": case.tags, "notes": case.notes, **row}


def report(folder, files, total):
    methods = {}
    rows = [row for file in files for row in file["rows"]]
    for row in rows:
        methods.setdefault(row["id"].partition("[")[0], []).append(row)
    eligible = [
        found for found in methods.values() if "kind" in found[0] or not found[0]["reason"].startswith(LEFT_OUT)
    ]
    kinds = Counter(next((row["kind"] for row in found if "kind" in row), None) for found in eligible)
    giving = len(eligible) - kinds[None]
    print(f"\n{folder}: {len(files)} of {total} files, {len(methods)} methods, {len(eligible)} to be run on one device")
    print(f"  give a case: {giving} ({giving / max(len(eligible), 1):.1%})")
    for kind, meaning in KINDS.items():
        print(f"    {kinds[kind]:5}  {meaning}")
    print("  give none:")
    reasons = Counter(_general(found[0]["reason"]) for found in eligible if not any("kind" in row for row in found))
    for reason, count in reasons.most_common():
        print(f"    {count:5}  {reason}")
    checks = Counter(row.get("self_check", "too large to calibrate here") for row in rows if "kind" in row)
    print(f"  self-check: {dict(checks)}")
    for row in rows:
        if row.get("self_check") not in (None, "passed", "inconclusive", "skipped"):
            print(f"    {row['self_check']} {row['id']} {list(row['tags'])}: {row['why'][:160]}")
        if "disagreement" in row.get("notes", {}):
            print(f"    disagrees {row['id']}: {row['notes']['disagreement'][:200]}")


def _general(reason):
    return re.split(r", and |: |; ", reason)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--files", type=int, help="how many to take, of both folders together")
    parser.add_argument("--log", type=Path, help="a JSON line for each file; files already in it are not run again")
    parser.add_argument("--again", metavar="PATTERN", help="but do run again those with a reason that matches this")
    parser.add_argument("--max-comparisons", type=int, default=1)
    parser.add_argument("--calibrate-up-to", type=parse_size, default="1MiB", help="larger cases are only counted")
    parser.add_argument("--file-timeout", type=float, default=SourceOptions.file_timeout)
    parser.add_argument("--cpu-seconds", type=int, default=60, help="for each process that runs tests")
    parser.add_argument("--memory", type=parse_size, default="8GiB", help="address space, for each such process")
    arguments = parser.parse_args()
    paths = [path for folder in FOLDERS for path in sorted((arguments.checkout / "test" / folder).glob("test_*.py"))]
    if not paths:
        parser.error(f"{arguments.checkout} is not a checkout of Ascend/op-plugin")
    random.Random(0).shuffle(paths)

    def limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (arguments.cpu_seconds, arguments.cpu_seconds + 1))
        resource.setrlimit(resource.RLIMIT_AS, (arguments.memory, arguments.memory))

    os.register_at_fork(after_in_child=limit)
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", UserWarning)
    log = arguments.log or Path(os.devnull)
    files = {one["file"]: one for one in map(json.loads, log.read_text().splitlines() if log.exists() else [])}
    with CpuDevice(DeviceSpec("cpu")) as device, log.open("a", buffering=1) as lines:
        runner = CaseRunner(device, Operators({}, all_references(), device.operator), Judge(Judging()))
        gc.freeze()
        for path in paths[: arguments.files]:
            name = f"{path.parent.name}/{path.name}"
            reasons = [row.get("reason", "") for row in files.get(name, {}).get("rows", [])]
            if name not in files or (arguments.again and any(re.search(arguments.again, one) for one in reasons)):
                files[name] = {"file": name, "rows": list(measure(path.resolve(), arguments, runner))}
                lines.write(json.dumps(files[name]) + "\n")
    for folder in FOLDERS:
        total = sum(path.parent.name == folder for path in paths)
        report(folder, [one for name, one in files.items() if name.startswith(folder)], total)


if __name__ == "__main__":
    main()

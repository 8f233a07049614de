"""How many of vllm-ascend's single-card operator tests give a case, and whether those cases pass the CPU self-check.

    python -m benchmarks.vllm_ascend_tests CHECKOUT [--sample N] [-k PATTERN]

This runs the checkout's code, and expects that vllm is not installed. A test is a function or method, and it is run
with a seeded sample of its parameters. Files that use vllm, Triton or a library of CANN's are counted but not run.
"""

import argparse
import gc
import os
import random
import re
import resource
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import torch

from benchmarks.torch_npu_tests import LEFT_OUT, judged
from goldenstore.execution.operators import Operators
from goldenstore.files.sizes import parse_size
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.references import all_references
from goldenstore.recorders.sources.torch_npu_tests.isolation import drafts_of
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.devices.cpu import CpuDevice
from goldenstore.replay.runner import CaseRunner
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging

NEEDS_MORE = re.compile(
    r"^\s*(from|import) (vllm\b|vllm_ascend\.(?!utils\b|vllm_ascend_C\b))|torch\.ops\.vllm\.|ctypes\.CDLL", re.M
)
LOADS_OPERATORS = re.compile(r"^\s*(from|import) vllm_ascend", re.M)
GROUPS = ("import only torch and torch_npu", "also import vllm-ascend's call that loads its operators")


def pytest_collection_modifyitems(items):
    """Keeps a sample of each test's parameters. This module is a plugin of the pytest that records."""
    tests = defaultdict(list)
    for item in items:
        tests[item.nodeid.partition("[")[0]].append(item)
    size = int(os.environ["GOLDEN_SAMPLE"])
    items[:] = [item for found in tests.values() for item in random.Random(0).sample(found, min(size, len(found)))]


def measure(path, arguments, runner):
    """The rows of each test in a file, by the test's name."""
    tests = defaultdict(list)
    options = SourceOptions(file_timeout=arguments.file_timeout, max_comparisons=arguments.max_comparisons)
    for outcome in drafts_of(path, path.stem, options):
        if isinstance(outcome, Result):
            row = {"id": outcome.id, "reason": outcome.reason}
        else:
            row = judged(outcome, arguments.calibrate_up_to, runner)
        tests[row["id"].partition("[")[0]].append(row)
    if path.stem in tests:  # It could not be imported, so its tests are counted from its text.
        names = re.findall(r"def (test\w*)", path.read_text(encoding="utf-8"))
        return {f"{path.stem}/{name}": tests[path.stem] for name in names}
    return tests


def report(title, tests):
    tests = {name: rows for name, rows in tests.items() if not rows[0].get("reason", "").startswith(LEFT_OUT)}
    failing = {name: rows[0]["reason"] for name, rows in tests.items() if not any("kind" in row for row in rows)}
    cases = [row for rows in tests.values() for row in rows if "kind" in row]
    giving = len(tests) - len(failing)
    print(f"\nTests that {title}: {giving} of {len(tests)} give a case ({giving / max(len(tests), 1):.1%})")
    print(f"  cases: {dict(Counter(row['kind'] for row in cases))}")
    print(f"  self-check: {dict(Counter(row.get('self_check', 'too large to calibrate here') for row in cases))}")
    for name, reason in failing.items():
        print(f"  no case from {name}: {reason[:160]}")
    for row in cases:
        for note in row["notes"].keys() & {"discarded", "disagreement"}:
            print(f"  {note} in {row['id']}: {row['notes'][note][:200]}")
        if row.get("self_check") in ("failed", "error"):
            print(f"  {row['self_check']} {row['id']}: {row['why'][:160]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--sample", type=int, default=1, help="how many sets of parameters to take of each test")
    parser.add_argument("-k", default="", metavar="PATTERN", help="take only the files whose name matches")
    parser.add_argument("--max-comparisons", type=int, default=2)
    parser.add_argument("--calibrate-up-to", type=parse_size, default="1MiB", help="larger cases are only counted")
    parser.add_argument("--file-timeout", type=float, default=SourceOptions.file_timeout)
    parser.add_argument("--cpu-seconds", type=int, default=60, help="for each process that runs tests")
    parser.add_argument("--memory", type=parse_size, default="8GiB", help="address space, for each such process")
    arguments = parser.parse_args()
    paths = sorted(arguments.checkout.resolve().glob("tests/e2e/nightly/**/singlecard_ops/**/test_*.py"))
    if not paths:
        parser.error(f"{arguments.checkout} is not a checkout of vllm-project/vllm-ascend")

    def limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (arguments.cpu_seconds, arguments.cpu_seconds + 1))
        resource.setrlimit(resource.RLIMIT_AS, (arguments.memory, arguments.memory))

    os.register_at_fork(after_in_child=limit)
    os.environ.update(PYTEST_PLUGINS=__name__, GOLDEN_SAMPLE=str(arguments.sample))
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", UserWarning)
    texts = {path: path.read_text(encoding="utf-8") for path in paths if re.search(arguments.k, path.name)}
    runnable = [path for path, text in texts.items() if not NEEDS_MORE.search(text)]
    print(f"{len(runnable)} of {len(texts)} files need no vllm, Triton or CANN library")
    groups = {title: {} for title in GROUPS}
    with CpuDevice(DeviceSpec("cpu")) as device:
        runner = CaseRunner(device, Operators({}, all_references(), device.operator), Judge(Judging()))
        gc.freeze()
        for path in runnable:
            groups[GROUPS[bool(LOADS_OPERATORS.search(texts[path]))]].update(measure(path, arguments, runner))
    for title, tests in groups.items():
        report(title, tests)


if __name__ == "__main__":
    main()

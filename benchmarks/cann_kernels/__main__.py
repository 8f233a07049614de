"""Judges CANN's restated kernels on ordinary data. Exits with 1 if one that is not known to be inaccurate fails."""

import argparse
import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch

from benchmarks.cann_kernels.catalogue import ENTRIES
from benchmarks.cann_kernels.entry import Data, Entry
from benchmarks.cann_kernels.faults import FAULTS
from goldenstore.model.arguments import Output
from goldenstore.model.case import Case, Recording
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.program_builder import ProgramBuilder
from goldenstore.recorders.drafting.record_case import record_draft
from tests.support import record_call, replay_case

STANDARDS = ("calibrated", "assert-close", "torch-npu")


def record(entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any], seed: int) -> Recording:
    """Records a call and, if the entry has a backward kernel, the gradients of its first output."""
    if entry.backward is None:
        return record_call(entry.op, *args, **kwargs)
    with torch.no_grad():
        outputs = entry.kernel(*args, **kwargs)
    first = outputs[0] if isinstance(outputs, tuple) else outputs
    # The arguments were drawn with `seed`, so using it again would make the upstream gradient a copy of the first.
    upstream = Data(first.dtype, seed + 1_000_000).normal(*first.shape)
    builder, blobs = ProgramBuilder(), []
    builder.step(entry.op, args, kwargs)
    builder.gradients([Output(0, 0)], [upstream])
    return record_draft(Draft(Case("call", entry.op, (builder.finish(blobs),)), blobs, {}))


def results(entry: Entry, seeds: int) -> Iterator[tuple[torch.dtype, str, Result]]:
    """Each call's dtype, a label for it, and its verdict."""
    for dtype in entry.dtypes:
        for seed in range(seeds):
            for number, (args, kwargs) in enumerate(entry.calls(dtype, seed)):
                label = f"{entry.name}, {str(dtype).removeprefix('torch.')}, seed {seed}, call {number}"
                yield dtype, label, replay_case(record(entry, args, kwargs, seed), entry.run)


def score(entries: list[Entry], seeds: int) -> int:
    """Prints each failure and then the table. Returns how many kernels raised a false alarm."""
    rows, findings, alarmed, calls = [], [], 0, 0
    for entry in entries:
        own = list(results(entry, seeds))
        false_alarms = deserved = 0
        for dtype, label, result in own:
            if result.status == "passed":
                continue
            is_finding = result.status == "failed" and entry.inaccurate and dtype in entry.inaccurate.dtypes
            deserved += bool(is_finding)
            false_alarms += not is_finding
            print(
                f"{'finding' if is_finding else 'false alarm'}: {label}: {result.status}: {result.reason}", flush=True
            )
        shares = [output.used for _, _, result in own for output in result.outputs if output.used is not None]
        most_used = f"{max(shares):.2f}" if shares else "-"
        rows.append(f"| `{entry.name}` | `{entry.op}` | {len(own)} | {false_alarms} | {deserved} | {most_used} |")
        if entry.inaccurate:
            findings.append(f"- `{entry.name}` ({entry.source}): {entry.inaccurate.reason}. {deserved} calls failed.")
        alarmed += bool(false_alarms)
        calls += len(own)

    print("\n| Kernel | Operator | Calls | False alarms | Findings | Most budget used |\n|---|---|--:|--:|--:|--:|")
    print(*rows, sep="\n")
    if findings:
        print("\nFindings, where CANN's kernel is truly inaccurate:\n", *findings, sep="\n")
    print(f"\n{alarmed} of {len(entries)} kernels raised a false alarm, in {calls} calls.")
    return alarmed


def score_with_faults(entries: list[Entry], seeds: int) -> None:
    """Prints each standard's false alarms, and the planted faults that pass all of a kernel's calls on some seed."""
    alarms, misses = defaultdict(set), defaultdict(set)
    for entry, seed in itertools.product(entries, range(seeds)):
        caught = set()
        for dtype in entry.dtypes:
            for args, kwargs in entry.calls(dtype, seed):
                recording = record(entry, args, kwargs, seed)
                for fault in (None, *FAULTS):
                    result = replay_case(recording, fault(entry.run) if fault else entry.run, standards=STANDARDS)
                    assert result.status in ("passed", "failed"), f"{entry.name}: {result.reason}"
                    caught |= {(name, fault) for name, passed in result.standards.items() if not passed}
        for name in STANDARDS:
            alarms[name] |= {entry.name} if (name, None) in caught else set()
            misses[name] |= {f"{entry.name}, {fault.__name__}" for fault in FAULTS if (name, fault) not in caught}
    print(f"| Standard | Kernels failed, of {len(entries)} | Faults missed, of {len(entries) * len(FAULTS)} |")
    print("|---|--:|--:|", *(f"| `{x}` | {len(alarms[x])} | {len(misses[x])} |" for x in STANDARDS), sep="\n")
    print(*(f"missed by calibrated: {miss}" for miss in sorted(misses["calibrated"])), sep="\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held-out", action="store_true", help="run the held-out kernels in place of the others")
    parser.add_argument("--faults", action="store_true", help="also plant faults, and compare with other standards")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("-k", default="", help="only the kernels whose name contains this")
    options = parser.parse_args()
    entries = [entry for entry in ENTRIES if entry.held_out == options.held_out and options.k in entry.name]
    if not entries or options.seeds < 1:
        parser.error("nothing to run: -k must match a kernel, and --seeds must be at least 1")
    if options.faults:
        score_with_faults(entries, options.seeds)
        return 0
    return 1 if score(entries, options.seeds) else 0


if __name__ == "__main__":
    sys.exit(main())

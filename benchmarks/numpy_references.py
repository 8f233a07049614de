"""Compares the verdicts that references in NumPy give with those of their twins in torch.

python -m benchmarks.numpy_references [SUBJECT ...]
"""

import sys
from collections import defaultdict

import torch

from tests.trial_kernels.catalogue import Entry, entries
from tests.trial_kernels.numpy_twins import TWINS
from tests.trial_kernels.subjects import FLOATS, SUBJECTS, Data
from tests.trial_kernels.trial import Trial


def main(subjects: list[str]) -> None:
    failed: dict[str, dict[tuple[Entry, torch.dtype], bool]] = {"torch": defaultdict(bool), "NumPy": defaultdict(bool)}
    for name in subjects:
        for dtype in FLOATS:
            kernels = [entry for entry in entries() if entry.subject == name and dtype in entry.dtypes]
            for inputs in SUBJECTS[name].cases(Data(dtype, 0)).values():
                trials = {"torch": Trial(SUBJECTS[name].reference, *inputs), "NumPy": Trial(TWINS[name], *inputs)}
                for entry in kernels:
                    outputs = trials["torch"].run(entry.kernel)
                    for library, trial in trials.items():
                        failed[library][entry, dtype] |= any(x.problem for x in trial.findings(outputs))
    for library, verdicts in failed.items():
        honest = {entry for entry, _ in verdicts if entry.kind is None}
        faulty = {entry for entry, _ in verdicts} - honest
        failing = {entry for (entry, _), fails in verdicts.items() if fails}
        passing_once = {entry for (entry, _), fails in verdicts.items() if not fails}
        print(
            f"{library}: {len(honest & failing)} false alarms of {len(honest)}, {len(faulty - failing)} misses of "
            f"{len(faulty)}, {len(faulty & passing_once)} misses with one dtype alone"
        )
    for (entry, dtype), fails in failed["NumPy"].items():
        if fails != failed["torch"][entry, dtype]:
            print(f"{entry.name} ({entry.kind or 'honest'}, {dtype}) fails only with {'NumPy' if fails else 'torch'}")


if __name__ == "__main__":
    main(sys.argv[1:] or list(TWINS))

"""How often the diagnosis names the fault planted in each faulty kernel of the verdict benchmark.

python -m benchmarks.diagnosis [--seed N] [--verbose]
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator

import torch

from goldenstore.verdict import Context
from goldenstore.verdict.diagnosis import examine
from tests.trial_kernels.catalogue import Entry, entries
from tests.trial_kernels.scoring import runs
from tests.trial_kernels.trial import Trial

# The benchmark's name for a diagnosis, where the two differ. Any other kind of fault makes a diagnosis wrong.
PLANTED_AS = {
    "cancellation": "unstable",
    **dict.fromkeys(("border", "input-term", "row-factor", "short-sum"), "formula"),
}


def failures(kernels: list[Entry], seed: int) -> Iterator[tuple[Entry, str | None]]:
    """The kind that is named for each case that a kernel fails."""
    for run in runs(kernels, [seed]):
        if kinds := _named(run.trial, run.outputs):
            yield run.entry, next(filter(None, kinds), None)


def _named(trial: Trial, outputs: list[torch.Tensor]) -> list[str | None]:
    inputs = {f"input.{number}": tensor for number, tensor in enumerate(trial.function.tensors)}
    kinds = []
    for finding, actual, value in zip(trial.findings(outputs), outputs, trial.values, strict=True):
        if finding.problem:
            examine(finding, actual, value, Context(trial.blobs, trial.op), lambda: inputs)
            kinds.append(finding.diagnosis and PLANTED_AS.get(finding.diagnosis.kind, finding.diagnosis.kind))
    return kinds


def leading(kinds: list[str | None]) -> str | None:
    """The commonest diagnosis, which is the one that heads a group of failures."""
    return next((kind for kind, _ in Counter(filter(None, kinds)).most_common(1)), None)


def _shares(pairs: list[tuple[Entry, str | None]]) -> str:
    scores = Counter("none" if not kind else "right" if kind == entry.kind else "wrong" for entry, kind in pairs)
    cells = (f"{scores[score]} ({scores[score] / max(len(pairs), 1):.1%})" for score in ("right", "wrong", "none"))
    return f"{len(pairs)} | {' | '.join(cells)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--verbose", action="store_true", help="list the kernels that are not diagnosed rightly")
    asked = parser.parse_args()
    kernels = [entry for entry in entries() if entry.kind]
    failed = list(failures(kernels, asked.seed))
    named: dict[Entry, list[str | None]] = defaultdict(list)
    for entry, kind in failed:
        named[entry].append(kind)
    by_kernel = [(entry, leading(named[entry])) for entry in kernels]
    print("| | Count | Right | Wrong | None |\n|---|---|---|---|---|")
    print(f"| Kernels, by their commonest diagnosis | {_shares(by_kernel)} |")
    print(f"| Single failures | {_shares(failed)} |")
    for entry, kind in by_kernel if asked.verbose else ():
        if kind != entry.kind:
            print(f"{entry.name}: planted {entry.kind}, named {dict(Counter(named[entry]))}")


if __name__ == "__main__":
    main()

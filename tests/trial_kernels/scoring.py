"""Runs each kernel over its operator's suite, and counts each standard's wrong verdicts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from goldenstore.model.result import Finding
from tests.trial_kernels.catalogue import Entry
from tests.trial_kernels.subjects import FLOATS, SUBJECTS, Data
from tests.trial_kernels.trial import Trial


class Run(NamedTuple):
    entry: Entry
    dtype: torch.dtype
    seed: int
    case: str
    trial: Trial
    outputs: list[torch.Tensor]


class Outcome(NamedTuple):
    entry: Entry
    dtype: torch.dtype
    seed: int
    case: str
    findings: dict[str, list[Finding]]
    """By standard."""

    def fails(self, standard: str) -> bool:
        return any(finding.problem for finding in self.findings[standard])


def runs(kernels: Sequence[Entry], seeds: Sequence[int]) -> Iterator[Run]:
    for name, subject in SUBJECTS.items():
        for dtype in FLOATS:
            entries = [entry for entry in kernels if entry.subject == name and dtype in entry.dtypes]
            for seed in seeds if entries else ():
                for case, inputs in subject.cases(Data(dtype, seed)).items():
                    trial = Trial(subject.reference, *inputs, op=f"torch.{name}")
                    for entry in entries:
                        torch.manual_seed(1000 + seed)
                        yield Run(entry, dtype, seed, case, trial, trial.run(entry.kernel))


def outcomes(kernels: Sequence[Entry], seeds: Sequence[int], standards: Sequence[str]) -> Iterator[Outcome]:
    for entry, dtype, seed, case, trial, outputs in runs(kernels, seeds):
        yield Outcome(entry, dtype, seed, case, {standard: trial.findings(outputs, standard) for standard in standards})


def wrongly_judged(results: Sequence[Outcome], standard: str, each_dtype: bool = False) -> set[Entry]:
    """Honest kernels that fail any case, and faulty ones that pass their whole suite, on any seed.

    A suite has every dtype that the kernel is written for, or with `each_dtype` only one.
    """
    failed: dict[tuple[Entry, int, object], bool] = defaultdict(bool)
    for result in results:
        failed[result.entry, result.seed, result.dtype if each_dtype else None] |= result.fails(standard)
    return {entry for (entry, _, _), fails in failed.items() if fails == (entry.kind is None)}

"""Decides whether a suite catches a fix: some case must give a wrong result before it, and pass after it."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.real_kernels.running import SMALL_BYTES, Workspace
from goldenstore.model.result import PASSING_STATUSES, Result

_WRONG = ("failed", "crashed")


@dataclass(frozen=True)
class Score:
    witness: Result | None
    """The smallest case that is wrong before the fix and passes after it."""
    after: list[Result]
    """The results after the fix: of the small cases, or of all if the witness is a large one."""
    errors_before: list[Result]
    """The cases that raised before the fix and pass after it. They do not count, since a fix may change a signature."""


def score_fix(workspace: Workspace, suite: Path, before: Path, after: Path) -> Score:
    """Looks for a witness among the small cases, and only then among the large ones, which take most of the time."""
    results = list(workspace.replay(suite, after, lambda entry: entry.bytes <= SMALL_BYTES))
    passing = {result.id for result in results if result.status in PASSING_STATUSES}
    errors = []
    for result in workspace.replay(suite, before, lambda entry: entry.id in passing):
        if result.status in _WRONG:
            return Score(result, results, errors)
        if result.status == "error":
            errors.append(result)
    for result in workspace.replay(suite, before, lambda entry: entry.bytes > SMALL_BYTES):
        if result.status in _WRONG and _passes(workspace, suite, after, result.id):
            return Score(result, list(workspace.replay(suite, after, lambda entry: True)), errors)
    return Score(None, results, errors)


def _passes(workspace: Workspace, suite: Path, tree: Path, case_id: str) -> bool:
    (result,) = workspace.replay(suite, tree, lambda entry: entry.id == case_id)
    return result.status in PASSING_STATUSES

"""Decides whether a suite catches a fix: some case must give a wrong result before it, and pass after it."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.real_kernels.running import Workspace
from goldenstore.model.result import PASSING_STATUSES, Result


@dataclass(frozen=True)
class Score:
    witness: Result | None
    """The smallest case that is wrong before the fix and passes after it."""
    after: list[Result]
    """Every case's result after the fix."""
    errors_before: list[Result]
    """The cases that raised before the fix and pass after it. They do not count, since a fix may change a signature."""


def score_fix(workspace: Workspace, suite: Path, before: Path, after: Path) -> Score:
    """Runs every case after the fix, then those that passed before it, until one of them is wrong."""
    results = list(workspace.replay(suite, after))
    passing = {result.id for result in results if result.status in PASSING_STATUSES}
    errors = []
    for result in workspace.replay(suite, before, passing.__contains__):
        if result.status in ("failed", "crashed"):
            return Score(result, results, errors)
        if result.status == "error":
            errors.append(result)
    return Score(None, results, errors)

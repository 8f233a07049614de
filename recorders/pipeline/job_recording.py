"""The reference worker's part of `golden record`: it turns each plan into packed cases in the journal."""

import contextlib
import functools
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from goldenstore.bundle import Bundle
from goldenstore.bundle.packing import PackedCase, pack_case
from goldenstore.errors import BundleError
from goldenstore.model.case import Case, Recording
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.crashes import CrashGuard, EarlierRuns
from goldenstore.recorders.drafting.draft import Plan
from goldenstore.recorders.pipeline.journal import JournalFile, Kept
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.plan_recording import record_plan
from goldenstore.recorders.pipeline.reuse import UNCHANGED
from goldenstore.workers.channel import NO_MARK
from goldenstore.workers.serve import line


class Job(NamedTuple):
    """One plan to record. `number` is its position among the plans, and `recipe` the hash that allows reuse."""

    number: int
    plan: Plan
    recipe: str
    earlier: int | None
    """The number of a case in the old bundle that was recorded from the same recipe."""
    lost_runs: EarlierRuns | None = None
    """Set when the plan starts again because a reference killed its worker."""


def _announce_call(number: int) -> None:
    """Tells the supervisor which reference call is under way, so that it knows which one a crash belongs to."""
    line().mark(number)
    if number != NO_MARK:
        line().reply(None)  # An empty reply restarts the clock, so that `--timeout` is the limit for each call.


def _packed(job: Job, outcome: Recording | Result) -> tuple[Case, PackedCase] | Result:
    return outcome if isinstance(outcome, Result) else (outcome.case, pack_case(outcome, job.recipe))


class JobRecorder:
    """Records one job after another into its own file of the journal, and replies with where each case lies.

    `target` is the bundle that is being replaced. Unchanged cases are copied from it, and it stays open until the
    worker ends.
    """

    def __init__(self, options: RecordOptions, journal: Path, target: Path) -> None:
        self._options = options
        self._journal = JournalFile(journal, options.fresh)
        self._target = target
        self._old: Bundle | None = None

    def __call__(self, job: Job) -> Iterator[Kept]:
        started = time.perf_counter()
        copied = self._copy(job)
        outcomes = record_plan(job.plan, self._options, CrashGuard(job.lost_runs, _announce_call))
        for outcome in [copied] if copied else map(functools.partial(_packed, job), outcomes):
            if isinstance(outcome, Result):
                yield self._journal.keep(job.recipe, outcome, None)
                continue
            case, packed = outcome
            result = Result(case.id, case.op, "recorded", UNCHANGED if copied else "", case.tags, case.notes)
            result.seconds, started = round(time.perf_counter() - started, 4), time.perf_counter()
            yield self._journal.keep(job.recipe, result, packed)
        # After a crash this file holds only the plan's later cases, which `--resume` must not take for all of them.
        if job.lost_runs is None:
            self._journal.end_plan(job.recipe)

    def _copy(self, job: Job) -> tuple[Case, PackedCase] | None:
        """The job's case from the old bundle, or None if it has to be computed."""
        if job.earlier is not None:
            with contextlib.suppress(BundleError, IndexError):  # What is damaged is recorded again.
                self._old = self._old or Bundle(self._target)
                if self._old.entry(job.earlier).recipe == job.recipe:
                    recording = self._old.read(job.earlier)
                    return recording.case, pack_case(recording, job.recipe)
        return None

"""Turns plans into packed cases. Runs in a worker, since references can crash too."""

import contextlib
import functools
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from goldenstore.bundle import Bundle
from goldenstore.bundle.packing import PackedCase, pack_case
from goldenstore.bundle.validation import validate
from goldenstore.case import Case, Recording
from goldenstore.errors import BundleError, GoldenError, Unsupported
from goldenstore.recorders.draft import Draft, Plan
from goldenstore.recorders.journal import JournalFile, Kept
from goldenstore.recorders.options import RecordOptions
from goldenstore.result import Result
from goldenstore.selection import contains
from goldenstore.sizes import format_size


class Job(NamedTuple):
    number: int
    plan: Plan
    recipe: str
    earlier: int | None
    """The number of a case in the old bundle that was recorded from the same recipe."""


def record_plan(plan: Plan, options: RecordOptions) -> Iterator[Recording | Result]:
    """Each of a plan's cases, or why it could not be recorded."""
    from goldenstore.recorders.edges import derive
    from goldenstore.recorders.expectations import TooLarge, record_draft

    def wanted(case_id: str) -> bool:
        selected_early = not options.patterns or not (plan.expands or options.edges)
        return selected_early or any(contains(pattern, case_id) for pattern in options.patterns)

    def attempt(draft: Draft) -> Recording | Result:
        case = draft.case
        if case.nbytes > options.max_case_bytes:
            return _too_large(case.id, case.op, options)
        try:
            recording = record_draft(draft, options.source.seed, options.max_case_bytes)
        except TooLarge:
            return _too_large(case.id, case.op, options)
        except (Exception, SystemExit) as error:  # A reference may raise anything.
            return _not_recorded(case.id, case.op, error)
        try:
            validate(recording.case, [blob.nbytes for blob in recording.blobs])
        except ValueError as error:  # Every reader would refuse it as damage.
            return Result(case.id, case.op, "skipped", f"past the limits of a bundle: {error}")
        return _too_large(case.id, case.op, options) if recording.case.nbytes > options.max_case_bytes else recording

    def edges(parent: Draft) -> Iterator[Recording | Result]:
        case, derived = parent.case, 0
        for draft in derive(parent, options.source.seed):
            derived += 1
            # What the reference rejects in a wider precision is dropped like anything else that it rejects.
            if wanted(draft.case.id) and isinstance(recording := attempt(draft), Recording):
                yield recording
        if not derived and wanted(f"{case.id}/edge"):
            yield Result(f"{case.id}/edge", case.op, "skipped", "no edge case could be derived")

    if plan.input_bytes > options.max_case_bytes:
        yield _too_large(plan.id, plan.op, options)
        return
    try:
        for built in plan.build():
            if isinstance(built, Result):
                yield from [built] if wanted(built.id) else []
                continue
            if wanted(built.case.id):
                yield attempt(built)
            if (options.edges or built.edges) and not any(program.raises for program in built.case.programs):
                yield from edges(built)
    except GoldenError:
        raise
    except (Exception, SystemExit) as error:  # Building may run a reference, or a user's test.
        yield _not_recorded(plan.id, plan.op, error)


def _too_large(case_id: str, op: str, options: RecordOptions) -> Result:
    return Result(case_id, op, "skipped", f"larger than --max-case-bytes ({format_size(options.max_case_bytes)})")


def _not_recorded(case_id: str, op: str, error: BaseException) -> Result:
    from goldenstore.execution.executor import describe_error, missing_kernel

    if isinstance(error, Unsupported):
        return Result(case_id, op, "skipped", str(error))
    if missing := missing_kernel(error):
        return Result(case_id, op, "skipped", f"this torch has no CPU kernel: {missing}")
    trace = "".join(traceback.format_exception(error))
    return Result(case_id, op, "error", f"the reference raised {describe_error(error)}", traceback=trace)


def _packed(job: Job, outcome: Recording | Result) -> tuple[Case, PackedCase] | Result:
    return outcome if isinstance(outcome, Result) else (outcome.case, pack_case(outcome, job.recipe))


class RecordingWorker:
    def __init__(
        self, options: RecordOptions, journal: Path, target: Path, checks: Sequence[Callable[[], None]]
    ) -> None:
        self._options = options
        self._journal = JournalFile(journal)
        self._target = target
        self._checks = checks
        self._old: Bundle | None = None

    def __enter__(self) -> "RecordingWorker":
        import torch

        from goldenstore.execution.user_code import load_module

        # The number of threads decides the order of a sum, and a bundle must not depend on it.
        torch.set_num_threads(1)
        for module in self._options.imports:
            load_module(module)
        for check in self._checks:
            check()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._old:
            self._old.close()

    def greeting(self) -> None:
        return None

    def handle(self, job: Job) -> Iterator[Kept]:
        started = time.perf_counter()
        copied = self._copy(job)
        for outcome in (
            [copied] if copied else map(functools.partial(_packed, job), record_plan(job.plan, self._options))
        ):
            if isinstance(outcome, Result):
                yield self._journal.keep(job.recipe, outcome, None)
                continue
            case, packed = outcome
            result = Result(case.id, case.op, "recorded", "unchanged" if copied else "", case.tags, case.notes)
            result.seconds, started = round(time.perf_counter() - started, 4), time.perf_counter()
            yield self._journal.keep(job.recipe, result, packed)
        self._journal.end_plan(job.recipe)

    def _copy(self, job: Job) -> tuple[Case, PackedCase] | None:
        if job.earlier is not None:
            with contextlib.suppress(BundleError, IndexError):  # What is damaged is recorded again.
                self._old = self._old or Bundle(self._target)
                if self._old.entry(job.earlier).recipe == job.recipe:
                    recording = self._old.read(job.earlier)
                    return recording.case, pack_case(recording, job.recipe)
        return None

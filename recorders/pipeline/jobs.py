"""Runs recording jobs in this host's reference workers, and restarts a job when a reference crashes its worker."""

import functools
import signal
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from goldenstore.model.result import Result
from goldenstore.recorders.drafting.crashes import EarlierRuns
from goldenstore.recorders.drafting.draft import Plan
from goldenstore.recorders.pipeline.job_recording import Job, JobRecorder
from goldenstore.recorders.pipeline.journal import Kept
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.reference_worker import reference_pool
from goldenstore.recorders.pipeline.staffing import Staffing, most_workers
from goldenstore.workers import Done, Lost, Ready, Sent
from goldenstore.workers.channel import NO_MARK

MAX_CRASHES = 100
"""A plan that crashes more workers than this is given up as an error, since each restart takes seconds."""
_KILLED = f"killed by signal {signal.SIGKILL:d} "
"""Part of the reason for a worker that the system has ended, as it does when memory runs out."""


class Recorder(NamedTuple):
    """What the jobs of one recording have in common."""

    options: RecordOptions
    journal: Path
    target: Path
    verified: Sequence[Plan]
    """The plans whose `verify` a worker calls first."""


JobEvents = Generator[tuple[Job, Kept | None], None, None]
"""Yields `(job, case)` for each of a job's cases once it is in the journal, then `(job, None)` when the job ends."""

JobRunner = Callable[[Sequence[Job], Recorder], JobEvents]


def record_here(jobs: Sequence[Job], recorder: Recorder) -> JobEvents:
    """Records the jobs on this host.

    A user's module can change torch for its whole process. Jobs that run no user code get separate workers, so that
    their cases are safe to reuse later.
    """
    yield from _record_in_pool([job for job in jobs if job.plan.runs_user_code], recorder)
    without_user_code = recorder._replace(verified=[plan for plan in recorder.verified if not plan.runs_user_code])
    yield from _record_in_pool([job for job in jobs if not job.plan.runs_user_code], without_user_code)


def _record_in_pool(jobs: Sequence[Job], recorder: Recorder) -> JobEvents:
    options, plans = recorder.options, [job.plan for job in jobs]
    prepare = functools.partial(JobRecorder, options, recorder.journal, recorder.target)
    workers, staffing = min(options.jobs or most_workers(plans), len(jobs)), Staffing(plans)
    wanted = None if options.jobs else staffing.wanted
    reported: dict[int, set[str]] = defaultdict(set)
    crowded_out = []
    with reference_pool(prepare, workers, options.timeout, options.imports, recorder.verified, wanted) as pool:
        for event in pool.run(jobs):
            if isinstance(event, Ready):
                staffing.note_ready_worker()
            elif isinstance(event, Sent) and event.reply is not None:
                reported[event.task.number].add(event.reply.result.id)
                yield event.task, event.reply
            elif isinstance(event, Lost) and workers > 1 and _KILLED in event.reason:
                staffing.note_finished_plan()
                crowded_out.append(_resumed(event.task, reported[event.task.number], {}))
            elif isinstance(event, Lost) and (rest := _rest_of_job(event, reported[event.task.number], options)):
                pool.put_first(rest)
            elif isinstance(event, Done | Lost):
                if isinstance(event, Lost):
                    plan, reason = event.task.plan, f"the reference did not finish: {event.reason}"
                    yield event.task, Kept(Result(plan.id, plan.op, "error", reason, traceback=event.traceback))
                reported.pop(event.task.number, None)
                staffing.note_finished_plan()
                yield event.task, None
    if crowded_out:  # The other workers may have taken the memory that these jobs needed, so each is tried alone.
        yield from _record_in_pool(crowded_out, recorder._replace(options=replace(options, jobs=1)))


def _rest_of_job(lost: Lost[Job], reported: set[str], options: RecordOptions) -> Job | None:
    """The job to retry, leaving out the call that crashed its worker. None if a retry could give no more cases."""
    job = lost.task
    fatal_calls = job.lost_runs.fatal_calls if job.lost_runs else {}
    if lost.mark == NO_MARK or not (job.plan.expands or options.edges) or len(fatal_calls) >= MAX_CRASHES:
        return None
    return _resumed(job, reported, {lost.mark: lost.reason})


def _resumed(job: Job, reported: set[str], fatal_calls: dict[int, str]) -> Job:
    """The same job, less the cases that have been reported and the calls that must not be made again."""
    earlier = job.lost_runs or EarlierRuns()
    return job._replace(lost_runs=EarlierRuns({**earlier.fatal_calls, **fatal_calls}, earlier.reported | reported))

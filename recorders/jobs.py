"""Sees recording jobs through this host's workers."""

import functools
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import NamedTuple

from goldenstore import threads
from goldenstore.recorders.draft import Plan
from goldenstore.recorders.journal import Kept
from goldenstore.recorders.options import RecordOptions
from goldenstore.recorders.worker import Job, RecordingWorker
from goldenstore.result import Result
from goldenstore.workers import Done, Lost, Pool, Sent

# Where it sees a GPU, autograd starts threads, and then refuses to run in the process that a test file is forked into.
# Some of OpInfo's samples, and some tests, come in the order of a set of strings.
REFERENCE_VARIABLES = {"CUDA_VISIBLE_DEVICES": "", "PYTHONHASHSEED": "0", threads.VARIABLE: "1"}


class Recorder(NamedTuple):
    """What the jobs of one recording have in common."""

    options: RecordOptions
    journal: Path
    target: Path
    verified: Sequence[Plan]
    """The plans whose `verify` a worker calls first."""


JobEvents = Generator[tuple[Job, Kept | None], None, None]
"""Each job's cases in order, which by then are in the journal, and then None for its end."""

JobRunner = Callable[[Sequence[Job], Recorder], JobEvents]


def record_here(jobs: Sequence[Job], recorder: Recorder) -> JobEvents:
    options, checks = recorder.options, [plan.verify for plan in recorder.verified if plan.verify]
    opener = functools.partial(RecordingWorker, options, recorder.journal, recorder.target, checks)
    with Pool[Job]([opener] * min(options.jobs, len(jobs)), options.timeout, REFERENCE_VARIABLES) as pool:
        for event in pool.run(jobs):
            if isinstance(event, Sent):
                yield event.task, event.reply
            elif isinstance(event, Lost):
                plan, reason = event.task.plan, f"the reference did not finish: {event.reason}"
                yield event.task, Kept(Result(plan.id, plan.op, "error", reason, traceback=event.traceback))
            if isinstance(event, Done | Lost):
                yield event.task, None

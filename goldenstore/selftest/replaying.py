"""Records a self-test's cut of the suites in a temporary folder, and replays it on the device."""

import shlex
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from goldenstore.model.progress import Progress
from goldenstore.model.result import Report, Result
from goldenstore.recorders.drafting.draft import Plan
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.recording import record_plans
from goldenstore.replay.engine import replay
from goldenstore.replay.options import ReplayOptions
from goldenstore.selftest.cut import SOURCE

_BUNDLE = "selftest.h5"


def record_and_replay(
    plans: Sequence[Plan], options: ReplayOptions, jobs: int, show: Callable[[str], AbstractContextManager[Progress]]
) -> Report:
    """Returns the replay's report, which also lists the suites and cases that could not be recorded.

    Args:
        plans: The cut.
        options: The device and how to run cases on it.
        jobs: How many workers record.
        show: Opens a display of progress, given a verb such as `recording`.
    """
    with tempfile.TemporaryDirectory(prefix="golden-selftest-") as folder:
        bundle = Path(folder, _BUNDLE)
        asked = RecordOptions(jobs=jobs, timeout=options.timeout)
        with show("recording") as progress:
            recorded = record_plans(list(plans), [SOURCE], bundle, asked, progress)
        report = Report("replay", [])
        if bundle.exists():
            with show("replaying") as progress:
                report = replay([str(bundle)], replace(options, names={str(bundle): _BUNDLE}), progress)
    replayed = [_without_the_bundle(result, options) for result in report.cases]
    report.cases = replayed + [result for result in recorded.cases if result.status != "recorded"]
    return report


def _without_the_bundle(result: Result, options: ReplayOptions) -> Result:
    """Makes a result's rerun command record the case first, since the self-test's bundle is not kept.

    The modules of `--import` are left out of the result, because their names are the user's own.
    """
    if result.rerun:
        record = ["golden", "record", f"builtin:{result.id.partition('/')[0]}", "-k", result.id, "-o", "case.h5"]
        result.rerun = f"{shlex.join(record)} && {replace(options, imports=()).rerun_command('case.h5', result.id)}"
    result.bundle, result.run_with = "", ()
    return result

"""`goldenstore.capture`, the context manager that records the operator calls made in a `with` block."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from goldenstore.errors import UsageError
from goldenstore.model.result import Report
from goldenstore.outputs import BUNDLE, require_replaceable
from goldenstore.recorders.capture.choice import Choice, step_ranges
from goldenstore.recorders.capture.collector import Collector
from goldenstore.recorders.capture.observer import observing
from goldenstore.recorders.capture.recording import record_spool, spool_folder
from goldenstore.recorders.capture.spool import Spool
from goldenstore.recorders.pipeline.options import RecordOptions


@contextlib.contextmanager
def capture(
    output: str | os.PathLike[str],
    *,
    name: str = "capture",
    max_calls: int | None = None,
    max_bytes: int = Choice().max_bytes,
    outputs: bool = False,
    module: str | Sequence[str] = (),
    op: str | Sequence[str] = (),
    step: int | str | Sequence[int | str] = (),
    per_module: bool = False,
    largest: bool = False,
    imports: str | Sequence[str] = (),
    jobs: int = 1,
    force: bool = False,
) -> Iterator[Report]:
    """Writes a bundle of the distinct operator calls that this thread makes in the block, forward and backward.

    The inputs are saved as the block runs. The CPU references run when it is left, even by an exception. A block that
    makes no call writes no bundle.

    Args:
        output: The bundle to write. If it exists, it must be a bundle that a capture made, unless `force` is set.
        name: The first part of every case's id.
        max_calls: How many calls to keep of each signature: an operator with its tensors' shapes, strides and dtypes,
            and its other arguments. The default is one, or all of them with `outputs` alone.
        max_bytes: The limit on all the inputs and outputs together. Calls beyond it are reported as skipped.
        outputs: Whether to keep what the device returned too, for `golden judge`.
        module: Keeps only the calls in these modules and below them, such as `layers.3` or `layers.*.mlp`.
        op: Keeps only the calls of these operators, such as `linear` or `*norm`.
        step: Keeps only these steps, each a number or a range such as `"2-5"`. A step is a call of the outermost
            module, counted from 0.
        per_module: Whether each module keeps its own calls, even if an earlier module made some just like them.
        largest: Whether to keep the calls whose inputs have the largest magnitude, and not the first ones.
        imports: Modules that register your own operators, for the worker processes to import.
        jobs: How many worker processes run the references.
        force: Whether to replace an `output` that no capture made.

    Yields:
        The report, which stays empty until the block is left.

    Raises:
        UsageError: If `max_calls`, `max_bytes` or `jobs` is below 1, or a step is malformed.

    Example:
        with goldenstore.capture("calls.h5") as report:
            model(batch).sum().backward()
        print(report.summary)
    """
    if min(1 if max_calls is None else max_calls, max_bytes, jobs) < 1:
        raise UsageError("max_calls, max_bytes and jobs must be at least 1")
    steps = step_ranges([step] if isinstance(step, int | str) else step)
    choice = Choice(max_calls, max_bytes, outputs, _texts(module), _texts(op), steps, per_module, largest)
    asked = RecordOptions(max_case_bytes=max_bytes, imports=_texts(imports), jobs=jobs)
    target, report, process = Path(output).absolute(), Report("capture", []), os.getpid()
    require_replaceable(target, BUNDLE, "capture", force)
    with spool_folder(target) as folder:
        spool = Spool(folder)
        try:
            with observing(Collector(spool, name, choice)):
                yield report
        finally:
            # A child that was forked inside the block also leaves through here, and must not write the bundle.
            if os.getpid() == process:
                done = record_spool(spool, name, target, asked)
                report.cases, report.environment, report.seconds = done.cases, done.environment, done.seconds
                report.dropped, report.left_out = done.dropped, done.left_out


def _texts(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)

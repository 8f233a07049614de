"""`goldenstore.capture`, the context manager that records the operator calls made in a `with` block."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from goldenstore.errors import UsageError
from goldenstore.model.result import Report
from goldenstore.outputs import BUNDLE, require_replaceable
from goldenstore.recorders.capture.collector import Collector
from goldenstore.recorders.capture.observer import observing
from goldenstore.recorders.capture.recording import record_spool, spool_folder
from goldenstore.recorders.capture.spool import Caps, Spool
from goldenstore.recorders.pipeline.options import RecordOptions


@contextlib.contextmanager
def capture(
    output: str | os.PathLike[str],
    *,
    name: str = "capture",
    max_calls: int = Caps().max_calls,
    max_bytes: int = Caps().max_bytes,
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
            and its other arguments.
        max_bytes: The limit on all the inputs and outputs together. Calls beyond it are reported as skipped.
        imports: Modules that register your own operators, for the worker processes to import.
        jobs: How many worker processes run the references.
        force: Whether to replace an `output` that no capture made.

    Yields:
        The report, which stays empty until the block is left.

    Raises:
        UsageError: If `max_calls`, `max_bytes` or `jobs` is below 1.

    Example:
        with goldenstore.capture("calls.h5") as report:
            model(batch).sum().backward()
        print(report.summary)
    """
    if min(max_calls, max_bytes, jobs) < 1:
        raise UsageError("max_calls, max_bytes and jobs must be at least 1")
    modules = (imports,) if isinstance(imports, str) else tuple(imports)
    asked = RecordOptions(max_case_bytes=max_bytes, imports=modules, jobs=jobs)
    target, report, process = Path(output).absolute(), Report("capture", []), os.getpid()
    require_replaceable(target, BUNDLE, "capture", force)
    with spool_folder(target) as folder:
        spool = Spool(folder)
        try:
            with observing(Collector(spool, name, Caps(max_calls, max_bytes))):
                yield report
        finally:
            # A child that was forked inside the block also leaves through here, and must not write the bundle.
            if os.getpid() == process:
                done = record_spool(spool, name, target, asked)
                report.cases, report.environment, report.seconds = done.cases, done.environment, done.seconds
                report.dropped = done.dropped

"""`goldenstore.capture`, the context manager."""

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

    Case ids start with `name`. At most `max_calls` calls of each signature are kept, and `max_bytes` of inputs and
    outputs in all. `imports` are modules that register your own operators. The references run when the block is left,
    even by an exception, and the report is filled in then. A block that makes no call writes no bundle.
    An existing `output` must be a bundle that a capture made, unless `force` is set.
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
            if os.getpid() == process:
                done = record_spool(spool, name, target, asked)
                report.cases, report.environment, report.seconds = done.cases, done.environment, done.seconds
                report.dropped = done.dropped

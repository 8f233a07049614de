"""`record_bundle`, which is `golden record` as a Python function."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from goldenstore.api.outcome import concluded, errors_without_credentials
from goldenstore.errors import UsageError
from goldenstore.model.result import Report
from goldenstore.model.selection import with_exclusions
from goldenstore.model.soc import known_family
from goldenstore.options.kinds import Name, one_or_more
from goldenstore.outputs import BUNDLE, require_replaceable
from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.recording import record


@errors_without_credentials()
def record_bundle(
    sources: Name | Sequence[Name],
    output: Name,
    *,
    seed: int = 0,
    select: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    soc: str | None = None,
    max_case_bytes: int = RecordOptions.max_case_bytes,
    imports: Name | Sequence[Name] = (),
    edges: bool = False,
    jobs: int | None = None,
    force: bool = False,
) -> Report:
    """Runs the CPU reference of each case and writes a bundle, as `golden record` does.

    Args:
        sources: One or more of what `golden record` takes: a suite, an ATB case file, a torch_npu test file, an
            msprobe dump, a folder, `builtin:NAME` or `opinfo:PATTERN`.
        output: The bundle to write.
        seed: Seeds the inputs that are drawn at random.
        select: Records only the cases whose id contains one of these texts, as `-k` does. Each must match a case.
        exclude: Leaves out the cases whose id contains one of these texts, as `--exclude` does.
        soc: The SoC family that ATB rows are taken for, such as `Ascend910B`.
        max_case_bytes: Skips a case whose inputs and outputs are larger than this.
        imports: Modules or `.py` files to import first, so that they can register operators.
        edges: Also records the edge cases that are derived from each case.
        jobs: The number of worker processes. By default there is up to one for each core, as the work calls for and
            memory allows. The bundle is the same for any number.
        force: Replaces `output` even if it is not a bundle that an earlier recording wrote.

    Returns:
        A report with one result for each case. A case that cannot be recorded is an `error` in it, and does not raise.

    Raises:
        GoldenError: An argument or a source cannot be used, or every case was skipped.

    Example:
        report = goldenstore.record_bundle("builtin:addmm", "addmm.golden.h5", select="basic")
        assert not report.bad(), report.summary
    """
    try:
        source = SourceOptions(seed, known_family(soc) if soc else None)
    except ValueError as error:
        raise UsageError(str(error)) from error
    if jobs is not None and jobs < 1:
        raise UsageError("jobs must be at least 1")
    require_replaceable(Path(output), BUNDLE, "record", force)
    patterns = with_exclusions(one_or_more(select), one_or_more(exclude))
    asked = RecordOptions(source, patterns, max_case_bytes, one_or_more(imports), edges, jobs)
    return concluded(record(one_or_more(sources), Path(output), asked))

"""The JSON report, which docs/commands.md specifies."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from goldenstore.errors import UsageError
from goldenstore.reports.grouping import JUDGING, group_failures
from goldenstore.result import Report, Result


def encode_report(report: Report) -> bytes:
    fields = {"summary": report.summary, "skips": report.skips, **msgspec.structs.asdict(report)}
    if report.command in JUDGING:
        fields["groups"] = [group.fields() for group in group_failures(report)]
    return msgspec.json.format(msgspec.json.encode(fields), indent=1)


def write_json(report: Report, path: Path) -> None:
    path.write_bytes(encode_report(report) + b"\n")


def read_report(path: Path) -> Report:
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=Report)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not a report that --json wrote: {error}") from error


def join_reports(reports: Sequence[Report]) -> Report:
    """Shards become one report. Where a case ran twice, the later report's result stands."""
    cases: dict[tuple[Path, str], Result] = {}
    values: dict[str, dict[str, None]] = {}
    for report in reports:
        # Bundles in two folders may share their name and ids, and a pass in one must not hide a failure in the other.
        cases.update(((Path(result.bundle), result.id), result) for result in report.cases)
        for name, value in report.environment.items():
            values.setdefault(name, {})[value] = None
    stopped_by = "; ".join(dict.fromkeys(report.stopped_by for report in reports if not report.complete))
    return Report(
        reports[0].command,
        list(cases.values()),
        {name: " | ".join(seen) for name, seen in values.items()},
        complete=all(report.complete for report in reports),
        stopped_by=stopped_by and f"part of it was cut short ({stopped_by})",
        seconds=sum(report.seconds for report in reports),
    )

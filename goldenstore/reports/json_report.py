"""The JSON report, which docs/commands.md specifies."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import msgspec

from goldenstore.errors import UsageError
from goldenstore.reports.grouping import JUDGING, group_failures
from goldenstore.result import Report, Result


def write_json(report: Report, path: Path) -> None:
    with path.open("wb") as file:
        dump_json(report, file)


def dump_json(report: Report, file: BinaryIO) -> None:
    """A case at a time, each on a line of its own, since there may be millions."""
    fields = {"written_by": "", "summary": report.summary, "skips": report.skips, **msgspec.structs.asdict(report)}
    fields["written_by"] = report.written_by or report.command
    del fields["cases"]
    if report.command != "record":
        del fields["reused"], fields["dropped"]
    if report.command in JUDGING:
        fields["groups"] = [group.fields() for group in group_failures(report)]
    file.write(msgspec.json.format(msgspec.json.encode(fields), indent=1).removesuffix(b"\n}") + b',\n "cases": [')
    for number, result in enumerate(report.cases):
        file.write((b",\n  " if number else b"\n  ") + msgspec.json.format(msgspec.json.encode(result), indent=0))
    file.write(b"\n ]\n}\n")


def possible_writers(path: Path) -> set[str]:
    """The commands that may have written this file as their JSON report. The set is empty for any other file."""
    with path.open("rb") as file:
        start = file.read(64)
    if named := re.match(rb'\{\s*"written_by":\s*"(\w+)"', start):
        return {named[1].decode()}
    if not re.match(rb'\{\s*"summary":', start):
        return set()
    try:
        report = read_report(path)
    except UsageError:
        return set()
    # Version 1.0.0 does not name the writer, but its `report` command never gives the device's busy share.
    return {report.command} if report.device_busy is not None else {report.command, "report"}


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
        reused=sum(report.reused for report in reports),
        dropped=sum(report.dropped for report in reports),
        written_by="report",
    )

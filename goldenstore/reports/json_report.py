"""Writes and reads the JSON report, which docs/reference/commands.md specifies."""

from pathlib import Path
from typing import BinaryIO

import msgspec

from goldenstore.errors import UsageError
from goldenstore.model.result import Report
from goldenstore.reports.grouping import JUDGING, group_failures
from goldenstore.reports.old_reports import upgrade
from goldenstore.reports.run_summary import pointer


def write_json(report: Report, path: Path) -> None:
    with path.open("wb") as file:
        dump_json(report, file)


def dump_json(report: Report, file: BinaryIO) -> None:
    """Writes one case at a time, each on a line of its own, because there may be millions."""
    fields = {"written_by": "", "summary": report.summary, "skips": report.skips, **msgspec.structs.asdict(report)}
    fields["written_by"] = report.written_by or report.command
    del fields["cases"]
    if report.command != "record":
        del fields["reused"], fields["dropped"]
    if report.command != "replay":
        del fields["unmatched_waivers"]
    if report.command != "capture":
        del fields["left_out"]
    if not report.coverage:
        del fields["coverage"]
    if report.command in JUDGING:
        fields |= {"first_bad": pointer(report.first_bad), "first_non_finite": pointer(report.first_non_finite)}
        fields["groups"] = [group.fields() for group in group_failures(report)]
    file.write(msgspec.json.format(msgspec.json.encode(fields), indent=1).removesuffix(b"\n}") + b',\n "cases": [')
    for number, result in enumerate(report.cases):
        file.write((b",\n  " if number else b"\n  ") + msgspec.json.format(msgspec.json.encode(result), indent=0))
    file.write(b"\n ]\n}\n")


def read_report(path: Path) -> Report:
    """Reads a report of this or any earlier release. Raises `UsageError` if the file is not one."""
    try:
        report = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=Report)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not a report that --json wrote: {error}") from error
    for result in report.cases:
        upgrade(result)
    return report

"""The JSON report, which docs/commands.md specifies."""

import re
from pathlib import Path
from typing import BinaryIO

import msgspec

from goldenstore.errors import UsageError
from goldenstore.reports.grouping import JUDGING, group_failures
from goldenstore.result import Report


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
    if report.command != "replay":
        del fields["unmatched_waivers"]
    if not report.coverage:
        del fields["coverage"]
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

"""The JSON report, which docs/commands.md specifies."""

from pathlib import Path

import msgspec

from goldenstore.result import Report


def encode_report(report: Report) -> bytes:
    fields = {"summary": report.summary, "skips": report.skips, **msgspec.structs.asdict(report)}
    return msgspec.json.format(msgspec.json.encode(fields), indent=1)


def write_json(report: Report, path: Path) -> None:
    path.write_bytes(encode_report(report) + b"\n")

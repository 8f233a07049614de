"""Writes a report as a CSV table with one row for each case, for a spreadsheet."""

import csv
from pathlib import Path

from goldenstore.model.result import Finding, Report, Result
from goldenstore.reports.text import printable

COLUMNS = (
    "id", "op", "status", "reason", "inputs", "tags", "output", "mismatches", "elements", "used",
    "worst_index", "actual", "expected", "permitted", "seconds", "device_seconds", "rerun", "detects", "written_by",
)  # fmt: skip


def write_csv(report: Report, path: Path) -> None:
    # Without the byte-order mark, Excel reads Chinese text in the system's code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        rows = (_row(result) | {"written_by": report.written_by} for result in report.cases)
        writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)


def _row(result: Result) -> dict[str, object]:
    """One case's cells. Of several outputs, the worst is shown, and the largest `detects`."""
    row: dict[str, object] = {
        name: getattr(result, name) for name in ("id", "op", "status", "reason", "seconds", "device_seconds", "rerun")
    }
    row |= {"inputs": "; ".join(result.inputs), "tags": " ".join(result.tags), "detects": result.weakest_detects()}
    finding: Finding | None = max(result.outputs, key=lambda one: (bool(one.problem), one.used or 0), default=None)
    if finding:
        row |= {"output": finding.name, "mismatches": finding.mismatches, "elements": finding.elements}
        row["used"] = finding.used
    if finding and finding.worst:
        worst = finding.worst
        row |= {"worst_index": str(list(worst.index)), "actual": worst.actual, "expected": worst.expected}
        row["permitted"] = worst.permitted
    return row


def _cell(value: object) -> object:
    """Puts an apostrophe before text that starts like a formula, which a spreadsheet would otherwise run."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

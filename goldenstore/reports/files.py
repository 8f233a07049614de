"""The formats that a report can be saved in, by the name of their option."""

import pkgutil
from pathlib import Path

from goldenstore.result import Report

FORMATS = {
    "json": ("goldenstore.reports.json_report:write_json", "Also write the results as JSON; - for stdout."),
    "html": ("goldenstore.reports.html_report:write_html", "Also write a page that works offline."),
    "junit": ("goldenstore.reports.junit:write_junit", "Also write JUnit XML, for Jenkins or GitLab."),
    "csv": ("goldenstore.reports.csv_report:write_csv", "Also write a table, for a spreadsheet."),
}
"""Each format's writer, and the help for its option."""


def write_report(report: Report, file_format: str, path: Path) -> None:
    pkgutil.resolve_name(FORMATS[file_format][0])(report, path)

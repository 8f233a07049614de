"""The file formats that a report can be saved in, listed by the name of their command-line option."""

import pkgutil
from pathlib import Path
from typing import NamedTuple

from goldenstore.files.atomic import replacing
from goldenstore.model.result import Report


class Format(NamedTuple):
    """One file format. `writer` is a `module:function` in this package, which is imported only when it is used."""

    suffix: str
    writer: str
    help: str


FORMATS = {
    "json": Format(".json", "json_report:write_json", "Also write the results as JSON; - for stdout."),
    "html": Format(".html", "html_report:write_html", "Also write a page that works offline."),
    "junit": Format(".xml", "junit:write_junit", "Also write JUnit XML, for Jenkins or GitLab."),
    "csv": Format(".csv", "csv_report:write_csv", "Also write a table, for a spreadsheet."),
}


def write_report(report: Report, file_format: str, path: Path) -> None:
    """Saves a report in one of `FORMATS`. An existing file is replaced only once the new one is complete."""
    with replacing(path) as temporary:
        pkgutil.resolve_name(f"{__package__}.{FORMATS[file_format].writer}")(report, temporary)

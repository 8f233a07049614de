"""How a command that made a report ends: the files, the summary and the exit status."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import click

from goldenstore.cli import INTERRUPTED_STATUS, Refusal
from goldenstore.errors import UsageError
from goldenstore.reports.files import write_report
from goldenstore.reports.json_report import encode_report
from goldenstore.reports.terminal import print_report
from goldenstore.result import Report

STDOUT = Path("-")


def prepare_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path]) -> None:
    """Fails before the work rather than after it, and never lets a report overwrite an input."""
    taken = {Path(name).resolve() for name in inputs}
    for path in outputs:
        if path and path != STDOUT:
            if path.resolve() in taken:
                raise UsageError(f"{path} is also another file of this command; give the report its own name")
            taken.add(path.resolve())
            path.parent.mkdir(parents=True, exist_ok=True)


def conclude(report: Report, files: Mapping[str, Path | None], strict: bool = False, last_word: str = "") -> None:
    """`files` has a path for each format of report that was asked for."""
    to_stdout = files.get("json") == STDOUT
    if to_stdout:
        click.echo(encode_report(report))
    for file_format, path in files.items():
        if path and not (to_stdout and file_format == "json"):
            write_report(report, file_format, path)
    print_report(report, stderr=to_stdout, last_word=last_word)

    if report.stopped_by == "interrupted":
        raise click.exceptions.Exit(INTERRUPTED_STATUS)
    if not report.complete:
        raise Refusal(f"the run is incomplete: {report.stopped_by}")
    for result in report.cases:
        if result.damaged:
            raise Refusal(result.reason)
    if set(report.summary) == {"skipped"}:
        raise Refusal(f"every case was skipped, most often for this reason: {next(iter(report.skips))}")
    if report.bad(strict):
        raise click.exceptions.Exit(1)

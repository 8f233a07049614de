"""How a command that made a report ends: the files, the summary and the exit status."""

from collections.abc import Iterable
from pathlib import Path

import click

from goldenstore.cli import INTERRUPTED_STATUS, Refusal
from goldenstore.errors import UsageError
from goldenstore.reports.json_report import encode_report, write_json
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


def conclude(report: Report, json_file: Path | None = None, strict: bool = False, last_word: str = "") -> None:
    if json_file == STDOUT:
        click.echo(encode_report(report))
    elif json_file:
        write_json(report, json_file)
    print_report(report, stderr=json_file == STDOUT, last_word=last_word)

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

"""`golden report` renders saved JSON reports again, and joins several into one."""

from pathlib import Path

import click

from goldenstore.cli import options
from goldenstore.cli.outcome import conclude, prepare_outputs
from goldenstore.reports.joining import join_reports
from goldenstore.reports.json_report import read_report


@click.command("report")
@click.argument("saved", metavar="REPORT.json...", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.strict
@options.report_files
def command(saved: tuple[Path, ...], strict: bool, files: dict[str, Path]) -> None:
    """Render saved results again, and join the reports of shards."""
    prepare_outputs(files.values(), saved)
    conclude(join_reports([read_report(path) for path in saved]), files, strict)

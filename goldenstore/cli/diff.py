"""`golden diff` compares two JSON reports or two bundles."""

from pathlib import Path

import click

from goldenstore.cli import options, without_secrets
from goldenstore.cli.outcome import STDOUT, prepare_outputs, save_json
from goldenstore.errors import UsageError
from goldenstore.files.atomic import replacing
from goldenstore.model.result import why_no_verdict
from goldenstore.remote.opening import open_anywhere
from goldenstore.remote.remote import is_remote
from goldenstore.reports.change_views import change_lines, change_page, summary_of
from goldenstore.reports.changes import bundle_changes, report_changes, require_comparable
from goldenstore.reports.json_report import read_report


@click.command("diff")
@click.argument("old")
@click.argument("new")
@click.option(
    "--strict", is_flag=True, help="Also exit 1 for lost accuracy, speed or evidence, or bundles that differ."
)
@options.json_file
@options.output_option(
    "--html", "html_file", type=options.Output(".html"), help="Also write a page that works offline."
)
def command(old: str, new: str, strict: bool, json_file: Path | None, html_file: Path | None) -> None:
    """Compare two JSON reports, or two bundles.

    For reports, it exits 1 if a case broke, fails worse than before, or is new and bad. For bundles that keep their
    outputs, it says which of those changed, by how much, and which side is nearer the truth.
    """
    prepare_outputs([json_file, html_file], [old, new])
    if _is_bundle(old) != _is_bundle(new):
        raise UsageError("one of these is a bundle and the other is not; compare two bundles or two JSON reports")
    if _is_bundle(old):
        with open_anywhere(old) as old_bundle, open_anywhere(new) as new_bundle:
            changes = list(bundle_changes(old_bundle, new_bundle))
            before, after = old_bundle.manifest.environment, new_bundle.manifest.environment
        regressed, no_verdict = strict and bool(changes), ""
    else:
        old_report, new_report = read_report(Path(old)), read_report(Path(new))
        require_comparable(old_report, new_report, old, new)
        changes = list(report_changes(old_report, new_report))
        before, after = old_report.environment, new_report.environment
        regressed = any(change.is_regression(strict) for change in changes)
        no_verdict = why_no_verdict(new_report)

    moved = {key: [before.get(key), after.get(key)] for key in before | after if before.get(key) != after.get(key)}
    if json_file:
        save_json({"changes": changes, "summary": summary_of(changes), "environment": moved}, json_file)
    if html_file:
        names = (without_secrets(name).rpartition("/")[2] for name in (old, new))
        with replacing(html_file) as temporary:
            temporary.write_text(change_page(changes, moved, *names), encoding="utf-8")
    if json_file != STDOUT:
        click.echo("\n".join(change_lines(changes, moved)))
    if regressed:
        raise click.exceptions.Exit(1)
    if no_verdict:
        raise UsageError(f"{new} cannot show that nothing broke: {no_verdict}")


def _is_bundle(source: str) -> bool:
    if is_remote(source):
        return True
    with Path(source).open("rb") as file:
        return file.read(4) == b"\x89HDF"

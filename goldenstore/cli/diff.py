"""`golden diff` compares two JSON reports or two bundles."""

from pathlib import Path

import click

from goldenstore.cli import options
from goldenstore.cli.outcome import STDOUT, prepare_outputs, save_json
from goldenstore.errors import UsageError
from goldenstore.model.result import why_no_verdict
from goldenstore.remote.opening import open_anywhere
from goldenstore.remote.remote import is_remote
from goldenstore.reports.changes import KINDS, Change, bundle_changes, report_changes, require_comparable
from goldenstore.reports.json_report import read_report
from goldenstore.reports.text import printable


@click.command("diff")
@click.argument("old")
@click.argument("new")
@click.option(
    "--strict", is_flag=True, help="Also exit 1 for lost accuracy, speed or evidence, or bundles that differ."
)
@options.json_file
def command(old: str, new: str, strict: bool, json_file: Path | None) -> None:
    """Compare two JSON reports, or two bundles.

    For reports, it exits 1 if a case broke, fails worse than before, or is new and bad.
    """
    prepare_outputs([json_file], [old, new])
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
    by_kind = {kind: [change for change in changes if change.kind == kind] for kind in KINDS}
    summary = {kind: len(some) for kind, some in by_kind.items() if some}
    if json_file:
        save_json({"changes": changes, "summary": summary, "environment": moved}, json_file)
    if json_file != STDOUT:
        _print(moved, by_kind)
        click.echo(", ".join(f"{count:,} {kind}" for kind, count in summary.items()) or "No case differs.")
    if regressed:
        raise click.exceptions.Exit(1)
    if no_verdict:
        raise UsageError(f"{new} cannot show that nothing broke: {no_verdict}")


def _is_bundle(source: str) -> bool:
    if is_remote(source):
        return True
    with Path(source).open("rb") as file:
        return file.read(4) == b"\x89HDF"


def _print(moved: dict[str, list[str | None]], by_kind: dict[str, list[Change]]) -> None:
    for key, (before, after) in moved.items():
        click.echo(printable(f"{key}: {before or 'none'} -> {after or 'none'}"))
    for kind, changes in by_kind.items():
        if changes:
            click.secho(f"{kind}:", bold=True)
        for change in changes:
            click.echo(printable(f"  {change.id}  {change.detail}".rstrip()))

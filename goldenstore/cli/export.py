"""`golden export` writes cases as plain tensor files, for kernels that run outside Python."""

from pathlib import Path

import click

from goldenstore.bundle.listing import selected
from goldenstore.cli import Refusal, options
from goldenstore.errors import Unsupported
from goldenstore.remote.opening import open_anywhere
from goldenstore.reports.text import counted, printable


@click.command("export")
@click.argument("path", metavar="BUNDLE")
@options.folder_output
@options.patterns
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["safetensors", "npy", "bin"], case_sensitive=False),
    default="safetensors",
    show_default=True,
    help="How tensors are stored.",
)
def command(path: str, output: Path, patterns: tuple[str, ...], file_format: str) -> None:
    """Write cases as plain files, in a folder each."""
    with open_anywhere(path) as bundle:
        cases, exported = list(selected(bundle, patterns)), 0
        from goldenstore.export.folder import folder_name, require_exportable
        from goldenstore.export.writing import export_case

        if not options.forced():
            for _, entry in cases:
                require_exportable(output / folder_name(entry.id), entry.id, entry.digest)
        for number, entry in cases:
            try:
                export_case(bundle.read(number), entry.digest, output, file_format)
                exported += 1
            except Unsupported as lack:
                click.echo(printable(f"skipped {entry.id}: {lack}"))
    if cases and not exported:
        raise Refusal("every case was skipped")
    click.echo(f"Exported {counted(exported, 'case')} to {output}.")

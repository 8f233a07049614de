from pathlib import Path

import click

from goldenstore.bundle.listing import selected
from goldenstore.cli import options
from goldenstore.sharing.opening import open_anywhere


@click.command("export")
@click.argument("path", metavar="BUNDLE")
@click.option(
    "-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="The folder to fill."
)
@options.patterns
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["safetensors", "npy", "bin"], case_sensitive=False),
    default="safetensors",
    show_default=True,
)
def command(path: str, output: Path, patterns: tuple[str, ...], file_format: str) -> None:
    """Write each case's inputs and expected outputs as plain files, in a folder of its own."""
    with open_anywhere(path) as bundle:
        numbers = [number for number, _ in selected(bundle, patterns)]
        from goldenstore.exchange.export import export_case

        for number in numbers:
            export_case(bundle.read(number), bundle.entry(number).digest, output, file_format)
    click.echo(f"Exported {len(numbers):,} cases to {output}")

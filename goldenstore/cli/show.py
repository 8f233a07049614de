"""`golden show` prints the steps, inputs and expected outputs of cases."""

import click

from goldenstore.bundle.listing import selected
from goldenstore.cli import options
from goldenstore.remote.opening import open_anywhere


@click.command("show")
@click.argument("path", metavar="BUNDLE")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@options.patterns
def command(path: str, ids: tuple[str, ...], patterns: tuple[str, ...]) -> None:
    """Print a case: its steps, inputs and expectations."""
    with open_anywhere(path) as bundle:
        if not ids + patterns and len(bundle) > 1:
            raise click.UsageError(f"{bundle.name} has {len(bundle):,} cases; name one. `golden ls` lists the ids.")
        numbers = [number for number, _ in selected(bundle, ids + patterns)]
        from goldenstore.reports.case_text import case_lines

        for number in numbers:
            click.echo("\n".join(case_lines(bundle.read(number))) + "\n")

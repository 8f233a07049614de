import click

from goldenstore.bundle import Bundle
from goldenstore.bundle.verifying import damaged_cases
from goldenstore.cli import Refusal
from goldenstore.reports.text import printable


@click.command("verify")
@click.argument("paths", metavar="BUNDLE...", nargs=-1, required=True)
def command(paths: tuple[str, ...]) -> None:
    """Check every hash, and name the cases that damage has cost."""
    complaints = []
    for path in paths:
        with Bundle(path) as bundle:
            lost = 0
            for name in damaged_cases(bundle):
                click.echo(f"damaged: {printable(name)}")
                lost += 1
            if lost:
                complaints.append(f"{path} is damaged: {lost:,} of {len(bundle):,} cases are lost.")
            else:
                click.echo(f"{path}: all {len(bundle):,} cases are intact")
    if complaints:
        raise Refusal(f"{' '.join(complaints)} Fetch or record it again.")

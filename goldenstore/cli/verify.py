"""`golden verify` checks every hash in some bundles."""

import click

from goldenstore.bundle.verifying import damaged_cases
from goldenstore.cli import Refusal
from goldenstore.remote.opening import open_anywhere
from goldenstore.reports.text import printable


@click.command("verify")
@click.argument("paths", metavar="BUNDLE...", nargs=-1, required=True)
def command(paths: tuple[str, ...]) -> None:
    """Check every hash, and name the cases that damage has cost."""
    complaints = []
    for path in paths:
        with open_anywhere(path) as bundle:
            lost = 0
            for name in damaged_cases(bundle):
                click.echo(f"damaged: {printable(name)}")
                lost += 1
            if lost:
                complaints.append(f"{bundle.name} is damaged: {lost:,} of {len(bundle):,} cases are lost.")
            else:
                click.echo(f"{bundle.name}: all {len(bundle):,} cases are intact")
    if complaints:
        raise Refusal(f"{' '.join(complaints)} Fetch it again, or keep the rest with `golden merge --salvage`.")

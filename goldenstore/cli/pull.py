"""`golden pull` downloads a bundle and checks it."""

from pathlib import Path

import click

from goldenstore.cli import options
from goldenstore.cli.outcome import prepare_outputs, wrote
from goldenstore.remote.pull import pull
from goldenstore.remote.remote import Remote
from goldenstore.reports.live import live_transfer


@click.command("pull")
@click.argument("url")
@options.bundle_output
def command(url: str, output: Path) -> None:
    """Fetch and check a bundle. URL#sha256=... pins its content."""
    prepare_outputs([output], [url])
    with live_transfer("pulling") as progress:
        checked = pull(Remote(url), output, progress, options.forced())
    click.echo(f"{wrote(output)}, checked against {checked}.")

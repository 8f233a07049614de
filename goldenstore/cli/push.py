"""`golden push` publishes a bundle in a folder or an S3-compatible store."""

from pathlib import Path

import click

from goldenstore.remote.push import push
from goldenstore.reports.live import live_transfer


@click.command("push")
@click.argument("path", metavar="BUNDLE", type=click.Path(path_type=Path))
@click.argument("url")
@click.option("--force", is_flag=True, help="Replace a bundle that is there already.")
def command(path: Path, url: str, force: bool) -> None:
    """Publish a bundle in a folder or an S3-compatible store.

    It is read back and checked, and its SHA-256 is written beside it.
    """
    with live_transfer("pushing") as progress:
        address = push(path, url, force, progress)
    click.echo(address)

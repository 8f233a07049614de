"""`golden schema` prints the JSON Schema of suite files."""

import json

import click

from goldenstore.recorders.sources.suites.schema import suite_schema


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of suites, for editors."""
    click.echo(json.dumps(suite_schema(), indent=1))

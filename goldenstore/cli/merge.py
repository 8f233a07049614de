"""`golden merge` joins bundles, or copies some of their cases into a new one."""

import contextlib
from pathlib import Path

import click

from goldenstore.bundle.merging import merge, readable_entries
from goldenstore.cli import options
from goldenstore.cli.outcome import prepare_outputs, wrote
from goldenstore.model.selection import matcher, require_each_matches
from goldenstore.outputs import BUNDLE, require_replaceable
from goldenstore.remote.opening import open_anywhere
from goldenstore.reports.text import counted, printable


@click.command("merge")
@click.argument("sources", metavar="BUNDLE...", nargs=-1, required=True)
@options.output_option(
    "-o", "--output", required=True, type=options.Output(BUNDLE, check=False), help="The bundle to write."
)
@options.patterns
@click.option("--salvage", is_flag=True, help="Leave out damaged cases instead of stopping at them.")
def command(sources: tuple[str, ...], output: Path, patterns: tuple[str, ...], salvage: bool) -> None:
    """Join bundles, or with -k take some of their cases."""
    with contextlib.ExitStack() as held:
        bundles = [held.enter_context(open_anywhere(source)) for source in sources]
        require_replaceable(output, BUNDLE, "merge", options.forced(), made_from=bundles)
        ids = [entry.id for bundle in bundles for _, entry in readable_entries(bundle, [])] if patterns else []
        require_each_matches(patterns, ids, ", ".join(bundle.name for bundle in bundles))
        # No inputs are named here, because the output may be one of them: that is how cases are added to a bundle.
        prepare_outputs([output], [])
        merged = merge(bundles, output, matcher(patterns, ids), salvage)
    for name in merged.lost:
        click.echo(f"left out as damaged: {printable(name)}")
    click.echo(f"{wrote(output)}, with {counted(merged.cases, 'case')}.")

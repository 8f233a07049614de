"""`golden generate` draws ATB cases from an operation's rules and writes them as a CSV file."""

from pathlib import Path

import click

from goldenstore.cli import options
from goldenstore.cli.outcome import prepare_outputs
from goldenstore.outputs.receipts import keep_receipt
from goldenstore.reports.text import counted


@click.command("generate")
@click.argument("targets", metavar="OP...", nargs=-1, required=True)
@options.output_option("-o", "--output", required=True, type=options.Output(".csv"), help="The case file to write.")
@click.option(
    "--soc", type=options.Soc(), help="The SoC family to draw for.  [default: Ascend910B, if it has the operation]"
)
@click.option("-n", "count", type=options.Count(10**6), default=50, show_default=True, help="Cases for each operation.")
@options.seed
@click.option("--invalid", is_flag=True, help="Draw cases that break exactly one rule.")
def command(targets: tuple[str, ...], output: Path, soc: str | None, count: int, seed: int, invalid: bool) -> None:
    """Draw ATB cases and write them as a CSV file.

    OP is an operation such as Linear or LinearOperation, `all`, or a .yaml file of ATB's case generator.
    """
    from goldenstore.recorders.sources.atb.casefile import write_rows
    from goldenstore.recorders.sources.atb.generating import generate

    prepare_outputs([output], [target for target in targets if Path(target).is_file()])
    rows = generate(targets, soc, count, seed, invalid)
    write_rows(output, rows)
    keep_receipt(output, "generate")
    click.echo(f"Wrote {counted(len(rows), 'invalid case' if invalid else 'case')} to {output}.")

"""`golden check` says whether each case of some sources is one that its operator accepts, and can repair ATB rows."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from goldenstore.cli import case_file_options, options
from goldenstore.cli.outcome import STDOUT, conclude, prepare_outputs
from goldenstore.errors import UsageError
from goldenstore.outputs import require_replaceable
from goldenstore.outputs.case_files import may_lack_its_receipt
from goldenstore.outputs.receipts import keep_receipt
from goldenstore.reports.text import printable

if TYPE_CHECKING:
    from goldenstore.recorders.references.atb.rules.row import Row

_MOST_REPAIRS_SHOWN = 20


@click.command("check")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@options.patterns
@options.soc
@case_file_options.op_maps
@options.imports
@options.reference_timeout
@click.option("--repair", is_flag=True, help="Write the ATB rows to -o, repaired where they can be.")
@options.output_option(
    "-o", "--output", type=options.Output(".csv", check=False), help="The case file that --repair writes."
)
@options.json_file
def command(
    sources: tuple[str, ...],
    patterns: tuple[str, ...],
    soc: str | None,
    op_maps: tuple[Path, ...],
    imports: tuple[str, ...],
    timeout: float | None,
    repair: bool,
    output: Path | None,
    json_file: Path | None,
) -> None:
    """Say whether each case is one that its operator accepts.

    An ATB row is held to the operation's rules. An ATK or TTK case is mapped to its call, and tried on shapes alone.
    Any other case is tried on its CPU reference.
    """
    from goldenstore.recorders.pipeline.checking import check
    from goldenstore.recorders.sources.atb.casefile import write_rows

    if repair != (output is not None):
        raise UsageError("--repair and -o go together, as in: golden check cases.csv --repair -o repaired.csv")
    # A receipt is the hidden hash that marks a case file as golden's own. If the existing output has none, only its
    # content can show that it is an earlier repair and safe to replace, so that decision waits for the new rows.
    undecided = output is not None and may_lack_its_receipt(output)
    if output:
        require_replaceable(output, ".csv", "check", options.forced() or undecided)
    prepare_outputs([output, json_file], [*sources, *op_maps])
    report, rows = check(sources, soc, patterns, imports, timeout, op_maps)
    if output and not rows:
        raise UsageError("--repair writes ATB rows, and there is none among these cases")
    if output:
        if undecided and not _is_repair_of(output, rows, sources):
            require_replaceable(output, ".csv", "check", options.forced())
        write_rows(output, rows)
        keep_receipt(output, "check")
    for result in [result for result in report.cases if result.status == "repaired"][:_MOST_REPAIRS_SHOWN]:
        click.echo(f"REPAIRED {printable(result.id)}\n  {printable(result.reason)}\n", err=json_file == STDOUT)
    conclude(report, {"json": json_file}, last_word=f"Wrote {output}." if output else "")


def _is_repair_of(output: Path, rows: list["Row"], sources: tuple[str, ...]) -> bool:
    """Whether the file holds exactly these rows. A copy of a source does not count, since it is the user's own work."""
    from goldenstore.recorders.sources.atb.casefile import write_rows

    held = output.read_bytes()
    if any(Path(source).is_file() and Path(source).read_bytes() == held for source in sources):
        return False
    # Rows name their tensor files by relative paths, so the file to compare with must be in the same folder.
    with tempfile.NamedTemporaryFile(prefix=".golden-", dir=output.parent) as trial:
        write_rows(Path(trial.name), rows)
        return Path(trial.name).read_bytes() == held

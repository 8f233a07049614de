"""`golden repro` writes one case as a script that needs only torch, and checks that the script shows the fault."""

from pathlib import Path

import click

from goldenstore.cli import options
from goldenstore.cli.one_case import case_pattern, read_case
from goldenstore.cli.replay_options import replay_options
from goldenstore.errors import DeviceError
from goldenstore.model.result import BAD_STATUSES
from goldenstore.replay.options import ReplayOptions
from goldenstore.reports.text import printable
from goldenstore.triage.repro.folder import SCRIPT, require_unedited
from goldenstore.triage.shrink.bench import open_bench


@click.command("repro")
@click.argument("path", metavar="BUNDLE")
@options.folder_output
@case_pattern
@replay_options
def command(path: str, output: Path, patterns: tuple[str, ...], asked: ReplayOptions) -> None:
    """Write a case as a repro.py that needs only torch.

    The script exits non-zero while the fault is there. It runs its own copy of a --kernel, unless it is given the
    original's folder.
    """
    force = options.forced()
    if not force:
        require_unedited(output)
    recording, asked, _ = read_case(path, patterns, asked)
    result = None
    with open_bench(asked) as bench:
        # These import torch. Doing so only now lets the worker start in the meantime.
        from goldenstore.triage.repro.proof import write_proven
        from goldenstore.triage.repro.script import write_repro

        try:
            result = bench.replay(recording)
        except DeviceError as error:
            untried = f"this host cannot use {asked.device}: {error}"
        else:
            untried = f"the case is {result.status} on {asked.device}" + f": {result.reason}" * bool(result.reason)
    if result is None or result.status not in BAD_STATUSES:
        write_repro(output, recording, asked, result, bench.environment, force)
        click.echo(printable(f"Wrote {output / SCRIPT}. It has not been seen to fail, since {untried}"))
        return
    shown, printed = write_proven(output, recording, asked, result, bench.environment, force)
    click.echo(f"Wrote {output / SCRIPT}, and ran it:")
    click.echo("\n".join(f"  {printable(line)}" for line in printed.splitlines()))
    if not shown:
        click.echo(printable(f"The script does not show what golden finds: {result.reason}"), err=True)
        raise click.exceptions.Exit(1)

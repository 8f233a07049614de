"""`golden shrink` reduces a failing case to the smallest one that fails in the same way."""

import contextlib
import shlex
import time
from pathlib import Path

import click

from goldenstore.bundle import BundleWriter, Manifest
from goldenstore.cli import INTERRUPTED_STATUS, options
from goldenstore.cli.one_case import case_pattern, read_case
from goldenstore.cli.outcome import prepare_outputs
from goldenstore.cli.replay_options import replay_options
from goldenstore.errors import GoldenError, UsageError
from goldenstore.model.result import BAD_STATUSES, Result
from goldenstore.replay.options import ReplayOptions
from goldenstore.reports.text import printable
from goldenstore.triage.shrink.bench import open_bench


@click.command("shrink")
@click.argument("path", metavar="BUNDLE")
@options.bundle_output
@case_pattern
@replay_options
@click.option("--reference", metavar="FILE.py:FUNC", help="The CPU reference of your own operator, as in its suite.")
@click.option(
    "--time-limit",
    type=options.Amount("seconds"),
    default=300.0,
    show_default=True,
    help="Seconds after which the smallest case so far is written.",
)
def command(
    path: str, output: Path, patterns: tuple[str, ...], asked: ReplayOptions, reference: str | None, time_limit: float
) -> None:
    """Reduce a failing case to the smallest one like it.

    Shapes, layouts and values are made plainer while the case still fails in the same way.
    """
    started = time.perf_counter()
    prepare_outputs([output], [path])
    recording, asked, bundle = read_case(path, patterns, asked)
    case = recording.case
    with contextlib.ExitStack() as held:
        bench = held.enter_context(open_bench(asked))
        # These import torch. Doing so only now lets the worker start in the meantime.
        from goldenstore.triage.shrink.reference import reference_worker
        from goldenstore.triage.shrink.search import Search

        ask = held.enter_context(reference_worker(recording, reference, asked))
        failure = bench.replay(recording)
        if failure.status not in BAD_STATUSES:
            why = f" ({failure.reason})" if failure.reason else ""
            raise UsageError(
                printable(f"{case.id} is {failure.status} on {asked.device}{why}, so there is nothing to shrink. ")
                + "Give the --device, --kernel and --standard with which it failed."
            )
        _show(failure)
        search = Search(recording, failure, bench.replay, ask)
        manifest = Manifest(sources=(Path(bundle).name,), environment=bench.environment, command="shrink")

        def save() -> None:
            with BundleWriter.create(output, manifest) as writer:
                writer.add(search.smallest)

        def improved() -> None:
            save()
            click.echo(f"  still fails: {_inputs(search.result)}")

        stopped: BaseException | None = None
        try:
            if not search.run(time_limit, improved):
                click.echo(f"Stopped at the --time-limit of {time_limit:g} s; shrink the result to go on.")
        except (KeyboardInterrupt, GoldenError) as error:
            stopped = error
    save()
    if search.smallest is recording:
        click.echo("No smaller case was found that fails in the same way.")
    else:
        _show(search.result)
    click.echo(f"Wrote {output} after {bench.replays:,} replays, in {time.perf_counter() - started:.1f} s. Next:")
    replaying = shlex.split(asked.rerun_command(str(output), search.smallest.case.id))
    click.echo(printable(f"  {shlex.join(['golden', 'repro', *replaying[2:], '-o', 'repro'])}"))
    if isinstance(stopped, GoldenError):
        raise stopped
    if stopped:
        raise click.exceptions.Exit(INTERRUPTED_STATUS)


def _inputs(result: Result) -> str:
    return printable(", ".join(result.inputs))


def _show(result: Result) -> None:
    click.echo(f"{result.status.upper()} {printable(result.id)}: {_inputs(result)}\n  {printable(result.reason)}")

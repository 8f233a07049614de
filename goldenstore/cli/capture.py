"""`golden capture` runs a Python program and records the operator calls that it makes as a bundle."""

import os
from pathlib import Path

import click

from goldenstore.cli import AUTOLOAD, USERS_AUTOLOAD, options, without_secrets
from goldenstore.cli.outcome import prepare_outputs, recording_outcome, tell
from goldenstore.errors import GoldenError, UsageError
from goldenstore.recorders.capture.launch import program_name, program_words, run_observed
from goldenstore.recorders.capture.recording import record_spool, spool_folder
from goldenstore.recorders.capture.spool import Caps, Spool
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.reports.live import live_progress


@click.command("capture", context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="-- SCRIPT.py [ARGS]...", nargs=-1, required=True, type=click.UNPROCESSED)
@options.bundle_output
@click.option(
    "--max-calls",
    type=options.Count(),
    default=Caps().max_calls,
    show_default=True,
    help="Calls to keep of each signature.",
)
@click.option(
    "--max-bytes", type=options.Size(), default="2GiB", show_default=True, help="Inputs and outputs to keep in all."
)
@options.imports
@options.jobs
@options.json_file
def command(
    program: tuple[str, ...],
    output: Path,
    max_calls: int,
    max_bytes: int,
    imports: tuple[str, ...],
    jobs: int,
    json_file: Path | None,
) -> None:
    """Record the operator calls of a running program.

    The program runs as it would under `python`, and its exit status is this command's. `-- -m MODULE` runs a module.
    """
    words = program_words(program)
    if output.resolve() == Path(words[0]).resolve():
        raise UsageError(f"-o {output} is the script; name the bundle to write, such as calls.h5")
    prepare_outputs([json_file], [output, words[0]])
    with spool_folder(output) as folder:
        status = run_observed(words, folder, Caps(max_calls, max_bytes), _users_environment())
        try:
            asked = RecordOptions(max_case_bytes=max_bytes, imports=imports, jobs=jobs)
            with live_progress("recording") as progress:
                report = record_spool(Spool(folder), program_name(words), output, asked, progress)
        except GoldenError as error:
            if not status:
                raise
            click.echo(f"Error: {without_secrets(str(error))}", err=True)
        else:
            idle = f"The program's main thread called no operator, so {output} was not written."
            last_word = recording_outcome(report, output) if report.cases else idle
            tell(report, {"json": json_file}, last_word, stderr=True)  # Leave standard output to the program.
    raise click.exceptions.Exit(status)


def _users_environment() -> dict[str, str]:
    """The environment as the user had it, before `main` turned off torch's loading of torch_npu."""
    environment = {name: value for name, value in os.environ.items() if name != AUTOLOAD}
    return environment if USERS_AUTOLOAD is None else {**environment, AUTOLOAD: USERS_AUTOLOAD}

"""`golden capture` runs a Python program and records the operator calls that it makes as a bundle."""

import os
import secrets
import shlex
from collections import Counter
from pathlib import Path

import click

from goldenstore.cli import AUTOLOAD, USERS_AUTOLOAD, options, without_secrets
from goldenstore.cli.modules import capture_modules
from goldenstore.cli.outcome import prepare_outputs, recording_outcome, tell
from goldenstore.errors import GoldenError, UsageError
from goldenstore.model.result import Report, Result
from goldenstore.outputs import BUNDLE, require_replaceable
from goldenstore.recorders.capture.choice import Choice, step_ranges
from goldenstore.recorders.capture.launch import program_name, program_words, run_observed
from goldenstore.recorders.capture.recording import beside, bundles_to_write, record_spool, spool_folder
from goldenstore.recorders.capture.spool import Settings, Spool
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.reports.live import live_progress


@click.command("capture", context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="-- SCRIPT.py [ARGS]...", nargs=-1, type=click.UNPROCESSED)
@options.bundle_output
@click.option("--modules", is_flag=True, help="Record each module's calls, for `golden replay BUNDLE -- SCRIPT.py`.")
@click.option("--outputs", is_flag=True, help="Keep every call with what the device returned, for `golden judge`.")
@click.option("--module", "in_modules", multiple=True, metavar="PATH", help="Only calls in this module. Repeats.")
@click.option("--op", "ops", multiple=True, metavar="NAME", help="Only calls of this operator. Repeats.")
@click.option("--step", "steps", multiple=True, metavar="N[-M]", help="Only these calls of the model, from 0. Repeats.")
@click.option("--per-module", is_flag=True, help="Keep calls for each module, even if an earlier one made the like.")
@click.option("--largest", is_flag=True, help="Keep the calls with the largest input values, and not the first.")
@click.option("--max-calls", type=options.Count(), help="Calls to keep of each signature: 1, or all with --outputs.")
@click.option(
    "--max-bytes", type=options.Size(), default="2GiB", show_default=True, help="Inputs and outputs to keep in all."
)
@click.option("--resume", is_flag=True, help="Record the calls that an interrupted capture saved.")
@options.imports
@options.jobs
@options.json_file
def command(
    program: tuple[str, ...],
    output: Path,
    modules: bool,
    outputs: bool,
    in_modules: tuple[str, ...],
    ops: tuple[str, ...],
    steps: tuple[str, ...],
    per_module: bool,
    largest: bool,
    max_calls: int | None,
    max_bytes: int,
    resume: bool,
    imports: tuple[str, ...],
    jobs: int,
    json_file: Path | None,
) -> None:
    """Record the operator calls of a running program.

    The program runs as it would under `python`, and its exit status is this command's. `-- -m MODULE` runs a module.
    Each child process or rank gets a bundle of its own.
    """
    if not program and (modules or not resume):
        raise click.UsageError("Missing argument '-- SCRIPT.py [ARGS]...'.")
    choice = Choice(max_calls, max_bytes, outputs, in_modules, ops, step_ranges(steps), per_module, largest)
    words = program_words(program) if program else []
    if words and output.resolve() == Path(words[0]).resolve():
        raise UsageError(f"-o {output} is the script; name the bundle to write, such as calls.h5")
    prepare_outputs([json_file], [output, *words[:1]])
    if modules:
        capture_modules(words, output, max_bytes, json_file)
    status, target = 0, _own_bundle(output)
    try:
        with spool_folder(target, resume, resumable=True) as folder:
            if (settings := Settings.load(folder)) is None:
                if not words:
                    raise UsageError(f"no interrupted capture of {output} is left; name the program after --")
                settings = Settings(program_name(words), choice, secrets.token_hex(8))
                settings.save(folder)
                status = run_observed(words, folder, _users_environment())
            asked = RecordOptions(max_case_bytes=settings.choice.max_bytes, imports=imports, jobs=jobs, resume=resume)
            try:
                report, last_word = _record(Spool(folder), settings, target, asked)
            except (KeyboardInterrupt, GoldenError):
                again = shlex.join(["golden", "capture", "--resume", "-o", str(output)])
                click.echo(f"The program's calls are kept in {folder}. `{again}` records them.", err=True)
                raise
    except GoldenError as error:
        if not status:
            raise
        click.echo(f"Error: {without_secrets(str(error))}", err=True)
    else:
        tell(report, {"json": json_file}, last_word, stderr=True)  # Leave standard output to the program.
    raise click.exceptions.Exit(status)


def _own_bundle(output: Path) -> Path:
    """The bundle to write. When a launcher starts this command once for each rank, each needs its own."""
    rank = os.environ.get("RANK", "")
    is_one_of_several = rank.isdecimal() and os.environ.get("WORLD_SIZE", "1") != "1"
    return beside(output, f"rank{rank}") if is_one_of_several else output


def _record(spool: Spool, settings: Settings, output: Path, asked: RecordOptions) -> tuple[Report, str]:
    """Writes a bundle for each process. Returns one report of them all, and the summary's last words."""
    bundles = bundles_to_write(spool, output)
    for target in bundles:
        require_replaceable(target, BUNDLE, "capture", options.forced())
    cases: list[Result] = []
    left_out: Counter[str] = Counter()
    whole, outcomes = Report("capture", cases), []
    for target, calls in bundles.items():
        with live_progress("recording") as progress:
            report = record_spool(calls, settings.name, target, asked, progress, f"{settings.token} {target.name}")
        for result in report.cases if target != output else ():
            result.bundle = str(target)
        cases += report.cases
        left_out.update(report.left_out)
        whole.environment = report.environment or whole.environment
        whole.seconds, whole.dropped = round(whole.seconds + report.seconds, 3), whole.dropped + report.dropped
        outcomes.append(recording_outcome(report, target))
    whole.left_out = dict(left_out)
    if left_out:
        outcomes.insert(0, f"{left_out.total():,} of {left_out.total() + len(cases):,} calls were left out.")
    return whole, " ".join(outcomes) or f"The program's main thread called no operator, so {output} was not written."


def _users_environment() -> dict[str, str]:
    """The environment as the user had it, before `main` turned off torch's loading of torch_npu."""
    environment = {name: value for name, value in os.environ.items() if name != AUTOLOAD}
    return environment if USERS_AUTOLOAD is None else {**environment, AUTOLOAD: USERS_AUTOLOAD}

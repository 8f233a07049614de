"""`golden replay` runs the cases of bundles on a device and judges their outputs."""

import contextlib
import dataclasses
from pathlib import Path

import click

from goldenstore.cli import modules, options
from goldenstore.cli.outcome import conclude, prepare_outputs
from goldenstore.cli.replay_options import replay_options
from goldenstore.cluster.connection import connected
from goldenstore.cluster.replaying import RaySession
from goldenstore.errors import UsageError
from goldenstore.remote.opening import local_copies
from goldenstore.replay.engine import replay
from goldenstore.replay.known_failures.rerun import Rerun
from goldenstore.replay.known_failures.waivers import load_waivers
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.session import Session
from goldenstore.reports.json_report import read_report
from goldenstore.reports.live import live_progress, live_transfer


def _shard(ctx: click.Context, param: click.Parameter, text: str) -> tuple[int, int]:
    """Reads the `I/N` of --shard."""
    shard, _, shards = text.partition("/")
    if not (shard.isdecimal() and shards.isdecimal() and 1 <= int(shard) <= int(shards)):
        raise click.BadParameter(f"'{text}' should be I/N with I from 1 to N, such as 2/4")
    return int(shard), int(shards)


def _kernels_of(suites: tuple[Path, ...]) -> dict[str, str]:
    """The `FILE.py:FUNC` that the suites of --kernels-from name for each operator."""
    kernels: dict[str, str] = {}
    for suite in suites:
        from goldenstore.recorders.sources.suites.kernels import suite_kernels  # Slow to import, and seldom needed.

        named = suite_kernels(suite)
        if not named:
            raise UsageError(f"--kernels-from {suite}: that suite has no `kernel:`")
        for op, target in named.items():
            if kernels.setdefault(op, target) != target:
                raise UsageError(f"--kernels-from {suite}: an earlier suite names another kernel for {op}")
    return kernels


@click.command("replay", cls=modules.TakesProgram)
@click.argument("bundles", metavar="BUNDLE... [-- SCRIPT.py [ARGS]...]", nargs=-1, required=True)
@options.patterns
@replay_options
@click.option(
    "--kernels-from",
    "suites",
    multiple=True,
    type=options.INPUT_FILE,
    metavar="SUITE.yaml",
    help="Run the kernels that a suite names with `kernel:`. Repeats.",
)
@click.option("--shard", default="1/1", metavar="I/N", callback=_shard, help="Replay the I-th of N even parts.")
@options.jobs
@options.ray
@click.option("--time", "timed", is_flag=True, help="Also measure the device time of each case that passes.")
@options.strict
@options.waivers
@click.option(
    "--failed-from", type=options.INPUT_FILE, help="Only the cases that were bad or never ran in this report."
)
@click.option(
    "--save-failures", type=options.Output(".h5"), help="Write the bad cases, with their outputs, as a bundle."
)
@modules.module_map
@click.option(
    "--save-outputs", type=options.Output(".h5"), help="Write every case, with its outputs, for `golden diff`."
)
@options.report_files
def command(
    bundles: tuple[str, ...],
    patterns: tuple[str, ...],
    asked: ReplayOptions,
    suites: tuple[Path, ...],
    shard: tuple[int, int],
    jobs: int,
    ray: str | None,
    timed: bool,
    strict: bool,
    waivers: Path | None,
    failed_from: Path | None,
    save_failures: Path | None,
    module_map: Path | None,
    save_outputs: Path | None,
    files: dict[str, Path],
) -> None:
    """Run a bundle's cases on a device and judge the outputs."""
    prepare_outputs([*files.values(), save_failures, save_outputs], [*bundles, asked.judging.widen, waivers, *suites])
    asked = dataclasses.replace(
        asked,
        patterns=patterns,
        suite_kernels=_kernels_of(suites),
        shard=shard,
        jobs=jobs,
        timed=timed,
        rerun=Rerun.after(read_report(failed_from), strict) if failed_from else None,
        waivers=load_waivers(waivers) if waivers else (),
        save_failures=save_failures,
        save_outputs=save_outputs,
    )
    if (report := modules.replay_program(bundles, asked, module_map)) is not None:
        conclude(report, files, strict)
        return
    with contextlib.ExitStack() as held:
        if ray is not None:
            held.enter_context(connected(ray))
        with live_transfer("fetching") as transfer:
            names = held.enter_context(local_copies(bundles, patterns, transfer))
        with live_progress("replaying") as progress:
            report = replay(
                list(names), dataclasses.replace(asked, names=names), progress, Session if ray is None else RaySession
            )
    conclude(report, files, strict)

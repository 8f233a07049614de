import contextlib
import dataclasses
from pathlib import Path

import click

from goldenstore.cli import options
from goldenstore.cli.outcome import conclude, prepare_outputs
from goldenstore.cluster.connection import connected
from goldenstore.cluster.replaying import RaySession
from goldenstore.recorders.references import all_references
from goldenstore.replay.atb.routes import ROUTES
from goldenstore.replay.engine import replay
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.session import Session
from goldenstore.replay.waivers import load_waivers
from goldenstore.reports.json_report import read_report
from goldenstore.reports.live import live_progress, live_transfer
from goldenstore.sharing.opening import local_copies


def _shard(ctx: click.Context, param: click.Parameter, text: str) -> tuple[int, int]:
    shard, _, shards = text.partition("/")
    if not (shard.isdecimal() and shards.isdecimal() and 1 <= int(shard) <= int(shards)):
        raise click.BadParameter(f"'{text}' should be I/N with I from 1 to N, such as 2/4")
    return int(shard), int(shards)


@click.command("replay")
@click.argument("bundles", metavar="BUNDLE...", nargs=-1, required=True)
@options.device
@click.option("--device-defaults", is_flag=True, help="Leave HF32 and other precision settings as the host has them.")
@click.option("--atb-route", type=click.Choice(ROUTES), help="How an NPU runs ATB cases. [default: the best present]")
@options.patterns
@click.option("--shard", default="1/1", metavar="I/N", callback=_shard, help="Replay the I-th of N even parts.")
@options.ray
@options.standards
@options.rtol
@options.atol
@options.widen
@options.kernels
@options.imports
@options.compiled
@options.compile_backend
@click.option(
    "--repeat", type=click.IntRange(min=1), default=1, help="Run each case this often, to find flaky kernels."
)
@click.option(
    "--timeout",
    type=options.Amount(zero=False),
    default=ReplayOptions.timeout,
    show_default=True,
    help="Seconds after which a case counts as crashed.",
)
@click.option("--jobs", type=click.IntRange(min=1), default=1, help="Worker processes on the CPU device.")
@click.option("--time", "timed", is_flag=True, help="Also measure the device time of each case that passes.")
@options.strict
@click.option("--waivers", type=click.Path(path_type=Path), help="A YAML file of known failures.")
@click.option(
    "--failed-from", type=click.Path(path_type=Path), help="Only the cases that were bad in this JSON report."
)
@click.option(
    "--save-failures", type=options.Output(".h5"), help="Write the bad cases, with their outputs, as a bundle."
)
@options.report_files
def command(
    bundles: tuple[str, ...],
    device: str,
    device_defaults: bool,
    atb_route: str | None,
    patterns: tuple[str, ...],
    shard: tuple[int, int],
    ray: str | None,
    standards: tuple[str, ...],
    rtol: float | None,
    atol: float | None,
    widen: Path | None,
    kernels: dict[str, str],
    imports: tuple[str, ...],
    compiled: bool,
    compile_backend: str | None,
    repeat: int,
    timeout: float,
    jobs: int,
    timed: bool,
    strict: bool,
    waivers: Path | None,
    failed_from: Path | None,
    save_failures: Path | None,
    files: dict[str, Path],
) -> None:
    """Run a bundle's cases on a device and judge the outputs."""
    prepare_outputs([*files.values(), save_failures], [*bundles, *filter(None, [widen, waivers])])
    asked = ReplayOptions(
        device=device,
        device_defaults=device_defaults,
        atb_route=atb_route or "",
        judging=options.judging(standards, rtol, atol, widen),
        kernels=kernels,
        imports=imports,
        references=all_references,
        patterns=patterns,
        shard=shard,
        repeat=repeat,
        timeout=timeout,
        jobs=jobs,
        timed=timed,
        compile=options.backend(device, compiled, compile_backend),
        only=frozenset(result.id for result in read_report(failed_from).bad(strict)) if failed_from else None,
        waivers=load_waivers(waivers) if waivers else (),
        save_failures=save_failures,
    )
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

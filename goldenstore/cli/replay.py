from pathlib import Path

import click

from goldenstore.cli import options
from goldenstore.cli.outcome import conclude, prepare_outputs
from goldenstore.recorders.references import all_references
from goldenstore.replay.engine import replay
from goldenstore.replay.options import ReplayOptions
from goldenstore.reports.live import live_progress


def _shard(ctx: click.Context, param: click.Parameter, text: str) -> tuple[int, int]:
    shard, _, shards = text.partition("/")
    if not (shard.isdecimal() and shards.isdecimal() and 1 <= int(shard) <= int(shards)):
        raise click.BadParameter(f"'{text}' should be I/N with I from 1 to N, such as 2/4")
    return int(shard), int(shards)


@click.command("replay")
@click.argument("bundles", metavar="BUNDLE...", nargs=-1, required=True)
@options.device
@click.option("--device-defaults", is_flag=True, help="Leave HF32 and other precision settings as the host has them.")
@options.patterns
@click.option("--shard", default="1/1", metavar="I/N", callback=_shard, help="Replay the I-th of N even parts.")
@options.standards
@options.rtol
@options.atol
@options.widen
@options.kernels
@options.imports
@click.option(
    "--repeat", type=click.IntRange(min=1), default=1, help="Run each case this often, to find flaky kernels."
)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=ReplayOptions.timeout,
    show_default=True,
    help="Seconds after which a case counts as crashed.",
)
@click.option("--jobs", type=click.IntRange(min=1), default=1, help="Worker processes on the CPU device.")
@click.option("--strict", is_flag=True, help="Exit 1 for a skip that the case's own `requires` did not cause.")
@options.json_file
def command(
    bundles: tuple[str, ...],
    device: str,
    device_defaults: bool,
    patterns: tuple[str, ...],
    shard: tuple[int, int],
    standards: tuple[str, ...],
    rtol: float | None,
    atol: float | None,
    widen: Path | None,
    kernels: dict[str, str],
    imports: tuple[str, ...],
    repeat: int,
    timeout: float,
    jobs: int,
    strict: bool,
    json_file: Path | None,
) -> None:
    """Run a bundle's cases on a device and judge the outputs."""
    prepare_outputs([json_file], [*bundles, *filter(None, [widen])])
    asked = ReplayOptions(
        device=device,
        device_defaults=device_defaults,
        judging=options.judging(standards, rtol, atol, widen),
        kernels=kernels,
        imports=imports,
        references=all_references,
        patterns=patterns,
        shard=shard,
        repeat=repeat,
        timeout=timeout,
        jobs=jobs,
    )
    with live_progress("replaying") as progress:
        report = replay(bundles, asked, progress)
    conclude(report, json_file, strict)

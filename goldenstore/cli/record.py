from pathlib import Path

import click

from goldenstore.cli import options
from goldenstore.cli.outcome import conclude, prepare_outputs
from goldenstore.recorders.draft import SourceOptions
from goldenstore.recorders.options import RecordOptions
from goldenstore.recorders.pipeline import record
from goldenstore.reports.live import live_progress
from goldenstore.sizes import format_size


@click.command("record")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("-o", "--output", required=True, type=options.OUTPUT_FILE, help="The bundle to write.")
@options.patterns
@options.seed
@options.soc
@click.option(
    "--max-case-bytes",
    type=options.Size(),
    default="4GiB",
    show_default=True,
    help="Skip cases with more input and output.",
)
@click.option("--edges", is_flag=True, help="Also record edge cases derived from each case.")
@options.imports
@click.option(
    "--jobs", type=click.IntRange(min=1), default=1, show_default=True, help="Worker processes, of one thread each."
)
@click.option("--timeout", type=click.FloatRange(min=0, min_open=True), help="Seconds after which a case is given up.")
@click.option("--resume", is_flag=True, help="Keep the cases that an interrupted run finished.")
@click.option("--fresh", is_flag=True, help="Copy no unchanged case from the existing bundle.")
@options.json_file
def command(
    sources: tuple[str, ...],
    output: Path,
    patterns: tuple[str, ...],
    seed: int,
    soc: str | None,
    max_case_bytes: int,
    edges: bool,
    imports: tuple[str, ...],
    jobs: int,
    timeout: float | None,
    resume: bool,
    fresh: bool,
    json_file: Path | None,
) -> None:
    """Run CPU references and write a bundle.

    A SOURCE is a .yaml suite, a folder of them, or builtin:NAME.
    """
    prepare_outputs([json_file], [output, *sources])
    asked = RecordOptions(
        SourceOptions(seed, soc),
        patterns,
        max_case_bytes,
        imports,
        edges=edges,
        jobs=jobs,
        timeout=timeout,
        resume=resume,
        fresh=fresh,
    )
    with live_progress("recording") as progress:
        report = record(sources, output, asked, progress)
    written = "recorded" in report.summary
    last_word = f"Wrote {output} ({format_size(output.stat().st_size)})." if written else f"{output} was not written."
    conclude(report, json_file, last_word=last_word)

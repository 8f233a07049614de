"""`golden record` runs the CPU references of some sources and writes a bundle."""

import contextlib
from pathlib import Path

import click

from goldenstore.cli import case_file_options, options
from goldenstore.cli.outcome import conclude, prepare_outputs, recording_outcome
from goldenstore.cluster.connection import connected
from goldenstore.cluster.recording import record_on_ray
from goldenstore.model.dtypes import ITEM_SIZES, canonical_dtype
from goldenstore.plugins import did_you_mean
from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.pipeline.jobs import record_here
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.recording import record
from goldenstore.reports.live import live_progress


def _dtype_names(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    """Reads the values of --dtype, each of which is a dtype, a list of them or `all`."""
    names: list[str] = []
    for word in ",".join(given).replace(",", " ").split():
        name = canonical_dtype(word)
        if name is None and word.lower() != "all":
            raise click.BadParameter(f"'{word}' is no dtype{did_you_mean(word, ITEM_SIZES)}")
        names += [name] if name else ITEM_SIZES
    return tuple(dict.fromkeys(names))


@click.command("record")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@options.bundle_output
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
@click.option(
    "--dtype",
    "dtypes",
    multiple=True,
    callback=_dtype_names,
    metavar="NAME",
    help="For opinfo: a dtype, a list with commas, or all. Repeats.  [default: float32, float16, bfloat16]",
)
@click.option(
    "--max-samples",
    type=options.Count(),
    default=SourceOptions.max_samples,
    show_default=True,
    help="For opinfo: samples of each operator, dtype and form.",
)
@click.option("--max-comparisons", type=options.Count(), help="For test files: cases to take from each test.")
@click.option("--include-skipped", is_flag=True, help="For test files: also record the tests marked as skipped.")
@click.option(
    "--file-timeout",
    type=options.Seconds(),
    default=SourceOptions.file_timeout,
    show_default=True,
    help="For test files: seconds that each file may run.",
)
@case_file_options.op_maps
@case_file_options.golden_scripts
@options.imports
@click.option(
    "--jobs",
    type=options.Count(),
    help="Worker processes.  [default: up to one for each core, as the work calls for and memory allows]",
)
@options.ray
@options.reference_timeout
@click.option(
    "--resume", is_flag=True, help="Keep the cases that an interrupted run finished without running your code."
)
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
    dtypes: tuple[str, ...],
    max_samples: int,
    include_skipped: bool,
    file_timeout: float,
    max_comparisons: int | None,
    op_maps: tuple[Path, ...],
    golden_scripts: tuple[str, ...],
    imports: tuple[str, ...],
    jobs: int | None,
    ray: str | None,
    timeout: float | None,
    resume: bool,
    fresh: bool,
    json_file: Path | None,
) -> None:
    """Run CPU references and write a bundle.

    A SOURCE is a .yaml suite, a .csv of ATB or TTK cases, a .json of ATK cases, a .py file of torch_npu tests (whose
    code is run), a folder of those, an msprobe dump, builtin:NAME or opinfo:PATTERN.
    """
    if dtypes and not any(source.startswith("opinfo:") for source in sources):
        raise click.UsageError("--dtype is for opinfo: sources; -k selects among the cases of others")
    prepare_outputs([json_file], [output, *sources, *op_maps, *golden_scripts])
    source = SourceOptions(
        seed,
        soc,
        dtypes=dtypes,
        max_samples=max_samples,
        include_skipped=include_skipped,
        file_timeout=file_timeout,
        max_comparisons=max_comparisons,
        op_maps=op_maps,
        golden_scripts=golden_scripts,
    )
    asked = RecordOptions(
        source, patterns, max_case_bytes, imports, edges=edges, jobs=jobs, timeout=timeout, resume=resume, fresh=fresh
    )
    with contextlib.nullcontext() if ray is None else connected(ray), live_progress("recording") as progress:
        report = record(sources, output, asked, progress, record_here if ray is None else record_on_ray)
    conclude(report, {"json": json_file}, last_word=recording_outcome(report, output))

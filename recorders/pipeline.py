"""`golden record`: from sources, through workers and a journal, to a bundle."""

import contextlib
import functools
import platform
import time
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import xxhash

import goldenstore
from goldenstore.bundle import Bundle, BundleWriter, Manifest
from goldenstore.errors import BundleError, UsageError
from goldenstore.progress import Progress
from goldenstore.recorders.draft import Plan
from goldenstore.recorders.jobs import JobRunner, Recorder, record_here
from goldenstore.recorders.journal import Journal, Kept
from goldenstore.recorders.options import RecordOptions
from goldenstore.recorders.selecting import plan_matcher
from goldenstore.recorders.sources import list_plans, source_label
from goldenstore.recorders.worker import Job
from goldenstore.result import Report, Result
from goldenstore.selection import matcher, nothing_matches


def record(
    sources: Sequence[str],
    target: Path,
    options: RecordOptions,
    progress: Progress | None = None,
    run: JobRunner = record_here,
) -> Report:
    """Writes `target` unless no case could be recorded, in which case an old bundle stays."""
    started = time.perf_counter()
    if target.is_dir() or any(Path(source).resolve() == target.resolve() for source in sources):
        raise UsageError(f"-o {target} is a folder or a source; name the bundle to write, such as cases.h5")
    report = record_plans(list_plans(sources, options.source), sources, target, options, progress, run)
    report.seconds = round(time.perf_counter() - started, 3)
    return report


def record_plans(
    listed: list[Plan],
    sources: Sequence[str],
    target: Path,
    options: RecordOptions,
    progress: Progress | None = None,
    run: JobRunner = record_here,
) -> Report:
    started = time.perf_counter()
    plans = list(filter(plan_matcher(options.patterns, [plan.id for plan in listed], options.edges), listed))
    manifest = Manifest(options.source.seed, tuple(map(source_label, sources)), recording_environment())
    with Journal(target, options.resume) as journal:
        kept = _run_plans(plans, listed, journal, target, options, progress or Progress(), run) if plans else []
        if not kept:
            raise nothing_matches(options.patterns, ", ".join(sources), "record without -k to see the ids")
        if any(one.file for one in kept):
            with BundleWriter.create(target, manifest, journal.folder) as writer:
                for packed in journal.packed_cases(kept):
                    writer.add_packed(packed)
    results = [one.result for one in kept]
    return Report("record", results, manifest.environment, seconds=round(time.perf_counter() - started, 3))


def recording_environment() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in ("torch", "numpy")}
    system = f"{platform.system()} {platform.machine()}"
    return {"golden": goldenstore.__version__, **versions, "python": platform.python_version(), "platform": system}


def _run_plans(
    plans: list[Plan],
    listed: list[Plan],
    journal: Journal,
    target: Path,
    options: RecordOptions,
    progress: Progress,
    run: JobRunner,
) -> list[Kept]:
    finished, earlier = journal.finished_plans(), {} if options.fresh else _earlier_cases(target)
    kept: list[list[Kept]] = []
    jobs = []
    for number, plan in enumerate(plans):
        recipe = _recipe(plan, options)
        kept.append(finished.get(recipe, []))
        if recipe not in finished:
            # The old bundle cannot say what a plan that expands left out.
            reusable = not (plan.expands or options.edges or options.imports)
            jobs.append(Job(number, plan, recipe, earlier.get(recipe) if reusable else None))

    ops = {plan.op for plan in plans}
    recorder = Recorder(options, journal.folder, target, [plan for plan in listed if plan.verify and plan.op in ops])
    progress.begin(job.plan.input_bytes for job in jobs)
    with contextlib.closing(run(jobs, recorder)) as events:
        for job, one in events:
            if one:
                kept[job.number].append(one)
                progress.saw(one.result)
            else:
                progress.advance(job.plan.input_bytes)
    return _with_unique_ids([one for cases in kept for one in cases], options.patterns, plans)


def _with_unique_ids(cases: list[Kept], patterns: Sequence[str], plans: list[Plan]) -> list[Kept]:
    """Applies `-k` now that every id is known. The failure of a whole plan is always reported."""
    selects = matcher(patterns, (one.result.id for one in cases))
    planned = {plan.id for plan in plans}
    seen, unique = set(), []
    for one in cases:
        result = one.result
        if one.file and result.id in seen:
            unique.append(Kept(Result(result.id, result.op, "error", "an earlier case has the same id")))
        elif selects(result.id) or (result.status == "error" and result.id in planned):
            unique.append(one)
            seen.update([result.id] if one.file else [])
    return unique


def _earlier_cases(target: Path) -> dict[str, int]:
    with contextlib.suppress(BundleError), Bundle(target) as old:
        return {entry.recipe: number for number, entry in enumerate(old.entries()) if entry.recipe}
    return {}


def _recipe(plan: Plan, options: RecordOptions) -> str:
    if not plan.recipe:
        return ""
    patterns = options.patterns if plan.expands or options.edges else ()
    asked = (options.source, options.max_case_bytes, options.edges, options.imports, patterns)
    return xxhash.xxh3_64_hexdigest(f"{plan.id} {plan.recipe} {asked} {_recorder_identity()}".encode())


@functools.cache
def _recorder_identity() -> str:
    """Covers golden's own code, so that an edited reference or rule is never mistaken for the old one."""
    package = Path(goldenstore.__file__).parent
    files = sorted(path for part in ("recorders", "comparison", "execution") for path in (package / part).rglob("*.py"))
    plugins = [
        (point.name, point.dist and point.dist.version)
        for point in metadata.entry_points(group="goldenstore.references")
    ]
    code = xxhash.xxh3_128_hexdigest(b"".join(path.read_bytes() for path in files))
    return f"{code} {plugins} {recording_environment()}"

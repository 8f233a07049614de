"""`golden record`: from sources, through workers and a journal, to a bundle."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from goldenstore.bundle import Bundle, BundleWriter, Manifest
from goldenstore.errors import BundleError, UsageError
from goldenstore.model.progress import Progress
from goldenstore.model.result import Report, Result
from goldenstore.model.selection import inclusions, matcher, nothing_matches, require_each_matches
from goldenstore.recorders.drafting.draft import Plan
from goldenstore.recorders.pipeline.job_recording import Job
from goldenstore.recorders.pipeline.jobs import JobRunner, Recorder, record_here
from goldenstore.recorders.pipeline.journal import Journal, Kept
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.plan_filter import plan_matcher
from goldenstore.recorders.pipeline.plan_recording import EDGES
from goldenstore.recorders.pipeline.private_results import without_private_paths
from goldenstore.recorders.pipeline.reuse import UNCHANGED, recipe_of, recording_environment
from goldenstore.recorders.sources.listing import list_plans, source_label

_SEE_THE_IDS = "record without -k to see the ids"


def record(
    sources: Sequence[str],
    target: Path,
    options: RecordOptions,
    progress: Progress | None = None,
    run: JobRunner = record_here,
) -> Report:
    """Records every case of the sources into a bundle, and returns a report with a result for each.

    Args:
        sources: Files, folders or `SCHEME:NAME`.
        target: The bundle to write. If no case could be recorded, an existing one is left as it was.
        options: The command's options.
        progress: Is told of each case as it finishes.
        run: Runs the jobs, on this host or on a cluster.
    """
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
    command: str = "record",
) -> Report:
    """Like `record`, for plans that are listed already. `sources` and `command` only label the bundle and report."""
    started = time.perf_counter()
    plans = list(filter(plan_matcher(options.patterns, [plan.id for plan in listed], options.edges), listed))
    manifest = Manifest(
        options.source.seed, tuple(map(source_label, sources)), recording_environment(), command=command
    )
    where = ", ".join(sources)
    if not (options.edges or any(plan.expands for plan in listed)):  # Every id is known before any work is done.
        require_each_matches(options.patterns, (plan.id for plan in listed), where, _SEE_THE_IDS)
    with Journal(target, options.resume, options.fresh) as journal:
        old_ids, old_recipes = _old_cases(target)
        earlier = {} if options.fresh else old_recipes
        kept = _run_plans(plans, listed, journal, target, earlier, options, progress or Progress(), run)
        kept = _with_unique_ids(kept, options.patterns, plans, listed)
        if not kept:
            raise nothing_matches(options.patterns, where, _SEE_THE_IDS)
        # If a whole plan failed, it may have held the cases that `-k` asked for. Its error then says more than "nothing
        # matches" would.
        expanding = {plan.id for plan in plans if plan.expands or options.edges}
        if not any(_is_failure_of_many(one.result, expanding) for one in kept):
            require_each_matches(inclusions(options.patterns), (one.result.id for one in kept), where, _SEE_THE_IDS)
        if any(one.file for one in kept):
            with BundleWriter.create(target, manifest, journal.folder) as writer:
                for packed in journal.packed_cases(kept):
                    writer.add_packed(packed)
    recorded = {one.result.id: one.result for one in kept if one.file}
    return Report(
        command,
        [one.result for one in kept],
        manifest.environment,
        seconds=round(time.perf_counter() - started, 3),
        reused=sum(result.reason == UNCHANGED for result in recorded.values()),
        dropped=len(old_ids - recorded.keys()) if recorded else 0,
    )


def _run_plans(
    plans: list[Plan],
    listed: list[Plan],
    journal: Journal,
    target: Path,
    earlier: dict[str, int],
    options: RecordOptions,
    progress: Progress,
    run: JobRunner,
) -> list[Kept]:
    finished = journal.finished_plans()
    kept: list[list[Kept]] = []
    jobs = []
    for number, plan in enumerate(plans):
        recipe = recipe_of(plan, options)
        kept.append([_as_reused(one) for one in finished.get(recipe, [])])
        if recipe not in finished:
            # The old bundle does not list the cases that an expanding plan skipped, so such a plan is always run again.
            reusable = not (plan.expands or options.edges)
            jobs.append(Job(number, plan, recipe, earlier.get(recipe) if reusable else None))

    ops = {plan.op for plan in plans}
    recorder = Recorder(options, journal.folder, target, [plan for plan in listed if plan.verify and plan.op in ops])
    progress.begin(job.plan.input_bytes for job in jobs)
    with contextlib.closing(run(jobs, recorder)) as events:
        for job, one in events:
            if one:
                one = one._replace(result=without_private_paths(one.result))
                kept[job.number].append(one)
                progress.saw(one.result)
            else:
                progress.advance(job.plan.input_bytes)
    return [one for cases in kept for one in cases]


def _as_reused(kept: Kept) -> Kept:
    result = replace(kept.result, reason=UNCHANGED) if kept.file else kept.result
    return kept._replace(result=without_private_paths(result))


def _is_failure_of_many(result: Result, plan_ids: set[str]) -> bool:
    """Whether the result stands for a whole plan, or for all the edge cases of a parent, whose ids nobody knows."""
    return result.status == "error" and (result.id in plan_ids or result.id.endswith(EDGES))


def _with_unique_ids(
    cases: list[Kept], patterns: Sequence[str], plans: list[Plan], listed: Sequence[Plan]
) -> list[Kept]:
    """Applies `-k` now that every id is known, and turns a repeated id into an error.

    The failure of a whole plan is kept even if its id does not match.
    """
    selects = matcher(patterns, [*(one.result.id for one in cases), *(plan.id for plan in listed if not plan.expands)])
    planned = {plan.id for plan in plans}
    seen, unique = set(), []
    for one in cases:
        result = one.result
        if one.file and result.id in seen:
            unique.append(Kept(Result(result.id, result.op, "error", "an earlier case has the same id")))
        elif selects(result.id) or _is_failure_of_many(result, planned):
            unique.append(one)
            seen.update([result.id] if one.file else [])
    return unique


def _old_cases(target: Path) -> tuple[set[str], dict[str, int]]:
    """The ids in the bundle that is about to be replaced, and the numbers of its cases by their recipes."""
    ids, recipes = set(), {}
    with contextlib.suppress(BundleError), Bundle(target) as old:  # There may be none, or a damaged one.
        for number, entry in enumerate(old.entries()):
            ids.add(entry.id)
            if entry.recipe:
                recipes[entry.recipe] = number
    return ids, recipes

"""Joins the reports of shards and reruns into one, and works out whether together they make a whole run."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from goldenstore.model.result import Coverage, Report, Result, digest_of_cases
from goldenstore.model.selection import matcher

_MOST_NAMED_SHARDS = 10


def join_reports(reports: Sequence[Report]) -> Report:
    cases = _standing_results(reports)
    coverage = [part for report in reports for part in _coverage(report)]
    runs: dict[str, list[Coverage]] = defaultdict(list)
    for part in coverage:
        runs[part.digest].append(part)
    gaps = list(dict.fromkeys(gap for parts in runs.values() for gap in _gaps(parts, cases)))
    if gaps and sum(any(part.shards > 1 for part in parts) for parts in runs.values()) > 1:
        gaps.append("shards make one run only if they have the same recording of the bundle and the same -k")
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for report in reports:
        for name, value in report.environment.items():
            values[name][value] = None
    unmatched = set(reports[0].unmatched_waivers).intersection(*(report.unmatched_waivers for report in reports))
    return Report(
        reports[0].command,
        cases,
        {name: " | ".join(seen) for name, seen in values.items()},
        complete=not gaps,
        stopped_by="; ".join(gaps),
        seconds=sum(report.seconds for report in reports),
        reused=sum(report.reused for report in reports),
        dropped=sum(report.dropped for report in reports),
        written_by="report",
        coverage=coverage,
        unmatched_waivers=[pattern for pattern in reports[0].unmatched_waivers if pattern in unmatched],
    )


def _standing_results(reports: Sequence[Report]) -> list[Result]:
    """Where a case ran twice the later result stands, unless it says nothing about the earlier one."""
    standing: dict[tuple[Path, str, str], tuple[Result, tuple[str, ...]]] = {}
    first_digests: dict[tuple[Path, str], str] = {}
    for report in reports:
        conditions = _conditions(report)
        for result in report.cases:
            # Two bundles may share their ids, and on two hosts even their path. A report of version 1.0.0 has no
            # digests, so its cases are taken to be the first of their name.
            name = (Path(result.bundle), result.id)
            is_first = not result.digest or first_digests.setdefault(name, result.digest) == result.digest
            key = (*name, "" if is_first else result.digest)
            if key in standing:
                earlier, earlier_conditions = standing[key]
                if result.status == "skipped" and earlier.status != "skipped":
                    continue
                if earlier.is_bad() and not result.is_bad() and conditions != earlier_conditions:
                    continue
            standing[key] = (result, conditions)
    return [result for result, _ in standing.values()]


def _conditions(report: Report) -> tuple[str, ...]:
    """A pass shows that a failure is mended only on the same kind of device, run and judged in the same way."""
    environment = report.environment
    on_cpu = environment.get("device", "").startswith("cpu")
    return ("cpu" * on_cpu, *(environment.get(name, "") for name in ("soc", "standard", "widened", "compile")))


def _coverage(report: Report) -> list[Coverage]:
    """The parts that a report stands for, each with the reason why it was cut short, if it was."""
    if report.written_by == "report" and report.coverage:
        return report.coverage
    stopped_by = "" if report.complete else report.stopped_by or "no reason was given"
    return [replace(part, stopped_by=stopped_by) for part in report.coverage or [Coverage()]]


def _gaps(parts: Sequence[Coverage], results: Collection[Result]) -> Iterator[str]:
    """What keeps these parts, which chose from the same cases, from being a whole run."""
    missing = list(_missing_shards(parts))
    stopped = [part for part in parts if part.stopped_by and not _is_finished_rerun(part, results)]
    if (missing or stopped) and _all_have_results(parts, results):
        # Other reports have made up for the cases that did not run. A part that stopped for another cause remains.
        missing, stopped = [], [part for part in stopped if not part.not_run]
    yield from missing
    yield from (f"part of it was cut short ({part.stopped_by})" for part in stopped)


def _is_finished_rerun(part: Coverage, results: Collection[Result]) -> bool:
    """A rerun never meant to run all the cases that it chose from, so only those that it left need a result."""
    if not (part.rerun and part.not_run):
        return False
    ran = {(result.bundle, result.id) for result in results}
    return all((bundle, case_id) in ran for bundle, ids in part.not_run.items() for case_id in ids)


def _missing_shards(parts: Sequence[Coverage]) -> Iterator[str]:
    # A rerun leaves out the cases that passed, so it cannot take the place of a shard of the first run.
    counted = [part for part in parts if not part.rerun] or parts
    for shards in dict.fromkeys(part.shards for part in counted):
        present = {part.shard for part in counted if part.shards == shards}
        absent = (f"{shard}/{shards}" for shard in range(1, shards + 1) if shard not in present)
        if named := list(itertools.islice(absent, _MOST_NAMED_SHARDS)):
            more = ", ..." * (shards - len(present) > len(named))
            yield f"there is no report of shard {', '.join(named)}{more} of {', '.join(parts[0].bundles)}"


def _all_have_results(parts: Sequence[Coverage], results: Collection[Result]) -> bool:
    bundles = {name for part in parts for name in part.bundles}
    own = [result for result in results if result.bundle in bundles]
    selects = matcher(parts[0].patterns, (result.id for result in own))
    return parts[0].digest == digest_of_cases((result.id, result.digest) for result in own if selects(result.id))

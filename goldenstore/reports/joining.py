"""Joins the reports of shards and reruns into one, and works out whether together they make a whole run."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from goldenstore.model.result import Coverage, Report, Result, digest_of_cases
from goldenstore.model.selection import matcher, with_exclusions

_MOST_NAMED_SHARDS = 10


def join_reports(reports: Sequence[Report]) -> Report:
    """Makes one report with one result for each case, which is incomplete if a shard or a case is missing.

    Args:
        reports: In the order in which they were run, since a later result can replace an earlier one.
    """
    cases = _in_execution_order(_standing_results(reports))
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


def _in_execution_order(results: list[Result]) -> list[Result]:
    """Sorts the calls of each captured run, which sharding deals out. Other results keep their order."""
    return sorted(results, key=lambda result: ("", -1) if result.call is None else (result.bundle, result.call))


def _standing_results(reports: Sequence[Report]) -> list[Result]:
    """One result for each case. A failure stands until the case passes when run and judged in the same way."""
    # For each case, its latest result in each of the ways in which it was run, with the most recent way last.
    latest: dict[tuple[Path, str, str], dict[tuple[object, ...], Result]] = defaultdict(dict)
    first_digests: dict[tuple[Path, str], str] = {}
    for report in reports:
        conditions = _conditions(report)
        for result in report.cases:
            # Different cases may share an id, and on two hosts even a bundle's path, so the digest tells them apart.
            # A report of version 1.0.0 has no digests. Its cases are taken to be the first ones seen with their name.
            name = (Path(result.bundle), result.id)
            is_first = not result.digest or first_digests.setdefault(name, result.digest) == result.digest
            ways = latest[(*name, "" if is_first else result.digest)]
            way = (conditions, result.run_with)
            if result.status == "skipped" and way in ways and ways[way].status != "skipped":
                continue
            ways.pop(way, None)
            ways[way] = result
    return [max(reversed(ways.values()), key=_precedence) for ways in latest.values()]


def _precedence(result: Result) -> tuple[bool, bool]:
    """A bad result outranks any other, and one that ran outranks a skip."""
    return result.is_bad(), result.status != "skipped"


def _conditions(report: Report) -> tuple[object, ...]:
    """What a report's environment says about how all its cases were run. `Result.run_with` says the rest.

    Versions are left out, since an upgrade is one way to mend a failure. So is the number of the card.
    """
    environment = report.environment
    # The text lists devices such as `npu:0 (Ascend910B3)` or `paddle:cpu`, with `|` between those of joined reports.
    devices = re.sub(r"\(.*?\)|:\d+", "", environment.get("device", ""))
    kinds = frozenset(re.findall(r"[^\s,|]+", devices))
    return (kinds, *(environment.get(name, "") for name in ("soc", "standard", "widened", "compile")))


def _coverage(report: Report) -> list[Coverage]:
    """What each replay behind a report set out to run, with the reason why it was cut short, if it was."""
    if report.written_by == "report" and report.coverage:
        return report.coverage
    stopped_by = "" if report.complete else report.stopped_by or "no reason was given"
    return [replace(part, stopped_by=stopped_by) for part in report.coverage or [Coverage()]]


def _gaps(parts: Sequence[Coverage], results: Collection[Result]) -> Iterator[str]:
    """Each reason why these replays of the same selection of cases do not add up to a whole run."""
    missing = list(_missing_shards(parts))
    stopped = [part for part in parts if part.stopped_by and not _is_finished_rerun(part, results)]
    if (missing or stopped) and _all_have_results(parts, results):
        # Other reports hold the cases that did not run. A replay that ran all its cases and still stopped, for example
        # because it could not save its failures, remains a gap.
        missing, stopped = [], [part for part in stopped if not part.not_run]
    yield from missing
    yield from (f"part of it was cut short ({part.stopped_by})" for part in stopped)


def _is_finished_rerun(part: Coverage, results: Collection[Result]) -> bool:
    """Whether this is a `--failed-from` replay that was cut short, and other reports hold the cases that it left."""
    if not (part.rerun and part.not_run):
        return False
    ran = {(result.bundle, result.id) for result in results}
    return all((bundle, case_id) in ran for bundle, ids in part.not_run.items() for case_id in ids)


def _missing_shards(parts: Sequence[Coverage]) -> Iterator[str]:
    """A message that names the shards without a report, for each way in which the cases were split."""
    # A rerun leaves out the cases that passed, so it cannot take the place of a shard of the first run.
    counted = [part for part in parts if not part.rerun] or parts
    for shards in dict.fromkeys(part.shards for part in counted):
        present = {part.shard for part in counted if part.shards == shards}
        absent = (f"{shard}/{shards}" for shard in range(1, shards + 1) if shard not in present)
        if named := list(itertools.islice(absent, _MOST_NAMED_SHARDS)):
            more = ", ..." * (shards - len(present) > len(named))
            yield f"there is no report of shard {', '.join(named)}{more} of {', '.join(parts[0].bundles)}"


def _all_have_results(parts: Sequence[Coverage], results: Collection[Result]) -> bool:
    """Whether the results are exactly those of the cases that these replays selected, going by their digest."""
    bundles = {name for part in parts for name in part.bundles}
    own = [result for result in results if result.bundle in bundles]
    selects = matcher(with_exclusions(parts[0].patterns, parts[0].excludes), (result.id for result in own))
    return parts[0].digest == digest_of_cases((result.id, result.digest) for result in own if selects(result.id))

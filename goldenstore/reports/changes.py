"""Compares two reports, or two bundles, case by case for `golden diff`."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from goldenstore.bundle import Bundle
from goldenstore.errors import UsageError
from goldenstore.model.case import Case
from goldenstore.model.expectation import Value
from goldenstore.model.result import BAD_STATUSES, PASSING_STATUSES, Report, Result
from goldenstore.reports.grouping import JUDGING
from goldenstore.reports.worsening import how_it_worsened

KINDS = (
    "broke", "worse", "no longer runs", "inconclusive", "less accurate", "slower",
    "mended", "more accurate", "output changed", "changed", "added", "removed",
)  # fmt: skip
_STRICT_KINDS = ("no longer runs", "inconclusive", "less accurate", "slower", "removed")

# Rounding alone varies a small case's worst error, so a change counts only if both its ratio and its size are large.
_ACCURACY_RATIO = 2.0
_ACCURACY_STEP = 0.1
_SLOWDOWN_RATIO = 1.25
_SLOWDOWN_SECONDS = 20e-6


class Change(msgspec.Struct):
    """How one case differs. `kind` is one of `KINDS`."""

    kind: str
    id: str
    detail: str = ""
    op: str = ""
    outputs: tuple[Any, ...] = ()
    """An `OutputChange` for each output that differs between two bundles which keep their outputs."""

    def is_regression(self, strict: bool) -> bool:
        """Whether this change between two reports makes `diff` exit 1."""
        if self.kind == "added":  # Its detail begins with the case's status.
            status = self.detail.partition(":")[0]
            return status in BAD_STATUSES or (strict and status == "inconclusive")
        return self.kind in ("broke", "worse") or (strict and self.kind in _STRICT_KINDS)


def require_comparable(old: Report, new: Report, old_name: str, new_name: str) -> None:
    """Raises `UsageError` if comparing two reports could hide a regression, as when one is incomplete or a shard."""
    for report, name in ((old, old_name), (new, new_name)):
        if not report.complete:
            why = f" ({report.stopped_by})" * bool(report.stopped_by)
            raise UsageError(f"{name} is from an incomplete run{why}, so it cannot show that nothing broke")
    # Reports of version 1.0.0 do not say whether they are shards, so an old one is accepted beside any new one.
    if _share(old) != _share(new) and old.coverage:
        raise UsageError(
            f"{old_name} is {_share(old)} and {new_name} is {_share(new)}; join the shards with `golden report` first"
        )
    if (old.command in JUDGING) != (new.command in JUDGING):
        raise UsageError(f"{old_name} is a report of {old.command} and {new_name} of {new.command}; compare two alike")


def _share(report: Report) -> str:
    if len(report.coverage) != 1 or report.coverage[0].shards == 1:
        return "a whole run"
    return f"shard {report.coverage[0].shard}/{report.coverage[0].shards}"


def report_changes(old: Report, new: Report) -> Iterator[Change]:
    """Yields a change for each case whose status, accuracy or speed differs between two runs."""
    before, after = _numbered(old), _numbered(new)
    for key, result in after.items():
        earlier = before.pop(key, None)
        changes = list(_status_changes(earlier, result)) or (_bit_changes(earlier, result) if earlier else [])
        yield from (msgspec.structs.replace(change, op=result.op) for change in changes)
    yield from (Change("removed", result.id, result.status, result.op) for result in before.values())


def _status_changes(earlier: Result | None, result: Result) -> Iterator[Change]:
    if earlier is None:
        yield Change(
            "added",
            result.id,
            result.status + f": {result.reason}" * (result.is_bad() or result.status == "inconclusive"),
        )
    elif _is_wrong(result) and not _is_wrong(earlier):
        kind = "changed" if result.status == "waived" and earlier.status == "skipped" else "broke"
        yield Change(kind, result.id, f"{earlier.status} -> {result.status}: {result.reason}")
    elif _is_wrong(result) and (worsening := how_it_worsened(earlier, result)):
        yield Change("worse", result.id, worsening)
    elif result.status == earlier.status and result.status in PASSING_STATUSES:
        yield from _measured_changes(earlier, result)
    elif result.status == "inconclusive" and earlier.status != "skipped":
        yield Change("inconclusive", result.id, f"{earlier.status} -> inconclusive: {result.reason}")
    elif result.status != earlier.status:
        mended = _is_wrong(earlier) and result.status in ("passed", "recorded", "ok")
        kind = "mended" if mended else "no longer runs" if result.status == "skipped" else "changed"
        yield Change(
            kind, result.id, f"{earlier.status} -> {result.status}" + f": {result.reason}" * bool(result.reason)
        )


def _bit_changes(old: Result, new: Result) -> list[Change]:
    """Notices outputs that differ in any bit. That says something about the device only if the case is the same."""
    hashes = {finding.name: finding.hash for finding in old.outputs if finding.hash}
    names = [one.name for one in new.outputs if one.hash and one.hash != hashes.get(one.name, one.hash)]
    return (
        [Change("output changed", new.id, f"other bits in {', '.join(names)}")]
        if names and old.digest == new.digest
        else []
    )


def _numbered(report: Report) -> dict[tuple[str, int], Result]:
    """Keys each result by its id and a count, since several bundles of a run may hold the same id.

    Such cases are paired between two reports in the order of their bundles' names.
    """
    counts: dict[str, Iterator[int]] = defaultdict(itertools.count)
    return {(one.id, next(counts[one.id])): one for one in sorted(report.cases, key=lambda one: one.bundle)}


def bundle_changes(old: Bundle, new: Bundle) -> Iterator[Change]:
    """Yields the cases that were added, removed or changed, naming the parts or measuring the outputs that differ."""
    before = {entry.id: (number, entry) for number, entry in enumerate(old.entries())}
    for number, entry in enumerate(new.entries()):
        if entry.id not in before:
            yield Change("added", entry.id, op=entry.op)
            continue
        earlier, old_entry = before.pop(entry.id)
        if old_entry.digest == entry.digest:
            continue
        parts, other_parts = _parts(old, earlier), _parts(new, number)
        differing = [name for name in parts if parts[name] != other_parts[name]]
        recordings = old.read(earlier), new.read(number)
        keeps_outputs = any(_kept_blobs(recording.case) for recording in recordings)
        if differing or not keeps_outputs:
            yield Change("changed", entry.id, ", ".join(differing), entry.op)
        if keeps_outputs and not {"steps", "input layouts", "input data"}.intersection(differing):
            # The import is late because it loads torch, which no other comparison needs.
            from goldenstore.reports.output_changes import output_changes

            if outputs := tuple(output_changes(*recordings)):
                detail = "; ".join(f"{output.name}: {output.text}" for output in outputs)
                yield Change("output changed", entry.id, detail, entry.op, outputs)
    yield from (Change("removed", entry.id, op=entry.op) for _, entry in before.values())


def _kept_blobs(case: Case) -> set[int]:
    """The positions of the blobs that hold a device's outputs."""
    return {value.actual.data for program in case.programs for value in program.values() if value.actual}


def _without_outputs(case: Case) -> Case:
    """The case as it was recorded, before a device's outputs and the notes about them were added."""
    replace = msgspec.structs.replace
    programs = tuple(
        replace(program, checks=tuple(replace(x, actual=None) if isinstance(x, Value) else x for x in program.checks))
        for program in case.programs
    )
    notes = {key: text for key, text in case.notes.items() if key != "failure" and not key.startswith("device_")}
    return replace(case, programs=programs, notes=notes)


def _is_wrong(result: Result) -> bool:
    return result.status in BAD_STATUSES or result.status == "waived"


def _measured_changes(old: Result, new: Result) -> Iterator[Change]:
    before, after = (max((finding.used or 0.0 for finding in result.outputs), default=0.0) for result in (old, new))
    if abs(after - before) > _ACCURACY_STEP and max(before, after) > _ACCURACY_RATIO * min(before, after):
        kind = "less accurate" if after > before else "more accurate"
        yield Change(kind, new.id, f"{before:.0%} -> {after:.0%} of the budget")
    was, now = old.device_seconds, new.device_seconds
    if was and now and now > max(was * _SLOWDOWN_RATIO, was + _SLOWDOWN_SECONDS):
        yield Change("slower", new.id, f"{was * 1000:.3f} -> {now * 1000:.3f} ms, {now / was:.1f} times")


def _parts(bundle: Bundle, number: int) -> dict[str, object]:
    stored = bundle.read(number).case
    case, kept = _without_outputs(stored), _kept_blobs(stored)
    digests = [location.digest for location in bundle.locations(number)]
    inputs = {buffer.data for program in case.programs for buffer in program.buffers if buffer.data is not None}
    return {
        "steps": [program.steps for program in case.programs],
        "input layouts": [(program.buffers, program.views) for program in case.programs],
        "input data": [digests[data] for data in sorted(inputs)],
        "expectations": [
            [(program.checks, program.raises, program.writes) for program in case.programs],
            [digest for data, digest in enumerate(digests) if data not in inputs | kept],
        ],
        "requirements": (case.requires, case.settings),
        "contract": case.contract,
        "tags or notes": (case.tags, case.notes),
    }

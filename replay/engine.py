"""`golden replay`: selects cases from bundles, has them run, applies waivers and builds the report.

This module does not import torch. Only the worker processes do.
"""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from goldenstore.bundle import Manifest
from goldenstore.errors import BundleError, GoldenError
from goldenstore.model.compact_list import CompactList
from goldenstore.model.progress import Progress
from goldenstore.model.result import BAD_STATUSES, Report, Result
from goldenstore.model.selection import inclusions
from goldenstore.replay.known_failures.waivers import Waivers
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.magnitudes import with_magnitudes
from goldenstore.replay.scheduling.saved_failures import save_failures
from goldenstore.replay.scheduling.session import Session
from goldenstore.replay.scheduling.tickets import (
    Ticket,
    coverage_of,
    list_cases,
    require_called,
    select_cases,
    with_suite_kernels,
)


class Replayer(Protocol):
    """Something that runs cases: a `Session` on this host, or its counterpart on a Ray cluster."""

    environment: dict[str, str]

    @property
    def busy(self) -> float | None: ...

    def __enter__(self) -> object: ...

    def __exit__(self, *exception: Any) -> None: ...

    def run(self, tickets: Sequence[Ticket]) -> Iterator[tuple[Ticket, Result]]: ...


def replay(
    bundles: Sequence[str],
    options: ReplayOptions,
    progress: Progress | None = None,
    open_session: Callable[[ReplayOptions, Path | None], Replayer] = Session,
) -> Report:
    """Replays the selected cases of some bundles.

    Args:
        bundles: The paths of the bundle files.
        options: The device, the selection, the standards and the other options of `golden replay`.
        progress: Is told of each result as it arrives.
        open_session: Makes the workers, given the options and a folder for the outputs of failed cases.

    Returns:
        The report. If the run is interrupted or loses its device, it holds the results so far and is marked incomplete.
    """
    started = time.perf_counter()
    progress = progress or Progress()
    listed, ops = list_cases(bundles)
    where = ", ".join(map(options.name_of, bundles))
    options = with_suite_kernels(options, ops, where)
    require_called(options.kernels, ops, where)
    tickets = select_cases(listed, options, where)
    waivers = Waivers(options.waivers, (ticket.id for ticket in listed))
    coverage = coverage_of(bundles, listed, options)
    results, finished = CompactList(Result), bytearray(len(tickets))
    bad: dict[Ticket, Result] = {}
    with contextlib.ExitStack() as held:
        target = options.save_outputs or options.save_failures
        folder = target and Path(held.enter_context(tempfile.TemporaryDirectory(prefix=".golden-", dir=target.parent)))
        session = open_session(options, folder)
        report = Report("replay", results, session.environment, coverage=[coverage])
        # With -k, only the selected cases of a URL are fetched, and a waiver may be meant for one of the others.
        if not (inclusions(options.patterns) and any(options.name_of(path) != path for path in bundles)):
            report.unmatched_waivers = waivers.unmatched(ticket.id for ticket in listed)
        try:
            progress.begin(ticket.bytes for ticket in tickets)
            with session:
                for ticket, result in session.run(tickets):
                    waivers.apply(result, session.environment)
                    result.digest = ticket.digest
                    result.run_with = options.conditions(ticket.ops)
                    finished[ticket.position] = True
                    if result.status in BAD_STATUSES and not result.damaged:
                        bad[ticket] = result  # It joins the others once it has been looked into.
                    else:
                        results.put(ticket.position, result)
                    progress.saw(result)
                    progress.advance(ticket.bytes)
            if isinstance(session, Session):
                for ticket in sorted(bad):
                    session.isolate(ticket, bad[ticket])
        except KeyboardInterrupt:
            report.complete, report.stopped_by = False, "interrupted"
        except GoldenError as error:
            if not any(finished):
                raise
            report.complete, report.stopped_by = False, str(error)
        for ticket, result in bad.items():
            results.put(ticket.position, result)
        for ticket in tickets if not all(finished) else ():
            if not finished[ticket.position]:
                coverage.not_run.setdefault(options.name_of(ticket.bundle), []).append(ticket.id)
        if coverage.not_run and report.complete:
            report.complete, report.stopped_by = False, "some cases were given no result"
        if bad and report.complete:
            with contextlib.suppress(KeyboardInterrupt):  # The report is whole without them.
                report.cases = with_magnitudes(results, tickets, {ticket.op for ticket in bad})
        report.device_busy = session.busy
        sources = tuple(Path(options.name_of(path)).name for path in bundles)
        manifest = Manifest(sources=sources, environment=report.environment)
        if folder and options.save_failures:
            failures = ((ticket, bad[ticket]) for ticket in sorted(bad))
            _save(report, "failures", options.save_failures, folder, failures, manifest)
        if folder and options.save_outputs:
            ran = zip((ticket for ticket in tickets if finished[ticket.position]), results, strict=False)
            _save(report, "outputs", options.save_outputs, folder, (one for one in ran if not one[1].damaged), manifest)
    coverage.stopped_by = report.stopped_by
    report.seconds = round(time.perf_counter() - started, 3)
    return report


def _save(
    report: Report, what: str, target: Path, folder: Path, cases: Iterable[tuple[Ticket, Result]], manifest: Manifest
) -> None:
    """Writes cases with their outputs as a bundle. If that fails, the report is marked incomplete."""
    try:
        save_failures(target, folder, cases, manifest)
    except KeyboardInterrupt:
        report.complete, report.stopped_by = False, "interrupted"
    except BundleError as error:
        report.complete, report.stopped_by = False, report.stopped_by or f"the {what} were not saved: {error}"

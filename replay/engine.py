"""`golden replay`: chooses the cases, supervises the workers and gathers the report. Imports no torch."""

import functools
import os
import time
from collections.abc import Iterator, Sequence

import goldenstore
from goldenstore.bundle import Bundle
from goldenstore.comparison import STANDARDS
from goldenstore.errors import GoldenError, UsageError
from goldenstore.plugins import did_you_mean
from goldenstore.progress import Progress
from goldenstore.replay.cards import each_card
from goldenstore.replay.devices import parse_devices
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.worker import ReplayWorker, Ticket
from goldenstore.result import BAD_STATUSES, Report, Result
from goldenstore.selection import matcher, nothing_matches
from goldenstore.workers import Lost, Pool, Ready, Sent

_TICKETS_AHEAD = 16


def replay(bundles: Sequence[str], options: ReplayOptions, progress: Progress | None = None) -> Report:
    """A run that is interrupted, or loses its device, returns what it has, marked incomplete."""
    started = time.perf_counter()
    for name in options.judging.standards:
        STANDARDS.require(name)
    progress = progress or Progress()
    tickets = select_cases(bundles, options)
    report = Report("replay", [], {"golden": goldenstore.__version__, "standard": ", ".join(options.judging.names)})
    if options.judging.widenings:
        report.environment["widened"] = "; ".join(map(str, options.judging.widenings))
    results: dict[int, Result] = {}
    try:
        progress.begin(ticket.bytes for ticket in tickets)
        for ticket, result in _results(tickets, options, report.environment):
            result.bundle = ticket.bundle
            if result.status in BAD_STATUSES:
                result.rerun = options.rerun_command(ticket.bundle, ticket.id)
            results[ticket.position] = result
            progress.saw(result)
            progress.advance(ticket.bytes)
    except KeyboardInterrupt:
        report.complete, report.stopped_by = False, "interrupted"
    except GoldenError as error:
        if not results:
            raise
        report.complete, report.stopped_by = False, str(error)
    report.cases = [results[position] for position in sorted(results)]
    report.seconds = round(time.perf_counter() - started, 3)
    return report


def select_cases(bundles: Sequence[str], options: ReplayOptions) -> list[Ticket]:
    listed: list[Ticket] = []
    ops: set[str] = set()
    for name in dict.fromkeys(bundles):
        with Bundle(name) as bundle:
            for number, entry in enumerate(bundle.entries()):
                listed.append(Ticket(len(listed), name, number, entry.id, entry.op, entry.bytes, entry.ranks))
                ops.update((entry.op, *entry.other_ops))
    # With a mistyped name, the stock operator would pass in the kernel's place.
    for op in options.kernels:
        if op not in ops and op.replace("torch.Tensor.", "torch.").removesuffix("_") not in ops:
            raise UsageError(
                f"--kernel {op}: no case in {', '.join(bundles)} calls that operator{did_you_mean(op, ops)}"
            )
    selects = matcher(options.patterns, (ticket.id for ticket in listed))
    selected = [ticket for ticket in listed if selects(ticket.id)]
    if not selected:
        raise nothing_matches(options.patterns, ", ".join(bundles))
    # Dealing by size evens out the shards' work as well as their counts.
    shard, shards = options.shard
    by_size = sorted(selected, key=lambda ticket: (-ticket.bytes, ticket.id)) if shards > 1 else selected
    return sorted(by_size[shard - 1 :: shards])


def _results(
    tickets: list[Ticket], options: ReplayOptions, environment: dict[str, str]
) -> Iterator[tuple[Ticket, Result]]:
    specs = each_card(parse_devices(options.device, options.device_defaults))
    variables = {}
    if options.jobs > 1:
        if specs[0].kind != "cpu":
            raise UsageError("--jobs is for --device cpu; an accelerator has one worker for each card")
        specs *= min(options.jobs, len(tickets))
        variables["OMP_NUM_THREADS"] = str(max((os.cpu_count() or 1) // options.jobs, 1))
    for ticket in tickets:
        if ticket.ranks > 1:
            yield ticket, Result(ticket.id, ticket.op, "skipped", f"needs {ticket.ranks} ranks")
    openers = [functools.partial(ReplayWorker, spec, options) for spec in specs]
    devices: set[str] = set()
    with Pool[Ticket](openers, options.timeout, _TICKETS_AHEAD, variables) as pool:
        for event in pool.run(ticket for ticket in tickets if ticket.ranks == 1):
            if isinstance(event, Ready):
                devices.add(event.greeting.get("device", options.device))
                environment.update(event.greeting, device=", ".join(sorted(devices)))
            elif isinstance(event, Sent):
                yield event.task, event.reply
            elif isinstance(event, Lost):
                yield (
                    event.task,
                    Result(event.task.id, event.task.op, "crashed", event.reason, traceback=event.traceback),
                )

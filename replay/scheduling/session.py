"""The worker processes of one replay on one host, behind a single `run` method."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import goldenstore
from goldenstore.bundle import Bundle
from goldenstore.errors import BundleError
from goldenstore.model.chip_arithmetic import arithmetic_entry
from goldenstore.model.compact_list import CompactList
from goldenstore.model.result import BAD_STATUSES, Result
from goldenstore.replay.devices import ROUTE_SUFFIX, parse_devices
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.cards import each_card
from goldenstore.replay.scheduling.dispatch import Dispatcher
from goldenstore.replay.scheduling.isolation import Isolator
from goldenstore.replay.scheduling.ranks.groups import Groups
from goldenstore.replay.scheduling.tickets import Ticket
from goldenstore.verdict import STANDARDS


class Session:
    """Starts the workers when entered and stops them on exit. `run` may be called many times in between.

    Single-rank cases go to a `Dispatcher`, and cases of several ranks to `Groups`. `failures` is a folder in which
    workers leave the outputs of each bad case. `environment` fills with the devices' details as workers start.
    """

    def __init__(self, options: ReplayOptions, failures: Path | None = None) -> None:
        for name in options.judging.standards:
            STANDARDS.require(name)
        self._options = options
        self._devices: set[str] = set()
        self._routes: dict[str, str] = {}
        self.environment = {"golden": goldenstore.__version__, "standard": ", ".join(options.judging.names)}
        if options.compile_backend:
            self.environment["compile"] = options.compile_backend
        if options.judging.widenings:
            self.environment["widened"] = "; ".join(map(str, options.judging.widenings))
        self.environment |= arithmetic_entry(options.judging.soc)
        specs = each_card(
            parse_devices(options.device, options.device_defaults, options.atb_route, options.judging.soc)
        )
        self._dispatcher = Dispatcher(specs, options, failures, self._greet)
        self._isolator = Isolator(options)
        specs *= options.jobs
        self._groups = Groups(specs, options, self._greet)

    def __enter__(self) -> "Session":
        self._dispatcher.pool.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._groups.close()
        self._dispatcher.pool.__exit__(*exception)

    @property
    def busy(self) -> float | None:
        return self._dispatcher.busy

    @property
    def operator_seconds(self) -> float:
        return self._dispatcher.operator_seconds

    def run(self, tickets: Sequence[Ticket]) -> Iterator[tuple[Ticket, Result]]:
        """One result for each ticket, in the order in which they end."""
        for ticket, result in self._results(tickets):
            result.bundle = self._options.name_of(ticket.bundle)
            if result.status == "crashed" and not result.inputs:
                _describe_inputs(ticket, result)
            route = ticket.op.partition(".")[0] + ROUTE_SUFFIX
            if route in self._routes and ticket.op not in self._options.kernels:
                self.environment[route] = self._routes[route]
            if result.status in BAD_STATUSES:
                result.rerun = self._options.for_ops(ticket.ops).rerun_command(result.bundle, ticket.id)
            yield ticket, result

    def isolate(self, ticket: Ticket, result: Result) -> None:
        """Runs a bad case again in new workers. If it fails only after an earlier case, amends its result to say so.

        This may be called after the session has been left, when its own workers no longer hold the devices.
        """
        if past := self._dispatcher.pasts.pop(ticket, None):
            self._isolator.examine(ticket, result, past)

    def _results(self, tickets: Sequence[Ticket]) -> Iterator[tuple[Ticket, Result]]:
        yield from self._dispatcher.run(CompactList(Ticket, (ticket for ticket in tickets if ticket.ranks == 1)))
        if self._dispatcher.retired:
            self.environment["retired"] = "; ".join(f"{spec} ({why})" for spec, why in self._dispatcher.retired.items())
        yield from self._groups.run([ticket for ticket in tickets if ticket.ranks > 1], self._dispatcher.retired)

    def _greet(self, greeting: dict[str, str]) -> None:
        # A route is held back until a case has taken it.
        self._routes = {key: greeting.pop(key) for key in list(greeting) if key.endswith(ROUTE_SUFFIX)}
        self._devices.add(greeting.get("device", self._options.device))
        self.environment.update(greeting, device=", ".join(sorted(self._devices)))


def _describe_inputs(ticket: Ticket, result: Result) -> None:
    """Reads the inputs of a case whose worker crashed before it could describe them."""
    with contextlib.suppress(BundleError, IndexError), Bundle(ticket.bundle) as bundle:
        result.set_inputs(bundle.read(ticket.number).case.programs[0])

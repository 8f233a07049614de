"""Runs each collective case on a group with one worker for each rank, starting new groups as needed."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence

from goldenstore.model.result import Result
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.ranks.blame import conclude
from goldenstore.replay.scheduling.ranks.group import Group, NoGroup
from goldenstore.replay.scheduling.ranks.worker import BACKENDS
from goldenstore.replay.scheduling.tickets import Ticket

_MOST_CPU_RANKS = 16
"""The limit on the CPU, where each rank is a process that loads torch."""


class Groups:
    """Runs collective cases. Only one group is alive at a time, since two would compete for the cards.

    `greet` is called with each worker's environment.
    """

    def __init__(
        self, specs: Sequence[DeviceSpec], options: ReplayOptions, greet: Callable[[dict[str, str]], None]
    ) -> None:
        self._specs = [specs[0]] * _MOST_CPU_RANKS if specs[0].kind == "cpu" else specs
        self._options = options
        self._greet = greet
        self._group: Group | None = None
        self._failed_starts: dict[int, str] = {}

    def run(self, tickets: Iterable[Ticket], retired: Container[DeviceSpec] = ()) -> Iterator[tuple[Ticket, Result]]:
        """Yields one result for each ticket, without using the `retired` cards."""
        self._specs = [spec for spec in self._specs if spec not in retired]
        for ticket in sorted(tickets, key=lambda ticket: ticket.ranks):
            if lack := self._lack(ticket.ranks):
                yield ticket, Result(ticket.id, ticket.op, "skipped", lack)
            elif group := self._group_of(ticket.ranks):
                heard = group.run(ticket)
                if not heard.in_step:
                    self.close()
                yield ticket, conclude(ticket, heard, self._options.timeout)
            else:
                yield ticket, Result(ticket.id, ticket.op, "error", self._failed_starts[ticket.ranks])

    def close(self) -> None:
        group, self._group = self._group, None
        if group:
            group.close()

    def _lack(self, ranks: int) -> str | None:
        """Why these devices cannot run that many ranks, or None if they can."""
        kind = self._specs[0].kind
        if kind not in BACKENDS:
            return f"needs {ranks} ranks, which only {' and '.join(BACKENDS)} devices can run"
        if ranks <= len(self._specs):
            return None
        if kind == "cpu":
            return f"needs {ranks} ranks, and the CPU device runs at most {_MOST_CPU_RANKS}"
        return f"needs {ranks} cards, and --device {self._options.device} gives {len(self._specs)}"

    def _group_of(self, ranks: int) -> Group | None:
        if self._group and self._group.size != ranks:
            self.close()
        if self._group is None and ranks not in self._failed_starts:
            try:
                self._group = Group(self._specs[:ranks], self._options)
            except NoGroup as failure:
                self._failed_starts[ranks] = str(failure)
                return None
            for greeting in self._group.greetings:
                self._greet(greeting)
        return self._group

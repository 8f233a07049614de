"""Starts and supervises the worker processes of one group of ranks, and collects their replies for each case."""

import contextlib
import functools
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from goldenstore.files.private_paths import without_folders
from goldenstore.replay.atb.shared_memory import own_shared_memory
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.ranks.worker import START_SECONDS, Ending, RankWorker, Seat
from goldenstore.replay.scheduling.tickets import Ticket
from goldenstore.workers import threads
from goldenstore.workers.process import WorkerProcess
from goldenstore.workers.supervision import with_messages

_GRACE_SECONDS = 3.0
"""How long the others may take once a rank has left a case early."""


class NoGroup(Exception):
    """The workers could not be started or connected to each other."""


@dataclass
class Round:
    """What the supervisor heard from the ranks about one case."""

    endings: dict[int, Ending] = field(default_factory=dict)
    deaths: dict[int, tuple[str, str]] = field(default_factory=dict)
    """For each rank whose process died, the reason and traceback, in the order in which they were heard."""
    late: set[int] = field(default_factory=set)
    """The ranks that gave up after the timeout, as a rank does that is kept waiting by another."""
    silent: set[int] = field(default_factory=set)
    """The ranks that never finished."""
    retired: bool = False

    @property
    def in_step(self) -> bool:
        """Whether the group is fit for another case, with no message of this one still under way."""
        exits = {ending.result.reason if ending.broke_off else None for ending in self.endings.values()}
        return len(exits) == 1 and not (self.deaths or self.late or self.silent or self.retired)


class Group:
    """One running worker for each of `specs`. Raises `NoGroup` if they do not all start."""

    def __init__(self, specs: Sequence[DeviceSpec], options: ReplayOptions) -> None:
        self.size = len(specs)
        self.greetings: list[dict[str, str]] = []
        self._timeout = options.timeout
        self._workers: list[WorkerProcess] = []
        self._idle = False
        with contextlib.ExitStack() as held:
            meeting = str(Path(held.enter_context(tempfile.TemporaryDirectory(prefix="golden-ranks-")), "store"))
            variables = {**threads.sharing_cores(self.size), **held.enter_context(own_shared_memory())}
            held.callback(self._stop_workers)
            for rank, spec in enumerate(specs):
                opener = functools.partial(RankWorker, spec, options, Seat(rank, self.size, meeting))
                self._workers.append(WorkerProcess(opener, variables))
            self._await_greetings()
            self._held = held.pop_all()

    def close(self) -> None:
        self._held.close()

    def run(self, ticket: Ticket) -> Round:
        """Sends a case to every rank, and listens until they have all finished or the time is up."""
        self._idle = False
        for worker in self._workers:
            worker.send(ticket)
        heard = Round(silent=set(range(self.size)))
        timeout = time.monotonic() + self._timeout
        deadline = timeout + _GRACE_SECONDS
        while heard.silent and (message := self._next(heard.silent, deadline)):
            rank, kind, content = message
            if kind == "reply" and content.at < timeout:
                heard.endings[rank] = content
            elif kind in ("done", "retired"):
                heard.retired |= kind == "retired"
            elif kind == "reply" or time.monotonic() >= timeout:
                heard.late.add(rank)
            else:
                heard.deaths[rank] = _cause(kind, content)
            if kind != "reply":
                heard.silent.remove(rank)
            if content.broke_off if kind == "reply" else kind != "done":
                deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
        self._idle = heard.in_step
        return heard

    def _await_greetings(self) -> None:
        starting = set(range(self.size))
        deadline = time.monotonic() + START_SECONDS
        while starting:
            message = self._next(starting, deadline)
            if message is None:
                raise NoGroup(f"rank {min(starting)} did not start in {START_SECONDS:g} s")
            rank, kind, content = message
            if kind != "ready":
                raise NoGroup(f"rank {rank} could not start: {_cause(kind, content)[0]}")
            starting.remove(rank)
            self.greetings.append(content)

    def _next(self, ranks: set[int], deadline: float) -> tuple[int, str, Any] | None:
        """The next message from any of these ranks, or None at the deadline."""
        heard = with_messages([self._workers[rank] for rank in ranks], deadline)
        if not heard:
            return None
        rank = min(rank for rank in ranks if self._workers[rank] in heard)
        kind, content = self._workers[rank].receive()
        if kind == "fatal":
            raise content
        return rank, kind, content

    def _stop_workers(self) -> None:
        for worker in self._workers:
            worker.connection.close()  # Closing every pipe first lets the workers shut down in parallel.
        for worker in self._workers:
            worker.stop(patience=2.0 if self._idle else 0.0)


def _cause(kind: str, content: str) -> tuple[str, str]:
    content = without_folders(content)
    return (content.strip().splitlines()[-1], content) if kind == "broken" else (content, "")

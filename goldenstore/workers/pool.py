"""Feeds tasks to workers from one queue, and replaces a worker that dies, hangs or retires."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from typing import Any, Generic, TypeVar

from goldenstore.errors import GoldenError
from goldenstore.workers.process import Opener, WorkerProcess

Task = TypeVar("Task")

_START_SECONDS = 600.0


@dataclass
class Ready:
    greeting: Any


@dataclass
class Sent(Generic[Task]):
    task: Task
    reply: Any


@dataclass
class Done(Generic[Task]):
    task: Task


@dataclass
class Lost(Generic[Task]):
    """The worker died or fell silent during this task."""

    task: Task
    reason: str
    traceback: str = ""


@dataclass
class _Seat(Generic[Task]):
    opener: Opener
    process: WorkerProcess | None = None
    ready: bool = False
    tasks: deque[Task] = field(default_factory=deque)
    deadline: float = 0.0


class Pool(Generic[Task]):
    """One worker for each opener, started on entry.

    `timeout` is the longest that a working process may stay silent. `window` tasks are sent ahead to each; they must
    be small if it is over 1, since sending blocks once the socket is full.
    """

    def __init__(
        self,
        openers: Sequence[Opener],
        timeout: float | None = None,
        window: int = 1,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._seats: list[_Seat[Task]] = [_Seat(opener) for opener in openers]
        self._timeout = float("inf") if timeout is None else timeout
        self._window = window
        self._environment = environment or {}
        self._queue: deque[Task] = deque()

    def __enter__(self) -> "Pool[Task]":
        for seat in self._seats:
            self._start(seat)
        return self

    def __exit__(self, *exception: Any) -> None:
        for seat in self._seats:
            if seat.process:
                seat.process.stop(patience=2.0 if seat.ready and not seat.tasks else 0.0)

    def run(self, tasks: Iterable[Task]) -> Iterator[Ready | Sent[Task] | Done[Task] | Lost[Task]]:
        """Every task ends in one `Done` or one `Lost`."""
        self._queue.extend(tasks)
        while self._queue or any(seat.tasks for seat in self._seats):
            self._feed()
            busy = {
                seat.process.connection: seat for seat in self._seats if seat.process and (seat.tasks or not seat.ready)
            }
            patience = min(seat.deadline for seat in busy.values()) - time.monotonic()
            readable = wait(list(busy), min(max(patience, 0.0), 60.0))
            for connection, seat in busy.items():
                if connection in readable:
                    yield from self._hear(seat)
                elif time.monotonic() >= seat.deadline and not connection.poll():
                    limit = self._timeout if seat.ready else _START_SECONDS
                    yield self._lose(seat, f"timed out after {limit:g} s")

    def _start(self, seat: _Seat[Task]) -> None:
        seat.process, seat.ready = WorkerProcess(seat.opener, self._environment), False
        seat.deadline = time.monotonic() + _START_SECONDS

    def _feed(self) -> None:
        for seat in self._seats:
            if seat.process is None and self._queue:
                self._start(seat)
            # Near the end, a worker that took a full window would leave the others idle.
            window = min(self._window, 1 + len(self._queue) // (4 * len(self._seats)))
            while seat.process and seat.ready and self._queue and len(seat.tasks) < window:
                if not seat.tasks:
                    seat.deadline = time.monotonic() + self._timeout
                seat.tasks.append(self._queue.popleft())
                seat.process.send(seat.tasks[-1])

    def _hear(self, seat: _Seat[Task]) -> Iterator[Ready | Sent[Task] | Done[Task] | Lost[Task]]:
        assert seat.process is not None
        kind, content = seat.process.receive()
        seat.deadline = time.monotonic() + self._timeout
        if kind == "ready":
            seat.ready = True
            yield Ready(content)
        elif kind == "reply":
            yield Sent(seat.tasks[0], content)
        elif kind in ("done", "retired"):
            finished = seat.tasks.popleft()
            if kind == "retired":
                self._vacate(seat)
            yield Done(finished)
        elif kind == "fatal":
            raise content
        elif kind == "broken":
            yield self._lose(seat, content.strip().splitlines()[-1], content)
        else:
            yield self._lose(seat, content)

    def _lose(self, seat: _Seat[Task], reason: str, traceback: str = "") -> Lost[Task]:
        if not seat.ready:
            raise GoldenError(f"a worker could not start: {reason}")
        lost = seat.tasks.popleft()
        self._vacate(seat)
        return Lost(lost, reason, traceback)

    def _vacate(self, seat: _Seat[Task]) -> None:
        """Stops the worker and gives back the tasks that it had not begun."""
        assert seat.process is not None
        seat.process.stop()
        self._queue.extendleft(reversed(seat.tasks))
        seat.tasks.clear()
        seat.process, seat.ready = None, False

"""Feeds tasks to workers from one queue, and replaces a worker that dies, hangs or retires."""

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from goldenstore.errors import GoldenError, UnfitDevice
from goldenstore.files.private_paths import without_folders
from goldenstore.workers.process import Opener, WorkerProcess
from goldenstore.workers.supervision import with_messages

Task = TypeVar("Task")

_START_SECONDS = 600.0
_ASKING_SECONDS = 0.25
"""How often a pool with empty seats asks how many workers are wanted."""
_STRIKES = 2
"""How many times in a row a seat's worker may fail to start before the seat is given up."""


@dataclass
class Ready:
    """A worker has started and can take tasks."""

    seat: int
    """The position of the worker's opener among those that the pool was given."""
    greeting: Any


@dataclass
class Gone:
    """A seat's workers kept failing to start, and it has been given up."""

    seat: int
    reason: str


@dataclass
class Sent(Generic[Task]):
    """A worker has sent one reply to its task."""

    seat: int
    task: Task
    reply: Any


@dataclass
class Done(Generic[Task]):
    """A worker has finished its task, and all its replies have been delivered."""

    seat: int
    task: Task


@dataclass
class Lost(Generic[Task]):
    """The worker died or fell silent during this task."""

    seat: int
    task: Task
    reason: str
    traceback: str
    mark: int
    """The part of the task that was under way, as the worker last noted with `Line.mark`, or `NO_MARK`."""


@dataclass
class _Seat(Generic[Task]):
    """A place for one worker. It outlives the processes that fill it one after another."""

    number: int
    opener: Opener
    process: WorkerProcess | None = None
    ready: bool = False
    task: Task | None = None
    deadline: float = 0.0
    strikes: int = 0


class Pool(Generic[Task]):
    """Some workers, which start when the pool is entered and stop when it is left.

    Args:
        openers: One for each worker. It is called in the worker, and gives the `Handler` that does the tasks.
        timeout: The seconds that a busy worker may stay silent before it is killed, or None for no limit.
        environment: Variables to set in the workers.
        spare_seats: The openers stand for different cards. A card whose workers cannot start is then given up while
            others remain, and a run lasts until every seat is known to be ready or gone.
        wanted: Says how many of the workers are worth starting by now, which is one at least. Without it, all are.
    """

    def __init__(
        self,
        openers: Sequence[Opener],
        timeout: float | None = None,
        environment: Mapping[str, str] | None = None,
        spare_seats: bool = False,
        wanted: Callable[[], int] | None = None,
    ) -> None:
        self._seats: list[_Seat[Task]] = [_Seat(number, opener) for number, opener in enumerate(openers)]
        self._timeout = float("inf") if timeout is None else timeout
        self._environment = environment or {}
        self._spare_seats = spare_seats
        self._wanted = wanted or (lambda: len(openers))
        self._queue: deque[Task] = deque()
        self._coming: Iterator[Task] = iter(())

    def __enter__(self) -> "Pool[Task]":
        for seat in self._seats[: self._wanted()]:
            self._start(seat)
        return self

    def __exit__(self, *exception: Any) -> None:
        for seat in self._seats:
            if seat.process:
                seat.process.stop(patience=2.0 if seat.ready and seat.task is None else 0.0)

    def put_first(self, task: Task) -> None:
        """Adds a task during a run, ahead of those that are waiting."""
        self._queue.appendleft(task)

    def run(self, tasks: Iterable[Task]) -> Iterator[Ready | Gone | Sent[Task] | Done[Task] | Lost[Task]]:
        """Hands out the tasks, and yields events as they happen. Every task ends in exactly one `Done` or `Lost`."""
        self._coming = iter(tasks)
        while self._has_task() or any(
            seat.task is not None or (self._spare_seats and not seat.ready) for seat in self._seats
        ):
            self._feed()
            busy = {
                seat.process: seat for seat in self._seats if seat.process and (seat.task is not None or not seat.ready)
            }
            deadline = min(seat.deadline for seat in busy.values())
            if any(seat.process is None for seat in self._seats):
                deadline = min(deadline, time.monotonic() + _ASKING_SECONDS)
            heard = with_messages(busy, deadline)
            for process, seat in busy.items():
                if process in heard:
                    yield from self._hear(seat)
                elif time.monotonic() >= seat.deadline and not process.connection.poll():
                    yield from self._lose(
                        seat, f"timed out after {self._timeout if seat.ready else _START_SECONDS:g} s"
                    )

    def _has_task(self) -> bool:
        """Whether a task is waiting. Tasks are taken from the caller's iterable only as they are needed."""
        if not self._queue:
            self._queue.extend(itertools.islice(self._coming, 1))
        return bool(self._queue)

    def _start(self, seat: _Seat[Task]) -> None:
        seat.process, seat.ready = WorkerProcess(seat.opener, self._environment), False
        seat.deadline = time.monotonic() + _START_SECONDS

    def _feed(self) -> None:
        wanted = self._wanted()
        for seat in self._seats:
            if seat.process is None and seat.number < wanted and (self._has_task() or self._spare_seats):
                self._start(seat)
            if seat.process and seat.ready and seat.task is None and self._has_task():
                seat.task, seat.deadline = self._queue.popleft(), time.monotonic() + self._timeout
                seat.process.send(seat.task)

    def _hear(self, seat: _Seat[Task]) -> Iterator[Any]:
        assert seat.process is not None
        kind, content = seat.process.receive()
        seat.deadline = time.monotonic() + self._timeout
        if kind == "ready":
            seat.ready, seat.strikes = True, 0
            yield Ready(seat.number, content)
        elif kind == "reply":
            yield Sent(seat.number, seat.task, content)
        elif kind == "replies":
            yield from (Sent(seat.number, seat.task, reply) for reply in content)
        elif kind in ("done", "retired"):
            finished, seat.task = seat.task, None
            if kind == "retired":
                self._vacate(seat)
            yield Done(seat.number, finished)
        elif kind == "fatal" and isinstance(content, UnfitDevice):
            yield from self._strike(seat, content)
        elif kind == "fatal":
            raise content
        elif kind == "broken":
            yield from self._lose(seat, content.strip().splitlines()[-1], content)
        else:
            yield from self._lose(seat, content)

    def _lose(self, seat: _Seat[Task], reason: str, traceback: str = "") -> Iterator[Any]:
        assert seat.process is not None
        if not seat.ready:
            yield from self._strike(seat, GoldenError(f"a worker could not start: {reason}"))
            return
        lost = Lost(seat.number, seat.task, without_folders(reason), without_folders(traceback), seat.process.mark())
        self._vacate(seat)
        yield lost

    def _strike(self, seat: _Seat[Task], error: GoldenError) -> Iterator[Gone]:
        """Counts a failure to start against a seat. Without a spare seat, the error ends the whole run."""
        if not self._spare_seats or len(self._seats) == 1:
            raise error
        self._vacate(seat)
        seat.strikes += 1
        if seat.strikes == _STRIKES:
            self._seats.remove(seat)
            yield Gone(seat.number, str(error))

    def _vacate(self, seat: _Seat[Task]) -> None:
        assert seat.process is not None
        seat.process.stop()
        seat.process, seat.ready, seat.task = None, False, None

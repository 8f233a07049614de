"""What every supervisor does with a child process: wait for it until a deadline, hear it, and say how it died."""

import abc
import signal
import time
from collections.abc import Collection
from multiprocessing.connection import Connection, wait
from typing import Any

_LONGEST_WAIT_SECONDS = 60.0
"""A deadline may be infinite, which the system call does not take, so a long wait is made of several."""


class Supervised(abc.ABC):
    """A child process that sends its supervisor messages of the form `(kind, content)`."""

    connection: Connection

    def receive(self) -> tuple[str, Any]:
        """The next message. If the process has ended, this is `("died", how)`, with `how` as a report words it."""
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            return "died", _describe_exit(self._reap())

    @abc.abstractmethod
    def _reap(self) -> int:
        """Ends a process whose connection has closed, and returns its exit status, which is negative for a signal."""


def with_messages(processes: Collection[Supervised], deadline: float) -> list[Supervised]:
    """Waits until some of the processes have sent a message or died, and returns those in the order given.

    `deadline` is a time by `time.monotonic()`. The list is empty if it passes first.
    """
    connections = [process.connection for process in processes]
    while not (readable := wait(connections, min(max(deadline - time.monotonic(), 0.0), _LONGEST_WAIT_SECONDS))):
        if time.monotonic() >= deadline:
            break
    return [process for process in processes if process.connection in readable]


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"the process exited with status {status}"
    hint = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
    return f"the process was killed by signal {-status} ({signal.strsignal(-status)}){hint}"

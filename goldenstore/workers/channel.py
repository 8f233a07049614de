"""The channel on which a worker reports to its supervisor: messages, and a progress mark that survives a crash."""

import mmap
import struct
import threading
import time
from multiprocessing.connection import Connection
from typing import Any

MARK = struct.Struct("<q")
"""The layout of the progress mark, which is one integer in a file that both processes have open."""
NO_MARK = -1

_WAIT_SECONDS = 0.02


class Line:
    """The worker's end of the channel. Any thread may use it."""

    def __init__(self, connection: Connection, mark_file: int) -> None:
        self._connection = connection
        self._lock = threading.RLock()
        self._waiting: list[Any] = []
        self._flushed = 0.0
        self._mark = mmap.mmap(mark_file, MARK.size)

    def send(self, kind: str, content: Any = None) -> None:
        """Sends one message at once, after any replies that are waiting."""
        with self._lock:
            self.flush()
            self._connection.send((kind, content))

    def reply(self, content: Any, may_wait: bool = False) -> None:
        """Sends one reply to the present task.

        Sending a message takes as long as running a small case, so replies that `may_wait` are collected for a moment
        and sent together. If the worker crashes meanwhile, those replies are lost.
        """
        with self._lock:
            self._waiting.append(content)
            if not may_wait or time.monotonic() - self._flushed > _WAIT_SECONDS:
                self.flush()

    def flush(self) -> None:
        with self._lock:
            replies, self._waiting = self._waiting, []
            if replies:
                self._connection.send(("replies", replies))
                self._flushed = time.monotonic()

    def mark(self, part: int) -> None:
        """Notes which part of the task is under way, in memory that outlives a crash."""
        MARK.pack_into(self._mark, 0, part)

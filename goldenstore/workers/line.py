"""A worker's line to its supervisor, for handlers that work on several things at once."""

import mmap
import struct
import threading
from multiprocessing.connection import Connection
from typing import Any

MARK = struct.Struct("<q")
NO_MARK = -1


class Line:
    """Any thread may use it."""

    def __init__(self, connection: Connection, mark_file: int) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._mark = mmap.mmap(mark_file, MARK.size)

    def send(self, kind: str, content: Any = None) -> None:
        with self._lock:
            self._connection.send((kind, content))

    def reply(self, content: Any) -> None:
        self.send("reply", content)

    def mark(self, part: int) -> None:
        """Notes which part of the task is under way, in memory that outlives a crash."""
        MARK.pack_into(self._mark, 0, part)

"""The file object through which HDF5 writes a bundle. It shields HDF5 from write errors, such as a full disk."""

import io
import os
import threading
from typing import Any

_SYNC_BYTES = 8 << 20


class Sink(io.FileIO):
    """A file that holds back its first write error until `raise_failure`, because HDF5 may crash when a write fails.

    It also syncs to disk in the background while writing goes on, so that the final sync has little left to do.
    """

    _failure: OSError | None = None
    _syncing: threading.Thread | None = None
    _unsynced = 0

    def write(self, data: Any) -> int:
        remaining = memoryview(data).cast("B")
        size = len(remaining)
        try:
            while remaining and self._failure is None:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self._failure = error
        self._unsynced += size
        if self._unsynced >= _SYNC_BYTES and not (self._syncing and self._syncing.is_alive()):
            self._unsynced, self._syncing = 0, threading.Thread(target=self._sync)
            self._syncing.start()
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._failure = self._failure or error
            return size or 0

    def close(self) -> None:
        if self._syncing and self._syncing.is_alive():
            self._syncing.join()
        super().close()

    def raise_failure(self) -> None:
        """Raises the first error that writing or syncing met, if there was one."""
        if self._failure is not None:
            raise self._failure

    def _sync(self) -> None:
        try:
            os.fsync(self.fileno())
        except OSError as error:  # The system reports it once, so the final sync would not.
            self._failure = self._failure or error

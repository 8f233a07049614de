"""Gives random access to a remote file through range requests, even if the server limits how long a range may be."""

import contextlib
import gc
import io
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

from goldenstore.errors import TransferError
from goldenstore.remote.remote import Remote

_READ_AHEAD_BYTES = 1 << 14


def open_ranged(remote: Remote) -> BinaryIO | None:
    """Opens `remote` as a file whose bytes are fetched as they are read. None if its server cannot send ranges."""
    with remote.errors_named("read"):
        file = remote.files.open(remote.path, block_size=_READ_AHEAD_BYTES, cache_type="readahead")
        try:
            size = file.seek(0, io.SEEK_END)
            file.seek(1)
            sends_ranges = bool(file.read(1))
        except ValueError:  # This is how fsspec says that the server ignores ranges.
            sends_ranges = False
        if not sends_ranges:
            file.close()
            return None
        file.seek(0)
    return cast(BinaryIO, _RangedFile(remote, file, size))


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Avoids a deadlock with the thread in which fsspec does its requests.

    h5py holds its global lock while it waits for a read. If the collector ran in that other thread and found an old
    h5py object, freeing it would wait for the same lock, and the read would never end.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _RangedFile(io.RawIOBase):
    """A file whose reads are complete or raise `TransferError`. A bundle's reader would take a short one for damage."""

    def __init__(self, remote: Remote, file: BinaryIO, size: int) -> None:
        self._remote, self._file, self._size = remote, file, size
        self._longest_range = size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def readinto(self, buffer: Any) -> int:
        wanted, filled = min(len(buffer), self._size - self.tell()), 0
        with self._remote.errors_named("read"), _without_garbage_collection():
            while filled < wanted:
                content = self._read_some(wanted - filled)
                buffer[filled : filled + len(content)] = content
                filled += len(content)
        return filled

    def close(self) -> None:
        self._file.close()
        super().close()

    def _read_some(self, wanted: int) -> bytes:
        """Reads up to `wanted` bytes, halving the range until the server sends something.

        A server that limits ranges may send less of a long one, refuse it, or answer with the whole file.
        """
        while length := min(wanted, self._longest_range):
            try:
                content = self._file.read(length)
            except ValueError:  # The answer was the whole file.
                content = b""
            if content:
                return content
            self._longest_range = length // 2
        raise TransferError(
            f"cannot read {self._remote.name}: the server sends nothing from byte {self.tell():,} of {self._size:,}"
        )

"""The spool: a temporary folder in which a running program's calls wait to be recorded.

A call is listed in the index only after its file is complete, so a crash loses none of the earlier calls.
"""

import contextlib
import pickle
import shutil
from pathlib import Path
from typing import NamedTuple

import msgspec

from goldenstore.model.case import Blob, Case


class Caps(NamedTuple):
    """The limits on how much a capture keeps."""

    max_calls: int = 1
    """How many calls are kept of each signature."""
    max_bytes: int = 2 << 30
    """The limit on the size of all inputs and outputs together."""


class Entry(msgspec.Struct):
    """A line of the spool's index. `number` names the file that holds the call."""

    id: str
    op: str
    number: int
    nbytes: int = 0
    skipped: str = ""
    """Why the call was not stored."""


class Spool:
    """Writes and reads the calls in a spool folder."""

    def __init__(self, folder: Path) -> None:
        self._calls = folder / "calls"
        self._index = self._calls / "index.jsonl"
        self._unwritten = b""
        """The end of the index, if the disk was too full to take it."""

    def add(self, entry: Entry, call: tuple[Case, list[Blob]] | None = None) -> None:
        self._calls.mkdir(exist_ok=True)
        if call:
            with (self._calls / str(entry.number)).open("wb") as file:
                pickle.dump(call, file, protocol=5)
        self._unwritten += msgspec.json.encode(entry) + b"\n"
        # What does not fit now goes in with the next call, so that a disk that was full for a while loses no entry.
        with contextlib.suppress(OSError), self._index.open("ab", buffering=0) as file:
            self._unwritten = self._unwritten[file.write(self._unwritten) :]

    def clear(self) -> None:
        self._unwritten = b""
        shutil.rmtree(self._calls, ignore_errors=True)

    def entries(self) -> list[Entry]:
        lines = ((self._index.read_bytes() if self._index.exists() else b"") + self._unwritten).split(b"\n")[:-1]
        return [msgspec.json.decode(line, type=Entry) for line in lines]

    def read(self, entry: Entry) -> tuple[Case, list[Blob]]:
        # Unpickling is safe here: this run made the folder, and only its user can write to it.
        with (self._calls / str(entry.number)).open("rb") as file:
            return pickle.load(file)

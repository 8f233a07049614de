"""The spool: a temporary folder in which a running program's calls wait to be recorded.

A call is listed in the index only after its file is complete, so a crash loses none of the earlier calls.
"""

import contextlib
import os
import pickle
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from goldenstore.model.case import Blob, Case
from goldenstore.model.expectation import Stored
from goldenstore.recorders.capture.choice import Choice

_COUNTS_BYTES = 512


class Settings(msgspec.Struct):
    """What `golden capture` was asked for. It is kept in the spool, for the program's processes and for `--resume`."""

    name: str
    choice: Choice
    token: str
    """Tells this run from any other, so that only its own finished cases are reused."""

    def save(self, folder: Path) -> None:
        (folder / "settings.json").write_bytes(msgspec.json.encode(self))

    @classmethod
    def load(cls, folder: Path) -> "Settings | None":
        """The settings in a spool folder, or None if it has none."""
        try:
            return msgspec.json.decode((folder / "settings.json").read_bytes(), type=cls)
        except (FileNotFoundError, msgspec.DecodeError):
            return None


class Returned(NamedTuple):
    """What a device gave for one call, and how that device rounds. The last three are as in `Observation`."""

    results: list[Stored | None]
    written: dict[int, Stored]
    """By view number, the values after the call of each input whose bytes it changed."""
    blobs: list[Blob]
    mode: str | None = None
    saturates: bool = False
    soc: str | None = None


class SavedCall(NamedTuple):
    """A case without expected values, its data, and what the device returned if that was asked for."""

    case: Case
    blobs: list[Blob]
    returned: Returned | None = None


class Entry(msgspec.Struct):
    """A line of the spool's index. `number` is the call's position in the run, and names the file that holds it."""

    id: str
    op: str
    number: int
    nbytes: int = 0
    skipped: str = ""
    """Why the call was not stored."""
    replaces: int | None = None
    """The number of an earlier call that is dropped for this one."""
    rank: int | None = None
    """The process's rank in a distributed job."""


class Spool:
    """Writes and reads the calls of one process. Those of its child processes are in folders beside them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._calls = folder / "calls"
        self._index = self._calls / "index.jsonl"
        self._counts = self._calls / "left-out.json"
        self._unwritten = b""
        """The end of the index, if the disk was too full to take it."""

    def for_this_child(self) -> "Spool":
        """The spool of the calling process, which this spool's process started."""
        return Spool(self._folder / f"child-{time.time_ns()}-{os.getpid()}")

    def children(self) -> list["Spool"]:
        """The spools of all descendants, oldest first."""
        return [Spool(folder) for folder in sorted(self._folder.rglob("child-*"), key=lambda folder: folder.name)]

    def prepare(self) -> None:
        """Makes a child's folder. Its parent is never made, so a child that outlives the capture leaves nothing."""
        with contextlib.suppress(OSError):
            self._folder.mkdir(exist_ok=True)

    def add(self, entry: Entry, call: SavedCall | None = None) -> None:
        self._calls.mkdir(exist_ok=True)
        if call:
            with (self._calls / str(entry.number)).open("wb") as file:
                pickle.dump(call, file, protocol=5)
        self._unwritten += msgspec.json.encode(entry) + b"\n"
        # What does not fit now goes in with the next call, so that a disk that was full for a while loses no entry.
        with contextlib.suppress(OSError), self._index.open("ab", buffering=0) as file:
            self._unwritten = self._unwritten[file.write(self._unwritten) :]
        if entry.replaces is not None and not self._unwritten:
            (self._calls / str(entry.replaces)).unlink(missing_ok=True)

    def set_left_out(self, counts: Mapping[str, int]) -> None:
        """Saves how many calls were left out for each reason. One write of a fixed size leaves no half-written file."""
        self._calls.mkdir(exist_ok=True)
        with os.fdopen(os.open(self._counts, os.O_WRONLY | os.O_CREAT, 0o600), "wb", buffering=0) as file:
            file.write(msgspec.json.encode(dict(counts)).ljust(_COUNTS_BYTES))

    def left_out(self) -> dict[str, int]:
        try:
            return msgspec.json.decode(self._counts.read_bytes(), type=dict[str, int])
        except (FileNotFoundError, msgspec.DecodeError):  # No call was left out, or the disk was full.
            return {}

    def clear(self) -> None:
        self._unwritten = b""
        shutil.rmtree(self._calls, ignore_errors=True)

    def entries(self) -> list[Entry]:
        """The calls that stand, in the order in which they ran."""
        lines = ((self._index.read_bytes() if self._index.exists() else b"") + self._unwritten).split(b"\n")[:-1]
        entries = [msgspec.json.decode(line, type=Entry) for line in lines]
        replaced = {entry.replaces for entry in entries}
        return [entry for entry in entries if entry.number not in replaced]

    def read(self, entry: Entry) -> SavedCall:
        # Unpickling is safe here: `spool_folder` has checked that only this user can write to the folder.
        with (self._calls / str(entry.number)).open("rb") as file:
            return pickle.load(file)

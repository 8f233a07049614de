"""Finished cases, kept beside the target until the bundle is written, so that an interrupted run can resume.

A half-written HDF5 file cannot be trusted. An append-only file of hashed records can, up to its last whole record.
"""

import contextlib
import os
import secrets
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
import xxhash

from goldenstore.bundle.packing import PackedCase
from goldenstore.errors import BundleError
from goldenstore.files.atomic import claim
from goldenstore.model.result import Result
from goldenstore.workers.threads import one_ahead

_HEADER = struct.Struct("<Q16s")
_FRESH = "fresh-"
"""Starts the names of the files that a `--fresh` run wrote. Another such run resumes from these alone."""


class _Record(msgspec.Struct, array_like=True):
    recipe: str
    result: Result | None
    """None marks the end of a plan."""
    packed: PackedCase | None = None


_DECODER = msgspec.msgpack.Decoder(_Record)


class Kept(NamedTuple):
    """A case's result and, if it was recorded, the journal file and offset at which it is stored."""

    result: Result
    file: str = ""
    offset: int = 0


class JournalFile:
    """The file to which one worker appends its cases."""

    def __init__(self, folder: Path, fresh: bool = False) -> None:
        self._path = folder / f"{_FRESH if fresh else ''}{secrets.token_hex(6)}.journal"

    def keep(self, recipe: str, result: Result, packed: PackedCase | None) -> Kept:
        offset = self._append(_Record(recipe, result, packed))
        return Kept(result, self._path.name, offset) if packed else Kept(result)

    def end_plan(self, recipe: str) -> None:
        """Notes that all of a plan's cases are in this file, so that `--resume` can skip the plan."""
        self._append(_Record(recipe, None))

    def _append(self, record: _Record) -> int:
        payload = msgspec.msgpack.encode(record)
        try:
            with self._path.open("ab") as file:
                offset = file.tell()
                file.write(_HEADER.pack(len(payload), xxhash.xxh3_128_digest(payload)))
                file.write(payload)
        except OSError as error:
            raise BundleError(f"cannot write in {self._path.parent}: {error.strerror}; --resume will go on") from error
        return offset


class Journal:
    """The folder `BUNDLE.partial`, which holds the workers' files. It is locked against other recordings while open."""

    def __init__(self, target: Path, resume: bool, fresh: bool = False) -> None:
        self.folder = target.with_name(f"{target.name}.partial")
        self._target = target
        self._resume = resume
        self._resumable_files = f"{_FRESH if fresh else ''}*.journal"
        self._readers: dict[str, BinaryIO] = {}

    def __enter__(self) -> "Journal":
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(self.folder, os.O_RDONLY)
        except OSError as error:
            raise BundleError(f"cannot write {self._target}: {error.strerror}") from error
        if not claim(self._lock):
            os.close(self._lock)
            raise BundleError(f"another golden is writing {self._target}; wait for it, or choose another -o")
        for leftover in self.folder.glob(".golden-*.tmp"):
            leftover.unlink()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        for reader in self._readers.values():
            reader.close()
        # The folder stays if there is something to resume from, or if it holds files that are not golden's.
        with contextlib.suppress(OSError):
            for file in list(self.folder.glob("*.journal")) if failure is None else ():
                file.unlink()
            self.folder.rmdir()
        os.close(self._lock)

    def finished_plans(self) -> dict[str, list[Kept]]:
        """What earlier runs finished without an error, by recipe.

        A plan that was skipped whole is tried again, since what it lacked, such as memory, may be there now.
        """
        finished = {}
        for path in sorted(self.folder.glob(self._resumable_files)) if self._resume else ():
            begun: dict[str, list[Kept]] = defaultdict(list)
            with path.open("rb") as file:
                offset = 0
                while record := _read_record(file):
                    if record.result:
                        begun[record.recipe].append(Kept(record.result, path.name if record.packed else "", offset))
                    else:
                        cases = begun.pop(record.recipe, [])
                        statuses = {kept.result.status for kept in cases}
                        if record.recipe and "recorded" in statuses and "error" not in statuses:
                            finished[record.recipe] = cases
                    offset = file.tell()
        return finished

    def packed_cases(self, kept: Iterable[Kept]) -> Iterator[PackedCase]:
        """Reads back the recorded cases among `kept`, in order."""
        return one_ahead(self._read, [one for one in kept if one.file])

    def _read(self, kept: Kept) -> PackedCase:
        if kept.file not in self._readers:
            self._readers[kept.file] = (self.folder / kept.file).open("rb")
        file = self._readers[kept.file]
        file.seek(kept.offset)
        record = _read_record(file)
        if record is None or record.packed is None:
            raise BundleError(f"{self.folder / kept.file} changed while recording; record again")
        return record.packed


def _read_record(file: BinaryIO) -> _Record | None:
    """The next record, or None at the end of the file and at a record that is incomplete or damaged."""
    header = file.read(_HEADER.size)
    if len(header) < _HEADER.size:
        return None
    size, digest = _HEADER.unpack(header)
    payload = file.read(min(size, os.fstat(file.fileno()).st_size))
    try:
        return _DECODER.decode(payload) if xxhash.xxh3_128_digest(payload) == digest else None
    except msgspec.DecodeError:  # Left by another version of golden.
        return None

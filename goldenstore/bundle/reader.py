"""Reads a bundle: its listing a page at a time, and a case's bytes only when they are asked for."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec

from goldenstore.bundle.container import Container
from goldenstore.bundle.layout import CASES_PER_PAGE, ROW, Entry, Location
from goldenstore.bundle.schema.translation import decode_case, decode_listing, decode_manifest
from goldenstore.bundle.validation import validate
from goldenstore.errors import BundleError
from goldenstore.model.case import Blob, FreshBlobs, Recording, hash_of

Decoded = TypeVar("Decoded")


class StoredBlobs(FreshBlobs):
    """A case's blobs, each read and checked when it is indexed."""

    def __init__(self, container: Container, locations: list[Location]) -> None:
        self._container = container
        self.locations = locations
        self._ready: dict[int, Blob] = {}
        self._unread = set(range(len(locations)))

    def __len__(self) -> int:
        return len(self.locations)

    def __getitem__(self, index: Any) -> Any:
        ready = self._ready.pop(index, None)
        self._unread.discard(index)
        return self._container.read(self.locations[index]) if ready is None else ready

    def read_ahead(self, indices: Iterable[int]) -> None:
        """Decodes the blobs at `indices` now, and keeps each until it is first asked for."""
        self._ready = {index: self[index] for index in indices}

    def part(self, index: int, start: int, stop: int) -> Blob:
        self._unread.discard(index)
        return self._container.read_part(self.locations[index], start, stop)

    def planes(self, index: int, width: int, element: int) -> bytes | None:
        planes = self._container.read_planes(self.locations[index], width, element)
        if planes:
            self._unread.discard(index)
        return planes

    def frames(self, index: int) -> list[bytes]:
        """The checked, still compressed chunks of the blob at `index`, which must have chunks of its own."""
        return self._container.frames(self.locations[index])

    def equals(self, index: int, blob: Blob) -> bool:
        """Compares `blob` with the stored one at `index` by hash, which is much faster than decoding."""
        return hash_of(blob) == self.locations[index].digest

    def check_unread(self) -> None:
        while self._unread:
            self._container.check(self.locations[self._unread.pop()])


class Bundle:
    """An open bundle of any format version. Its methods raise `BundleError` rather than return damaged data.

    Args:
        path: The file to open. If `file` is given, this is only the name that messages use.
        file: An open binary file to read instead, such as a remote one. The bundle closes it.

    Example:
        with Bundle("ops.h5") as bundle:
            for number, entry in enumerate(bundle.entries()):
                case, blobs = bundle.read(number)
    """

    def __init__(self, path: str | os.PathLike[str], file: BinaryIO | None = None) -> None:
        self.name = os.fspath(path)
        self._file = _open(self.name) if file is None else file
        try:
            self._container = Container(self._file, self.name)
        except BaseException:
            self._file.close()
            raise
        self._listing = functools.lru_cache(maxsize=4)(self._read_listing)
        self._page = functools.lru_cache(maxsize=4)(self._read_page)
        try:
            self.manifest = self._decode(decode_manifest, self._indexed(0), self.format_version)
            if len(self._container.index) != 1 + 3 * self._pages or self.manifest.cases < 0:
                raise self._container.damaged("the index does not match the manifest")
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Bundle":
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()

    def close(self) -> None:
        self._container.close()
        self._file.close()

    def __len__(self) -> int:
        return self.manifest.cases

    @property
    def format_version(self) -> int:
        """The format version of the file. A case that was copied into it may be older: see `Entry.format`."""
        return self._container.version

    @property
    def size(self) -> int:
        """The size of the file, in bytes."""
        return self._container.size

    def entries(self) -> Iterator[Entry]:
        """Yields the listing entry of each case, in the order of their sources."""
        for page in range(self._pages):
            yield from self._listing(page)

    def entry(self, number: int) -> Entry:
        """The listing entry of the case at position `number`, counted from 0."""
        if not 0 <= number < len(self):
            raise IndexError(f"{self.name} has no case number {number}")
        page, row = divmod(number, CASES_PER_PAGE)
        return self._listing(page)[row]

    def read(self, number: int, ahead: bool = False) -> Recording:
        """Returns a validated case, migrated if it is old, with blobs that are read when they are indexed.

        Args:
            number: The case's position in the listing.
            ahead: Decode the input blobs now, so that running the case need not wait for them.
        """
        entry = self.entry(number)
        page, row = divmod(number, CASES_PER_PAGE)
        descriptions, table = self._page(page)
        case, locations = self._decode(decode_case, descriptions[row], entry.format), table[row]
        try:
            if (case.id, case.op, len(case.programs)) != (entry.id, entry.op, entry.ranks):
                raise ValueError("its description is another case's")
            validate(case, [location.size for location in locations])
        except ValueError as error:
            raise self._container.damaged(f"case {entry.id}: {error}") from error
        blobs = StoredBlobs(self._container, locations)
        if ahead:
            buffers = (buffer for program in case.programs for buffer in program.buffers)
            blobs.read_ahead({buffer.data for buffer in buffers if buffer.data is not None})
        return Recording(case, blobs)

    def description(self, number: int) -> bytes:
        """The JSON of the case at position `number` as it is stored, in the format that its entry names."""
        page, row = divmod(number, CASES_PER_PAGE)
        return self._page(page)[0][row]

    def locations(self, number: int) -> list[Location]:
        """Where the blobs of the case at position `number` lie, with their hashes."""
        page, row = divmod(number, CASES_PER_PAGE)
        return self._page(page)[1][row]

    @property
    def _pages(self) -> int:
        return -(-len(self) // CASES_PER_PAGE)

    def _indexed(self, row: int) -> bytes:
        """The bytes that a row of the index points to. Row 0 is the manifest, and then each page has three rows."""
        return self._container.read(Location._make(ROW.unpack(self._container.index[row]))).tobytes()

    def _read_listing(self, page: int) -> list[Entry]:
        entries = self._decode(decode_listing, self._indexed(1 + 3 * page), self.format_version)
        if len(entries) != min(CASES_PER_PAGE, len(self) - page * CASES_PER_PAGE):
            raise self._container.damaged("a page of the listing has the wrong length")
        if not all(1 <= entry.format <= self.format_version for entry in entries):
            raise self._container.damaged("a case is listed with a format version that this bundle cannot hold")
        return entries

    def _read_page(self, page: int) -> tuple[list[bytes], list[list[Location]]]:
        """The JSON of each case on a page, and the locations of each case's blobs."""
        entries = self._listing(page)
        descriptions = self._indexed(2 + 3 * page).split(b"\n", CASES_PER_PAGE)
        table = self._indexed(3 + 3 * page)
        starts = [0, *itertools.accumulate(max(entry.blobs, 0) for entry in entries)]
        if len(descriptions) != len(entries) or len(table) != starts[-1] * ROW.size:
            raise self._container.damaged("a page of cases does not match its listing")
        rows = list(itertools.starmap(Location, ROW.iter_unpack(table)))
        return descriptions, [rows[start:stop] for start, stop in itertools.pairwise(starts)]

    def _decode(self, decode: Callable[[bytes, int], Decoded], text: bytes, version: int) -> Decoded:
        try:
            return decode(text, version)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise self._container.damaged(f"its metadata cannot be read ({error})") from error


def _open(name: str) -> BinaryIO:
    # A plain file object takes no HDF5 lock, so read-only folders and file systems without locks work.
    try:
        return Path(name).open("rb")
    except FileNotFoundError as error:
        raise BundleError(f"{name}: no such file. Check the path, or make the bundle with `golden record`.") from error
    except OSError as error:
        raise BundleError(f"cannot read {name}: {error.strerror}") from error

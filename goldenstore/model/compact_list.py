"""A list that keeps its records compressed, so that a run's memory hardly grows with the number of cases."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec
import zstandard

Record = TypeVar("Record")

_PAGE_RECORDS = 1024


class CompactList(Sequence[Record]):
    """A sequence that compresses each full page of records. Iterating is fast, and indexing is slow.

    It may return copies, so do not change a record once it has been added.

    Args:
        kind: The records' type, which msgspec must be able to encode.
        records: The first records, at positions from 0.
    """

    def __init__(self, kind: type[Record], records: Iterable[Record] = ()) -> None:
        self._decoder = msgspec.msgpack.Decoder(list[kind])  # type: ignore[valid-type]
        self._pages: dict[int, dict[int, Record] | bytes] = {}
        self._length = 0
        for position, record in enumerate(records):
            self.put(position, record)

    def put(self, position: int, record: Record) -> None:
        """Adds `record` at `position`. Positions may come in any order, each once. Unused ones leave no gap."""
        number = position // _PAGE_RECORDS
        page = self._pages.setdefault(number, {})
        assert isinstance(page, dict)
        page[position] = record
        self._length += 1
        if len(page) == _PAGE_RECORDS:
            # A page stays as it is if it would not come back the same, as with text that is not valid Unicode.
            with contextlib.suppress(TypeError, OverflowError, UnicodeError, msgspec.ValidationError):
                encoded = msgspec.msgpack.encode(self._records(number))
                self._decoder.decode(encoded)
                # Copying frees the extra memory that zstd reserved in case the data would not compress.
                self._pages[number] = bytes(memoryview(zstandard.compress(encoded, 1)))

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Record]:
        return itertools.chain.from_iterable(map(self._records, sorted(self._pages)))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        return next(itertools.islice(self, range(self._length)[index], None))

    def _records(self, number: int) -> list[Record]:
        page = self._pages[number]
        if isinstance(page, bytes):
            return self._decoder.decode(zstandard.decompress(page))
        return [page[position] for position in sorted(page)]

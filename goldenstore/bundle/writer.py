"""Writes a bundle, one case at a time."""

import contextlib
import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import msgspec
import numpy as np

from goldenstore.atomic import replacing
from goldenstore.bundle import layout
from goldenstore.bundle.codec import encode_chunk
from goldenstore.bundle.layout import CHUNK_BYTES, Entry, Manifest
from goldenstore.bundle.packing import PackedBlob, PackedCase, has_own_chunks, pack_case, pack_text
from goldenstore.case import Recording
from goldenstore.errors import BundleError

_ROW = struct.Struct("<5Q")
_HALVES = struct.Struct(">2Q")


class _PatientFile(io.FileIO):
    """Keeps the first write error for later, because HDF5 may crash when a write fails under it."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        remaining = memoryview(data).cast("B")
        size = len(remaining)
        try:
            while remaining and self.failure is None:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.failure = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0

    def raise_failure(self) -> None:
        if self.failure is not None:
            raise self.failure


class _Stream:
    """One chunked dataset. Small blobs share a chunk and never straddle two."""

    def __init__(self, file: h5py.File, number: int) -> None:
        name, self._width = layout.STREAMS[number]
        self._text = number >= layout.LISTING_STREAM
        self._dataset = file.create_dataset(
            name,
            shape=(0,),
            maxshape=(None,),
            dtype=f"<u{self._width}",
            chunks=(CHUNK_BYTES // self._width,),
            shuffle=True,
            compression=layout.ZSTD_FILTER,
            allow_unknown_filter=True,
        )
        self._chunks = 0
        self._shared = bytearray()
        self._shared_chunk = 0

    def append(self, blob: PackedBlob) -> int:
        """Returns the byte at which the blob starts."""
        if has_own_chunks(blob.size):
            first = self._reserve(len(blob.parts))
            for chunk, frame in enumerate(blob.parts, first):
                self._write(chunk, frame)
            return first * CHUNK_BYTES
        if len(self._shared) + blob.size > CHUNK_BYTES:
            self.flush()
        if not self._shared:
            self._shared_chunk = self._reserve(1)
        start = self._shared_chunk * CHUNK_BYTES + len(self._shared)
        self._shared += blob.parts[0]
        return start

    def flush(self) -> None:
        if self._shared:
            self._write(self._shared_chunk, encode_chunk(np.frombuffer(self._shared, f"<u{self._width}"), self._text))
            self._shared = bytearray()

    def _reserve(self, chunks: int) -> int:
        self._chunks += chunks
        self._dataset.id.set_extent((self._chunks * CHUNK_BYTES // self._width,))
        return self._chunks - chunks

    def _write(self, chunk: int, frame: bytes) -> None:
        self._dataset.id.write_direct_chunk((chunk * CHUNK_BYTES // self._width,), frame)


class BundleWriter:
    """Use `BundleWriter.create`. The caller sees to it that ids are unique."""

    def __init__(self, file: h5py.File, raw: _PatientFile) -> None:
        self.count = 0
        self._file = file
        self._raw = raw
        self._streams: dict[int, _Stream] = {}
        self._starts: dict[int, dict[bytes, int]] = {stream: {} for stream in range(len(layout.STREAMS))}
        self._index: list[bytes] = []
        self._entries: list[Entry] = []
        self._descriptions: list[bytes] = []
        self._locations: list[bytes] = []

    @classmethod
    @contextlib.contextmanager
    def create(cls, path: Path, manifest: Manifest, scratch: Path | None = None) -> Iterator["BundleWriter"]:
        """The bundle appears at `path` only when the block ends well."""
        try:
            with replacing(path, scratch) as temporary, _PatientFile(temporary, "w+") as raw:
                with h5py.File(raw, "w", libver=("v110", "v110")) as file:
                    writer = cls(file, raw)
                    yield writer
                    writer._finish(manifest)
                raw.raise_failure()
        except OSError as error:
            raise BundleError(f"cannot write {path}: {error.strerror or error}") from error

    def add(self, recording: Recording) -> None:
        self.add_packed(pack_case(recording))

    def add_packed(self, packed: PackedCase) -> None:
        self._locations += [self._store(layout.DATA_STREAM[blob.width], blob) for blob in packed.blobs]
        self._entries.append(packed.entry)
        self._descriptions.append(packed.description)
        self.count += 1
        if len(self._entries) == layout.CASES_PER_PAGE:
            self._end_page()
        self._raw.raise_failure()

    def _store(self, stream: int, blob: PackedBlob) -> bytes:
        """Returns the blob's index row."""
        start = self._starts[stream].get(blob.digest) if blob.size else 0
        if start is None:
            if stream not in self._streams:
                self._streams[stream] = _Stream(self._file, stream)
            start = self._starts[stream][blob.digest] = self._streams[stream].append(blob)
        return _ROW.pack(stream, start, blob.size, *_HALVES.unpack(blob.digest))

    def _end_page(self) -> None:
        self._index += [
            self._store(layout.LISTING_STREAM, pack_text(msgspec.json.encode(self._entries))),
            self._store(layout.CASES_STREAM, pack_text(b"\n".join(self._descriptions))),
            self._store(layout.CASES_STREAM, pack_text(b"".join(self._locations))),
        ]
        self._entries, self._descriptions, self._locations = [], [], []

    def _finish(self, manifest: Manifest) -> None:
        if self._entries:
            self._end_page()
        manifest = msgspec.structs.replace(manifest, cases=self.count)
        rows = [self._store(layout.LISTING_STREAM, pack_text(msgspec.json.encode(manifest))), *self._index]
        for stream in self._streams.values():
            stream.flush()
        self._file.create_dataset(layout.INDEX_DATASET, data=np.frombuffer(b"".join(rows), "<u8").reshape(-1, 5))
        self._file.attrs[layout.VERSION_ATTRIBUTE] = np.int64(layout.FORMAT_VERSION)

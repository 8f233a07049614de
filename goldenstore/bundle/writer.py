"""Writes a bundle, one case at a time."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py
import msgspec
import numpy as np
import xxhash

from goldenstore.bundle import layout
from goldenstore.bundle.codec import encode_chunk
from goldenstore.bundle.layout import CHUNK_BYTES, DATA_STREAM, Entry, Manifest, has_own_chunks
from goldenstore.bundle.packing import PackedCase, describe, parts_of
from goldenstore.bundle.schema.translation import encode_listing, encode_manifest
from goldenstore.bundle.sink import Sink
from goldenstore.errors import BundleError
from goldenstore.files.atomic import replacing
from goldenstore.model.case import Recording, hash_of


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
        self._hashes_name = layout.HASHES_DATASET.format(name)
        self._hashes: list[int] = []
        self._shared = bytearray()
        self._shared_chunk = 0

    def append(self, size: int, parts: Iterable[bytes]) -> int:
        """Stores a blob of `size` bytes, given as its packed `parts`, and returns the byte at which it starts."""
        if has_own_chunks(size):
            first = self._reserve(-(-size // CHUNK_BYTES))
            for chunk, frame in enumerate(parts, first):
                self._write(chunk, frame)
            return first * CHUNK_BYTES
        if len(self._shared) + size > CHUNK_BYTES:
            self._flush()
        if not self._shared:
            self._shared_chunk = self._reserve(1)
        start = self._shared_chunk * CHUNK_BYTES + len(self._shared)
        self._shared += b"".join(parts)
        return start

    def finish(self) -> None:
        self._flush()
        self._dataset.file.create_dataset(self._hashes_name, data=np.array(self._hashes, "<u8"))

    def _flush(self) -> None:
        if self._shared:
            self._write(self._shared_chunk, encode_chunk(np.frombuffer(self._shared, f"<u{self._width}"), self._text))
            self._shared = bytearray()

    def _reserve(self, chunks: int) -> int:
        self._hashes += [0] * chunks
        self._dataset.id.set_extent((len(self._hashes) * CHUNK_BYTES // self._width,))
        return len(self._hashes) - chunks

    def _write(self, chunk: int, frame: bytes) -> None:
        self._hashes[chunk] = xxhash.xxh3_64_intdigest(frame)
        self._dataset.id.write_direct_chunk((chunk * CHUNK_BYTES // self._width,), frame)


class BundleWriter:
    """Appends cases to a new bundle, in the newest format. The caller must keep their ids unique.

    Example:
        with BundleWriter.create(Path("ops.h5"), Manifest(command="record")) as writer:
            writer.add(recording)
    """

    def __init__(self, file: h5py.File, raw: Sink) -> None:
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
        """Opens a writer. The bundle appears only if the `with` block ends without an error.

        Args:
            path: Where the bundle goes. A file that is there stays whole until then.
            manifest: Where the cases came from. The writer fills in their number.
            scratch: A folder on the same file system for the unfinished file. The default is the bundle's own.
        """
        try:
            with replacing(path, scratch) as temporary:
                with Sink(temporary, "w+") as raw, h5py.File(raw, "w", libver=("v110", "v110")) as file:
                    writer = cls(file, raw)
                    yield writer
                    writer._finish(manifest)
                raw.raise_failure()
        except OSError as error:
            raise BundleError(f"cannot write {path}: {error.strerror or error}") from error

    def add(self, recording: Recording) -> None:
        """Appends `recording`. Each blob is written as it is compressed, so no second copy of the case is held."""
        digests = []
        for blob in recording.blobs:
            digests.append(hash_of(blob))
            self._locations.append(self._store(DATA_STREAM[blob.itemsize], blob.nbytes, digests[-1], parts_of(blob)))
        self._end_case(*describe(recording.case, digests))

    def add_packed(self, packed: PackedCase) -> None:
        """Appends `packed`, a case from `pack_case` or `copy_case`."""
        for blob in packed.blobs:
            self._locations.append(self._store(DATA_STREAM[blob.width], blob.size, blob.digest, blob.parts))
        self._end_case(packed.entry, packed.description)

    def _end_case(self, entry: Entry, description: bytes) -> None:
        self._entries.append(entry)
        self._descriptions.append(description)
        self.count += 1
        if len(self._entries) == layout.CASES_PER_PAGE:
            self._end_page()
        self._raw.raise_failure()

    def _store(self, stream: int, size: int, digest: bytes, parts: Iterable[bytes]) -> bytes:
        """Stores a run of bytes unless an equal one is there already, and returns its packed location."""
        start = self._starts[stream].get(digest) if size else 0
        if start is None:
            if stream not in self._streams:
                self._streams[stream] = _Stream(self._file, stream)
            start = self._starts[stream][digest] = self._streams[stream].append(size, parts)
        return layout.ROW.pack(stream, start, size, digest)

    def _store_text(self, stream: int, text: bytes) -> bytes:
        blob = np.frombuffer(text, np.uint8)
        return self._store(stream, blob.nbytes, hash_of(blob), parts_of(blob, text=True))

    def _end_page(self) -> None:
        self._index += [
            self._store_text(layout.LISTING_STREAM, encode_listing(self._entries)),
            self._store_text(layout.CASES_STREAM, b"\n".join(self._descriptions)),
            self._store_text(layout.CASES_STREAM, b"".join(self._locations)),
        ]
        self._entries, self._descriptions, self._locations = [], [], []

    def _finish(self, manifest: Manifest) -> None:
        if self._entries:
            self._end_page()
        manifest = msgspec.structs.replace(manifest, cases=self.count)
        rows = [self._store_text(layout.LISTING_STREAM, encode_manifest(manifest)), *self._index]
        for stream in self._streams.values():
            stream.finish()
        index = np.frombuffer(b"".join(rows), "<u8").reshape(-1, layout.ROW_NUMBERS)
        self._file.create_dataset(layout.INDEX_DATASET, data=index)
        self._file.attrs[layout.VERSION_ATTRIBUTE] = np.int64(layout.FORMAT_VERSION)

"""Reads hashed runs of bytes from an untrusted HDF5 file.

HDF5 is asked only where things are. Chunks are read and decoded here, so no filter, plugin or other file is reached.
"""

import contextlib
import functools
import io
import threading
from collections.abc import Iterator
from typing import Any, BinaryIO

import h5py
import numpy as np
import xxhash

from goldenstore import limits
from goldenstore.bundle import layout
from goldenstore.bundle.codec import decode_chunk
from goldenstore.bundle.layout import CHUNK_BYTES, Location
from goldenstore.bundle.threads import in_parallel
from goldenstore.case import Blob
from goldenstore.errors import BundleError

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HDF5_ERRORS = (OSError, ValueError, KeyError, RuntimeError, TypeError, AttributeError, OverflowError)
_MAX_FRAME_BYTES = CHUNK_BYTES + (1 << 12)
_MAX_INDEX_ROWS = 1 + 3 * (limits.MAX_CASES // layout.CASES_PER_PAGE + 1)


class Container:
    def __init__(self, file: BinaryIO, name: str) -> None:
        self.name = name
        self._file = file
        self._lock = threading.RLock()
        self._frames: dict[int, dict[int, tuple[int, int]]] = {}
        self._shared_chunk = functools.lru_cache(maxsize=16)(self._whole_chunk)
        if file.read(len(_HDF5_SIGNATURE)) != _HDF5_SIGNATURE:
            raise BundleError(f"{name} is not a golden bundle; `golden record` makes one")
        self.size = file.seek(0, io.SEEK_END)
        with self._damage_named():
            self._hdf5 = h5py.File(file, "r")
            try:
                self._check_version()
                self.index = self._read_index()
            except BaseException:
                self._hdf5.close()
                raise

    def close(self) -> None:
        self._hdf5.close()
        self._shared_chunk.cache_clear()

    def damaged(self, what: object) -> BundleError:
        return BundleError(f"{self.name} is damaged or incomplete: {what}. Fetch or record it again.")

    def read(self, location: Location) -> Blob:
        """A fresh, writable array whose hash has been checked."""
        stream, start, size = location[:3]
        if stream >= len(layout.STREAMS):
            raise self.damaged("an index row names no dataset")
        name, width = layout.STREAMS[stream]
        limit = limits.MAX_METADATA_BYTES if stream >= layout.LISTING_STREAM else limits.MAX_BUFFER_BYTES
        chunk, within = divmod(start, CHUNK_BYTES)
        if size > limit or size % width or within % width or (within and within + size > CHUNK_BYTES):
            raise self.damaged(f"an index row of '{name}' is out of range")
        if size == 0:
            blob = np.empty(0, f"<u{width}")
        elif size < CHUNK_BYTES // 2 or within:
            blob = self._shared_chunk(stream, chunk)[within // width : (within + size) // width].copy()
        else:
            with self._damage_named():
                blob = self._read_chunks(stream, chunk, size)
        if xxhash.xxh3_128_intdigest(blob.data) != location.digest:
            raise self.damaged(f"bytes in '{name}' do not match their hash")
        return blob

    def _whole_chunk(self, stream: int, chunk: int) -> Blob:
        with self._damage_named():
            return self._read_chunks(stream, chunk, CHUNK_BYTES)

    def _read_chunks(self, stream: int, first: int, size: int) -> Blob:
        name, width = layout.STREAMS[stream]
        frames = self._frames_of(stream)
        chunks = range(first, first + -(-size // CHUNK_BYTES))
        if not all(chunk in frames for chunk in chunks):
            raise ValueError(f"a chunk of '{name}' is missing")
        blob = np.empty(size // width, f"<u{width}")
        step = CHUNK_BYTES // width

        def decode(chunk: int) -> None:
            start = (chunk - first) * step
            decode_chunk(self._read_frame(*frames[chunk]), blob[start : start + step])

        in_parallel(decode, chunks)
        return blob

    def _read_frame(self, offset: int, size: int) -> bytes:
        if size > _MAX_FRAME_BYTES or offset + size > self.size:
            raise ValueError("a chunk lies outside the file")
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)

    def _frames_of(self, stream: int) -> dict[int, tuple[int, int]]:
        """Each chunk's offset and size in the file. Listed once, since HDF5 looks up a single chunk slowly."""
        with self._lock:
            if stream not in self._frames:
                name, width = layout.STREAMS[stream]
                dataset = self._dataset(name, h5py.h5d.CHUNKED, width)
                step = CHUNK_BYTES // width
                # Listing takes time in proportion to the claimed length, and every real chunk takes up bytes.
                if dataset.get_create_plist().get_chunk() != (step,) or dataset.shape[0] // step > self.size // 16:
                    raise ValueError(f"'{name}' has the wrong shape")
                found: list[Any] = []
                dataset.chunk_iter(found.append)
                self._frames[stream] = {info.chunk_offset[0] // step: (info.byte_offset, info.size) for info in found}
            return self._frames[stream]

    def _dataset(self, name: str, storage: int, width: int) -> Any:
        """Opens a dataset, having refused whatever could make HDF5 look outside this file."""
        links = self._hdf5.id.links
        if not links.exists(name.encode()):
            raise ValueError(f"the dataset '{name}' is missing")
        if links.get_info(name.encode()).type != h5py.h5l.TYPE_HARD:
            raise self._refused(f"'{name}' is a link")
        dataset = h5py.h5d.open(self._hdf5.id, name.encode())
        properties = dataset.get_create_plist()
        if properties.get_layout() == h5py.h5d.VIRTUAL:
            raise self._refused(f"'{name}' is a virtual dataset")
        if properties.get_external_count():
            raise self._refused(f"'{name}' is stored in another file")
        filters = [properties.get_filter(number)[0] for number in range(properties.get_nfilters())]
        known = [h5py.h5z.FILTER_SHUFFLE, layout.ZSTD_FILTER] if storage == h5py.h5d.CHUNKED else []
        if filters != known:
            raise self._refused(f"'{name}' uses the filters {filters}, where {known} belong")
        if properties.get_layout() != storage or dataset.dtype != np.dtype(f"<u{width}"):
            raise ValueError(f"'{name}' has the wrong type")
        return dataset

    def _check_version(self) -> None:
        if layout.VERSION_ATTRIBUTE not in self._hdf5.attrs:
            raise BundleError(f"{self.name} is an HDF5 file but not a golden bundle; `golden record` makes one")
        attribute = self._hdf5.attrs.get_id(layout.VERSION_ATTRIBUTE)
        if attribute.dtype.kind != "i" or attribute.shape != ():
            raise ValueError("the format version is not a number")
        self.version = int(self._hdf5.attrs[layout.VERSION_ATTRIBUTE])
        if self.version > layout.FORMAT_VERSION:
            raise BundleError(
                f"{self.name} has format version {self.version}, and this golden reads up to "
                f"{layout.FORMAT_VERSION}. Upgrade goldenstore."
            )
        if self.version < 1:
            raise ValueError(f"there is no format version {self.version}")

    def _read_index(self) -> Blob:
        dataset = self._dataset(layout.INDEX_DATASET, h5py.h5d.CONTIGUOUS, 8)
        shape = dataset.shape
        if len(shape) != 2 or shape[1] != len(Location._fields) or not 1 <= shape[0] <= _MAX_INDEX_ROWS:
            raise ValueError("the index has the wrong shape")
        return h5py.Dataset(dataset)[()]

    def _refused(self, what: str) -> BundleError:
        return BundleError(f"{self.name} is refused as unsafe: {what}. golden never writes that.")

    @contextlib.contextmanager
    def _damage_named(self) -> Iterator[None]:
        try:
            yield
        except _HDF5_ERRORS as error:
            raise self.damaged(error) from error

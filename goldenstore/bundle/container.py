"""Reads byte ranges from a bundle's HDF5 file, which may be damaged or hostile, and checks them against their hashes.

A "run" is one stored range of bytes, such as a tensor or a page of JSON, and a `Location` says where it lies. The HDF5
library is only asked where each chunk is. Chunks are read and decoded here, so that a file cannot make HDF5 load a
filter plugin or open another file.
"""

import contextlib
import functools
import io
import os
import threading
import traceback
import weakref
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import h5py
import numpy as np
import xxhash

from goldenstore.bundle import layout
from goldenstore.bundle.codec import decode_chunk, decode_planes
from goldenstore.bundle.layout import CHUNK_BYTES, Location, has_own_chunks
from goldenstore.errors import BundleError
from goldenstore.files import limits
from goldenstore.model.case import Blob, hash_of
from goldenstore.workers.threads import in_parallel

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_H5PY_ERRORS = (KeyError, RuntimeError, TypeError, AttributeError, OverflowError)
"""What h5py raises for a damaged file, besides OSError and ValueError. Raised by other code, they are bugs."""
_MAX_FRAME_BYTES = CHUNK_BYTES + (1 << 12)
_MAX_INDEX_ROWS = 1 + 3 * (limits.MAX_CASES // layout.CASES_PER_PAGE + 1)


class Damaged(BundleError):
    """An HDF5 file that cannot be read whole, as opposed to one that is foreign, unsafe or too new."""


class _Frame(NamedTuple):
    """Where a compressed chunk lies in the file, and the hash to check it against, if any."""

    offset: int
    size: int
    digest: int | None


class Container:
    """An open bundle file, seen as runs of bytes. Several threads may read from it at once.

    Args:
        file: The open file, local or remote. The caller closes it.
        name: What error messages call the file.
    """

    def __init__(self, file: BinaryIO, name: str) -> None:
        self.name = name
        self._file = file
        # Threads can read a local file at once. A remote one has a single position.
        self._descriptor = file.fileno() if isinstance(file, io.BufferedReader) else None
        self._lock = threading.RLock()
        self._frames: dict[int, dict[int, _Frame]] = {}
        self._shared_chunk = functools.lru_cache(maxsize=16)(self._whole_chunk)
        self._is_intact = functools.lru_cache(maxsize=16)(self._matches_its_hash)
        if file.read(len(_HDF5_SIGNATURE)) != _HDF5_SIGNATURE:
            raise BundleError(f"{name} is not a golden bundle; `golden record` makes one")
        self.size = file.seek(0, io.SEEK_END)
        with self._damage_named():
            self._hdf5 = h5py.File(file, "r")
            # Left to HDF5's own exit hook, closing would call into an interpreter that is gone, and crash.
            self._close_hdf5 = weakref.finalize(self, self._hdf5.close)
            try:
                self._check_version()
                self.index = self._read_index()
            except BaseException:
                self._close_hdf5()
                raise

    def close(self) -> None:
        self._close_hdf5()
        self._descriptor = None  # The system may reuse the number for another file.
        self._shared_chunk.cache_clear()

    def damaged(self, what: object) -> BundleError:
        """The error to raise for damage, with `what` as its cause."""
        return Damaged(f"{self.name} is damaged or incomplete: {what}. Fetch or record it again.")

    def read(self, location: Location) -> Blob:
        """Returns the run at `location` as a new, writable array whose hash has been checked."""
        blob = self._read(location)
        return blob if has_own_chunks(location.size) else blob.copy()

    def read_part(self, location: Location, start: int, stop: int) -> Blob:
        """Returns bytes `start` to `stop` of the run at `location`. The caller must not change them.

        Only the chunks that hold these bytes are decoded, and each is checked against its own hash.
        """
        if not has_own_chunks(location.size):
            return self._read(location).view(np.uint8)[start:stop]
        first, within = divmod(start, CHUNK_BYTES)
        size = min(stop, location.size) - start + within
        with self._damage_named():
            blob = self._read_chunks(location.stream, self._first_chunk(location) + first, size)
        return blob.view(np.uint8)[within:size]

    def read_planes(self, location: Location, width: int, element: int) -> bytes | None:
        """The checked chunk that holds an element of a run, in its byte planes.

        It is None unless the run has chunks of its own, with elements of this width.
        """
        if not has_own_chunks(location.size):
            return None
        chunk = self._first_chunk(location) + element * width // CHUNK_BYTES
        if layout.STREAMS[location.stream][1] != width:
            return None
        with self._damage_named():
            (frame,) = self._frames_of(location.stream, chunk, CHUNK_BYTES)
            return decode_planes(self._read_frame(frame))

    def check(self, location: Location) -> None:
        """Raises `BundleError` if the run at `location` is damaged. Unlike `read`, it does not decode intact chunks."""
        if has_own_chunks(location.size):
            with self._damage_named():
                frames = self._frames_of(location.stream, self._first_chunk(location), location.size)
                in_parallel(lambda frame: len(self._read_frame(frame)), frames)
        elif not (location.size and self._is_intact(location.stream, self._first_chunk(location))):
            self._read(location)

    def frames(self, location: Location) -> list[bytes]:
        """The checked, still compressed chunks of the run at `location`, which must have chunks of its own."""
        with self._damage_named():
            return in_parallel(
                self._read_frame, self._frames_of(location.stream, self._first_chunk(location), location.size)
            )

    def _read(self, location: Location) -> Blob:
        stream, start, size, digest = location
        chunk, within = self._first_chunk(location), start % CHUNK_BYTES
        name, width = layout.STREAMS[stream]
        if has_own_chunks(size):
            with self._damage_named():
                blob = self._read_chunks(stream, chunk, size)
        elif size:
            blob = self._shared_chunk(stream, chunk)[within // width : (within + size) // width]
        else:
            blob = np.empty(0, f"<u{width}")
        if hash_of(blob) != digest:
            raise self.damaged(f"bytes in '{name}' do not match their hash")
        return blob

    def _first_chunk(self, location: Location) -> int:
        """The number of the chunk in which a run starts. Refuses a location that no writer would produce."""
        stream, start, size, _ = location
        if stream >= len(layout.STREAMS):
            raise self.damaged("an index row names no dataset")
        name, width = layout.STREAMS[stream]
        limit = limits.MAX_METADATA_BYTES if stream >= layout.LISTING_STREAM else limits.MAX_BUFFER_BYTES
        chunk, within = divmod(start, CHUNK_BYTES)
        misplaced = within and (has_own_chunks(size) or within + size > CHUNK_BYTES)
        if size > limit or size % width or within % width or misplaced:
            raise self.damaged(f"an index row of '{name}' is out of range")
        return chunk

    def _whole_chunk(self, stream: int, chunk: int) -> Blob:
        """Decodes a chunk that small runs share.

        The chunk's hash is not checked. Each run is checked against its own, so damage to one need not cost the others.
        """
        with self._damage_named():
            (frame,) = self._frames_of(stream, chunk, CHUNK_BYTES)
            width = layout.STREAMS[stream][1]
            blob = np.empty(CHUNK_BYTES // width, f"<u{width}")
            decode_chunk(self._read_frame(frame._replace(digest=None)), blob)
            return blob

    def _matches_its_hash(self, stream: int, chunk: int) -> bool:
        with self._damage_named():
            (frame,) = self._frames_of(stream, chunk, CHUNK_BYTES)
            return xxhash.xxh3_64_intdigest(self._read_frame(frame._replace(digest=None))) == frame.digest

    def _read_chunks(self, stream: int, first: int, size: int) -> Blob:
        frames, width = self._frames_of(stream, first, size), layout.STREAMS[stream][1]
        blob = np.empty(-(-size // width), f"<u{width}")
        step = CHUNK_BYTES // width

        def decode(number: int) -> None:
            decode_chunk(self._read_frame(frames[number]), blob[number * step : (number + 1) * step])

        in_parallel(decode, range(len(frames)))
        return blob

    def _read_frame(self, frame: _Frame) -> bytes:
        if frame.size > _MAX_FRAME_BYTES or frame.offset + frame.size > self.size:
            raise ValueError("a chunk lies outside the file")
        if self._descriptor is None:
            with self._lock:
                self._file.seek(frame.offset)
                stored = self._file.read(frame.size)
        else:
            stored = os.pread(self._descriptor, frame.size, frame.offset)
        if frame.digest is not None and xxhash.xxh3_64_intdigest(stored) != frame.digest:
            raise ValueError("a chunk's bytes do not match their hash")
        return stored

    def _frames_of(self, stream: int, first: int, size: int) -> list[_Frame]:
        """The chunks that hold `size` bytes from the start of chunk number `first`."""
        if stream not in self._frames:
            with self._lock:
                self._frames[stream] = self._frames.get(stream) or self._list_frames(stream)
        try:
            return [self._frames[stream][chunk] for chunk in range(first, first + -(-size // CHUNK_BYTES))]
        except KeyError:
            raise ValueError(f"a chunk of '{layout.STREAMS[stream][0]}' is missing") from None

    def _list_frames(self, stream: int) -> dict[int, _Frame]:
        """Finds all the chunks of a dataset in one pass, because HDF5 is slow to look up a single chunk."""
        name, width = layout.STREAMS[stream]
        dataset = self._dataset(name, h5py.h5d.CHUNKED, width)
        step = CHUNK_BYTES // width
        # Listing chunks takes time in proportion to the claimed length, so refuse more than the file could hold.
        if dataset.get_create_plist().get_chunk() != (step,) or dataset.shape[0] // step > self.size // 16:
            raise ValueError(f"'{name}' has the wrong shape")
        hashes = self._dataset(layout.HASHES_DATASET.format(name), h5py.h5d.CONTIGUOUS, 8)
        if hashes.shape != (-(-dataset.shape[0] // step),):
            raise ValueError(f"'{name}' does not have one hash for each chunk")
        found: list[Any] = []
        dataset.chunk_iter(found.append)
        places = {
            info.chunk_offset[0] // step: (info.byte_offset, info.size)
            for info in found
            if info.byte_offset is not None  # h5py gives None for a chunk that has no address.
        }
        digests = enumerate(h5py.Dataset(hashes)[()].tolist())
        return {chunk: _Frame(*places[chunk], digest) for chunk, digest in digests if chunk in places}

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
        if len(shape) != 2 or shape[1] != layout.ROW_NUMBERS or not 1 <= shape[0] <= _MAX_INDEX_ROWS:
            raise ValueError("the index has the wrong shape")
        return h5py.Dataset(dataset)[()]

    def _refused(self, what: str) -> BundleError:
        return BundleError(f"{self.name} is refused as unsafe: {what}. golden never writes that.")

    @contextlib.contextmanager
    def _damage_named(self) -> Iterator[None]:
        """Reports the errors that a damaged file causes within the block as `Damaged`."""
        try:
            yield
        except (OSError, ValueError) as error:
            raise self.damaged(error) from error
        except _H5PY_ERRORS as error:
            modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
            if not any(module.partition(".")[0] == "h5py" for module in modules):
                raise
            raise self.damaged(error) from error

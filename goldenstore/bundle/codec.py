"""Compresses and decompresses one chunk of a dataset: HDF5's byte shuffle, then a single zstd frame.

The shuffle splits the elements into byte planes: all their first bytes, then all their second bytes, and so on.
"""

import threading

import numpy as np
import zstandard

from goldenstore import native
from goldenstore.bundle.layout import CHUNK_BYTES
from goldenstore.model.case import Blob

# Byte planes of numbers seldom repeat a sequence. They shrink by entropy coding, so zstd's search for repeats is set to
# its minimum, which saves time.
_FOR_NUMBERS = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, window_log=19, hash_log=6, chain_log=6, search_log=1, min_match=7, target_length=0
)


class _Contexts(threading.local):
    """Each thread's own zstd contexts, since threads cannot share one."""

    def __init__(self) -> None:
        self.numbers = zstandard.ZstdCompressor(compression_params=_FOR_NUMBERS)
        self.text = zstandard.ZstdCompressor(level=3)
        self.decompressor = zstandard.ZstdDecompressor()


_contexts = _Contexts()

# Allocating and freeing one large block raises glibc's mmap threshold. Without that, each chunk's memory is mapped
# afresh from the system, and pays for its page faults again.
bytes(16 << 20)


def encode_chunk(elements: Blob, text: bool = False) -> bytes:
    """Returns the zstd frame for one chunk.

    Args:
        elements: At most one chunk of data. A short chunk is padded with zeros, because HDF5 stores whole chunks.
        text: Whether the data is JSON, which gains from a search for repeats.
    """
    planes = np.empty((elements.itemsize, CHUNK_BYTES // elements.itemsize), np.uint8)
    if native.PASSES:
        native.PASSES.split_planes(elements, planes, elements.itemsize)
    else:
        planes[:, : elements.size] = elements.view(np.uint8).reshape(-1, elements.itemsize).T
        planes[:, elements.size :] = 0
    stream = (_contexts.text if text else _contexts.numbers).compressobj(size=CHUNK_BYTES)
    parts = []
    for plane in planes:
        # Flushing gives each plane its own entropy tables.
        parts += [stream.compress(plane.data), stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)]
    return b"".join([*parts, stream.flush()])


def decode_planes(frame: bytes) -> bytes:
    """Decompresses `frame`. Raises `ValueError` unless it is exactly one whole chunk."""
    try:
        # Check the size first: zstd allocates whatever size a frame claims, even when it is given a limit.
        if zstandard.frame_content_size(frame) != CHUNK_BYTES:
            raise ValueError("a compressed chunk has the wrong size")
        return _contexts.decompressor.decompress(frame, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise ValueError(f"a compressed chunk cannot be decoded ({error})") from error


def decode_chunk(frame: bytes, into: Blob) -> None:
    """Like `decode_planes`, but fills the array `into` with as many of the chunk's first elements as it holds."""
    planes, width = decode_planes(frame), into.itemsize
    if native.PASSES:
        native.PASSES.join_planes(planes, into, width)
    else:
        for number, plane in enumerate(np.frombuffer(planes, np.uint8).reshape(width, -1)):
            into.view(np.uint8)[number::width] = plane[: into.size]

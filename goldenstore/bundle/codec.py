"""Compresses and decompresses one chunk of a dataset: HDF5's byte shuffle, then a single zstd frame.

The shuffle splits the elements into byte planes: all their first bytes, then all their second bytes, and so on.
"""

import threading

import numpy as np
import zstandard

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


def encode_chunk(elements: Blob, text: bool = False) -> bytes:
    """Returns the zstd frame for one chunk.

    Args:
        elements: At most one chunk of data. A short chunk is padded with zeros, because HDF5 stores whole chunks.
        text: Whether the data is JSON, which gains from a search for repeats.
    """
    width = elements.itemsize
    plane = np.empty(CHUNK_BYTES // width, np.uint8)
    plane[elements.size :] = 0
    stream = (_contexts.text if text else _contexts.numbers).compressobj(size=CHUNK_BYTES)
    parts = []
    for number in range(width):
        # A narrowing cast keeps the low byte, and is much faster than a strided copy.
        np.copyto(plane[: elements.size], elements >> np.uint8(8 * number) if number else elements, casting="unsafe")
        # Flushing gives each plane its own entropy tables.
        parts += [stream.compress(plane.data), stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)]
    return b"".join([*parts, stream.flush()])


def decode_chunk(frame: bytes, into: Blob) -> None:
    """Decompresses `frame`, and fills the array `into` with as many of the chunk's first elements as it holds.

    Raises `ValueError` unless the frame is exactly one whole chunk.
    """
    try:
        # Check the size first: zstd allocates whatever size a frame claims, even when it is given a limit.
        if zstandard.frame_content_size(frame) != CHUNK_BYTES:
            raise ValueError("a compressed chunk has the wrong size")
        raw = _contexts.decompressor.decompress(frame, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise ValueError(f"a compressed chunk cannot be decoded ({error})") from error
    planes = np.frombuffer(raw, np.uint8).reshape(into.itemsize, -1)[:, : into.size]
    if into.itemsize == 1:
        into[:] = planes[0]
    # Undo the shuffle by joining planes in pairs until one is left. This is faster than a strided copy of each plane.
    while len(planes) > 1:
        width = 2 * planes.itemsize
        joined = into[None] if len(planes) == 2 else np.empty((len(planes) // 2, into.size), f"<u{width}")
        np.multiply(planes[1::2], joined.dtype.type(1 << 4 * width), out=joined, dtype=joined.dtype)
        joined |= planes[::2]
        planes = joined

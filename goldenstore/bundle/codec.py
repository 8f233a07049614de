"""One chunk to and from its stored form: HDF5's byte shuffle, then a single zstd frame."""

import threading

import numpy as np
import zstandard

from goldenstore.bundle.layout import CHUNK_BYTES
from goldenstore.model.case import Blob

# Byte planes of numbers have few repeats. The gain is in entropy coding, so the match search is cut to nothing.
_FOR_NUMBERS = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, window_log=19, hash_log=6, chain_log=6, search_log=1, min_match=7, target_length=0
)


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.numbers = zstandard.ZstdCompressor(compression_params=_FOR_NUMBERS)
        self.text = zstandard.ZstdCompressor(level=3)
        self.decompressor = zstandard.ZstdDecompressor()


_contexts = _Contexts()


def encode_chunk(elements: Blob, text: bool = False) -> bytes:
    """Pads a short chunk with zeros, as HDF5 stores whole chunks."""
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
    """Fills `into` with the chunk's first elements. Raises `ValueError` for anything but one whole chunk."""
    try:
        # zstd allocates what a frame claims, whatever limit it is given.
        if zstandard.frame_content_size(frame) != CHUNK_BYTES:
            raise ValueError("a compressed chunk has the wrong size")
        raw = _contexts.decompressor.decompress(frame, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise ValueError(f"a compressed chunk cannot be decoded ({error})") from error
    planes = np.frombuffer(raw, np.uint8).reshape(into.itemsize, -1)[:, : into.size]
    if into.itemsize == 1:
        into[:] = planes[0]
    # Widening and shifting beats a strided store, so planes are joined in pairs until one is left.
    while len(planes) > 1:
        width = 2 * planes.itemsize
        joined = into[None] if len(planes) == 2 else np.empty((len(planes) // 2, into.size), f"<u{width}")
        np.multiply(planes[1::2], joined.dtype.type(1 << 4 * width), out=joined, dtype=joined.dtype)
        joined |= planes[::2]
        planes = joined

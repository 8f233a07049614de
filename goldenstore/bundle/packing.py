"""A case hashed and compressed, ready to be copied into a bundle. Workers do this part, so writing is only I/O."""

import msgspec
import numpy as np
import xxhash

from goldenstore.bundle.codec import encode_chunk
from goldenstore.bundle.layout import CHUNK_BYTES, Entry
from goldenstore.bundle.threads import in_parallel
from goldenstore.case import Blob, Recording


class PackedBlob(msgspec.Struct, array_like=True):
    width: int
    size: int
    digest: bytes
    parts: list[bytes]
    """A frame for each chunk of a blob that has chunks of its own. For a smaller one, its raw bytes."""


class PackedCase(msgspec.Struct, array_like=True):
    entry: Entry
    description: bytes
    blobs: list[PackedBlob]


def has_own_chunks(size: int) -> bool:
    return size >= CHUNK_BYTES // 2


def pack_blob(blob: Blob, text: bool = False) -> PackedBlob:
    if has_own_chunks(blob.nbytes):
        step = CHUNK_BYTES // blob.itemsize
        parts = in_parallel(lambda start: encode_chunk(blob[start : start + step], text), range(0, blob.size, step))
    else:
        parts = [blob.tobytes()]
    return PackedBlob(blob.itemsize, blob.nbytes, xxhash.xxh3_128_digest(blob.data), parts)


def pack_text(text: bytes) -> PackedBlob:
    return pack_blob(np.frombuffer(text, np.uint8), text=True)


def pack_case(recording: Recording, recipe: str = "") -> PackedCase:
    case = recording.case
    description = msgspec.json.encode(case)
    blobs = [pack_blob(blob) for blob in recording.blobs]
    digest = xxhash.xxh3_128_hexdigest(b"".join([description, *(blob.digest for blob in blobs)]))
    other_ops = {step.op for program in case.programs for step in program.steps} - {case.op}
    entry = Entry(
        case.id,
        case.op,
        case.nbytes,
        len(blobs),
        digest,
        case.tags,
        len(case.programs),
        tuple(sorted(other_ops)),
        recipe,
    )
    return PackedCase(entry, description, blobs)

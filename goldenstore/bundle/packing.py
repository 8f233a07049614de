"""Hashes and compresses a case, so that it is ready to be appended to a bundle.

Worker processes do this in parallel, which leaves only I/O to the one process that writes the bundle.
"""

from collections.abc import Iterable, Sequence

import msgspec
import xxhash

from goldenstore.bundle.codec import encode_chunk
from goldenstore.bundle.layout import CHUNK_BYTES, STREAMS, Entry, has_own_chunks
from goldenstore.bundle.reader import Bundle, StoredBlobs
from goldenstore.bundle.schema.translation import encode_case
from goldenstore.model.case import Blob, Case, Recording, hash_of
from goldenstore.workers.threads import in_order


class PackedBlob(msgspec.Struct, array_like=True):
    """One blob as it will be stored. `width` is the size of an element and `size` that of the blob, in bytes."""

    width: int
    size: int
    digest: bytes
    parts: list[bytes]
    """A frame for each chunk of a blob that has chunks of its own. For a smaller one, its raw bytes."""


class PackedCase(msgspec.Struct, array_like=True):
    """One case as it will be stored: its listing entry, its JSON and its blobs."""

    entry: Entry
    description: bytes
    blobs: list[PackedBlob]


def parts_of(blob: Blob, text: bool = False) -> Iterable[bytes]:
    """The `PackedBlob.parts` of `blob`, compressed as they are iterated. `text` says that the blob is JSON."""
    if not has_own_chunks(blob.nbytes):
        return [blob.tobytes()]
    step = CHUNK_BYTES // blob.itemsize
    return in_order(lambda start: encode_chunk(blob[start : start + step], text), range(0, blob.size, step))


def pack_blob(blob: Blob) -> PackedBlob:
    """Hashes and compresses `blob`."""
    return PackedBlob(blob.itemsize, blob.nbytes, hash_of(blob), list(parts_of(blob)))


def _copied(blobs: StoredBlobs, index: int) -> PackedBlob:
    """Packs a blob of another bundle. A large one is copied in its compressed form, without being decoded."""
    location = blobs.locations[index]
    if not has_own_chunks(location.size):
        return pack_blob(blobs[index])
    frames = blobs.frames(index)
    return PackedBlob(STREAMS[location.stream][1], location.size, location.digest, frames)


def pack_case(recording: Recording, recipe: str = "") -> PackedCase:
    """Packs `recording` in the newest format. `recipe` is the hash of what it was recorded from, if that is known."""
    blobs = _pack_blobs(recording.blobs)
    return PackedCase(*describe(recording.case, [blob.digest for blob in blobs], recipe), blobs)


def copy_case(bundle: Bundle, number: int) -> PackedCase:
    """Packs the case at position `number` of `bundle` exactly as it is stored, having checked that it is intact.

    The case keeps its format version and its digest, so reports and other bundles still recognise it.
    """
    blobs = _pack_blobs(bundle.read(number).blobs)
    return PackedCase(bundle.entry(number), bundle.description(number), blobs)


def _pack_blobs(blobs: Sequence[Blob]) -> list[PackedBlob]:
    return [_copied(blobs, n) if isinstance(blobs, StoredBlobs) else pack_blob(blobs[n]) for n in range(len(blobs))]


def describe(case: Case, blob_digests: list[bytes], recipe: str = "") -> tuple[Entry, bytes]:
    """Returns a case's listing entry and its JSON, in the newest format.

    Args:
        case: The case to describe.
        blob_digests: The hash of each of its blobs, in order. They go into the case's digest.
        recipe: The hash of what the case was recorded from, if it may be reused.
    """
    description = encode_case(case)
    digest = xxhash.xxh3_128_hexdigest(b"".join([description, *blob_digests]))
    other_ops = {op for program in case.programs for step in program.steps for op in step.op_names()} - {case.op}
    entry = Entry(
        case.id,
        case.op,
        case.nbytes,
        len(blob_digests),
        digest,
        case.tags,
        len(case.programs),
        tuple(sorted(other_ops)),
        recipe,
    )
    return entry, description

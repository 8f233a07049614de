"""The constants of the bundle format, and the in-memory records that say what a bundle holds and where."""

import struct
from typing import NamedTuple

import msgspec

FORMAT_VERSION = 2
"""The version that is written. Every version from 1 up to this one is read."""
VERSION_ATTRIBUTE = "golden_format"
INDEX_DATASET = "index"
HASHES_DATASET = "{}_hashes"
"""Beside each chunked dataset, the xxh3-64 hash of each chunk as it is stored."""

ZSTD_FILTER = 32015
CHUNK_BYTES = 1 << 19
CASES_PER_PAGE = 128

STREAMS = (("data1", 1), ("data2", 2), ("data4", 4), ("data8", 8), ("listing", 1), ("cases", 1))
"""The chunked datasets, each with its element width. A location names one by its position here."""
DATA_STREAM = {1: 0, 2: 1, 4: 2, 8: 3}
"""For each element width in bytes, the position in `STREAMS` of the dataset that holds such tensors."""
LISTING_STREAM = 4
CASES_STREAM = 5


def has_own_chunks(size: int) -> bool:
    """Whether a run of `size` bytes starts a chunk of its own. Smaller runs share chunks."""
    return size >= CHUNK_BYTES // 2


class Location(NamedTuple):
    """One row of a numeric index: where a run of bytes lies, and its xxh3-128 hash."""

    stream: int
    start: int
    size: int
    digest: bytes


ROW = struct.Struct("<3Q16s")
"""A location as it is stored."""
ROW_NUMBERS = ROW.size // 8


class Manifest(msgspec.Struct):
    """Where a bundle came from. Holds nothing private: sources are names without folders."""

    seed: int = 0
    sources: tuple[str, ...] = ()
    environment: dict[str, str] = {}
    cases: int = 0
    command: str = ""
    """The command that made the bundle. Format 1 does not say, so there it is empty."""


class Entry(msgspec.Struct, omit_defaults=True):
    """A case as it is listed, which is enough to select, shard and compare cases without decoding them."""

    id: str
    op: str
    bytes: int
    """The size of the case's inputs and outputs."""
    blobs: int
    """The number of blobs."""
    digest: str
    """The hash of the case's description and blobs. Equal digests mean equal cases."""
    tags: tuple[str, ...] = ()
    ranks: int = 1
    other_ops: tuple[str, ...] = ()
    """The operators that the case's steps call besides `op`."""
    recipe: str = ""
    """A hash of all that the case was recorded from. While it is unchanged, `golden record` reuses the case."""
    format: int = FORMAT_VERSION
    """The format version of the case's description. A case that is copied from an older bundle keeps its own."""

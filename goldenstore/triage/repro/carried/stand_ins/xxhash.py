"""A hash from the standard library in the place of xxhash.

The judge hashes an output only as a shortcut, to recognise one that passed when it was recorded. These hashes never
equal the recorded ones, so a reproduction always takes the long way to the same verdict.
"""

import hashlib


def xxh3_128_digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=16).digest()

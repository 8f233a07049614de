"""Flips bits in a bundle or cuts it short, to see what reading it then gives. A benchmark does the same at length."""

import io
import random
from collections.abc import Iterator

from goldenstore.bundle import Bundle
from goldenstore.errors import BundleError


def content_of(data: bytes) -> object:
    with Bundle("bundle", io.BytesIO(data)) as bundle:
        cases = map(bundle.read, range(len(bundle)))
        return bundle.manifest, list(bundle.entries()), [(case, [x.tobytes() for x in blobs]) for case, blobs in cases]


def damaged_reads(whole: bytes, flips: int, cuts: int) -> Iterator[tuple[str, str]]:
    """The kind of each harm, and what came of reading everything afterwards."""
    expected, generator = content_of(whole), random.Random(0)
    for kind in ["flip"] * flips + ["cut"] * cuts:
        damaged, place = bytearray(whole), generator.randrange(len(whole))
        if kind == "flip":
            damaged[place] ^= 1 << generator.randrange(8)
        else:
            del damaged[place:]
        try:
            yield kind, "intact" if content_of(bytes(damaged)) == expected else "WRONG DATA"
        except BundleError:
            yield kind, "refused"

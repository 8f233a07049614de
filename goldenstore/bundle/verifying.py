"""Reads a whole bundle to find what damage has cost."""

from collections.abc import Iterator

from goldenstore.bundle.reader import Bundle
from goldenstore.errors import BundleError


def damaged_cases(bundle: Bundle) -> Iterator[str]:
    """The id of each case that cannot be read whole, or its position where the id is lost too."""
    for number in range(len(bundle)):
        name = f"case number {number + 1}"
        try:
            name = bundle.entry(number).id
            for _ in bundle.read(number).blobs:
                pass
        except BundleError:
            yield name

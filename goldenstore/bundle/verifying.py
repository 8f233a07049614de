"""Reads a whole bundle to find its damaged cases, as `golden verify` does."""

from collections.abc import Iterator

from goldenstore.bundle.reader import Bundle
from goldenstore.errors import BundleError


def damaged_cases(bundle: Bundle) -> Iterator[str]:
    """Yields the id of each case in `bundle` that cannot be read whole, or its position if the id is lost too."""
    for number in range(len(bundle)):
        name = f"case number {number + 1}"
        try:
            name = bundle.entry(number).id
            for _ in bundle.read(number).blobs:
                pass
        except BundleError:
            yield name

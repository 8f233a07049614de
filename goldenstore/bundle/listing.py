"""Chooses a bundle's cases by `-k`, from its listing alone."""

from collections.abc import Iterator, Sequence

from goldenstore.bundle.layout import Entry
from goldenstore.bundle.reader import Bundle
from goldenstore.model.selection import matcher, require_each_matches


def selected(bundle: Bundle, patterns: Sequence[str] = ()) -> Iterator[tuple[int, Entry]]:
    """Yields the position and entry of each case in `bundle` that the `-k` `patterns` select.

    No pattern selects every case. Raises `UsageError` if any pattern matches nothing.
    """
    require_each_matches(patterns, (entry.id for entry in bundle.entries()), bundle.name)
    selects = matcher(patterns, (entry.id for entry in bundle.entries()))
    for number, entry in enumerate(bundle.entries()):
        if selects(entry.id):
            yield number, entry

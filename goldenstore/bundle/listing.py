"""Chooses a bundle's cases by `-k`, from its listing alone."""

from collections.abc import Iterator, Sequence

from goldenstore.bundle.layout import Entry
from goldenstore.bundle.reader import Bundle
from goldenstore.selection import matcher, nothing_matches


def selected(bundle: Bundle, patterns: Sequence[str] = ()) -> Iterator[tuple[int, Entry]]:
    """Each matching case's number and entry. Raises `UsageError` if patterns match nothing."""
    selects = matcher(patterns, (entry.id for entry in bundle.entries()))
    found = False
    for number, entry in enumerate(bundle.entries()):
        if selects(entry.id):
            found = True
            yield number, entry
    if patterns and not found:
        raise nothing_matches(patterns, bundle.name)

"""Converts between stored JSON and the in-memory model.

JSON is only ever decoded into, or encoded from, a format's own records. Those are copied to and from the model field by
field, matched by attribute name, so the model's defaults never decide what a bundle means.
"""

from collections.abc import Sequence

import msgspec

from goldenstore.bundle.layout import FORMAT_VERSION, Entry, Manifest
from goldenstore.bundle.schema.migrations import FORMATS, MIGRATIONS
from goldenstore.model.case import Case

_NEWEST = FORMATS[FORMAT_VERSION]


def decode_manifest(text: bytes, version: int) -> Manifest:
    """Reads the manifest `text` of a bundle whose format is `version`."""
    stored = msgspec.json.decode(text, type=FORMATS[version].Manifest)
    for old in range(version, FORMAT_VERSION):
        stored = MIGRATIONS[old].manifest(stored)
    return msgspec.convert(stored, Manifest, from_attributes=True)


def decode_listing(text: bytes, version: int) -> list[Entry]:
    """Reads `text`, one page of the listing of a bundle whose format is `version`."""
    stored = msgspec.json.decode(text, type=list[FORMATS[version].Entry])  # type: ignore[misc]
    for old in range(version, FORMAT_VERSION):
        stored = list(map(MIGRATIONS[old].entry, stored))
    return msgspec.convert(stored, list[Entry], from_attributes=True)


def decode_case(text: bytes, version: int) -> Case:
    """Reads the description `text`. `version` is the case's `Entry.format`, which may be older than its bundle's."""
    stored = msgspec.json.decode(text, type=FORMATS[version].Case)
    for old in range(version, FORMAT_VERSION):
        stored = MIGRATIONS[old].case(stored)
    return msgspec.convert(stored, Case, from_attributes=True)


def encode_manifest(manifest: Manifest) -> bytes:
    """The JSON of `manifest` in the newest format."""
    return msgspec.json.encode(msgspec.convert(manifest, _NEWEST.Manifest, from_attributes=True))


def encode_listing(entries: Sequence[Entry]) -> bytes:
    """The JSON of one page's `entries` in the newest format."""
    return msgspec.json.encode([msgspec.convert(entry, _NEWEST.Entry, from_attributes=True) for entry in entries])


def encode_case(case: Case) -> bytes:
    """The description of `case` in the newest format: one line of JSON."""
    return msgspec.json.encode(msgspec.convert(case, _NEWEST.Case, from_attributes=True))

"""The one place where records of an old format version become records of the next.

A step gets records that were decoded with their own version's defaults. A field that the next version adds takes that
version's default unless the step sets it. No step reads tensors: it sets `Case.migrated_from`, and code that needs a
figure which an old case lacks derives it from the case's blobs at the time.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import msgspec

from goldenstore.bundle.schema import format_1, format_2

FORMATS: dict[int, ModuleType] = {1: format_1, 2: format_2}
"""The module that declares each version's `Manifest`, `Entry` and `Case`."""


class Migration(NamedTuple):
    """The functions that turn one version's records into the next version's."""

    manifest: Callable[[Any], Any]
    entry: Callable[[Any], Any]
    case: Callable[[Any], Any]


def _manifest_1_to_2(old: format_1.Manifest) -> format_2.Manifest:
    """The writing command is unknown, and stays empty."""
    return msgspec.convert(old, format_2.Manifest, from_attributes=True)


def _entry_1_to_2(old: format_1.Entry) -> format_2.Entry:
    """The entry keeps its digest, and notes that the description behind it is in format 1."""
    return format_2.Entry(**msgspec.structs.asdict(old), format=1)


def _case_1_to_2(old: format_1.Case) -> format_2.Case:
    case = msgspec.convert(old, format_2.Case, from_attributes=True)
    case.migrated_from = 1
    return case


MIGRATIONS = {1: Migration(_manifest_1_to_2, _entry_1_to_2, _case_1_to_2)}
"""For each old version, the step to the version after it."""

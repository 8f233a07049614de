"""Reads the single case that `golden shrink` or `golden repro` works on."""

from collections.abc import Sequence
from typing import NamedTuple

from goldenstore.bundle.listing import selected
from goldenstore.cli import options
from goldenstore.errors import UsageError
from goldenstore.model.case import Recording
from goldenstore.remote.opening import open_anywhere
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.tickets import require_any_called, require_called
from goldenstore.reports.text import printable

_MOST_IDS_LISTED = 5

case_pattern = options.selection("Selects one case, unless the bundle has no other.")


class OneCase(NamedTuple):
    """A case that has been read into memory, with what is needed to replay it."""

    recording: Recording
    asked: ReplayOptions
    """The user's options, keeping only the kernels that this case calls."""
    bundle: str
    """The bundle's path or URL, without any credentials."""


def read_case(path: str, patterns: Sequence[str], asked: ReplayOptions) -> OneCase:
    """Reads the case that `patterns` select, and raises `UsageError` unless there is exactly one."""
    with open_anywhere(path) as bundle:
        found = list(selected(bundle, patterns))
        if len(found) != 1:
            ids = "".join(f"\n  {printable(entry.id)}" for _, entry in found[:_MOST_IDS_LISTED])
            raise UsageError(f"{len(found):,} cases of {path} are selected; give -k the whole id of one:{ids}")
        ((number, entry),) = found
        ops = (entry.op, *entry.other_ops)
        require_called(asked.kernels, {op for x in bundle.entries() for op in (x.op, *x.other_ops)}, path)
        require_any_called(asked.kernels, ops)
        case, blobs = bundle.read(number)
        return OneCase(Recording(case, list(blobs)), asked.for_ops(ops), bundle.name)

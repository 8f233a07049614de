"""Measures how large the inputs of some cases are, so that failures can be grouped by that.

This is done after a run, and only for operators that have a bad case, so a clean run pays nothing for it.
"""

import contextlib
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from msgspec.structs import replace

from goldenstore.bundle import Bundle
from goldenstore.errors import BundleError
from goldenstore.model.case import Blob, Buffer, blob_part
from goldenstore.model.compact_list import CompactList
from goldenstore.model.dtypes import ITEM_SIZES
from goldenstore.model.result import Result
from goldenstore.replay.scheduling.tickets import Ticket

_MOST_CASES = 5000
"""The limit for one operator. Measuring only some of its cases would make the others look like a group."""
_SAMPLE_BYTES = 1 << 20
_MEASURED_DTYPES = ("float16", "bfloat16", "float32", "float64")


def with_magnitudes(results: Sequence[Result], tickets: Sequence[Ticket], ops: Collection[str]) -> Sequence[Result]:
    """The results of `tickets`, one for each and in their order, with the inputs of these operators measured."""
    magnitudes = _input_magnitudes(tickets, ops)

    def measured(ticket: Ticket, result: Result) -> Result:
        largest = magnitudes.get(ticket.position, ())
        if len(largest) == len(result.input_tensors):
            pairs = zip(result.input_tensors, largest, strict=True)
            result.input_tensors = tuple(replace(tensor, magnitude=magnitude) for tensor, magnitude in pairs)
        return result

    return CompactList(Result, map(measured, tickets, results)) if magnitudes else results


def _input_magnitudes(tickets: Sequence[Ticket], ops: Collection[str]) -> dict[int, list[float | None]]:
    """By the position of each case of these operators, the largest finite absolute value of each of its inputs."""
    counts = Counter(ticket.op for ticket in tickets if ticket.op in ops)
    magnitudes = {}
    with contextlib.ExitStack() as held:
        bundles: dict[str, Bundle] = {}
        for ticket in (ticket for ticket in tickets if 1 < counts[ticket.op] <= _MOST_CASES):
            # A case that cannot be read has a result that says so already.
            with contextlib.suppress(BundleError, MemoryError, IndexError):
                if ticket.bundle not in bundles:
                    bundles[ticket.bundle] = held.enter_context(Bundle(ticket.bundle))
                case, blobs = bundles[ticket.bundle].read(ticket.number)
                program = case.programs[0]
                largest = [_largest(buffer, blobs) for buffer in program.buffers]
                magnitudes[ticket.position] = [largest[view.buffer] for view in program.views]
    return magnitudes


def _largest(buffer: Buffer, blobs: Sequence[Blob]) -> float | None:
    if buffer.data is None or buffer.stored_part or buffer.dtype not in _MEASURED_DTYPES or not buffer.length:
        return None
    raw = blob_part(blobs, buffer.data, 0, min(buffer.length * ITEM_SIZES[buffer.dtype], _SAMPLE_BYTES))
    if buffer.dtype == "bfloat16":  # NumPy lacks it, but it is the upper half of a float32.
        values = (raw.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    else:
        values = raw.view(buffer.dtype)
    return float(f"{np.abs(values[np.isfinite(values)]).max(initial=0):.4g}")

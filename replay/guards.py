"""Detects kernels that write outside their `out=` tensor.

The case runs again with that tensor placed inside a larger buffer. The extra elements, called guard cells, hold a known
pattern that must be unchanged afterwards.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from goldenstore.execution.placement import filled_blob, whole_views
from goldenstore.execution.tensors import holds, same_blob
from goldenstore.model.arguments import Input
from goldenstore.model.case import Blob, Buffer, FreshBlobs, Layout, Program, blob_part, row_major_strides
from goldenstore.model.dtypes import ITEM_SIZES
from goldenstore.model.expectation import SameBits, SameTensor

GUARDED = "with out= among guard cells"
"""How the reason for a failure of such a variant starts."""

# This differs from the byte that fills outputs in the first run, so an unwritten element is wrong in at least one of
# the two runs, whatever its expected value.
_GUARD_BYTE = 0x5A
_MARGIN_BYTES = 512  # Keeps the alignment of a fresh allocation.
_ROW_GAP_BYTES = 32  # One vector block, which is the most that a kernel's last block overshoots by.
_MOST_GAP_BYTES = 64 << 20


class _WithGuards(FreshBlobs):
    """A case's blobs, followed by the initial contents of each guarded buffer."""

    def __init__(self, blobs: Sequence[Blob], guarded: list[Buffer]) -> None:
        self._blobs, self._guarded = blobs, guarded

    def __len__(self) -> int:
        return len(self._blobs) + len(self._guarded)

    def __getitem__(self, index: Any) -> Any:
        if index < len(self._blobs):
            return self._blobs[index] if isinstance(self._blobs, FreshBlobs) else self._blobs[index].copy()
        buffer = self._guarded[index - len(self._blobs)]
        return filled_blob(buffer.dtype, buffer.length, _GUARD_BYTE)

    def part(self, index: int, start: int, stop: int) -> Blob:
        return blob_part(self._blobs, index, start, stop)

    def equals(self, index: int, blob: Blob) -> bool:
        return holds(self._blobs, index, blob) if index < len(self._blobs) else same_blob(blob, self[index])

    def check_unread(self) -> None:
        """Does nothing, because the run without guard cells has already checked every blob."""


def guarded_variants(program: Program, blobs: Sequence[Blob]) -> Iterator[tuple[Program, Sequence[Blob]]]:
    """Yields the guarded forms of a program, with their blobs, in the order in which to try them.

    The first has guard cells between the rows too. The second, for operators that refuse a strided output, has them
    only before and after the tensor.
    """
    views = _guardable(program)
    if any(math.prod(program.views[view].shape[:-1]) > 1 for view in views):
        yield _guarded(program, blobs, views, between_rows=True)
    if views:
        yield _guarded(program, blobs, views, between_rows=False)


def _guardable(program: Program) -> list[int]:
    """The `out=` views that are plain, already of the right shape, and used for nothing else."""
    outs = program.out_views()
    if not outs or program.raises:
        return []
    uses = Counter(one.view for step in program.steps for one in step.references() if isinstance(one, Input))
    whole = whole_views(program)
    returned = [(check.result, check.input.view) for check in program.checks if isinstance(check, SameTensor)]
    shapes = {
        view: value.expected.shape
        for value in program.values()
        for view in outs
        if value.of == Input(view) or (value.of, view) in returned
    }
    return [
        number
        for number, view in ((number, program.views[number]) for number in outs)
        if uses[number] == 1 and view.buffer in whole and view.format is None and shapes.get(number) == view.shape
    ]


def _guarded(
    program: Program, blobs: Sequence[Blob], guarded: list[int], between_rows: bool
) -> tuple[Program, Sequence[Blob]]:
    buffers, views = list(program.buffers), list(program.views)
    guards: list[Buffer] = []
    for number in guarded:
        view = views[number]
        dtype = program.dtype_of(view)
        margin, padded = _MARGIN_BYTES // ITEM_SIZES[dtype], view.shape
        if between_rows and len(padded) > 1 and math.prod(padded[:-1]) * _ROW_GAP_BYTES <= _MOST_GAP_BYTES:
            padded = (*padded[:-1], padded[-1] + _ROW_GAP_BYTES // ITEM_SIZES[dtype])
        views[number] = replace(view, strides=row_major_strides(padded), offset=margin)
        length = Layout(padded, offset=margin).extent + margin
        buffers[view.buffer] = replace(buffers[view.buffer], length=length, data=len(blobs) + len(guards))
        guards.append(buffers[view.buffer])
    # Another layout may take another code path, which need not round the same way.
    checks = tuple(check for check in program.checks if not isinstance(check, SameBits))
    return replace(program, buffers=tuple(buffers), views=tuple(views), checks=checks), _WithGuards(blobs, guards)

"""Totals the error ratios of a floating output: each element's signed error divided by its tolerance.

The code calls this ratio a share, and an element is wrong when its share is outside [-1, 1]. `plain_tally` states the
rule. `goldenstore.native` has the same rule as one pass in C, which is used wherever it was built.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from goldenstore import native
from goldenstore.errors import RuleMisfit
from goldenstore.execution.tensors import from_blob, torch_dtype
from goldenstore.model.case import Blob, FreshBlobs, blob_part
from goldenstore.model.dtypes import ITEM_SIZES, is_complex, tensor_bytes
from goldenstore.model.expectation import Budget, Value
from goldenstore.verdict import Context
from goldenstore.verdict.elements import Array, saturated, unspecified_mask
from goldenstore.verdict.floats import agree, tolerances
from goldenstore.workers.threads import in_parallel

# Elements that a thread takes at a time. With two or more bytes an element, that is whole chunks of the bundle.
_PIECE = 1 << 18
_PART_DTYPES = {
    **{dtype: dtype for dtype in ("float16", "bfloat16", "float32", "float64")},
    "complex32": "float16",
    "complex64": "float32",
    "complex128": "float64",
}
_NATIVE_KINDS = {**native.KINDS, "int16": native.KINDS["top-of-float64"]}


class Tally(NamedTuple):
    """Totals of the shares over some of an output's elements, before any widening."""

    worst: float
    worst_place: int
    mismatches: int
    non_finite: int
    """How many of the mismatches have a NaN or an infinity on either side."""
    squares: float
    offset: float
    gain: float
    """`offset` is the plain sum of the shares and `squares` the sum of their squares. `gain` counts each as positive if
    it points away from zero, which reveals a wrong scale. With a mismatch, no sum means anything."""
    row_sums: Array | None = None
    """Three sums for each row: of the squared shares, of each share times its size, and of the squared sizes. A size is
    an expected value divided by its tolerance."""


class Terms(NamedTuple):
    """What decides a tally besides the elements."""

    widen: float
    largest: float
    """The largest finite value of the output's dtype."""
    saturates: bool
    row_length: int = 0
    """Zero if the rows are not summed."""


def plain_tally(
    actual: Array, expected: Array, permitted: Array, skipped: Array | None, terms: Terms, column: int
) -> Tally:
    """Totals consecutive elements, the first of which is in this `column` of its row."""
    with np.errstate(all="ignore"):
        shares = ((actual - expected) / permitted).astype(np.float32)
        sizes = (expected / permitted).astype(np.float32) if terms.row_length else None
        shares[agree(actual, expected) if skipped is None else agree(actual, expected) | skipped] = 0

        # A share that is not finite is right, and counts as zero, or else it counts as infinite.
        odd = np.flatnonzero(~np.isfinite(shares))
        given, wanted, room = (numbers[odd].astype(np.float64) for numbers in (actual, expected, permitted))
        # Next to the dtype's largest value, an error within tolerance can overflow to infinity.
        is_right = np.isinf(given) & (np.sign(given) * wanted + room * terms.widen > terms.largest)
        if terms.saturates:
            is_right |= saturated(given, wanted, terms.largest)
        shares = shares.astype(np.float64)
        shares[odd[is_right]], shares[odd[~is_right]] = 0, np.inf
        non_finite = int(np.count_nonzero(~is_right & ~(np.isfinite(given) & np.isfinite(wanted))))

        distances = np.abs(shares)
        place, mismatches = int(distances.argmax()), int(np.count_nonzero(distances > terms.widen))
        squares, offset, gain = (float(x.sum()) for x in (shares**2, shares, np.where(expected < 0, -shares, shares)))
        row_sums = None
        if sizes is not None:
            sizes = np.where(np.isfinite(sizes) if skipped is None else np.isfinite(sizes) & ~skipped, sizes, 0)
            sizes, rows = sizes.astype(np.float64), (np.arange(len(shares)) + column) // terms.row_length
            row_sums = np.stack([np.bincount(rows, x) for x in (shares**2, shares * sizes, sizes**2)], 1)
        return Tally(float(distances[place]), place, mismatches, non_finite, squares, offset, gain, row_sums)


class Shares:
    """The shares of one output. The reference is read piece by piece, to save memory, and in several threads.

    A place is an index into the flattened output, in which a complex element takes two places.
    """

    def __init__(self, actual: Blob, value: Value, rule: Budget, context: Context) -> None:
        expected, permitted = value.expected, rule.permitted
        if value.dtype not in _PART_DTYPES or expected.dtype not in _PART_DTYPES:
            raise RuleMisfit("a budget is for floating elements")
        parts = 2 if is_complex(expected.dtype) else 1
        self._length = math.prod(expected.shape) * parts
        if self._length != len(actual) or tensor_bytes(permitted.dtype, permitted.shape) != 2 * self._length:
            raise RuleMisfit("its tensors differ in size")
        if permitted.dtype not in ("bfloat16", "int16"):
            raise RuleMisfit(f"its tolerances are {permitted.dtype}")
        rows = rule.rows.limits.shape if rule.rows else None
        if rows is not None and (len(rows) != 2 or rows[1] != 2 or not rows[0] or self._length % rows[0]):
            raise RuleMisfit("its rows do not divide the output")
        self._blobs, self._actual, self._dtype = context.blobs, actual, _PART_DTYPES[value.dtype]
        self._expected = expected.data, _PART_DTYPES[expected.dtype]
        self._permitted = permitted.data, permitted.dtype
        skipped = unspecified_mask(value, context)
        self._skipped = None if skipped is None else skipped.repeat(parts)
        largest = torch.finfo(torch_dtype(self._dtype)).max
        self.terms = Terms(context.widen, largest, context.saturates, self._length // rows[0] if rows else 0)

    def tally(self) -> Tally:
        if self._length <= _PIECE:
            return self._joined(list(self._piece(0)))
        pieces = in_parallel(lambda start: list(self._piece(start)), range(0, self._length, _PIECE))
        return self._joined([part for piece in pieces for part in piece])

    def furthest_in_row(self, row: int) -> int:
        """The place of the element of a row that is furthest out."""
        start, stop = row * self.terms.row_length, (row + 1) * self.terms.row_length
        return _worst([part for at in range(start, stop, _PIECE) for part in self._piece(at, stop)])[1]

    def permitted_at(self, place: int) -> float:
        return float(tolerances(self._part(self._permitted, place, place + 1))) * self.terms.widen

    def _piece(self, start: int, limit: int | None = None) -> Iterator[tuple[int, Tally]]:
        """The tallies of a piece's consecutive parts, each with the place where it starts."""
        stop = min(start + _PIECE, limit or self._length)
        return self._plain_piece(start, stop) if native.PASSES is None else self._native_piece(start, stop)

    def _part(self, stored: tuple[int, str], start: int, stop: int) -> torch.Tensor:
        index, dtype = stored
        width = ITEM_SIZES[dtype]
        return from_blob(blob_part(self._blobs, index, start * width, stop * width), dtype, [stop - start])

    def _plain_piece(self, start: int, stop: int) -> Iterator[tuple[int, Tally]]:
        is_wide = "float64" in (self._dtype, self._expected[1]) or self._permitted[1] == "int16"
        tensors = (
            from_blob(self._actual[start:stop], self._dtype, [stop - start]),
            self._part(self._expected, start, stop),
            tolerances(self._part(self._permitted, start, stop)),
        )
        actual, expected, permitted = (x.to(torch.float64 if is_wide else torch.float32).numpy() for x in tensors)
        skipped = None if self._skipped is None else self._skipped[start:stop]
        yield start, plain_tally(actual, expected, permitted, skipped, self.terms, start % (self.terms.row_length or 1))

    def _native_piece(self, start: int, stop: int) -> Iterator[tuple[int, Tally]]:
        """Tallies for as long as the chunks in hand last, straight from their byte planes, and then reads the next."""
        assert native.PASSES is not None
        kind, row_length = _NATIVE_KINDS[self._dtype], self.terms.row_length
        while start < stop:
            (data, permitted_kind, in_planes, first), permitted_stop = self._numbers(self._permitted, start, stop)
            first -= start
            while start < permitted_stop:
                expected, end = self._numbers(self._expected, start, permitted_stop)
                actual, permitted = (self._actual, kind, False, start), (data, permitted_kind, in_planes, first + start)
                skipped = None if self._skipped is None else self._skipped[start:end]
                column = start % (row_length or 1)
                found = native.PASSES.tally(actual, expected, permitted, end - start, skipped, *self.terms, column)
                yield (
                    start,
                    Tally(
                        *found[:-1], np.asarray(memoryview(found[-1]).cast("d")).reshape(-1, 3) if row_length else None
                    ),
                )
                start = end

    def _numbers(self, stored: tuple[int, str], start: int, stop: int) -> tuple[native.Numbers, int]:
        """A stored tensor's numbers from `start` on, and the place where they end, which is `stop` at the latest."""
        index, dtype = stored
        width, kind = ITEM_SIZES[dtype], _NATIVE_KINDS[dtype]
        if isinstance(self._blobs, FreshBlobs) and (planes := self._blobs.planes(index, width, start)):
            first = start % (len(planes) // width)
            return (planes, kind, True, first), min(start - first + len(planes) // width, stop)
        return (blob_part(self._blobs, index, start * width, stop * width), kind, False, 0), stop

    def _joined(self, parts: list[tuple[int, Tally]]) -> Tally:
        if len(parts) == 1:
            return parts[0][1]
        mismatches, non_finite, squares, offset, gain = map(sum, zip(*(tally[2:-1] for _, tally in parts), strict=True))
        length = self.terms.row_length
        row_sums = np.zeros((self._length // length, 3)) if length else None
        for start, tally in parts:
            if row_sums is not None and tally.row_sums is not None:
                row_sums[start // length :][: len(tally.row_sums)] += tally.row_sums
        return Tally(*_worst(parts), mismatches, non_finite, squares, offset, gain, row_sums)


def _worst(parts: list[tuple[int, Tally]]) -> tuple[float, int]:
    start, tally = max(parts, key=lambda part: part[1].worst)
    return tally.worst, start + tally.worst_place

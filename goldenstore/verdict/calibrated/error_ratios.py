"""Measures each element's error ratio: its signed error divided by its tolerance.

The code calls this ratio a share, and an element is wrong when its share is outside [-1, 1]. This is the hot loop of
replay, so it works on cache-sized pieces, in several threads.
"""

import math
from typing import NamedTuple

import numpy as np
import torch

from goldenstore.errors import RuleMisfit
from goldenstore.execution.tensors import blob_width, torch_dtype
from goldenstore.model.case import Blob, blob_part
from goldenstore.model.dtypes import is_complex, tensor_bytes
from goldenstore.model.expectation import Budget, Value
from goldenstore.verdict import Context
from goldenstore.verdict.elements import BLOCK, Array, saturated, unspecified_mask
from goldenstore.verdict.floats import agree
from goldenstore.workers.threads import in_parallel

# Elements in one piece. With two or more bytes an element, a piece covers whole chunks of the bundle.
_PIECE = 1 << 18
_STORED_AS: dict[str, np.dtype[np.generic]] = {
    **dict.fromkeys(["float16", "complex32"], np.dtype(np.float16)),
    **dict.fromkeys(["float32", "complex64"], np.dtype(np.float32)),
    **dict.fromkeys(["float64", "complex128"], np.dtype(np.float64)),
    "bfloat16": np.dtype(np.uint16),
}

# On longer arrays torch and OpenBLAS start their own threads, which would compete with the threads used here.
_SERIAL_CAST = 1 << 15
_SERIAL_PRODUCT = 1 << 13
_ROW = 256
_ONES = np.ones(_SERIAL_PRODUCT, np.float32)

# Allocating and freeing one large block raises glibc's mmap threshold. Without that, each temporary array is mapped
# afresh from the system, and pays for its page faults again.
bytes(16 << 20)


class Tally(NamedTuple):
    """Totals of the error ratios over some of an output's elements."""

    worst: float
    worst_place: int
    mismatches: int = 0
    non_finite: int = 0
    squares: float = 0.0
    offset: float = 0.0
    gain: float = 0.0
    """The sum of the shares, each counted as positive if it points away from zero, which reveals a wrong scale.

    `offset` is their plain sum and `squares` the sum of their squares. A block with a mismatch adds to none of these.
    """


def from_top_bits(top_bits: Array, wide: bool) -> Array:
    """Expands 16-bit values, the form in which tolerances are stored, to float32 or, if `wide`, to float64."""
    bits: Array = top_bits.astype(np.uint64 if wide else np.uint32)
    bits <<= 48 if wide else 16
    return bits.view(np.float64 if wide else np.float32)


class Shares:
    """Computes the error ratios of one output, reading the reference piece by piece to save memory.

    A place is an index into the flattened output, in which a complex element takes two places.
    """

    def __init__(self, actual: Blob, value: Value, rule: Budget, context: Context) -> None:
        self._value, self._rule, self._context = value, rule, context
        self._wide = rule.permitted.dtype != "bfloat16"
        expected, permitted = value.expected, rule.permitted
        if value.dtype not in _STORED_AS or expected.dtype not in _STORED_AS:
            raise RuleMisfit("a budget is for floating elements")
        self._actual = actual.view(_STORED_AS[value.dtype])
        parts = 2 if is_complex(expected.dtype) else 1
        length = math.prod(expected.shape) * parts
        if length != len(actual) or tensor_bytes(permitted.dtype, permitted.shape) != 2 * length:
            raise RuleMisfit("its tensors differ in size")
        skipped = unspecified_mask(value, context)
        self._skipped = None if skipped is None else skipped.repeat(parts)

    def tally(self) -> Tally:
        return _joined(in_parallel(self._piece, range(0, len(self._actual), _PIECE)))

    def permitted_at(self, place: int) -> float:
        return float(from_top_bits(self._top_bits(place, place + 1), self._wide)[0]) * self._context.widen

    def _top_bits(self, start: int, stop: int) -> Array:
        return blob_part(self._context.blobs, self._rule.permitted.data, 2 * start, 2 * stop).view(np.uint16)

    def _piece(self, start: int) -> Tally:
        stored, stop = self._value.expected, start + _PIECE
        width = blob_width(stored.dtype)
        expected = blob_part(self._context.blobs, stored.data, start * width, stop * width)
        expected, top_bits = expected.view(_STORED_AS[stored.dtype]), self._top_bits(start, stop)
        step = BLOCK if self._wide else _PIECE
        with np.errstate(all="ignore"):
            if len(expected) <= step:
                return self._block(start, expected, top_bits)
            blocks = (slice(at, at + step) for at in range(0, len(expected), step))
            return _joined([self._block(start + block.start, expected[block], top_bits[block]) for block in blocks])

    def _block(self, start: int, stored: Array, top_bits: Array) -> Tally:
        block, widen, non_finite = slice(start, start + len(stored)), self._context.widen, 0
        expected, actual = _as_floats(stored, self._wide), _as_floats(self._actual[block], self._wide)
        shares = np.subtract(actual, expected, out=None if actual.dtype == self._actual.dtype else actual)
        permitted = from_top_bits(top_bits, self._wide)
        # Some elements have a tolerance of zero. Where they are right, avoid 0/0, whose NaN would take the slow path.
        if self._rule.count < len(self._actual):
            permitted += shares == 0
        shares /= permitted
        del actual, permitted
        shares = shares.astype(np.float32, copy=False)
        if self._skipped is not None:
            shares[self._skipped[block]] = 0
        place = _furthest(shares)
        if not math.isfinite(shares[place]):
            non_finite = self._settle(shares, self._actual[block], expected, top_bits)
            place = _furthest(shares)
        worst = abs(float(shares[place])) / widen
        if worst > 1:
            return Tally(worst, start + place, int(np.count_nonzero(np.abs(shares) > widen)), non_finite)
        # Dot products with ones and with sign flags are several times faster than `sum` and `sign`.
        offset = float(shares.dot(_ONES[: len(shares)]) if len(shares) <= len(_ONES) else np.einsum("i->", shares))
        gain = offset - 2 * _dot(shares, (expected < 0).astype(np.float32))
        return Tally(worst, start + place, 0, 0, _dot(shares, shares), offset, gain)

    def _settle(self, shares: Array, actual: Array, expected: Array, top_bits: Array) -> int:
        """Decides the elements whose share is NaN or infinite, setting it to zero if right and to infinity if wrong.

        Returns how many of the wrong ones have a NaN or an infinity on either side.
        """
        places = np.flatnonzero(~np.isfinite(shares))
        actual, expected = _as_floats(actual[places], self._wide), expected[places]
        permitted = from_top_bits(top_bits[places], self._wide) * self._context.widen
        largest = torch.finfo(torch_dtype(self._value.dtype)).max
        right = agree(actual, expected)
        # Next to the dtype's largest value, an error within tolerance can overflow to infinity.
        right |= np.isinf(actual) & (np.sign(actual) * expected + permitted > largest)
        if self._context.saturates:
            right |= saturated(actual, expected, largest)
        shares[places] = np.where(right, 0, np.inf)
        return int(np.count_nonzero(~right & ~(np.isfinite(actual) & np.isfinite(expected))))


def _joined(tallies: list[Tally]) -> Tally:
    if len(tallies) == 1:
        return tallies[0]
    worst = max(tallies, key=lambda tally: tally.worst)
    return Tally(*worst[:2], *map(sum, zip(*(tally[2:] for tally in tallies), strict=True)))


def _as_floats(elements: Array, wide: bool) -> Array:
    """Converts stored elements to float32 or, if `wide`, to float64. Integer elements are the bits of bfloat16."""
    if elements.dtype.kind != "f":
        elements = from_top_bits(elements, wide=False)
    elif elements.itemsize == 2 and len(elements) > _SERIAL_PRODUCT:  # torch widens float16 many times faster.
        halves, elements = elements, np.empty(len(elements), np.float32)
        for at in range(0, len(halves), _SERIAL_CAST):
            torch.from_numpy(elements[at : at + _SERIAL_CAST]).copy_(torch.from_numpy(halves[at : at + _SERIAL_CAST]))
    return elements.astype(np.float64 if wide else np.float32, copy=False)


def _dot(first: Array, second: Array) -> float:
    """A dot product, computed in short rows so that BLAS starts no threads."""
    if len(first) <= _SERIAL_PRODUCT:
        return float(first.dot(second))
    whole = len(first) // _ROW * _ROW
    rows = first[:whole].reshape(-1, 1, _ROW) @ second[:whole].reshape(-1, _ROW, 1)
    return float(rows.sum()) + float(first[whole:].dot(second[whole:]) if whole < len(first) else 0)


def _furthest(shares: Array) -> int:
    """The index of a NaN if there is one, and otherwise of the largest magnitude."""
    highest, lowest = int(shares.argmax()), int(shares.argmin())
    return lowest if -shares[lowest] > shares[highest] else highest

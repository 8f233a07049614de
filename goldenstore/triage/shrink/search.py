"""A greedy search for the smallest case that still fails: it accepts every simplification that keeps the failure."""

import contextlib
import functools
import math
import time
from collections.abc import Callable

import msgspec
import torch
import xxhash

from goldenstore.errors import UsageError
from goldenstore.model.case import Recording
from goldenstore.model.result import Result
from goldenstore.recorders.calibration.rules.tags import INACCURATE_TAG
from goldenstore.recorders.edges.dimensions import Dimension, size_of, with_size
from goldenstore.triage.shrink.bench import fails_alike
from goldenstore.triage.shrink.candidates import Candidate, Candidates
from goldenstore.triage.shrink.reference import REMEDY, Ask, Reference
from goldenstore.verdict.diagnosis.places import TAIL

_PLAINER: tuple[Callable[[torch.Tensor], torch.Tensor], ...] = (
    torch.ones_like,
    torch.round,
    lambda x: (x * 4).round() / 4,
)
# Kernels change their path at a power of two, or just after it.
_SIZES = sorted({1, 2, 3, 4, 5, 6, 7, *(2**power + extra for power in range(3, 31) for extra in (0, 1))})
_AT_A_GLANCE = 64


class _OutOfTime(Exception):
    pass


class Search:
    """Shrinks one failing case: first its sizes, then its layouts and values.

    `smallest` and `result` are always the best so far, so that an interrupted search loses nothing.

    Args:
        recording: The case that fails.
        failure: Its result, which a candidate's must resemble.
        replay: Runs a recorded candidate on the device.
        ask: Puts questions to the CPU reference.
    """

    def __init__(self, recording: Recording, failure: Result, replay: Callable[[Recording], Result], ask: Ask) -> None:
        self.smallest, self.result = recording, failure
        self._failure, self._replay, self._ask = failure, replay, ask
        # If only the elements after the last whole block are wrong, keep at least one whole block. A shorter case would
        # no longer show that whole blocks are right.
        self._keeps_tail = TAIL in failure.reason
        self._inaccurate = INACCURATE_TAG in recording.case.tags
        complaint = ask(Reference.complaint)
        if complaint != "":
            raise UsageError(complaint or f"the CPU reference did not finish {recording.case.id}; {REMEDY}")
        self._candidates = Candidates(recording, ask)
        self._best = self._candidates.whole
        self._tried: set[bytes] = set()

    def run(self, seconds: float = math.inf, improved: Callable[[], None] = lambda: None) -> bool:
        """Searches for at most `seconds`, and returns whether it finished.

        It calls `improved` when inputs get simpler.
        """
        self._deadline, self._improved = time.monotonic() + seconds, improved
        with contextlib.suppress(_OutOfTime):
            self._take(self._candidates.cut(self._best, self._candidates.small_sizes))
            self._shorten_all()
            if self._keeps_tail and any(x.numel() > _AT_A_GLANCE for x in self._best.variant.tensors):
                self._keeps_tail = False
                self._tried.clear()
                self._shorten_all()
            if self._simplify_layouts() | self._simplify_values():
                self._shorten_all()
            return True
        return False

    def _shorten_all(self) -> None:
        # The cheapest steps come first for every dimension, since a trial costs as much as its data.
        steps = [
            functools.partial(step, dimension)
            for step in (self._drop, self._halve, self._shorten)
            for dimension in self._candidates.dimensions
        ]
        while sum(step() for step in steps):
            pass

    def _drop(self, dimension: Dimension) -> bool:
        """Tries the two boldest cuts: one element, or one block of 16 with the present remainder."""
        return self._cut(dimension, 1) or self._cut(dimension, 16 + self._size(dimension) % 16)

    def _halve(self, dimension: Dimension) -> bool:
        """Keeps either half for as long as it fails, which closes in on a value that triggers the fault."""
        before = self._size(dimension)
        while self._cut(dimension, (self._size(dimension) + 1) // 2):
            pass
        return self._size(dimension) < before

    def _shorten(self, dimension: Dimension) -> bool:
        """Tries sizes at and just after the powers of two, and then sizes a little below the present one."""
        size = self._size(dimension)
        nearby = [size - (size >> shift) for shift in range(2, size.bit_length())]
        return any(self._cut(dimension, shorter) for shorter in [*_SIZES, *nearby])

    def _size(self, dimension: Dimension) -> int:
        return size_of(self._best.variant.sizes, dimension)

    def _cut(self, dimension: Dimension, size: int) -> bool:
        size = self._candidates.allowed_size(dimension, size)
        if not 0 < size < self._size(dimension):
            return False
        sizes = with_size(self._best.variant.sizes, dimension, size)
        return any(self._take(self._candidates.cut(self._best, sizes, from_end)) for from_end in (False, True))

    def _simplify_layouts(self) -> bool:
        before = self._best
        for number in sorted(before.strided):
            self._take(self._best._replace(strided=self._best.strided - {number}))
        for number in sorted(before.offset):
            self._take(self._best._replace(offset=self._best.offset - {number}))
        for number in sorted(before.formatted):
            self._take(self._best._replace(formatted=self._best.formatted - {number}))
        return self._best is not before

    def _simplify_values(self) -> bool:
        before = self._best
        for number in self._candidates.numeric:
            any(self._take(self._candidates.with_values(self._best, number, change)) for change in _PLAINER)
        return self._best is not before

    def _take(self, candidate: Candidate | None) -> bool:
        """Makes a candidate the best if it fails as the case did."""
        if time.monotonic() > self._deadline:
            raise _OutOfTime
        if candidate is None:
            return False
        draft = self._candidates.draft(candidate)
        digest = xxhash.xxh3_128(msgspec.json.encode(draft.case))
        for blob in draft.blobs:
            digest.update(blob.data)
        if digest.digest() in self._tried:
            return False
        self._tried.add(digest.digest())
        recording = self._ask(Reference.record, draft.case, draft.blobs)
        if recording is None:
            return False
        if INACCURATE_TAG in recording.case.tags and not self._inaccurate:  # A sound kernel may fail it too.
            return False
        result = self._replay(recording)
        if not fails_alike(result, self._failure) or (self._keeps_tail and TAIL not in result.reason):
            return False
        reshaped = result.inputs != self.result.inputs
        self._best, self.smallest, self.result = candidate, recording, result
        if reshaped:
            self._improved()
        return True

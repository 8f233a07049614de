"""Shape patterns, with which rules say what shapes a tensor may have.

A pattern is a list. An integer in it is an axis of exactly that size, a `Size` is an axis whose size may vary, and
`Axes` is a varying number of axes. `OneOf` offers several patterns. For example:

    [ANY, 128]                    a matrix with 128 columns
    [Axes(0), Size(multiple=16)]  any rank, with a last axis that is a multiple of 16
    OneOf([n], [1, n])            a vector of n values, or a matrix with one such row

The same pattern checks a shape (`fits`), repairs one (`nearest`) and generates one (`draw`).
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from goldenstore.recorders.references.atb.rules.drawing import Drawing

MAX_RANK = 8


@dataclass(frozen=True)
class Size:
    """One axis whose size may vary within limits.

    Attributes:
        low: The smallest size that is accepted.
        high: The largest size that is accepted, or None for no limit.
        multiple: A number that must divide the size.
        one_of: If not empty, the only sizes that are accepted.
        draw: The sizes to use when generating cases. It does not narrow what is accepted.
    """

    low: int = 1
    high: int | None = None
    multiple: int = 1
    one_of: Sequence[int] = ()
    draw: Sequence[int] = ()

    def admits(self, size: int) -> bool:
        within = self.low <= size and (self.high is None or size <= self.high)
        return within and size % self.multiple == 0 and (not self.one_of or size in self.one_of)

    def nearest(self, size: int) -> int:
        if self.one_of:
            return min(self.one_of, key=lambda option: (not self.admits(option), abs(option - size)))
        size = round_up(max(size, self.low), self.multiple)
        return size if self.high is None else min(size, self.high - self.high % self.multiple)

    def drawn(self, drawing: Drawing, room: int) -> int:
        """Picks an accepted size. `room` is the size to stay under if nothing else decides."""
        if drawing.sizes and not self.one_of and (drawing.insistent or not self.draw):
            return self.nearest(drawing.size(room))
        if options := [size for size in self.draw or self.one_of if self.admits(size)]:
            return drawing.choice(options)
        steps = drawing.size(room // self.multiple)
        return self.nearest(round_up(max(self.low, 1), self.multiple) + (steps - 1) * self.multiple)

    def __str__(self) -> str:
        if self.one_of:
            return "/".join(map(str, self.one_of))
        limits = f"{self.low}..{'' if self.high is None else self.high}" if (self.low, self.high) != (1, None) else ""
        return " ".join(filter(None, [limits, f"multiple of {self.multiple}" * (self.multiple > 1)])) or "any"


ANY = Size()


@dataclass(frozen=True)
class Axes:
    """From `low` to `high` consecutive axes, each of which fits `each`. A pattern may hold only one `Axes`."""

    low: int = 1
    high: int = MAX_RANK
    each: Size = ANY

    def __str__(self) -> str:
        count = self.low if self.low == self.high else f"{self.low} to {self.high}"
        return f"{count} axes" + (f" of {self.each}" if self.each != ANY else "")


Pattern: TypeAlias = Sequence[int | Size | Axes]


class OneOf:
    """Several patterns, of which a shape must fit one. The first is preferred in a repair."""

    def __init__(self, *patterns: Pattern) -> None:
        self.patterns = patterns


Shape: TypeAlias = Pattern | OneOf


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def divisors(number: int, multiple: int = 1) -> list[int]:
    """Returns the divisors of `number` that are multiples of `multiple`, in ascending order."""
    small = [factor for factor in range(1, math.isqrt(number) + 1) if number % factor == 0]
    return sorted(factor for factor in {*small, *(number // factor for factor in small)} if factor % multiple == 0)


def broadcast_to(shape: Sequence[int]) -> OneOf:
    """The shapes that broadcast to this one and leave it unchanged."""
    sizes = [Size(one_of=(size, 1), draw=(size, size, 1)) for size in shape]
    return OneOf(*(sizes[start:] for start in range(len(sizes))))


def broadcasts_with(shape: Sequence[int]) -> OneOf:
    """The shapes that broadcast with this one, in either direction."""
    sizes = [ANY if size == 1 else Size(one_of=(size, 1), draw=(size, size, size, 1)) for size in shape]
    return OneOf(*(sizes[start:] for start in range(len(sizes))), [Axes(each=Size(draw=(1, 2, 3))), *sizes])


def broadcast(first: Sequence[int], second: Sequence[int]) -> list[int]:
    """Returns the shape that results from broadcasting two shapes together."""
    return [max(pair) for pair in itertools.zip_longest(first[::-1], second[::-1], fillvalue=1)][::-1]


def ranks(shape: Shape) -> list[int]:
    """Returns the numbers of axes that the pattern allows."""
    return sorted({rank for pattern in _patterns(shape) for rank in _ranks(pattern)})


def fits(shape: Shape, sizes: Sequence[int]) -> bool:
    """Returns whether `sizes` matches the pattern."""
    return any(
        len(sizes) in _ranks(pattern) and not _misfits(_spread(pattern, len(sizes)), sizes)
        for pattern in _patterns(shape)
    )


def nearest(shape: Shape, sizes: Sequence[int]) -> tuple[int, ...]:
    """Returns the matching shape that is closest to `sizes`, first in rank and then in the number of changed axes."""
    candidates = []
    for pattern in _patterns(shape):
        rank = min(_ranks(pattern), key=lambda rank: abs(rank - len(sizes)), default=MAX_RANK + 1)
        axes, aligned = _spread(pattern, rank), [*[1] * rank, *sizes][len(sizes) :]
        fitted = [
            axis if isinstance(axis, int) else axis.nearest(size) for axis, size in zip(axes, aligned, strict=False)
        ]
        candidates.append(((abs(rank - len(sizes)), _misfits(axes, aligned)), tuple(fitted)))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def draw(shape: Shape, drawing: Drawing, rank: int | None = None) -> tuple[int, ...]:
    """Generates a shape that matches the pattern, with `rank` axes if the pattern allows that."""
    possible = ranks(shape) or [MAX_RANK + 1]
    rank = rank if rank in possible else drawing.rank(possible)
    patterns = [pattern for pattern in _patterns(shape) if rank in _ranks(pattern)] or _patterns(shape)
    axes = _spread(drawing.choice(patterns), rank)
    sizes = [axis if isinstance(axis, int) else 1 for axis in axes]
    # The axes share a limit on the number of elements. Drawing them in a random order lets any be the long one.
    for index in drawing.sample(range(len(axes)), len(axes)):
        if isinstance(axis := axes[index], Size):
            sizes[index] = axis.drawn(drawing, drawing.elements // max(math.prod(sizes), 1))
    return tuple(sizes)


def describe(shape: Shape) -> str:
    return " or ".join(f"[{', '.join(map(str, pattern))}]" for pattern in _patterns(shape))


def _patterns(shape: Shape) -> Sequence[Pattern]:
    return shape.patterns if isinstance(shape, OneOf) else [shape]


def _ranks(pattern: Pattern) -> range:
    run = next((axis for axis in pattern if isinstance(axis, Axes)), Axes(1, 1))
    return range(max(len(pattern) - 1 + run.low, 1), min(len(pattern) - 1 + run.high, MAX_RANK) + 1)


def _spread(pattern: Pattern, rank: int) -> list[int | Size]:
    """Expands the pattern's `Axes`, so that there is one entry for each of `rank` axes."""
    axes: list[int | Size] = []
    for axis in pattern:
        axes += [axis.each] * (rank - len(pattern) + 1) if isinstance(axis, Axes) else [axis]
    return axes


def _misfits(axes: Sequence[int | Size], sizes: Sequence[int]) -> int:
    pairs = zip(axes, sizes, strict=False)
    return sum(axis != size if isinstance(axis, int) else not axis.admits(size) for axis, size in pairs)

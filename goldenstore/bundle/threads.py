"""Threads for compressing and decompressing, which zstd and NumPy do without holding the interpreter's lock."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

VARIABLE = "GOLDEN_THREADS"

Piece = TypeVar("Piece")
Outcome = TypeVar("Outcome")

_MOST_THREADS = 8
_FEWEST_PIECES = 4


def in_parallel(function: Callable[[Piece], Outcome], pieces: Sequence[Piece]) -> list[Outcome]:
    pool = _pool(os.getpid()) if len(pieces) >= _FEWEST_PIECES else None
    return list(pool.map(function, pieces) if pool else map(function, pieces))


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor | None:
    """One for each process, since threads do not survive a fork."""
    asked = os.environ.get(VARIABLE, "")
    threads = int(asked) if asked.isdecimal() else min(os.cpu_count() or 1, _MOST_THREADS)
    return ThreadPoolExecutor(threads, "golden-chunks") if threads > 1 else None

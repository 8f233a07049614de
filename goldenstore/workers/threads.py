"""Threads for compressing, decoding and judging, which zstd and NumPy do without holding the interpreter's lock."""

import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

VARIABLE = "GOLDEN_THREADS"

Piece = TypeVar("Piece")
Outcome = TypeVar("Outcome")

_MOST_THREADS = 8
_FEWEST_PIECES = 4
_PIECES_AHEAD = 16


def usable_cores() -> int:
    """How many cores this process may run on. A container or `taskset` may allow far fewer than the host has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def sharing_cores(workers: int) -> dict[str, str]:
    """The environment that gives each of so many workers its share of the cores."""
    cores = str(max(usable_cores() // workers, 1))
    return {"OMP_NUM_THREADS": cores, VARIABLE: cores}


def in_parallel(function: Callable[[Piece], Outcome], pieces: Sequence[Piece]) -> list[Outcome]:
    """Applies `function` to each piece on several threads, and returns the outcomes in order.

    The calling thread works too, so it never waits for a thread that is busy with another caller's pieces.
    """
    if len(pieces) < _FEWEST_PIECES or not (helpers := _helpers()):
        return list(map(function, pieces))
    numbers = iter(range(len(pieces)))
    outcomes: dict[int, Outcome] = {}

    def work() -> None:
        try:
            for number in numbers:
                outcomes[number] = function(pieces[number])
        finally:
            for _ in numbers:  # After an error, the others stop too.
                pass

    helping = [_pool(os.getpid()).submit(work) for _ in range(min(helpers, len(pieces) - 1))]
    try:
        work()
    finally:
        for future in helping:
            if not future.cancel():
                future.result()
    return [outcomes[number] for number in range(len(pieces))]


def in_order(function: Callable[[Piece], Outcome], pieces: Sequence[Piece]) -> Iterator[Outcome]:
    """Like `in_parallel`, but yields the outcomes, and computes only a few ahead of the caller, to bound memory."""
    groups = [pieces[start : start + _PIECES_AHEAD] for start in range(0, len(pieces), _PIECES_AHEAD)]
    return itertools.chain.from_iterable(one_ahead(functools.partial(in_parallel, function), groups))


def one_ahead(function: Callable[[Piece], Outcome], pieces: Sequence[Piece]) -> Iterator[Outcome]:
    """Works out the next outcome on a thread while the caller uses this one."""
    if len(pieces) < 2:
        yield from map(function, pieces)
        return
    ready = function(pieces[0])
    with ThreadPoolExecutor(1, "golden-ahead") as ahead:
        for piece in pieces[1:]:
            coming = ahead.submit(function, piece)
            yield ready
            ready = coming.result()
    yield ready


@functools.cache
def _helpers() -> int:
    asked = os.environ.get(VARIABLE, "")
    return max(int(asked) if asked.isdecimal() else min(usable_cores(), _MOST_THREADS), 1) - 1


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """The thread pool of the process with this id. Threads do not survive a fork, so each process needs its own."""
    return ThreadPoolExecutor(_helpers(), "golden-pieces")

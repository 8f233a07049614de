"""Clocks and memory gauges."""

import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.session import Session
from goldenstore.replay.scheduling.tickets import list_cases

MIB = 1 << 20


class Row(NamedTuple):
    what: str
    figure: str
    target: str
    met: bool | None
    """None where there is no target."""


def faster(what: str, ours: float, peers: float, target: float) -> Row:
    return Row(what, f"{peers / ours:.1f}x ({ours:.3g} s against {peers:.3g} s)", f"{target}x", peers / ours >= target)


def interleaved(*works: Callable[[], object], rounds: int = 3) -> list[float]:
    """Each work's median seconds. They take turns, so that a busy spell on the machine slows them all."""
    seconds = [[timed(work) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*seconds, strict=True)]


def timed(work: Callable[[], object]) -> float:
    """A work that returns a float has timed itself."""
    started = time.perf_counter()
    outcome = work()
    return outcome if type(outcome) is float else time.perf_counter() - started


def extra_memory(work: Callable[[], object]) -> int:
    """The most that Python and NumPy hold at once. Resident memory would hide what reuses freed blocks."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def command_cost(*words: object) -> tuple[float, int]:
    """The seconds that a golden command takes, and the peak memory of the largest of its processes."""
    # Through a small process of its own, since a child's peak starts at its parent's size.
    runner = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    started = time.perf_counter()
    command = [sys.executable, "-c", runner, sys.executable, "-m", "goldenstore", *map(str, words)]
    peak = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return time.perf_counter() - started, int(peak) * 1024


def replay_seconds(session: Session, bundle: Path) -> tuple[float, float]:
    """The seconds of a replay on workers that have started, and those of them that were spent in operators."""
    started, before = time.perf_counter(), session.operator_seconds
    for _, result in session.run(list_cases([str(bundle)])[0]):
        assert result.status == "passed", result
    return time.perf_counter() - started, session.operator_seconds - before


def cpu_session(bundle: Path, options: ReplayOptions) -> Session:
    """Leaves start-up out, as the peers' figures leave out `import torch`. The caller ends the session."""
    session = Session(options).__enter__()
    list(session.run(list_cases([str(bundle)])[0][:1]))
    return session

"""Whole commands as the work grows: more jobs, more cases, more bytes."""

import functools
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.speed.cases import maxima, normal, recorded, written
from benchmarks.speed.measuring import MIB, Row, command_cost, cpu_session, faster, interleaved, replay_seconds
from goldenstore.replay.options import ReplayOptions

_SUITE = """
op: torch.nn.functional.gelu
cases: [{name: a, matrix: {rows: %s}, args: [{shape: [$rows, 2048], dtype: float16, normal: [0, 1]}]}]
"""
_OWN_PEAK = """
import atexit, runpy
atexit.register(lambda: print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))))
runpy.run_module("goldenstore", run_name="__main__")
"""


def jobs(folder: Path) -> Iterator[Row]:
    (folder / "jobs.yaml").write_text(_SUITE % list(range(1000, 1080)))

    def record(count: int) -> object:
        return command_cost("record", folder / "jobs.yaml", "-o", folder / f"{count}.h5", "--fresh", "--jobs", count)

    times = interleaved(lambda: record(2), lambda: record(1))
    assert (folder / "1.h5").read_bytes() == (folder / "2.h5").read_bytes()
    yield faster("Recording with --jobs 2, to the same bytes", *times, 1.7)


def _growth(what: str, folder: Path, size: int, count: int) -> Iterator[Row]:
    """From `count` cases to ten times as many. Both come from disk, since only the smaller is sure to fit the cache."""
    paths = [written(folder / f"{cases}.h5", maxima([size] * cases)) for cases in (count, 10 * count)]
    session = cpu_session(paths[0], ReplayOptions(device="cpu"))

    def from_disk(path: Path) -> float:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return replay_seconds(session, path)[0]

    fewer, more = interleaved(*(functools.partial(from_disk, path) for path in paths))
    session.__exit__()
    ratio = more / (10 * fewer)
    yield Row(f"Time for each case, {what}", f"{ratio:.2f} ({fewer:.3g} s, then {more:.3g} s)", "1.2", ratio <= 1.2)
    fewer_peak, more_peak = (command_cost("replay", path, "--device", "cpu")[1] for path in paths)
    figure = f"{fewer_peak / MIB:.0f} to {more_peak / MIB:.0f} MiB"
    yield Row(f"Peak memory, {what}", figure, "flat", more_peak <= 1.2 * fewer_peak)


def cases(folder: Path) -> Iterator[Row]:
    yield from _growth("from 20,000 to 200,000 cases", folder, 64, 20_000)


def reports(folder: Path) -> Iterator[Row]:
    """The process that writes the reports is measured alone, since a worker's larger memory would hide its growth."""
    peaks = []
    for count in (20_000, 200_000):
        path = written(folder / "cases.h5", maxima([64] * count))
        files = [word for name in ("html", "junit", "json") for word in (f"--{name}", folder / f"{count}-{name}")]
        words = ["replay", path, "--device", "cpu", "--shard", "1/2", *files]
        done = subprocess.run([sys.executable, "-c", _OWN_PEAK, *map(str, words)], check=True, capture_output=True)
        peaks.append(int(done.stdout.split()[-2]) / 1024)
    what = "Peak memory of the process that shards and reports, from 20,000 to 200,000 cases"
    yield Row(what, f"{peaks[0]:.0f} to {peaks[1]:.0f} MiB", "flat", peaks[1] <= 1.2 * peaks[0])


def gigabytes(folder: Path) -> Iterator[Row]:
    yield from _growth("from a 1 GiB to a 10 GiB bundle", folder, 4 * MIB, 27)


def huge(folder: Path) -> Iterator[Row]:
    recording = recorded("torch.mul", normal(1 << 17, 4096, dtype=torch.float16), 1.7)
    size, path = recording.case.nbytes, written(folder / "huge.h5", [recording])
    del recording
    ratio = command_cost("replay", path, "--device", "cpu")[1] / size
    yield Row("Peak memory of replaying one 2 GiB case, over its size", f"{ratio:.2f}", "2.5", ratio < 2.5)

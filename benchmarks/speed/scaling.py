"""Whole commands as the work grows: more jobs, more cases, more bytes."""

from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.speed.cases import maxima, normal, recorded, written
from benchmarks.speed.measuring import MIB, Row, command_cost, faster, interleaved

_SUITE = """
op: torch.nn.functional.gelu
cases: [{name: a, matrix: {rows: %s}, args: [{shape: [$rows, 2048], dtype: float16, normal: [0, 1]}]}]
"""


def jobs(folder: Path) -> Iterator[Row]:
    (folder / "jobs.yaml").write_text(_SUITE % list(range(1000, 1080)))

    def record(count: int) -> object:
        return command_cost("record", folder / "jobs.yaml", "-o", folder / f"{count}.h5", "--fresh", "--jobs", count)

    times = interleaved(lambda: record(2), lambda: record(1), rounds=1)
    assert (folder / "1.h5").read_bytes() == (folder / "2.h5").read_bytes()
    yield faster("Recording with --jobs 2, to the same bytes", *times, 1.7)


def _growth(what: str, folder: Path, size: int, count: int) -> Iterator[Row]:
    """From `count` cases to ten times as many. A bundle of one case shows what start-up costs."""
    costs = [
        command_cost("replay", written(folder / "growing.h5", maxima([size] * cases)), "--device", "cpu")
        for cases in (1, count, 10 * count)
    ]
    (start_up, _), (fewer, fewer_peak), (more, more_peak) = costs
    ratio = (more - start_up) / (10 * (fewer - start_up))
    yield Row(f"Time for each case, {what}", f"{ratio:.2f}", "1.2", ratio <= 1.2)
    figure = f"{fewer_peak / MIB:.0f} to {more_peak / MIB:.0f} MiB"
    yield Row(f"Peak memory, {what}", figure, "flat", more_peak <= 1.2 * fewer_peak)


def cases(folder: Path) -> Iterator[Row]:
    yield from _growth("from 20,000 to 200,000 cases", folder, 64, 20_000)


def gigabytes(folder: Path) -> Iterator[Row]:
    yield from _growth("from a 1 GiB to a 10 GiB bundle", folder, 4 * MIB, 27)


def huge(folder: Path) -> Iterator[Row]:
    recording = recorded("torch.mul", normal(1 << 17, 4096, dtype=torch.float16), 1.7)
    size, path = recording.case.nbytes, written(folder / "huge.h5", [recording])
    del recording
    ratio = command_cost("replay", path, "--device", "cpu")[1] / size
    yield Row("Peak memory of replaying one 2 GiB case, over its size", f"{ratio:.2f}", "2.5", ratio < 2.5)

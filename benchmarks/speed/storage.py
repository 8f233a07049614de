"""The bundle against h5py's own filters, `torch.save` and the entropy of the data."""

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np
import torch

from benchmarks.speed.cases import maxima, normal, recorded, small_sizes, written
from benchmarks.speed.measuring import MIB, Row, command_cost, faster, interleaved, timed
from goldenstore.bundle import Bundle
from goldenstore.bundle.packing import parts_of
from goldenstore.execution.tensors import to_blob
from goldenstore.model.case import Blob, Case, Program, Recording

_PEERS = {
    "Zstd 3": (dict(hdf5plugin.Zstd(clevel=3)), 2.5, 1.3),
    "gzip 4": ({"compression": "gzip", "compression_opts": 4}, 12, 3),
}


def _large_blobs() -> dict[str, Blob]:
    """32 MiB each."""
    uniform = torch.rand(16 * MIB, generator=torch.Generator().manual_seed(0))
    return {
        "uniform float16": to_blob(uniform.half()),
        "uniform float32": to_blob(uniform[: 8 * MIB]),
        "normal bfloat16": to_blob(normal(16 * MIB, dtype=torch.bfloat16)),
        "lognormal float64": to_blob(normal(4 * MIB).double().exp()),
    }


def _holding(*blobs: Blob) -> list[Recording]:
    return [Recording(Case("case", "none", (Program((), (), ()),)), blobs)]


def _anew(path: Path, write: Callable[[], object]) -> Callable[[], float]:
    """Leaves out the time that the file system takes to free the last round's file."""

    def work() -> float:
        path.unlink(missing_ok=True)
        return timed(write)

    return work


def size(folder: Path) -> Iterator[Row]:
    for name, blob in _large_blobs().items():
        shares = [np.bincount(plane) / len(blob) for plane in blob.view(np.uint8).reshape(-1, blob.itemsize).T]
        entropy = sum(-(share[share > 0] * np.log2(share[share > 0])).sum() for share in shares) * len(blob) / 8
        ratio = written(folder / "size.h5", _holding(blob)).stat().st_size / entropy
        yield Row(f"Stored size over byte-plane entropy, {name}", f"{ratio:.3f}", "1.03", ratio <= 1.03)


def outputs(folder: Path) -> Iterator[Row]:
    """The inner axis is short, so that the inputs are a small part of the bundle. They are not counted."""
    left, right = (normal(4096, 256, dtype=torch.float16, seed=seed) for seed in (0, 1))
    recording = recorded("torch.mm", left, right.T)
    inputs = sum(len(part) for blob in recording.blobs[:2] for part in parts_of(blob))
    ratio = (written(folder / "mm.h5", [recording]).stat().st_size - inputs) / (2 * 4096 * 4096)
    yield Row("A float16 matmul's expectation, over its raw output", f"{ratio:.2f}", "1.6", ratio <= 1.6)


def large(folder: Path) -> Iterator[Row]:
    blobs = _large_blobs()
    ours, theirs = folder / "ours.h5", folder / "theirs.h5"

    def write_peer(filters: dict[str, Any]) -> None:
        with h5py.File(theirs, "w") as file:
            for name, blob in blobs.items():
                file.create_dataset(name, data=blob, chunks=(MIB // blob.itemsize,), shuffle=True, **filters)
        with theirs.open("rb") as file:
            os.fsync(file.fileno())  # As golden does.

    def read_peer() -> object:
        with h5py.File(theirs) as file:
            return [file[name][()] for name in blobs]

    def read_ours() -> object:
        with Bundle(ours) as bundle:
            return list(bundle.read(0).blobs)

    for name, (filters, write_target, read_target) in _PEERS.items():
        times = interleaved(
            _anew(ours, lambda: written(ours, _holding(*blobs.values()))),
            _anew(theirs, functools.partial(write_peer, filters)),
            rounds=7,
        )
        yield faster(f"Writing 128 MiB, against h5py with {name}", *times, write_target)
        times = interleaved(read_ours, read_peer, rounds=7)
        yield faster(f"Reading 128 MiB, against h5py with {name}", *times, read_target)


def small(folder: Path) -> Iterator[Row]:
    recordings = list(maxima(small_sizes(20_000)))
    tensors = [[torch.from_numpy(blob.view(np.float32).copy()) for blob in blobs] for _, blobs in recordings]

    def save_each() -> None:
        for number, case in enumerate(tensors):
            torch.save(case, folder / f"{number}.pt")

    times = interleaved(lambda: written(folder / "small.h5", recordings), save_each)
    yield faster("Writing 20,000 small cases, against torch.save", *times, 5)


def opening(folder: Path) -> Iterator[Row]:
    def export_last(cases: int) -> tuple[float, int]:
        path = written(folder / "many.h5", maxima([16] * cases))
        return command_cost("export", path, "-k", f"maximum/case[number={cases - 1}]", "-o", folder / str(cases))

    (start_up, least), (seconds, peak) = export_last(1), export_last(200_000)
    figure = f"{(peak - least) / MIB:.0f} MiB more than with one case ({seconds:.1f} s against {start_up:.1f} s)"
    yield Row("Opening 200,000 cases and exporting one by its id", figure, "150 MiB", peak - least < 150 * MIB)

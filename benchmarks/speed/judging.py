"""The calibrated verdict against `assert_close` and `memcmp`."""

import ctypes
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from benchmarks.speed.cases import judged_in_full, normal, recorded
from benchmarks.speed.measuring import MIB, Row, extra_memory, faster, interleaved
from goldenstore.execution.tensors import dtype_name
from goldenstore.model.case import Recording
from goldenstore.verdict import STANDARDS, Context

_SHAPE = (8192, 4096)


def _judging(recording: Recording, actual: torch.Tensor) -> Callable[[], None]:
    standard, (value,) = STANDARDS.load("calibrated")(), recording.case.programs[0].values()

    def judge() -> None:
        assert standard.judge(actual, value, Context(recording.blobs)).problem is None

    return judge


def calibrated(folder: Path) -> Iterator[Row]:
    for dtype in (torch.float16, torch.bfloat16, torch.float32):
        x, y = normal(*_SHAPE, dtype=dtype), normal(*_SHAPE, dtype=dtype, seed=1)
        actual, expected = x * y, x * y
        judge = _judging(judged_in_full(recorded("torch.mul", x, y)), actual)
        times = interleaved(judge, lambda a=actual, e=expected: torch.testing.assert_close(a, e))
        name = dtype_name(dtype)
        yield faster(f"Judging 32M {name} elements, against assert_close", *times, 20)
        extra = extra_memory(judge)
        yield Row(f"Extra memory for that, {name}", f"{extra / MIB:.0f} MiB", "16 MiB", extra <= 16 * MIB)


def bit_equal(folder: Path) -> Iterator[Row]:
    x = normal(*_SHAPE)
    actual = x.clone()
    memcmp = ctypes.CDLL(None).memcmp
    memcmp.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
    judge = _judging(recorded("torch.clone", x), actual)
    ours, peers = interleaved(judge, lambda: memcmp(actual.data_ptr(), x.data_ptr(), x.nbytes), rounds=9)
    yield Row("Judging 128 MiB of bit-equal output, over memcmp", f"{ours / peers:.2f}", "2", ours <= 2 * peers)

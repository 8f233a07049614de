"""Whole replays against the tests that people write today."""

import functools
import itertools
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.speed.cases import judged_in_full, normal, recorded, small_sizes, written
from benchmarks.speed.measuring import MIB, Row, command_cost, cpu_session, faster, interleaved, replay_seconds
from goldenstore.bundle import Bundle
from goldenstore.execution.executor import run_program
from goldenstore.execution.placement import place
from goldenstore.execution.tensors import dtype_name
from goldenstore.execution.trees import leaves
from goldenstore.model.case import Recording
from goldenstore.recorders.drafting.record_case import reference_operators
from goldenstore.recorders.references import all_references
from goldenstore.replay.options import ReplayOptions

SEEDS = ("builtin:rotary_mul", "builtin:addmm", "builtin:mm", "builtin:cat")
_OPTIONS = ReplayOptions(device="cpu", references=all_references)
_SLEEPING_KERNEL = """
import time
def mul(x, y):
    time.sleep(0.05)
    return x * y
"""


def _upstream_seconds(path: Path) -> float:
    """Draws inputs as torch_npu's tests do, runs the reference in float32 or better, and compares with a copy."""
    seconds = 0.0
    with Bundle(path) as bundle:
        for case, blobs in map(bundle.read, range(len(bundle))):
            (program,) = case.programs
            if program.raises:
                continue
            inputs = place(program, blobs).views
            started = time.perf_counter()
            for tensor in inputs:
                torch.from_numpy(np.random.uniform(0, 1, tensor.shape)).to(tensor.dtype)
            # Upstream widens float16, which few CPUs can multiply quickly.
            inputs = [x.float() if x.dtype == torch.float16 and not program.writes else x for x in inputs]
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # Some cases resize their out= on purpose.
                results = leaves(run_program(program, inputs, reference_operators({})).results[0])
            expected = results[0].detach().to(getattr(torch, program.values()[0].dtype))
            seconds += time.perf_counter() - started
            actual = expected.clone()
            started = time.perf_counter()
            torch.testing.assert_close(actual, expected)
            seconds += time.perf_counter() - started
    return seconds


def _host_time(what: str, path: Path, target: float, rounds: int = 3) -> Row:
    session = cpu_session(path, _OPTIONS)

    def outside_operators() -> float:
        whole, in_operators = replay_seconds(session, path)
        return whole - in_operators

    times = interleaved(outside_operators, lambda: _upstream_seconds(path), rounds=rounds)
    session.__exit__()
    return faster(f"Host time, {what}", *times, target)


def seeds(folder: Path) -> Iterator[Row]:
    seconds, peak = command_cost("record", *SEEDS, "-o", folder / "seeds.h5")
    figure = f"{peak / 2**30:.1f} GiB, {seconds:.0f} s, {(folder / 'seeds.h5').stat().st_size / 2**30:.2f} GiB written"
    yield Row("Peak memory of recording the four core suites at full size", figure, "8 GiB", peak < 8 << 30)
    yield _host_time("the four core suites at full size", folder / "seeds.h5", 4, rounds=1)


def host(folder: Path) -> Iterator[Row]:
    def operands(dtype: torch.dtype, count: int, *shape: int) -> list[torch.Tensor]:
        return [normal(*shape, dtype=dtype, seed=seed) for seed in range(count)]

    def elementwise(*ops: tuple[str, int]) -> Iterator[Recording]:
        for (op, count), dtype in itertools.product(ops, (torch.float16, torch.bfloat16, torch.float32)):
            yield recorded(op, *operands(dtype, count, 2048, 4096), name=f"{op} {dtype}")

    rounded = written(folder / "rounded.h5", elementwise(("torch.add", 2), ("torch.mul", 2)))
    yield _host_time("elementwise cases of 8M elements, correctly rounded", rounded, 4)
    judged = written(folder / "judged.h5", map(judged_in_full, elementwise(("torch.add", 2), ("torch.sigmoid", 1))))
    yield _host_time("elementwise cases of 8M elements, judged one by one", judged, 10)
    for dtype in (torch.float16, torch.bfloat16):
        # Transposed as a linear layer's weight is. Otherwise a CPU without float16 arithmetic takes many minutes.
        left, right = operands(dtype, 2, 4096, 4096)
        matmul = written(folder / "matmul.h5", [recorded("torch.mm", left, right.T)])
        yield _host_time(f"a {dtype_name(dtype)} matmul of 4096 cubed", matmul, 30)
    attention = recorded(
        "torch.nn.functional.scaled_dot_product_attention", *operands(torch.float16, 3, 1, 4, 4096, 128)
    )
    yield _host_time("float16 attention over 4,096 tokens", written(folder / "attention.h5", [attention]), 30)
    fused = recorded("torch_npu.npu_fusion_attention", *operands(torch.float16, 3, 1, 4, 4096, 128), 4, "BNSD")
    yield _host_time("the same as npu_fusion_attention", written(folder / "attention.h5", [fused]), 30)


def many(folder: Path) -> Iterator[Row]:
    def additions() -> Iterator[Recording]:
        for number, size in enumerate(small_sizes(20_000)):
            x, y = (normal(size, dtype=(torch.float16, torch.float32)[number % 2], seed=2 * number + n) for n in (0, 1))
            torch.save((x, y, x + y), folder / f"{number}.pt")
            yield recorded("torch.add", x, y, name=f"add/case[number={number}]")

    def load_each() -> None:
        for number in range(20_000):
            x, y, expected = torch.load(folder / f"{number}.pt")
            torch.testing.assert_close(x + y, expected)

    recordings = list(additions())
    rounded = written(folder / "rounded.h5", recordings)
    judged = written(folder / "judged.h5", map(judged_in_full, recordings))
    del recordings
    session = cpu_session(rounded, _OPTIONS)
    *ours, peers = interleaved(*(functools.partial(replay_seconds, session, x) for x in (rounded, judged)), load_each)
    session.__exit__()
    yield faster("Replaying 20,000 small cases, correctly rounded", ours[0], peers, 3)
    yield faster("Replaying 20,000 small cases, judged one by one", ours[1], peers, 4)


def start(folder: Path) -> Iterator[Row]:
    """What a kernel's author waits for after each edit."""
    (folder / "own.py").write_text("def softmax(x, axis):\n    return x.softmax(axis)\n")
    path = written(folder / "one.h5", [recorded("torch.softmax", normal(8, 64), -1)])
    words = ("replay", path, "--device", "cpu", "--kernel", f"torch.softmax={folder / 'own.py'}:softmax")
    importing = functools.partial(subprocess.run, [sys.executable, "-c", "import torch"], check=True)
    ours, peers = interleaved(lambda: command_cost(*words)[0], importing, rounds=5)
    yield Row("Replaying one case, over importing torch", f"{ours / peers:.2f} ({ours:.2f} s)", "", None)


def busy(folder: Path) -> Iterator[Row]:
    (folder / "sleeping.py").write_text(_SLEEPING_KERNEL)
    cases = (recorded("torch.mul", normal(MIB, seed=n), normal(MIB, seed=-n - 1), name=str(n)) for n in range(40))
    path = written(folder / "busy.h5", cases)
    session = cpu_session(path, ReplayOptions(device="cpu", kernels={"torch.mul": f"{folder / 'sleeping.py'}:mul"}))
    whole, in_operators = replay_seconds(session, path)
    session.__exit__()
    figure = f"{in_operators / whole:.0%} as reported, {40 * 0.05 / whole:.0%} by the kernel's own duration"
    yield Row("Device busy, with a 50 ms kernel on cases of 12 MiB", figure, "", None)

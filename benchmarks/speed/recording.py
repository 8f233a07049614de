"""Recording and `assert_calibrated`, against doing the same work without an error analysis."""

import functools
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.speed.cases import normal
from benchmarks.speed.measuring import Row, command_cost, interleaved
from goldenstore import assert_calibrated

_ROWS = list(range(2000, 2024))
_COLUMNS = 4096
_ELEMENTWISE = [("torch.add", 2, "float16"), ("torch.mul", 2, "bfloat16"), ("torch.mul", 2, "float32")]
_SCRIPT = """
import sys, torch
folder, op, operands, dtype, columns, *rows = sys.argv[1:]
for count in rows:
    inputs = [torch.randn(int(count), int(columns)).to(getattr(torch, dtype)) for _ in range(int(operands))]
    torch.save((inputs, eval(op)(*(x.double() for x in inputs))), f"{folder}/{count}.pt")
"""
_CONVOLUTION = """
op: torch.nn.functional.conv2d
cases:
  - name: a
    grad: true
    args:
      - {shape: [8, 128, 56, 56], dtype: DTYPE, normal: [0, 1]}
      - {shape: [128, 128, 3, 3], dtype: DTYPE, normal: [0, 0.03]}
"""


def _slower(what: str, ours: float, peers: float, target: float | None) -> Row:
    figure = f"{ours / peers:.2f} times its time ({ours:.3g} s against {peers:.3g} s)"
    return Row(what, figure, "", None) if target is None else Row(what, figure, f"{target}", ours <= target * peers)


def _record(suite: Path, *words: object) -> float:
    return command_cost("record", suite, "-o", suite.with_suffix(".h5"), "--fresh", *words)[0]


def _suite(path: Path, op: str, operands: int, dtype: str, rows: list[int], columns: int) -> Path:
    args = ", ".join([f"{{shape: [$rows, {columns}], dtype: {dtype}, normal: [0, 1]}}"] * operands)
    path.write_text(f"op: {op}\ncases: [{{name: a, matrix: {{rows: {rows}}}, args: [{args}]}}]\n")
    return path


def assertion(folder: Path) -> Iterator[Row]:
    x = normal(512, 4096, dtype=torch.float16)
    actual = x.float().softmax(-1).half()
    times = interleaved(
        lambda: assert_calibrated(actual, torch.softmax, x, dim=-1),
        lambda: torch.testing.assert_close(actual, x.double().softmax(-1).half()),
        rounds=15,
    )
    yield _slower("assert_calibrated on a float16 [512, 4096] softmax, over float64 and assert_close", *times, 5)


def recording(folder: Path) -> Iterator[Row]:
    """Whole commands, with their start-up. gelu stands for a formula of many steps that meets subnormal numbers."""
    for op, operands, dtype in [*_ELEMENTWISE, ("torch.nn.functional.gelu", 1, "float16")]:
        suite = _suite(folder / "large.yaml", op, operands, dtype, _ROWS, _COLUMNS)
        script = [sys.executable, "-c", _SCRIPT, *map(str, (folder, op, operands, dtype, _COLUMNS, *_ROWS))]
        times = interleaved(functools.partial(_record, suite), functools.partial(subprocess.run, script, check=True))
        name = f"{dtype} {op.rpartition('.')[2]}"
        yield _slower(f"Recording {len(_ROWS)} cases of {name} on 8M elements, over a float64 script", *times, 2)


def few(folder: Path) -> Iterator[Row]:
    suite = _suite(folder / "small.yaml", "torch.add", 2, "float16", list(range(1, 41)), 64)
    times = interleaved(lambda: _record(suite), lambda: _record(suite, "--jobs", 1), rounds=5)
    yield _slower("Recording 40 small cases, over --jobs 1", *times, 1.1)


def convolution(folder: Path) -> Iterator[Row]:
    suites = [folder / f"{dtype}.yaml" for dtype in ("float16", "bfloat16")]
    for suite in suites:
        suite.write_text(_CONVOLUTION.replace("DTYPE", suite.stem))
    times = interleaved(*(functools.partial(_record, suite) for suite in suites))
    yield _slower("Recording a float16 convolution with its gradients, over the same in bfloat16", *times, 1.5)

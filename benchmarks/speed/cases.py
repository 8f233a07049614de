"""The cases that the rows are measured on."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from goldenstore.bundle import BundleWriter, Manifest
from goldenstore.model.arguments import Input, Output
from goldenstore.model.case import Blob, Buffer, Case, Program, Recording, Step, View
from goldenstore.model.expectation import Budget, Exact, Stored, Value
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.program_builder import ProgramBuilder
from goldenstore.recorders.drafting.record_case import record_draft


def recorded(op: str, *args: Any, name: str = "case") -> Recording:
    builder, blobs = ProgramBuilder(), list[Blob]()
    builder.step(op, args)
    return record_draft(Draft(Case(name, op, (builder.finish(blobs),)), blobs))


def judged_in_full(recording: Recording) -> Recording:
    """As if the device did not round correctly, so that its output cannot be known by its hash."""
    for value in recording.case.programs[0].values():
        if isinstance(value.rule, Budget):
            value.rule.nearest = None
    return recording


def small_sizes(count: int) -> list[int]:
    """From 16 to 4,096 elements, evenly on a logarithmic scale."""
    return (2 ** np.random.default_rng(0).uniform(4, 12, count)).astype(int).tolist()


def maxima(sizes: Iterable[int]) -> Iterator[Recording]:
    """Cases of three distinct float32 tensors, which need no calibration and so can be made in great numbers."""
    generator = np.random.default_rng(0)
    for number, size in enumerate(sizes):
        left, right = generator.random((2, size), np.float32)
        left[0], right[-1] = -left[0], -right[-1]
        program = Program(
            (Buffer("float32", size, 0), Buffer("float32", size, 1)),
            (View((size,), buffer=0), View((size,), buffer=1)),
            (Step("torch.maximum", (Input(0), Input(1)), name="output", leaves=1),),
            (Value("output", Output(0, 0), "float32", Stored("float32", (size,), 2), Exact()),),
        )
        blobs = [x.view("<u4") for x in (left, right, np.maximum(left, right))]
        yield Recording(Case(f"maximum/case[number={number}]", "torch.maximum", (program,)), blobs)


def written(path: Path, recordings: Iterable[Recording]) -> Path:
    with BundleWriter.create(path, Manifest()) as writer:
        for recording in recordings:
            writer.add(recording)
    return path


def normal(*shape: int, dtype: torch.dtype = torch.float32, seed: int = 0) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)

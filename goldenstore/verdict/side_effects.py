"""Checks what a kernel did besides returning values.

It must leave its read-only inputs and the memory around its outputs unchanged, and return the `out=` tensor itself.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from goldenstore.execution.observation import Observation
from goldenstore.execution.placement import initial_blob, strided
from goldenstore.execution.tensors import as_integers, from_blob, holds, same_bits, same_blob
from goldenstore.model.arguments import Output
from goldenstore.model.case import Blob, Layout, Program
from goldenstore.model.expectation import SameBits, SameTensor
from goldenstore.model.result import Element, Finding
from goldenstore.verdict.elements import number


def side_effects(program: Program, blobs: Sequence[Blob], seen: Observation) -> Iterator[Finding]:
    """Yields a finding for each forbidden side effect in `seen`, which is what running `program` did."""
    for buffer, after in seen.buffers.items():
        data = program.buffers[buffer].data
        if data is not None and holds(blobs, data, after):
            continue
        before = initial_blob(program.buffers[buffer], blobs)
        if not same_blob(after, before):
            yield from _changes(program, buffer, after, before)
    for view in seen.reshaped:
        if view not in program.writes:
            yield Finding(f"input.{view}", "input-reshaped")
    if seen.error:
        return
    for check in program.checks:
        if isinstance(check, SameTensor):
            if (check.result.step, check.result.leaf, check.input.view) not in seen.same_tensors:
                yield Finding(_name(program, check.result), "not-same-tensor")
        elif isinstance(check, SameBits):
            first, second = seen.tensor(check.first), seen.tensor(check.second)
            if first is None or second is None or not same_bits(first, second):
                yield differences(_name(program, check.first), "not-same-bits", first, second)


def differences(name: str, problem: str, actual: torch.Tensor | None, expected: torch.Tensor | None) -> Finding:
    """A finding that counts the elements whose bits differ, and shows the first of them."""
    if actual is None or expected is None or (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return Finding(name, problem)
    return _located(name, problem, _differing(actual, expected), actual, expected)


def _name(program: Program, result: Output) -> str:
    return next((value.name for value in program.values() if value.of == result), "output")


def _changes(program: Program, buffer: int, after: Blob, before: Blob) -> Iterator[Finding]:
    """Blames each changed element of a buffer on the input that holds it, or else on a write out of bounds."""
    described = program.buffers[buffer]
    if after.nbytes != before.nbytes:  # The kernel resized it.
        yield Finding(f"input.{next(n for n, x in enumerate(program.views) if x.buffer == buffer)}", "input-changed")
        return
    part = described.stored_part
    length = math.prod(part.shape) if part else described.length
    actual, expected = (from_blob(blob, described.dtype, [length]) for blob in (after, before))
    changed = _differing(actual, expected)
    views = {n: Layout(part.shape) if part else view for n, view in enumerate(program.views) if view.buffer == buffer}
    for view in set(views).intersection(program.writes):
        strided(changed, views[view]).fill_(False)
    for view, layout in views.items():
        if strided(changed, layout).any():
            tensors = (strided(tensor, layout) for tensor in (changed, actual, expected))
            yield _located(f"input.{view}", "input-changed", *tensors)
            strided(changed, layout).fill_(False)
    if changed.any():
        name = "out" if set(views) & set(program.out_views()) else f"input.{min(views, default=0)}"
        yield _located(name, "stray-write", changed, actual, expected)


def _differing(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    unequal = as_integers(actual.resolve_conj().resolve_neg()) != as_integers(expected.resolve_conj().resolve_neg())
    return unequal.any(-1) if actual.is_complex() else unequal


def _located(name: str, problem: str, wrong: torch.Tensor, actual: torch.Tensor, expected: torch.Tensor) -> Finding:
    flags = wrong.numpy()
    index = tuple(map(int, np.unravel_index(flags.argmax(), flags.shape)))
    first = Element(index, number(actual[index].item()), number(expected[index].item()))
    return Finding(name, problem, int(np.count_nonzero(flags)), flags.size, first)

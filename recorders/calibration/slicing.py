"""Analyses a large case a slice at a time, which bounds the memory and keeps the work in cache."""

from collections.abc import Callable, Iterator
from dataclasses import fields

import torch
from torch import Tensor

from goldenstore.execution.tensors import as_integers, same_bits
from goldenstore.recorders.calibration.computation import Computation
from goldenstore.recorders.calibration.envelope import Envelope
from goldenstore.recorders.calibration.opaque import REFUSALS

LARGE = 1 << 23
"""The number of elements, in inputs and outputs together, from which slicing is tried."""

_SLICE = 1 << 19

Analysis = Callable[[list[Tensor]], list[Envelope] | None]
Plan = tuple[list[int | None], list[int]]
"""The axis along which each input is cut, if it is, and that along which each output is joined."""


def sliced(
    computation: Computation, inputs: list[Tensor], plain: list[Tensor], places: list[int], analyse: Analysis
) -> list[Envelope] | None:
    """`analyse` encloses the outputs at `places`. None if it declines, or the computation does not separate."""
    if not computation.sliceable or sum(x.numel() for x in (*inputs, *plain)) < LARGE:
        return None
    for plan in _plans(inputs, plain):
        size = plain[0].shape[plan[1][0]]
        cut = [x for x, axis in zip((*inputs, *plain), (*plan[0], *plan[1]), strict=True) if axis is not None]
        whole = sum(x.numel() for x, axis in zip(inputs, plan[0], strict=True) if axis is None)
        # What is not cut is widened again for every slice.
        step = max(1, max(_SLICE, whole) * size // sum(x.numel() for x in cut))
        if step * 2 <= size and _separates(computation, inputs, plain, plan, size, step):
            return _joined(
                inputs, (plan[0], [plan[1][place] % plain[place].dim() for place in places]), size, step, analyse
            )
    return None


def _plans(inputs: list[Tensor], plain: list[Tensor]) -> Iterator[Plan]:
    first = plain[0]
    for axis in sorted(range(first.dim()), key=lambda axis: (axis == first.dim() - 1, -first.shape[axis])):
        size, from_end = first.shape[axis], axis - first.dim()

        def along(x: Tensor, places: tuple[int, ...], size: int = size) -> int | None:
            return next((at for at in places if -x.dim() <= at < x.dim() and x.shape[at] == size), None)

        for ends in ((from_end,), (axis,), (from_end, axis)):
            joins = [along(x, (axis, from_end)) for x in plain]
            cuts = [along(x, ends) for x in inputs]
            cut = [place for place, at in enumerate(cuts) if at is not None]
            if size < 2 or not cut or None in joins:
                continue
            # In a product of square matrices both have the right size, and only one is to be cut.
            for spared in (None, *reversed(cut)) if len(cut) > 1 else (None,):
                yield [None if place == spared else at for place, at in enumerate(cuts)], joins  # type: ignore[misc]


def _cut(inputs: list[Tensor], plan: Plan, start: int, length: int) -> list[Tensor]:
    return [x if at is None else x.narrow(at, start, length) for x, at in zip(inputs, plan[0], strict=True)]


def _separates(
    computation: Computation, inputs: list[Tensor], plain: list[Tensor], plan: Plan, size: int, step: int
) -> bool:
    for start in (size - step, size // 2 - step // 2, 0):
        try:
            parts = computation(_cut(inputs, plan, start, step))
        except REFUSALS:
            return False
        wanted = [x.narrow(at, start, step) for x, at in zip(plain, plan[1], strict=True)]
        if len(parts) != len(wanted) or not all(map(same_bits, parts, wanted)):
            return False
    # Outputs that are alike everywhere would agree with any slice.
    return not all(
        same_bits(x.narrow(at, 0, 1), x.narrow(at, size - 1, 1)) for x, at in zip(plain, plan[1], strict=True)
    )


def _joined(inputs: list[Tensor], plan: Plan, size: int, step: int, analyse: Analysis) -> list[Envelope] | None:
    wholes: list[dict[str, Tensor]] = [{} for _ in plan[1]]
    for start in range(0, size, step):
        length = min(step, size - start)
        if (parts := analyse(_cut(inputs, plan, start, length))) is None:
            return None
        for whole, part, axis in zip(wholes, parts, plan[1], strict=True):
            for field in fields(part):
                if (piece := getattr(part, field.name)) is None:
                    continue
                if field.name not in whole:
                    shape = (*piece.shape[:axis], size, *piece.shape[axis + 1 :])
                    whole[field.name] = torch.zeros(shape, dtype=piece.dtype)
                as_integers(whole[field.name].narrow(axis, start, length)).copy_(as_integers(piece))
    return [Envelope(**whole) for whole in wholes]

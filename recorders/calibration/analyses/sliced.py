"""Analyses a large case a slice at a time, which bounds the memory and keeps the work in cache.

Nothing tells us along which axis an operator separates. We try likely axes, and accept one only if every slice of the
inputs gives that slice of the ordinary run's outputs, bit for bit.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from goldenstore.execution.tensors import as_integers, same_bits
from goldenstore.recorders.calibration.analyses import Analysed, Subject
from goldenstore.recorders.calibration.precision import Precision
from goldenstore.recorders.calibration.refusal import Refused, may_refuse
from goldenstore.recorders.calibration.rules.envelope import Envelope, enclose
from goldenstore.recorders.calibration.tracing.half_products import quick_half_products
from goldenstore.recorders.calibration.tracing.tracer import trace

LARGE = 1 << 23
"""The number of elements, in inputs and outputs together, from which slicing is tried."""

_SLICE = 1 << 19
_MOST_PLANS = 24
_PACKED_STEP = 64
"""A slice of 4-bit values has a multiple of this length, so that it is whole in bytes and in blocks of one scale."""

Analysis = Callable[[list[Tensor]], list[Envelope] | None]
Plan = tuple[tuple[int | None, ...], tuple[int, ...]]
"""The axis along which each input is cut, if it is, and that along which each output is joined."""


def analyse_sliced(subject: Subject, precision: Precision) -> list[Analysed] | None:
    """None for a case that is small, makes choices or draws, or cannot be cut into independent slices."""
    inputs, plain = subject.inputs, subject.plain
    if _count_of_values([*inputs, *plain]) < LARGE:
        return None

    def analyse(part_inputs: list[Tensor]) -> list[Envelope] | None:
        part = trace(subject.computation, part_inputs, precision)
        if part.choices.made or part.dice.rolls or not precision.seen.computed:
            return None
        if any(part.estimates[place].origin is not None for place in subject.places):
            return None  # Tied indices of a pooling need the keys of their windows, which an envelope cannot hold.
        values_only = precision.simulation is not None
        return [
            enclose(part.estimates[place], plain[place].dtype, in_full=True, values_only=values_only)
            for place in subject.places
        ]

    for plan in islice(dict.fromkeys(_plans(inputs, plain)), _MOST_PLANS):
        slices = _Slices(subject, plan)
        if slices.seem_to_separate():
            envelopes = slices.joined(subject.places, analyse)
            return None if envelopes is None else [Analysed(envelope) for envelope in envelopes]
    return None


def _count_of_values(tensors: list[Tensor]) -> int:
    """An int32 is taken to hold eight 4-bit weights if some axis is eight times as long as one of its tensor's."""
    sizes = {size for x in tensors for size in x.shape}
    packed = [x for x in tensors if x.dtype == torch.int32 and any(8 * size in sizes for size in x.shape[-2:])]
    return sum(x.numel() for x in tensors) + 7 * sum(x.numel() for x in packed)


def _plans(inputs: list[Tensor], plain: list[Tensor]) -> Iterator[Plan]:
    """The likeliest come first: those that cut each input where it lines up with the output, from either end."""
    first = plain[0]
    axes = sorted(range(first.dim()), key=lambda axis: (axis == first.dim() - 1, -first.shape[axis]))
    for axis in axes:
        size, from_end = first.shape[axis], axis - first.dim()
        for ends in ((from_end,), (axis,), (from_end, axis)):
            yield from _with_cuts([_along(x, ends, size) for x in inputs], plain, axis)
    # The weights and scales of a quantised product may have the output's axis anywhere, and may be packed along it.
    for axis in axes:
        for direction in (1, -1):
            places = [range(x.dim())[::direction] for x in inputs]
            cuts = [_along(x, at, first.shape[axis], or_packed=True) for x, at in zip(inputs, places, strict=True)]
            yield from _with_cuts(cuts, plain, axis)


def _along(x: Tensor, places: Sequence[int], size: int, or_packed: bool = False) -> int | None:
    """The first of these axes that has `size` elements or, failing that, room for so many values of 4 bits."""
    for packing in (1, 2 * x.element_size()) if or_packed and x.element_size() in (1, 4) else (1,):
        for at in places:
            if -x.dim() <= at < x.dim() and x.shape[at] * packing == size:
                return at % x.dim()
    return None


def _with_cuts(cuts: list[int | None], plain: list[Tensor], axis: int) -> Iterator[Plan]:
    size = plain[0].shape[axis]
    joins = tuple(at for x in plain if (at := _along(x, (axis, axis - plain[0].dim()), size)) is not None)
    cut = [place for place, at in enumerate(cuts) if at is not None]
    if size < 2 or not cut or len(joins) < len(plain):
        return
    # In a product of square matrices both have the right size, and only one is to be cut.
    for spared in (None, *reversed(cut)) if len(cut) > 1 else (None,):
        yield tuple(None if place == spared else at for place, at in enumerate(cuts)), joins


class _Slices:
    def __init__(self, subject: Subject, plan: Plan) -> None:
        inputs, plain = subject.inputs, subject.plain
        self._computation, self._inputs, self._plain = subject.computation, inputs, plain
        self._agreed = subject.agreed_slices.setdefault(plan, {})
        self._cuts, self._joins = plan
        self._size = plain[0].shape[self._joins[0]]
        # What is not cut is widened again for every slice.
        whole = sum(x.numel() for x, axis in zip(inputs, self._cuts, strict=True) if axis is None)
        packings = [
            (x, self._size // x.shape[axis]) for x, axis in zip(inputs, self._cuts, strict=True) if axis is not None
        ]
        cut = sum(x.numel() * packing for x, packing in packings) + sum(x.numel() for x in plain)
        self.step = max(1, max(_SLICE, whole) * self._size // max(cut, 1))
        if any(packing > 1 for _, packing in packings):
            self.step = max(self.step // _PACKED_STEP, 1) * _PACKED_STEP

    def seem_to_separate(self) -> bool:
        last = self._size - self.step
        # If the first and last slices of the outputs are equal, agreeing with them would prove nothing.
        alike = self.step > last or all(map(same_bits, self._outputs(0), self._outputs(last)))
        return not alike and self._agrees(last)

    def joined(self, places: list[int], analyse: Analysis) -> list[Envelope] | None:
        wholes: list[dict[str, Any]] = [{} for _ in places]
        for start in range(0, self._size, self.step):
            if not self._agrees(start) or (parts := analyse(self._cut(start))) is None:
                return None
            for whole, part, place in zip(wholes, parts, places, strict=True):
                axis = self._joins[place]
                for field in fields(part):
                    if (piece := getattr(part, field.name)) is None:
                        continue
                    if field.name not in whole:
                        shape = (*piece.shape[:axis], self._size, *piece.shape[axis + 1 :])
                        whole[field.name] = torch.zeros(shape, dtype=piece.dtype)
                    as_integers(self._part(whole[field.name], axis, start)).copy_(as_integers(piece))
        return [Envelope(**whole) for whole in wholes]

    def _agrees(self, start: int) -> bool:
        """Whether a slice of the inputs gives that slice of the outputs, bit for bit."""
        if start not in self._agreed:
            self._agreed[start] = self._gives_outputs(start)
        return self._agreed[start]

    def _gives_outputs(self, start: int) -> bool:
        inputs = self._cut(start)
        try:
            with quick_half_products(self._inputs), may_refuse():
                parts = self._computation(inputs)
        except Refused:
            return False
        return len(parts) == len(self._plain) and all(map(same_bits, parts, self._outputs(start)))

    def _cut(self, start: int) -> list[Tensor]:
        parts = [self._part(x, axis, start) for x, axis in zip(self._inputs, self._cuts, strict=True)]
        if self._computation.sliceable:
            # A reference may insist that a matrix has no gaps, which a slice of its columns has.
            return [
                part.clone() if _is_dense(x) and not _is_dense(part) else part
                for x, part in zip(self._inputs, parts, strict=True)
            ]
        return [x.detach().clone().requires_grad_(x.requires_grad) for x in parts]

    def _outputs(self, start: int) -> list[Tensor]:
        return [self._part(x, axis, start) for x, axis in zip(self._plain, self._joins, strict=True)]

    def _part(self, tensor: Tensor, axis: int | None, start: int) -> Tensor:
        if axis is None:
            return tensor
        packing = self._size // tensor.shape[axis]
        return tensor.narrow(axis, start // packing, min(self.step, self._size - start) // packing)


def _is_dense(x: Tensor) -> bool:
    return x.is_contiguous() or (x.dim() > 1 and x.mT.is_contiguous())

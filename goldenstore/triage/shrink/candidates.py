"""Builds smaller and simpler versions of a case.

Each keeps as much of the data as it can, which may trigger the fault.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from msgspec.structs import replace

from goldenstore.execution.tensors import as_integers
from goldenstore.model.case import Layout, Recording, row_major_strides
from goldenstore.recorders.calibration.rules.tags import INACCURATE_TAG
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.edges.dimensions import Dimension, allowed_size, free_dimensions, shrunk
from goldenstore.recorders.edges.slots import Sizes
from goldenstore.recorders.edges.variants import Parent, Variant
from goldenstore.triage.shrink.reference import Ask, Reference

SUFFIX = "/shrunk"

_CHEAP_ELEMENTS = 1 << 17
_LARGEST_GAP = 64


class Candidate(NamedTuple):
    """A version of the case: its sizes and values, and which operands keep the unusual parts of their layout."""

    variant: Variant
    strided: frozenset[int]
    """The operands that keep the order, gaps and broadcasting of their strides."""
    offset: frozenset[int]
    """The operands that keep a storage offset."""
    formatted: frozenset[int]
    """The operands that keep their NPU storage format."""


class _AskingParent(Parent):
    """A `Parent` that tries other sizes in the reference worker, where a crash does no harm."""

    def __init__(self, draft: Draft, ask: Ask) -> None:
        super().__init__(draft, seed=0)
        self._ask = ask
        self._rejected: list[Sizes] = []

    def resized(self, sizes: Sizes) -> Variant | None:
        if sizes in self._rejected or not self.slots.allow(sizes):  # Each crash costs the start of another worker.
            return None
        variant = self._ask(Reference.resized, sizes)
        if variant is None:
            self._rejected.append(sizes)
        return variant


class Candidates:
    """Makes the candidates for one recorded case. `whole` is the case as it was recorded."""

    def __init__(self, recording: Recording, ask: Ask) -> None:
        self._ask = ask
        case = recording.case
        self._id = case.id.removesuffix(SUFFIX) + SUFFIX
        # The smaller case is recorded afresh, which gives it its own warnings and the newest format.
        tags = tuple(tag for tag in case.tags if not tag.startswith("weak") and tag != INACCURATE_TAG)
        notes = {name: text for name, text in case.notes.items() if name != "failure"}
        self._case = replace(case, tags=tags, notes=notes, migrated_from=None)
        self._parent = parent = _AskingParent(Draft(self._case, list(recording.blobs)), ask)
        views = list(enumerate(operand.view for operand in parent.operands))
        self.whole = Candidate(
            Variant(parent.sizes, tuple(operand.values for operand in parent.operands)),
            frozenset(number for number, view in views if view.steps != row_major_strides(view.shape)),
            frozenset(number for number, view in views if view.offset),
            frozenset(number for number, view in views if view.format is not None),
        )
        cheap = parent.elements(parent.sizes) <= _CHEAP_ELEMENTS
        small = None if cheap else shrunk(parent)
        self.small_sizes = small.sizes if small else parent.sizes
        self.dimensions: list[Dimension] = free_dimensions(parent, self.small_sizes)
        self.numeric = [
            number
            for number, operand in enumerate(parent.operands)
            if operand.floating and operand.dtype.itemsize > 1 and not operand.dtype.is_complex
        ]
        """The operands whose values can be made plainer."""

    def allowed_size(self, dimension: Dimension, size: int) -> int:
        """The nearest size from `size` up that the case's contract allows."""
        return allowed_size(self._parent, dimension, size)

    def cut(self, candidate: Candidate, sizes: Sizes, from_end: bool = False) -> Candidate | None:
        """The candidate cut down to `sizes`, or None if the reference rejects those.

        Each axis that gets shorter keeps its first elements or, with `from_end`, its last.
        """
        old = candidate.variant
        if sizes == old.sizes or any(size > old.sizes[slot] for slot, size in sizes.items()):
            return None
        drawn = self._parent.resized(sizes)
        if drawn is None:
            return None
        kept = {}
        for number, (tensor, model) in enumerate(zip(old.tensors, drawn.tensors, strict=True)):
            pairs = list(zip(tensor.shape, model.shape, strict=False))
            if tensor.ndim == model.ndim and all(own >= size for own, size in pairs):
                window = tuple(slice(own - size, own) if from_end else slice(size) for own, size in pairs)
                kept[number] = _laid_out(tensor[window], Layout(tuple(model.shape)))
        # Try the case's own data first. If its indices now point past the end of an axis, draw new ones.
        for chosen in (kept, {number: x for number, x in kept.items() if number not in self._parent.indices}):
            if self._ask(Reference.accepts, variant := drawn.with_tensors(chosen)):
                return candidate._replace(variant=variant)
        return None

    def with_values(
        self, candidate: Candidate, number: int, change: Callable[[torch.Tensor], torch.Tensor]
    ) -> Candidate:
        """The candidate with `change` applied to the values of operand `number`."""
        tensor = candidate.variant.tensors[number]
        changed = change(tensor.double()).to(tensor.dtype)
        return candidate._replace(variant=candidate.variant.with_tensors({number: changed}))

    def draft(self, candidate: Candidate) -> Draft:
        """The candidate as a case that is ready to be recorded."""
        tensors = {}
        for number, (operand, tensor) in enumerate(zip(self._parent.operands, candidate.variant.tensors, strict=True)):
            shape = tuple(tensor.shape)
            alike = number in candidate.strided and len(shape) == len(operand.view.shape)
            strides = _strides_like(operand.view, shape) if alike else None
            offset = _shortened(operand.view.offset) if number in candidate.offset else 0
            tensors[number] = _laid_out(tensor, Layout(shape, strides, offset))
        draft = self._parent.draft("", candidate.variant.with_tensors(tensors))
        numbers = iter(range(len(tensors)))
        programs = tuple(
            replace(
                program,
                views=tuple(
                    x if next(numbers) in candidate.formatted else replace(x, format=None) for x in program.views
                ),
            )
            for program in draft.case.programs
        )
        draft.case = replace(self._case, id=self._id, programs=programs, contract=draft.case.contract)
        return draft


def _strides_like(model: Layout, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Strides for `shape` that imitate the model's: the same order of axes, broadcast axes and places of gaps."""
    strides, old_span, span = [0] * len(shape), 1, 1
    for axis in sorted(range(len(shape)), key=lambda axis: (model.steps[axis], -axis)):
        if model.steps[axis]:
            strides[axis] = span + _shortened(max(model.steps[axis] - old_span, 0))
            old_span, span = model.steps[axis] * model.shape[axis], strides[axis] * max(shape[axis], 1)
    return tuple(strides)


def _shortened(gap: int) -> int:
    """A small gap with the same alignment as this one."""
    return gap and (gap % _LARGEST_GAP or _LARGEST_GAP)


def _laid_out(tensor: torch.Tensor, layout: Layout) -> torch.Tensor:
    memory = torch.empty(layout.extent, dtype=tensor.dtype)
    as_integers(memory).zero_()
    result = memory.as_strided(layout.shape, layout.steps, layout.offset)
    once = tuple(slice(None if step else 1) for step in layout.steps)
    as_integers(result[once]).copy_(as_integers(tensor[once]))
    return result

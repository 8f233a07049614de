"""Edge cases of memory layout: the same values transposed, sliced, padded, offset or broadcast."""

import math
from collections.abc import Callable, Iterator

import torch

from goldenstore.execution.placement import strided
from goldenstore.execution.tensors import as_integers
from goldenstore.model.case import Layout, row_major_strides
from goldenstore.recorders.edges.operands import Shape
from goldenstore.recorders.edges.slots import Slot
from goldenstore.recorders.edges.variants import SINGLED_OUT, Labelled, Parent, Variant

_TRAILING = 32
_DENSE = ("transposed", "permuted", "channels-last")


def layout_edges(parent: Parent, base: Variant, written: set[int]) -> Iterator[Labelled]:
    """Yields the layout variants of `base`. The operands in `written` are never broadcast."""
    movable = _movable(parent, base)
    for name in _LAYOUTS:
        moved = all_laid_out(parent, base, name)
        together = len(moved) > 1 and parent.outcome(base.with_tensors(moved)) is not None
        if together:
            yield f"inputs={name}", base.with_tensors(moved)
        # A kernel that ignores strides is still right if all its operands are permuted alike, so they are also
        # transposed one at a time.
        if not together or name == "transposed":
            for number in dict.fromkeys([*list(moved)[:SINGLED_OUT], *(n for n in parent.upstream[:1] if n in moved)]):
                yield f"{parent.operands[number].name}={name}", base.with_tensors({number: moved[number]})
    repeatable = [n for n in movable if n in parent.free and n not in written and n not in parent.indices]
    for number in repeatable[:SINGLED_OUT]:
        tensor, name = base.tensors[number], parent.operands[number].name
        axes = [axis for axis, size in enumerate(tensor.shape) if size > 1]
        if axes and not parent.operands[number].dirty:
            expanded = tensor.narrow(axes[0], 0, 1).clone().expand_as(tensor)
            if _may_have(parent, number, Layout(tuple(tensor.shape), expanded.stride())):
                yield f"{name}=expanded", base.with_tensors({number: expanded})
            # Only torch's own operators are tried. A reference that is written in torch may broadcast where the
            # device's operator does not.
            if parent.is_stock:
                yield from _broadcast(parent, base, number, axes)
    # After `sum` or `mean`, autograd passes one value for the whole gradient, with every stride 0.
    uniform = {
        number: base.tensors[number].reshape(-1)[0].clone().expand_as(base.tensors[number])
        for number in parent.upstream
        if number in movable and number not in written and base.tensors[number].numel() > 1
    }
    if uniform:
        yield f"{parent.name(list(uniform))}=expanded", base.with_tensors(uniform)


def all_laid_out(parent: Parent, variant: Variant, name: str) -> dict[int, torch.Tensor]:
    """A copy in the layout of this name of each operand that can have it."""
    return {
        number: _laid_out(tensor, layout, gapped=name not in _DENSE)
        for number in _movable(parent, variant)
        for tensor in [variant.tensors[number]]
        if (layout := _LAYOUTS[name](tuple(tensor.shape), number)) and _may_have(parent, number, layout)
    }


def _movable(parent: Parent, variant: Variant) -> list[int]:
    # Operands with an NPU storage format are left alone, because casting to it would erase their layout.
    return [
        number
        for number, operand in enumerate(parent.operands)
        if operand.view.format is None and number not in parent.orders and variant.tensors[number].numel()
    ]


def _may_have(parent: Parent, number: int, layout: Layout) -> bool:
    """Whether the contract lets an operand have this layout."""
    extent = parent.slots.contiguous.get(number)
    axes = list(zip(layout.shape, layout.steps, row_major_strides(layout.shape), strict=True))
    bound = axes if extent == "whole" else axes[-1:] if extent == "rows" else []
    return all(size == 1 or step == dense for size, step, dense in bound)


def _broadcast(parent: Parent, base: Variant, number: int, axes: list[int]) -> Iterator[Labelled]:
    """Shortens one shared axis of the operand to length 1, if broadcasting then gives results of the same shapes."""
    shapes = parent.result_shapes(base)
    for axis in reversed(axes) if number % 2 else axes:
        size = base.sizes.get(Slot(number, axis))  # An axis that the contract ties to others has no size of its own.
        shared = any(size in base.tensors[other].shape for other in parent.free if other != number)
        variant = parent.resized({**base.sizes, Slot(number, axis): 1}) if shared else None
        if variant and parent.result_shapes(variant) == shapes:
            yield f"{parent.operands[number].name}.dim{axis}=broadcast", variant
            return


def _laid_out(tensor: torch.Tensor, layout: Layout, gapped: bool) -> torch.Tensor:
    """A copy of the tensor in this layout.

    Gaps between floating elements hold NaN, so that a kernel which reads one fails. Gaps between integers hold the
    tensor's own values in another order, which are valid as indices too.
    """
    length = layout.extent + _TRAILING * gapped
    if tensor.is_floating_point() or tensor.is_complex():
        memory = torch.empty(length, dtype=tensor.dtype)
        as_integers(memory).view(torch.uint8).fill_(0xFF)
    else:
        bits = as_integers(tensor).reshape(-1).flip(0)
        memory = bits.repeat(math.ceil(length / len(bits)))[:length].clone().view(tensor.dtype)
    as_integers(strided(memory, layout)).copy_(as_integers(tensor))
    return strided(memory, layout)


def _permuted(shape: Shape, order: list[int]) -> Layout | None:
    """A dense layout with the axes in `order`, outermost first. None if that is the same as row-major."""
    long = [axis for axis in order if shape[axis] > 1]
    strides = row_major_strides([shape[axis] for axis in order])
    return None if long == sorted(long) else Layout(shape, tuple(strides[order.index(a)] for a in range(len(shape))))


def _transposed(shape: Shape, number: int) -> Layout | None:
    order = list(range(len(shape)))
    long = [axis for axis in order if shape[axis] > 1]
    if len(long) > 1:
        order[long[-2]], order[long[-1]] = long[-1], long[-2]
    return _permuted(shape, order)


def _swapped_outer_axes(shape: Shape, number: int) -> Layout | None:
    """A layout with contiguous rows in another order, as when attention's heads and tokens have been transposed."""
    count = len(shape)
    return _permuted(shape, [*range(count - 3), count - 2, count - 3, count - 1]) if count > 2 else None


def _channels_last(shape: Shape, number: int) -> Layout | None:
    return _permuted(shape, [0, *range(2, len(shape)), 1]) if len(shape) in (4, 5) else None


def _sliced(shape: Shape, number: int) -> Layout | None:
    """A layout that takes every other element of a larger buffer."""
    return Layout(shape, tuple(2 * step for step in row_major_strides(shape))) if shape else None


def _padded(shape: Shape, number: int) -> Layout | None:
    """A layout whose rows are contiguous, with a gap after each."""
    return Layout(shape, row_major_strides([*shape[:-1], shape[-1] + 3 + number])) if len(shape) > 1 else None


def _cropped(shape: Shape, number: int) -> Layout | None:
    """A layout whose matrices are contiguous, with a gap after each, so that no one stride leads from row to row."""
    if len(shape) < 3:
        return None
    return Layout(shape, row_major_strides([*shape[:-2], shape[-2] + 1 + number, shape[-1]]))


def _offset(shape: Shape, number: int) -> Layout:
    """A dense layout that starts at an unaligned offset, which differs for each operand."""
    return Layout(shape, None, 3 + 2 * number)


_LAYOUTS: dict[str, Callable[[Shape, int], Layout | None]] = {
    "transposed": _transposed,
    "permuted": _swapped_outer_axes,
    "sliced": _sliced,
    "padded": _padded,
    "cropped": _cropped,
    "offset": _offset,
    "channels-last": _channels_last,
}

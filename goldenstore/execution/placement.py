"""Builds a program's input tensors on a device, with their strides, offsets and aliasing."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.tensors import blob_width, from_blob, torch_dtype
from goldenstore.model.case import Blob, Buffer, FreshBlobs, Layout, Program, View, row_major_strides
from goldenstore.model.dtypes import ITEM_SIZES

HOST = torch.device("cpu")

DIRTY_BYTE = 0xFF
"""Fills buffers that have no data. It reads as NaN in the floating dtypes, so an unwritten element cannot pass."""

_COPIED_BYTES = 1 << 20

FormatCast = Callable[[torch.Tensor, int], torch.Tensor]


class Placed(NamedTuple):
    """A program's inputs as live tensors."""

    buffers: list[torch.Tensor]
    """For each buffer, a tensor of its stored elements. These share their memory with the views."""
    views: list[torch.Tensor]


def place(
    program: Program, blobs: Sequence[Blob], device: torch.device = HOST, cast: FormatCast | None = None
) -> Placed:
    """Builds fresh input tensors for a program.

    Args:
        program: Describes the buffers and the views of them.
        blobs: The case's stored bytes.
        device: Where to allocate, except for buffers that must stay on the host.
        cast: Converts a tensor to an NPU storage format. Without it, formats are ignored.
    """
    whole = whole_views(program)
    allocations, stored = [], []
    for number, buffer in enumerate(program.buffers):
        target = HOST if buffer.host else device
        view = whole.get(number)
        if buffer.stored_part:
            allocation = torch.empty(buffer.length, dtype=torch_dtype(buffer.dtype), device=target)
            part = strided(allocation, buffer.stored_part)
            part.copy_(from_blob(initial_blob(buffer, blobs), buffer.dtype, part.shape))
        else:
            # torch_npu takes another path for a tensor whose sizes differ from its storage's, so a model's path is
            # tested only if the allocation has the tensor's own shape.
            initial = from_blob(initial_blob(buffer, blobs), buffer.dtype, view.shape if view else [buffer.length])
            # torch cannot resize NumPy's memory, so what may be written to is always copied.
            is_ours = initial.nbytes > _COPIED_BYTES and isinstance(blobs, FreshBlobs) and not program.writes
            allocation = initial.clone() if target == HOST and not is_ours else initial.to(target)
            if cast and view and view.format is not None and not buffer.host:
                allocation = cast(allocation, view.format)
            part = allocation
        allocations.append(allocation)
        stored.append(part)

    views = []
    for view in program.views:
        tensor = allocations[view.buffer]
        if view.buffer not in whole:
            if cast and view.format is not None:
                raise Unsupported("a format cast would erase the strides, offset or aliasing of an input")
            tensor = strided(tensor, view)
        views.append(tensor.detach().requires_grad_() if view.requires_grad else tensor)
    return Placed(stored, views)


def whole_views(program: Program) -> dict[int, View]:
    """For each buffer that is just one row-major tensor, that tensor's view."""
    sole: dict[int, View | None] = {}
    for view in program.views:
        sole[view.buffer] = None if view.buffer in sole else view
    return {
        number: view
        for number, view in sole.items()
        if view is not None
        and view.offset == 0
        and (view.strides is None or view.strides == row_major_strides(view.shape))
        and view.extent == program.buffers[number].length
        and not program.buffers[number].stored_part
    }


def initial_blob(buffer: Buffer, blobs: Sequence[Blob]) -> Blob:
    """The bytes that a buffer holds before the program runs."""
    if buffer.data is not None:
        return blobs[buffer.data]
    return filled_blob(buffer.dtype, buffer.length, DIRTY_BYTE)


def filled_blob(dtype: str, length: int, byte: int) -> Blob:
    # A bool that is neither 0 nor 1 would be changed by a mere copy.
    raw = np.full(length * ITEM_SIZES[dtype], byte & 1 if dtype == "bool" else byte, np.uint8)
    return raw.view(f"<u{blob_width(dtype)}")


def strided(buffer: torch.Tensor, layout: Layout) -> torch.Tensor:
    return buffer.as_strided(layout.shape, layout.steps, layout.offset)

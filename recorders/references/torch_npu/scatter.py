"""References for the operators that write slices into a tensor, as is done for caches that are not paged."""

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import quantisation
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    HALVES,
    INDICES,
    DtypeArgument,
    chosen_dtype,
    refuse_unless,
    require,
    require_choice,
    require_distinct,
    require_dtype,
    require_elements,
    require_rank,
    require_shape,
    require_within,
)


def _require_stored_dtype(dtypes: tuple[torch.dtype, ...], input: Tensor, updates: Tensor) -> None:
    """Checks the dtypes of an operator that only moves values. The Ascend 950 moves those of float8 too."""
    require_dtype([input.dtype], updates=updates)
    if "float8" not in str(input.dtype):
        require_dtype(dtypes, input=input)


@reference("torch_npu.npu_scatter_nd_update_")
def npu_scatter_nd_update_(input: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Replaces, in place, the slices whose leading coordinates are the rows of indices.

    Refuses: repeated indices.
    """
    _require_stored_dtype((*FLOATS, *INDICES, torch.bool, torch.int8, torch.uint8, torch.int16), input, updates)
    require_dtype(INDICES, indices=indices)
    require_rank(2, 8, indices=indices)
    require_rank(1, 8, input=input)
    depth = indices.shape[-1]
    require(0 < depth <= input.dim(), "the last dimension of indices must be at most the rank of input")
    require_shape(indices.shape[:-1] + input.shape[depth:], updates=updates)
    coordinates = indices.long().unbind(-1)
    for coordinate, size in zip(coordinates, input.shape, strict=False):
        require_within("indices", coordinate, 0, size)
    require_distinct("indices", torch.arange(input.shape[:depth].numel()).reshape(input.shape[:depth])[coordinates])
    input[coordinates] = updates
    return input


@reference("torch_npu.npu_scatter_nd_update")
def npu_scatter_nd_update(input: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """`npu_scatter_nd_update_` on a copy.

    Refuses: repeated indices.
    """
    return npu_scatter_nd_update_(input.clone(), indices, updates)


@reference("torch_npu.scatter_update_")
def scatter_update_(input: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    """Writes each batch's updates along an axis, in place, starting at that batch's index.

    Modes: a start for each batch, or (batch, start) pairs.
    """
    _require_stored_dtype((*FLOATS, torch.int8, torch.uint8, torch.int32), input, updates)
    require_dtype(INDICES, indices=indices)
    require_rank(2, 8, input=input)
    require_elements(input=input, updates=updates)
    require(-input.dim() < axis < input.dim() and axis != 0, "axis must be a dimension other than the batch")
    require(len(updates) <= len(input), "updates must have no more batches than input")
    indices = indices.reshape(1) if indices.dim() == 0 else indices
    require(
        indices.shape in ((len(updates),), (len(updates), 2)), "indices must have one or two numbers for each update"
    )
    axis %= input.dim()
    length = updates.shape[axis]
    require_shape([len(updates), *input.shape[1:axis], length, *input.shape[axis + 1 :]], updates=updates)
    batches, starts = (torch.arange(len(updates)), indices) if indices.dim() == 1 else indices.unbind(1)
    require_within("the batch of an update", batches, 0, len(input))
    require_within("the start of an update", starts, 0, input.shape[axis] - length + 1)
    require_distinct("indices", (batches * input.shape[axis] + starts).unsqueeze(1) + torch.arange(length))
    for batch, start, update in zip(batches.tolist(), starts.tolist(), updates, strict=True):
        input[batch].narrow(axis - 1, start, length).copy_(update)
    return input


@reference("torch_npu.scatter_update")
def scatter_update(input: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    """`scatter_update_` on a copy.

    Modes: a start for each batch, or (batch, start) pairs.
    """
    return scatter_update_(input.clone(), indices, updates, axis)


@reference("torch_npu.npu_quant_scatter")
def npu_quant_scatter(
    input: Tensor,
    indices: Tensor,
    updates: Tensor,
    quant_scales: Tensor,
    quant_zero_points: Tensor | None = None,
    axis: int = -2,
    quant_axis: int = -1,
    reduce: str = "update",
    dst_type: DtypeArgument = None,
    round_mode: str | None = "rint",
) -> Tensor:
    """`scatter_update` of updates that are first quantised per channel to int8.

    Refuses: float8 caches; round_mode.
    """
    chosen_dtype("dst_type", dst_type, [torch.int8])
    refuse_unless("round_mode", round_mode, [None, "rint"])
    require_choice("reduce", reduce, ["update"])
    require_choice("quant_axis", quant_axis, [-1, updates.dim() - 1])
    require_dtype([torch.int8], input=input)
    require_rank(3, 8, input=input)
    require_dtype(HALVES, updates=updates)
    is_float16 = updates.dtype == torch.float16
    require_dtype([torch.float32 if is_float16 else updates.dtype], quant_scales=quant_scales)
    require_dtype([torch.int32 if is_float16 else updates.dtype], quant_zero_points=quant_zero_points)
    require(axis not in (-1, input.dim() - 1), "axis must not be the last dimension")
    require(updates.shape[-1] % 32 == 0, "the last dimension must be a multiple of 32")
    offset = None if quant_zero_points is None else quant_zero_points.flatten()
    require_shape(updates.shape[-1:], quant_scales=quant_scales.flatten(), quant_zero_points=offset)
    return scatter_update(input, indices, quantisation.quantise(updates, quant_scales.flatten(), offset), axis)

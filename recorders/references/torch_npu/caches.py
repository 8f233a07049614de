"""References for the operators that write to or read from key and value caches."""

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import paged_cache, quantisation
from goldenstore.recorders.references.torch_npu.constraints import (
    HALVES,
    INDICES,
    DtypeArgument,
    chosen_dtype,
    refuse,
    refuse_unless,
    require,
    require_alike_except,
    require_choice,
    require_distinct,
    require_dtype,
    require_elements,
    require_rank,
    require_shape,
    require_within,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes


def write_slots(cache: Tensor, slots: Tensor, tokens: Tensor) -> None:
    """Checks the arguments, then writes each token to its slot of a paged cache. Negative slots are skipped."""
    require_dtype([tokens.dtype], cache=cache)
    require_dtype(INDICES, slots=slots)
    require_shape(tokens.shape[:1], slots=slots)
    require(cache.shape[2:].numel() == tokens.shape[1:].numel(), "a token must be the size of a slot of its cache")
    require(len(tokens) <= cache.shape[0] * cache.shape[1], "there must be no more tokens than slots")
    require((slots < cache.shape[0] * cache.shape[1]).all(), "a slot lies beyond the cache")
    require_distinct("the list of slots", slots[slots >= 0])
    paged_cache.scatter_(cache, slots, tokens)


def read_blocks(cache: Tensor, blocks: Tensor, length: int) -> Tensor:
    """Checks `blocks`, a row of the block table, then reads the first `length` tokens of that sequence."""
    used = -(-length // cache.shape[1])
    require(0 <= used <= len(blocks), f"a sequence of {length} tokens does not fit its row of the block table")
    require_within("the block table", blocks[:used], 0, len(cache))
    return paged_cache.gather(cache, blocks, length)


@reference("torch_npu._npu_reshape_and_cache")
def _npu_reshape_and_cache(
    key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slot_indices: Tensor
) -> None:
    """Writes keys and values to their slots of paged caches.

    Modes: negative slots for padding; values of another head size.

    Refuses: NZ caches.
    """
    require_dtype([key.dtype], value=value)
    require_alike_except([2], key=key, value=value)
    # An NZ cache has its heads and head size in dimension 1, and is refused below.
    if key_cache.shape[2:] == key.shape[1:]:
        require_alike_except([3], key_cache=key_cache, value_cache=value_cache)
    _npu_reshape_and_cache_siso(key, key_cache, slot_indices)
    _npu_reshape_and_cache_siso(value, value_cache, slot_indices)


@reference("torch_npu._npu_reshape_and_cache_siso")
def _npu_reshape_and_cache_siso(key: Tensor, key_cache: Tensor, slot_indices: Tensor) -> None:
    """Writes keys to their slots of a paged cache.

    Modes: negative slots for padding.

    Refuses: NZ caches.
    """
    require_dtype([*HALVES, torch.int8], key=key)
    require_dtype([torch.int32], slot_indices=slot_indices)
    require_rank(3, 3, key=key)
    require_elements(key=key, key_cache=key_cache)
    refuse(**{"an NZ cache": key_cache.shape[2:] != key.shape[1:]})
    write_slots(key_cache, slot_indices, key)


@reference("torch_npu.npu_scatter_pa_kv_cache")
def npu_scatter_pa_kv_cache(
    key: Tensor,
    value: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    slot_mapping: Tensor,
    *,
    compress_lens: Tensor | None = None,
    compress_seq_offsets: Tensor | None = None,
    seq_lens: Tensor | None = None,
    cache_mode: str | None = "PA_NZ",
) -> None:
    """Writes keys and values to their slots of paged caches.

    Modes: Norm and PA_NZ caches.

    Refuses: compression by head.
    """
    refuse(compress_lens=compress_lens, compress_seq_offsets=compress_seq_offsets, seq_lens=seq_lens)
    require_choice("cache_mode", cache_mode, [None, "Norm", "PA_NZ"])
    require_rank(3, 3, key=key, value=value)
    require_rank(4, 4, key_cache=key_cache, value_cache=value_cache)
    require_dtype([key.dtype], value=value)
    require_elements(key=key, value=value)
    require_alike_except([2], key=key, value=value)
    require_alike_except([1 if cache_mode == "PA_NZ" else 3], key_cache=key_cache, value_cache=value_cache)
    if cache_mode == "PA_NZ":
        require(key_cache.shape[3] * key_cache.element_size() == 32, "an NZ cache's last dimension must be 32 bytes")
    for cache, tokens in ((key_cache, key), (value_cache, value)):
        write_slots(paged_cache.from_nz(cache) if cache_mode == "PA_NZ" else cache, slot_mapping, tokens)


@reference("torch_npu.npu_gather_pa_kv_cache")
def npu_gather_pa_kv_cache(
    key_cache: Tensor,
    value_cache: Tensor,
    block_tables: Tensor,
    seq_lens: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    seq_offset: Tensor | None = None,
    is_seq_lens_cumsum: bool = False,
) -> None:
    """Copies sequences out of paged caches, one after another, into key and value.

    Modes: lengths or running totals from 0; seq_offset, which counts in whole blocks.

    Refuses: NZ caches.
    """
    require_rank(4, 4, key_cache=key_cache, value_cache=value_cache)
    require_dtype(INDICES, block_tables=block_tables, seq_lens=seq_lens, seq_offset=seq_offset)
    require_rank(2, 2, block_tables=block_tables)
    require_dtype([block_tables.dtype], seq_lens=seq_lens, seq_offset=seq_offset)
    require_shape([len(block_tables)], seq_offset=seq_offset)
    require(len(key) == len(value), "key and value must have the same number of tokens")
    if key_cache.shape[2:] == key.shape[1:]:
        require_alike_except([3], key_cache=key_cache, value_cache=value_cache)
    lengths = group_sizes("seq_lens", seq_lens.diff() if is_seq_lens_cumsum else seq_lens, len(key), cumulative=False)
    require(len(lengths) == len(block_tables), "block_tables must have a row for each sequence")
    skipped = [0] * len(lengths) if seq_offset is None else (seq_offset // key_cache.shape[1]).tolist()
    for cache, output in ((key_cache, key), (value_cache, value)):
        refuse(**{"an NZ cache": cache.shape[2:] != output.shape[1:]})
        require_dtype([cache.dtype], output=output)
        sequences = zip(block_tables, skipped, lengths, strict=True)
        output[: sum(lengths)] = torch.cat([read_blocks(cache, row[skip:], length) for row, skip, length in sequences])


@reference("torch_npu.npu_scatter_nd_update_")
def npu_scatter_nd_update_(input: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Replaces, in place, the slices whose leading coordinates are the rows of indices.

    Refuses: repeated indices.
    """
    require_dtype([input.dtype], updates=updates)
    require_dtype(INDICES, indices=indices)
    require_rank(2, 8, indices=indices)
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
    require_dtype([input.dtype], updates=updates)
    require_dtype(INDICES, indices=indices)
    require_rank(2, 8, input=input)
    require_elements(input=input, updates=updates)
    require(-input.dim() < axis < input.dim() and axis != 0, "axis must be a dimension other than the batch")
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

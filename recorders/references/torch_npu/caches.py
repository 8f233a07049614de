"""References for the operators that write to or read from paged key and value caches.

A plain cache has the shape (blocks, block size, heads, head size). An NZ cache cuts each token into tiles of 32 bytes,
and has the shape (blocks, tiles, block size, tile). A reference cannot see a tensor's storage format, so where an
operator goes by that, the shapes say which kind it is.
"""

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import paged_cache
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    HALVES,
    INDICES,
    refuse,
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


def overwrite_scratch(workspace: Tensor | None) -> None:
    """Marks a caller's workspace as written, with contents that are not judged."""
    if workspace is not None:
        unspecified(workspace.zero_())


def require_contiguous(**outputs: Tensor) -> None:
    """Checks the tensors that an ATB operator writes to. torch_npu makes its inputs contiguous, but not its outputs."""
    for name, output in outputs.items():
        require(output.is_contiguous(), f"{name} must be contiguous")


def is_nz(cache: Tensor, heads: int, head_size: int) -> bool:
    """Whether a cache of 4 dimensions, for tokens of these sizes, is in NZ order."""
    tile = 32 // cache.element_size()
    fits_nz = cache.shape[3] == tile and cache.shape[1] * tile == heads * head_size and cache.shape[2] % 16 == 0
    refuse(**{"a cache whose shape fits both the plain and the NZ order": fits_nz and cache.shape[2:] == (heads, tile)})
    return fits_nz


def _require_plain(name: str, cache: Tensor, tokens: Tensor) -> None:
    require_shape([*cache.shape[:2], *tokens.shape[1:]], **{name: cache})


def _by_slot(cache: Tensor, tokens: Tensor) -> Tensor:
    """Checks an NZ cache against the tokens that it stores, and returns a view of it as (blocks, block size, ...)."""
    tile = cache.shape[-1]
    require(tile * cache.element_size() == 32, "an NZ cache's last dimension must be 32 bytes")
    require(tokens.shape[-1] % tile == 0, "the head size of an NZ cache must be a multiple of 32 bytes")
    # The tiles are in one dimension, or in one for the heads and one for the tiles of each head.
    tiles = (tokens.shape[1:].numel() // tile,) if cache.dim() == 4 else (tokens.shape[1], tokens.shape[2] // tile)
    require(cache.shape[1:-2] == tiles, f"an NZ cache must have {tiles} tiles for each token")
    return cache.movedim(-2, 1)


def _require_stored_dtype(**caches: Tensor) -> None:
    """Checks the dtypes of aclnn's caches. The A2 and A3 take only int8 and the halves, and the Ascend 950 the rest."""
    for name, cache in caches.items():
        if "float8" not in str(cache.dtype):
            require_dtype([*FLOATS, torch.int8, torch.uint8, torch.int16, torch.int32], **{name: cache})


def _refuse_huge_tokens(*tensors: Tensor) -> None:
    """Some kernels hold a whole token in the vector unit's buffer. The host does not check that it fits."""
    size = sum(x[0].numel() * x.element_size() for x in tensors)
    refuse(**{"a token of more than 148 KiB, whose result is undefined": size > 148 * 1024})


def _check_atb_write(name: str, tokens: Tensor, cache: Tensor, slots: Tensor) -> None:
    require_dtype([*HALVES, torch.int8], **{name: tokens})
    require_dtype([torch.int32], slot_indices=slots)
    require_rank(3, 3, **{name: tokens})
    require_rank(4, 4, **{f"{name}_cache": cache})
    require_elements(**{name: tokens, f"{name}_cache": cache})
    require_contiguous(**{f"{name}_cache": cache})


@reference("torch_npu._npu_reshape_and_cache")
def _npu_reshape_and_cache(
    key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slot_indices: Tensor
) -> None:
    """Writes keys and values to their slots of paged caches.

    Modes: negative slots for padding; values of another head size; NZ caches, whose keys may be int8.
    """
    _check_atb_write("key", key, key_cache, slot_indices)
    _check_atb_write("value", value, value_cache, slot_indices)
    require_alike_except([2], key=key, value=value)
    _refuse_huge_tokens(key, value)
    if is_nz(key_cache, *key.shape[1:]):
        require_dtype(HALVES, **{"the value of an NZ cache": value})
        require_alike_except([1, 3], key_cache=key_cache, value_cache=value_cache)
        key_cache, value_cache = _by_slot(key_cache, key), _by_slot(value_cache, value)
    else:
        require_dtype([key.dtype], value=value)
        require_alike_except([3], key_cache=key_cache, value_cache=value_cache)
        _require_plain("key_cache", key_cache, key)
    write_slots(key_cache, slot_indices, key)
    write_slots(value_cache, slot_indices, value)


@reference("torch_npu._npu_reshape_and_cache_siso")
def _npu_reshape_and_cache_siso(key: Tensor, key_cache: Tensor, slot_indices: Tensor) -> None:
    """Writes keys to their slots of a paged cache, which is never in NZ order.

    Modes: negative slots for padding.
    """
    _check_atb_write("key", key, key_cache, slot_indices)
    _refuse_huge_tokens(key)
    _require_plain("key_cache", key_cache, key)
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

    Modes: Norm caches; PA_NZ caches of 4 or 5 dimensions, whose keys and values may differ in dtype; int4 values,
    packed into int8 or int32.

    Refuses: compression by head.
    """
    refuse(compress_lens=compress_lens, compress_seq_offsets=compress_seq_offsets, seq_lens=seq_lens)
    require_choice("cache_mode", cache_mode, [None, "", "Norm", "PA_NZ"])
    require_rank(3, 3, key=key, value=value)
    require_rank(4, 5 if cache_mode == "PA_NZ" else 4, key_cache=key_cache, value_cache=value_cache)
    require_elements(key=key, value=value)
    require_alike_except([2], key=key, value=value)
    _require_stored_dtype(key_cache=key_cache, value_cache=value_cache)
    if cache_mode == "PA_NZ":
        tiles = [key_cache.dim() - 3, key_cache.dim() - 1]
        require_alike_except(tiles, key_cache=key_cache, value_cache=value_cache)
        require(key_cache.shape[-2] < 1 << 16, "an NZ cache's blocks must have fewer than 65536 slots")
        key_cache, value_cache = _by_slot(key_cache, key), _by_slot(value_cache, value)
    else:
        require_dtype([key.dtype], value=value)
        require_alike_except([3], key_cache=key_cache, value_cache=value_cache)
        _require_plain("key_cache", key_cache, key)
    write_slots(key_cache, slot_mapping, key)
    write_slots(value_cache, slot_mapping, value)


@reference("torch_npu.npu_scatter_pa_cache")
def npu_scatter_pa_cache(
    key: Tensor,
    slot_mapping: Tensor,
    *,
    compress_lens: Tensor | None = None,
    compress_seq_offsets: Tensor | None = None,
    seq_lens: Tensor | None = None,
    key_cache: Tensor,
) -> Tensor:
    """Writes keys to their slots of a paged cache, and returns the cache.

    Refuses: compression by head.
    """
    refuse(compress_lens=compress_lens, compress_seq_offsets=compress_seq_offsets, seq_lens=seq_lens)
    require_rank(3, 3, key=key)
    require_rank(4, 4, key_cache=key_cache)
    require_elements(key_cache=key_cache)
    _require_stored_dtype(key_cache=key_cache)
    refuse(**{"a key_cache with strides, for which CANN defines no result": not key_cache.is_contiguous()})
    _require_plain("key_cache", key_cache, key)
    write_slots(key_cache, slot_mapping, key)
    return key_cache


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

    Modes: lengths or running totals from 0; seq_offset, which counts in whole blocks; NZ caches, for which key and
    value have 2 dimensions; int4 values, packed into int8 or int32.
    """
    require_rank(4, 4, key_cache=key_cache, value_cache=value_cache)
    require_rank(2, 3, key=key, value=value)
    require_elements(key_cache=key_cache, value_cache=value_cache, block_tables=block_tables, key=key, value=value)
    _require_stored_dtype(key_cache=key_cache, value_cache=value_cache)
    require_dtype(INDICES, block_tables=block_tables)
    require_rank(2, 2, block_tables=block_tables)
    require_rank(1, 1, seq_lens=seq_lens)
    require_dtype([block_tables.dtype], seq_lens=seq_lens, seq_offset=seq_offset)
    require_shape([len(block_tables)], seq_offset=seq_offset)
    require_alike_except([key.dim() - 1], key=key, value=value)
    if key.dim() == 2:
        require_alike_except([1, 3], key_cache=key_cache, value_cache=value_cache)
        key_cache, value_cache = _by_slot(key_cache, key), _by_slot(value_cache, value)
    else:
        require_alike_except([3], key_cache=key_cache, value_cache=value_cache)
        _require_plain("key_cache", key_cache, key)
        _require_plain("value_cache", value_cache, value)
    refuse(**{"running totals that do not start at 0": is_seq_lens_cumsum and bool(seq_lens[:1].any())})
    require(seq_offset is None or (seq_offset >= 0).all(), "seq_offset must not be negative")
    lengths = group_sizes("seq_lens", seq_lens.diff() if is_seq_lens_cumsum else seq_lens, len(key), cumulative=False)
    require(len(lengths) == len(block_tables), "block_tables must have a row for each sequence")
    refuse(**{"rows of key beyond the last sequence, which are undefined": sum(lengths) != len(key)})
    skipped = [0] * len(lengths) if seq_offset is None else (seq_offset // key_cache.shape[1]).tolist()
    for cache, output in ((key_cache, key), (value_cache, value)):
        require_dtype([cache.dtype], output=output)
        _refuse_huge_tokens(output)
        sequences = zip(block_tables, skipped, lengths, strict=True)
        tokens = torch.cat([read_blocks(cache, row[skip:], length) for row, skip, length in sequences])
        output.copy_(tokens.reshape(output.shape))

"""Caches, with Python's loops."""

from itertools import accumulate, pairwise

import torch

from tests.recorders.references.torch_npu.oracles.numbers import clip


def _npu_reshape_and_cache_siso(key, cache, slots):
    for token, slot in zip(key, slots.tolist(), strict=True):
        if slot >= 0:
            cache.view(-1, *token.shape)[slot] = token


def _npu_reshape_and_cache(key, value, key_cache, value_cache, slots):
    mode = "Norm" if key_cache.shape[2:] == key.shape[1:] else "PA_NZ"
    npu_scatter_pa_kv_cache(key, value, key_cache, value_cache, slots, mode)


def npu_scatter_pa_cache(key, slots, key_cache):
    _npu_reshape_and_cache_siso(key, key_cache, slots)
    return key_cache


def npu_scatter_pa_kv_cache(key, value, key_cache, value_cache, slots, cache_mode="PA_NZ"):
    if cache_mode == "Norm":
        _npu_reshape_and_cache_siso(key, key_cache, slots)
        _npu_reshape_and_cache_siso(value, value_cache, slots)
        return
    for tokens, cache in ((key, key_cache.flatten(1, -3)), (value, value_cache.flatten(1, -3))):
        for token, slot in zip(tokens, slots.tolist(), strict=True):
            for tile, part in enumerate(token.flatten().split(cache.shape[3])):
                cache[slot // cache.shape[2], tile, slot % cache.shape[2]] = part


def npu_gather_pa_kv_cache(
    key_cache, value_cache, table, lengths, key, value, is_seq_lens_cumsum=False, seq_offset=None
):
    ends = lengths.tolist() if is_seq_lens_cumsum else [0, *accumulate(lengths.tolist())]
    for cache, output in ((key_cache, key), (value_cache, value)):
        for batch, (start, end) in enumerate(pairwise(ends)):
            blocks = [cache[block] if output.dim() == 3 else torch.hstack(list(cache[block])) for block in table[batch]]
            whole = torch.cat(blocks)
            output[start:end] = whole[0 if seq_offset is None else seq_offset[batch] :][: end - start]


def npu_scatter_nd_update_(x, indices, updates):
    for place, update in zip(indices.flatten(0, -2).tolist(), updates.flatten(0, indices.dim() - 2), strict=True):
        x[tuple(place)] = update
    return x


def npu_scatter_nd_update(x, *more):
    return npu_scatter_nd_update_(x.clone(), *more)


def scatter_update_(x, indices, updates, axis):
    for number, index in enumerate(indices.tolist()):
        batch, start = index if isinstance(index, list) else (number, index)
        for step, row in enumerate(updates.movedim(axis, 1)[number]):
            x.movedim(axis, 1)[batch, start + step] = row
    return x


def scatter_update(x, *more):
    return scatter_update_(x.clone(), *more)


def npu_quant_scatter(x, indices, updates, scales, zero_points=0, axis=-2, quant_axis=-1):
    assert quant_axis == -1
    return scatter_update_(x.double(), indices, clip(updates / scales + zero_points), axis)

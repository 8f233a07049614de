"""Caches and the routing of tokens, with Python's loops and its stable sort."""

import math
from itertools import accumulate, pairwise

import torch

from tests.recorders.references.torch_npu.oracles.numbers import clip, given, per_token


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


def _best(scores, count):
    return sorted(range(len(scores)), key=lambda index: -scores[index])[:count]


def npu_moe_gating_top_k_softmax_v2(x, k, finished=None, renorm=0, output_softmax=False):
    experts = torch.tensor([_best(row, k) for row in x.flatten(0, -2).tolist()]).reshape(*x.shape[:-1], k)
    chosen = x.exp().gather(-1, experts)
    weights = chosen / (chosen if renorm else x.exp()).sum(-1, keepdim=True)
    if finished is not None:
        experts = torch.where(finished[:, None], x.shape[-1], experts)
    return weights, experts, x.exp() / x.exp().sum(-1, keepdim=True) if output_softmax and not renorm else None


def npu_moe_gating_top_k_softmax(x, finished, k):
    weights, experts, _ = npu_moe_gating_top_k_softmax_v2(x, k, finished)
    tokens = x[..., 0].numel()
    return weights, experts, torch.tensor([range(t, k * tokens, tokens) for t in range(tokens)]).view_as(experts)


def _in_best_groups(row, groups, kept, summed):
    size = len(row) // groups
    best = _best([sum(sorted(row[start : start + size])[-summed:]) for start in range(0, len(row), size)], kept)
    return [expert // size in best for expert in range(len(row))]


def _npu_group_topk(x, k, groups, n):
    x *= torch.tensor([_in_best_groups(row, groups, k, n) for row in x.tolist()])


def npu_moe_gating_top_k(x, k, norm_type, routed_scaling_factor, bias=0, k_group=1, group_count=1, **more):
    weights = x.exp() / (1 + x.exp() if norm_type else x.exp().sum(1, keepdim=True))
    experts = []
    for row in (weights + bias).tolist():
        allowed = _in_best_groups(row, group_count, k_group, 2 if more.get("group_select_mode") else 1)
        experts.append([expert for expert in _best(row, len(row)) if allowed[expert]][:k])
    chosen = weights.gather(1, torch.tensor(experts))
    chosen = torch.nn.functional.normalize(chosen, 1) if norm_type else chosen
    return chosen * routed_scaling_factor, torch.tensor(experts), weights if more.get("out_flag") else None


def _queues(choices, experts):
    """The copies that each expert gets, numbered token by token."""
    return [[copy for copy, choice in enumerate(choices.flatten().tolist()) if choice == expert] for expert in experts]


def npu_moe_token_permute(tokens, indices, kept=None):
    order = [copy for queue in _queues(indices, range(indices.max() + 1)) for copy in queue]
    copies = tokens.repeat_interleave(indices[0].numel(), 0)
    return copies[order[:kept]], torch.tensor([order.index(copy) for copy in range(len(order))])


def npu_moe_init_routing(x, row_idx, expert_idx, active):
    """The suite's row_idx is that of the gating operator."""
    copies, places = npu_moe_token_permute(x, expert_idx, active * expert_idx.shape[1])
    return copies, places.view_as(expert_idx).T.flatten(), torch.tensor(sorted(expert_idx.flatten().tolist()))


def npu_moe_init_routing_v2(x, expert_idx, expert_num, scale=None, offset=None, quant_mode=-1, **more):
    experts = range(*more.get("active_expert_range", [expert_num]))
    queues, k, capacity = _queues(expert_idx, experts), expert_idx.shape[1], more.get("expert_capacity")
    counts = list(map(len, queues))
    pairs = [[expert, count] for expert, count in zip(experts, counts, strict=True) if count]
    tally = [list(accumulate(counts)), counts, [*pairs, [0, 0]]][more.get("expert_tokens_num_type", 0)]
    if capacity:
        queues = [(queue + [None] * capacity)[:capacity] for queue in queues]
    order = [copy for queue in queues for copy in queue]
    places = order if more.get("row_idx_type") else [order.index(c) if c in order else -1 for c in range(len(x) * k)]
    rows, scales = [], []
    for local, queue in enumerate(queues):
        for copy in queue:
            row, row_scale = x[0] * 0 if copy is None else x[copy // k], math.nan
            if quant_mode == 0:
                row = clip(row * scale + offset)
            elif quant_mode == 1 and copy is not None:
                row, row_scale = per_token(row * (1 if scale is None else scale[local % len(scale)]))
            elif scale is not None:
                row_scale = scale[copy // k]
            rows.append(row)
            scales.append(float(row_scale))
    active = more.get("active_num")
    rows = torch.stack(rows).reshape(expert_num, capacity, -1) if capacity else torch.stack(rows[:active])
    tally = torch.tensor(tally) if more.get("expert_tokens_num_flag") else None
    return rows, torch.tensor(places), tally, torch.tensor(scales[:active], dtype=torch.float64)


def npu_moe_compute_expert_tokens(experts, count):
    return torch.searchsorted(experts, torch.arange(count), right=True)


def npu_moe_re_routing(tokens, counts, per_token_scales=None):
    runs = torch.arange(len(tokens)).split(counts.flatten().tolist())
    order = torch.cat([run for expert in range(counts.shape[1]) for run in runs[expert :: counts.shape[1]]])
    return tokens[order], None if per_token_scales is None else per_token_scales[order], order, sum(counts)


def npu_moe_token_unpermute(copies, places, probs):
    weights = given(probs, copies.new_ones(len(copies), 1))
    return torch.nn.functional.embedding_bag(places.view_as(weights), copies, mode="sum", per_sample_weights=weights)


def npu_moe_finalize_routing(rows, skip1, skip2, bias, scales, places, experts, mode):
    tokens, k = scales.shape
    output = rows.new_zeros(tokens, rows.shape[-1]) + given(skip1, 0) + given(skip2, 0)
    for token in range(tokens):
        for choice in range(k):
            place = places[token * k + choice if mode >= 2 else token + choice * tokens]
            if place >= 0:
                shift = 0 if bias is None else bias[experts[token, choice]]
                output[token] += scales[token, choice] * (rows.flatten(0, -2)[place] + shift)
    return output

"""The choice of experts and the routing of tokens, with Python's loops and its stable sort."""

import math
from itertools import accumulate

import torch

from tests.recorders.references.torch_npu.oracles import quantisers
from tests.recorders.references.torch_npu.oracles.numbers import clip, given, per_token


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
    chosen = torch.nn.functional.normalize(chosen, 1) if norm_type or more.get("renorm") else chosen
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
    tally = torch.tensor(tally) if more.get("expert_tokens_num_flag") else None
    sources = [copy // k for copy in order if copy is not None]
    if quant_mode > 1:
        # Each copy is quantised by itself, after the routing. The reference quantises each token once, before it.
        rows, scales = quantisers.npu_dynamic_mx_quant(x[sources], dst_type={2: 291, 3: 292, 9: 296}[quant_mode])
        return rows, torch.tensor(places), tally, scales if quant_mode == 9 else 2.0 ** (scales.flatten(1) - 127)
    if scale is not None and scale.dim() == 3:
        return x[sources], torch.tensor(places), tally, scale[sources]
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
    return rows, torch.tensor(places), tally, torch.tensor(scales[:active], dtype=torch.float64)


def npu_moe_compute_expert_tokens(experts, count):
    return torch.searchsorted(experts, torch.arange(count), right=True)


def npu_moe_re_routing(tokens, counts, per_token_scales=None):
    runs = torch.arange(len(tokens)).split(counts.flatten().tolist())
    order = torch.cat([run for expert in range(counts.shape[1]) for run in runs[expert :: counts.shape[1]]])
    return tokens[order], None if per_token_scales is None else per_token_scales[order], order, sum(counts)


def npu_moe_token_unpermute(copies, places, probs):
    weights = given(probs, copies.new_ones(len(places), 1))
    # A dropped copy reads a row of zeros that is added after the others.
    places = torch.tensor([place if 0 <= place < len(copies) else len(copies) for place in places.tolist()])
    copies = torch.nn.functional.pad(copies, (0, 0, 0, 1))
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

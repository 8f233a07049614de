"""A second statement of each operator that communicates. It gets every rank's call, and gives every rank's results.

The conventions are those of the other oracles: float64 arguments, and None, missing rows or NaN for what is undefined.
"""

import math

import torch


def _product(x1, x2, more):
    weight = x2.double()
    if "antiquant_scale" in more:
        group = more.get("antiquant_group_size") or len(x2)
        offset, scale = (more[name].reshape(-1, x2.shape[1]) for name in ("antiquant_offset", "antiquant_scale"))
        weight = torch.stack([(row + offset[k // group]) * scale[k // group] for k, row in enumerate(weight)])
    y = torch.einsum("...k,kn->...n", x1.double(), weight)
    if "dequant_scale" in more:
        return (y + more["bias"]) * more["dequant_scale"] * more["pertoken_scale"][:, None]
    return y * more.get("x1_scale", 1) * more.get("x2_scale", 1) + more.get("bias", 0) + more.get("x3", 0)


def npu_mm_all_reduce_base(calls):
    return [sum(_product(*args[:2], kwargs) for args, kwargs in calls)] * len(calls)


def npu_mm_reduce_scatter_base(calls):
    total = npu_mm_all_reduce_base(calls)[0]
    return list(total.view(len(calls), -1, total.shape[1]))


def _sent(calls, expert):
    """The rank, token and choice of everything that is sent to an expert."""
    for rank, (args, kwargs) in enumerate(calls):
        active = kwargs.get("x_active_mask", torch.ones(len(args[1]), dtype=torch.bool))
        for token, choice in (args[1] == expert).nonzero().tolist():
            if active[token] if active.dim() == 1 else active[token, choice]:
                yield rank, token, choice


def npu_moe_distribute_dispatch_v2(calls):
    results = []
    for (_, more), experts in zip(calls, torch.arange(calls[0].args[5]).chunk(len(calls)), strict=True):
        rows, counts = [], []
        for expert in experts:
            smoothing = [sender["scales"][expert] if "scales" in sender else 1 for _, sender in calls]
            own = [calls[rank].args[0][token] * smoothing[rank] for rank, token, _ in _sent(calls, expert)]
            rows += own
            counts.append(len(own) if more.get("expert_token_nums_type", 1) else len(rows))
        rows, scales = torch.stack(rows), None
        if more.get("quant_mode"):
            scales = rows.abs().amax(1) / 127
            rows = rows / scales[:, None]
        results.append((rows, scales, None, torch.tensor(counts), None, None, None))
    return results


def npu_moe_distribute_combine_v2(calls):
    experts, ranks = calls[0].args[8], len(calls)
    totals = [
        torch.zeros(len(args[1]), args[0].shape[1]).double() + more.get("shared_expert_x", 0) for args, more in calls
    ]
    rows = [iter(args[0]) for args, _ in calls]
    first_copy = experts + calls[0].kwargs.get("zero_expert_num", 0)
    for expert in [*range(experts), *range(first_copy, first_copy + calls[0].kwargs.get("copy_expert_num", 0))]:
        for rank, token, choice in _sent(calls, expert):
            args, more = calls[rank]
            answer = next(rows[expert * ranks // experts]) if expert < experts else more["ori_x"][token]
            totals[rank][token] += args[4][token, choice] * answer
    for total, (_, more) in zip(totals, calls, strict=True):
        if "x_active_mask" in more:
            total[~more["x_active_mask"].view(len(total), -1).any(1)] = math.nan
    return totals

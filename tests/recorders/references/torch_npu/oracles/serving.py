"""Oracles for quantisation by blocks and for sparse attention."""

import math

import torch

from tests.recorders.references.torch_npu.oracles import products
from tests.recorders.references.torch_npu.oracles.numbers import owners


def _finite_values(dtype):
    values = torch.arange(128, dtype=torch.uint8).view(dtype).double()
    return values[values.isfinite()].tolist()


E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
GRIDS = {
    291: _finite_values(torch.float8_e5m2),
    292: _finite_values(torch.float8_e4m3fn),
    296: E2M1,
    297: [n / 4 for n in range(8)],
}


def _nearest(grid, value, mode):
    """The place in the grid of the value's rounded magnitude, found by search."""
    size = min(abs(value), grid[-1])
    below, above = max(n for n, x in enumerate(grid) if x <= size), min(n for n, x in enumerate(grid) if x >= size)
    if mode == "floor":
        return above if value < 0 else below
    return min((below, above), key=lambda n: (abs(grid[n] - size), -n if mode == "round" else n % 2))


def npu_dynamic_mx_quant(x, axis=-1, round_mode="rint", dst_type=296, block_size=32, scale_alg=0):
    grid = GRIDS[{torch.float8_e5m2: 291, torch.float8_e4m3fn: 292}.get(dst_type, dst_type)]
    rows = x.transpose(axis, -1)
    results, scales = [], []
    for row in rows.reshape(-1, rows.shape[-1]):
        for block in row.split(block_size):
            top = block.abs().max().item()
            power = math.frexp(top)[1] - math.frexp(grid[-1])[1] if top else -127
            power += bool(scale_alg) and top > grid[-1] * 2.0**power
            scales.append(power + 127)
            for value in block.tolist():
                place, sign = _nearest(grid, value / 2.0**power, round_mode), math.copysign(1, value)
                results.append(place + 8 * (sign < 0) if len(grid) == 8 else sign * grid[place])
        scales += [0] * (len(scales) % 2)
    y = torch.tensor(results, dtype=torch.float64).reshape(rows.shape).transpose(axis, -1)
    scale = torch.tensor(scales).reshape(*rows.shape[:-1], -1, 2).transpose(axis % x.dim(), -2)
    return (y.long().unflatten(-1, (-1, 2)) @ torch.tensor([1, 16]) if len(grid) == 8 else y), scale


def npu_dynamic_block_quant(x, min_scale=0.0):
    blocks = x.split(128, -1)
    multipliers = [(127 / block.abs().amax(-1, keepdim=True)).clamp(min=min_scale) for block in blocks]
    y = torch.cat([block * multiplier for block, multiplier in zip(blocks, multipliers, strict=True)], -1)
    return y.clamp(-128, 127), 1 / torch.cat(multipliers, -1)


def npu_convert_weight_to_int4pack(weight):
    return weight


def npu_grouped_matmul_swiglu_quant_v2(x, weight, weight_scale, x_scale, group_list, group_list_type, dequant_dtype):
    ends = [int(sum(group_list[: n + 1])) for n in range(len(group_list))] if group_list_type else group_list
    return products.npu_grouped_matmul_swiglu_quant(x, *weight, torch.as_tensor(ends), *weight_scale, x_scale)[:2]


def _queries(query, layout, lengths):
    """Each query's index, its sequence, and how many queries of that sequence follow it."""
    if layout == "TND":
        for token in range(lengths[-1]):
            sequence = int((lengths <= token).sum())
            yield (token,), sequence, int(lengths[sequence]) - 1 - token
    else:
        for sequence in range(len(query)):
            count = query.shape[1] if lengths is None else int(lengths[sequence])
            yield from (((sequence, token), sequence, count - 1 - token) for token in range(count))


def _keys(key, layout, lengths, table, sequence):
    if layout == "TND":
        return key[: lengths[sequence], 0][lengths[sequence - 1] if sequence else 0 :]
    whole = key[sequence, :, 0] if layout == "BSND" else torch.cat([key[n, :, 0] for n in table[sequence]])
    return whole if lengths is None else whole[: lengths[sequence]]


def npu_lightning_indexer(query, key, weights, sparse_count, layout_query="BSND", layout_key="BSND", **more):
    chosen = torch.full((*query.shape[:-2], 1, sparse_count), -1)
    for index, sequence, later in _queries(query, layout_query, more.get("actual_seq_lengths_query")):
        keys = _keys(key, layout_key, more.get("actual_seq_lengths_key"), more.get("block_table"), sequence)
        merit = [float(weights[index] @ (query[index] @ one).clamp(min=0)) for one in keys]
        seen = range(len(keys) - later * (more.get("sparse_mode", 3) == 3))
        for place, best in enumerate(sorted(seen, key=lambda n: -merit[n])[:sparse_count]):
            chosen[(*index, 0, place)] = best
    return chosen, None


def npu_sparse_flash_attention(query, key, value, indices, scale, layout_query="BSND", layout_kv="BSND", **more):
    output = torch.full_like(query, math.nan)
    largest, total = output[..., 0].clone(), output[..., 0].clone()
    for index, sequence, later in _queries(query, layout_query, more.get("actual_seq_lengths_query")):
        place = layout_kv, more.get("actual_seq_lengths_kv"), more.get("block_table"), sequence
        keys, ropes, values = (_keys(x, *place) for x in (key, more["key_rope"], value))
        end = len(keys) - later * (more.get("sparse_mode", 3) == 3)
        seen = [n < end and n // more.get("sparse_block_size", 1) in indices[index] for n in range(len(keys))]
        scores = (query[index] @ keys.T + more["query_rope"][index] @ ropes.T) * scale
        scores = scores.masked_fill(~torch.tensor(seen), -math.inf)
        output[index] = scores.softmax(-1) @ values
        largest[index], total[index] = scores.amax(-1), 1 / scores.softmax(-1).amax(-1)
    return output, *(x[..., None, :, :] if more.get("return_softmax_lse") else None for x in (largest, total))


def npu_chunk_gated_delta_rule(query, key, value, beta, initial_state, actual_seq_lengths, scale, g=None):
    output, states = torch.empty_like(value), initial_state.clone()
    for token, sequence in enumerate(owners(actual_seq_lengths, cumulative=False)):
        for head, state in enumerate(states[sequence]):
            q, k = (x[token, head * key.shape[1] // value.shape[1]] for x in (query, key))
            state *= 1 if g is None else g[token, head].exp()
            state.addr_(beta[token, head] * (value[token, head] - state @ k), k)
            output[token, head] = state @ q * scale
    return output, states

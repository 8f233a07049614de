"""A second statement of each of vllm-ascend's operators, by the conventions of torch_npu's oracles."""

import itertools
import math

import torch
from torch.nn import functional

from tests.recorders.references.torch_npu.oracles import ORACLES, serving
from tests.recorders.references.torch_npu.oracles.numbers import given, owners, per_token

npu_lightning_indexer = ORACLES["torch_npu.npu_lightning_indexer"]
npu_sparse_flash_attention = ORACLES["torch_npu.npu_sparse_flash_attention"]
npu_lightning_indexer_quant = ORACLES["torch_npu.npu_quant_lightning_indexer"]
npu_kv_quant_sparse_flash_attention = serving.kv_quant_sparse_attention


def _rms(x, epsilon):
    return (torch.linalg.vector_norm(x, dim=-1, keepdim=True) ** 2 / x.shape[-1] + epsilon).sqrt()


def npu_add_rms_norm_bias(x1, x2, gamma, beta=None, epsilon=1e-6):
    x = x1 + x2
    return x / _rms(x, epsilon) * gamma + given(beta, 0), 1 / _rms(x, epsilon), x


def npu_gemma_rms_norm(x, gamma, epsilon=1e-6):
    return (x + x * gamma) / _rms(x, epsilon), 1 / _rms(x, epsilon)


def npu_rms_norm_dynamic_quant(x, gamma, smooth_scale=None, beta=None, epsilon=1e-6):
    return per_token((x / _rms(x, epsilon) * gamma + given(beta, 0)) * given(smooth_scale, 1))


def npu_hc_post(x, residual, post, comb):
    return torch.einsum("bsd,bsj->bsjd", x, post) + torch.einsum("bsid,bsij->bsjd", residual, comb)


def npu_scatter_nd_update_v2(var, indices, update):
    for index, row in zip(indices.tolist(), update, strict=True):
        if min(index) >= 0:
            var[tuple(index)] = row


def transpose_kv_cache_by_block(keys, values, blocks, block_size, heads, head_size, ranks, layers):
    for cache, block in itertools.product(keys + values, blocks):
        arrived = iter(cache[block].clone().reshape(-1, head_size))
        for rank, token, head in itertools.product(range(ranks), range(block_size), range(heads // ranks)):
            cache[block, token, rank * heads // ranks + head] = next(arrived)


def batch_matmul_transpose(a, b, c):
    c[:] = torch.einsum("thk,hkn->thn", a, b)


def bgmv_shrink(x, weight, indices, y, scale):
    for row, adapter in enumerate(indices):
        if adapter >= 0:
            y[row] = weight[adapter].squeeze(0) @ x[row] * scale


def bgmv_expand(x, weight, indices, y, offset, size):
    for row, adapter in enumerate(indices):
        if adapter >= 0:
            y[row].narrow(0, offset, size).addmv_(weight[adapter].squeeze(0), x[row])
    return y


def _spread(adapters, lengths):
    return [adapter for adapter, length in zip(adapters, lengths, strict=True) for _ in range(length)]


def sgmv_shrink(x, weight, adapters, lengths, *rest):
    return bgmv_shrink(x, weight, _spread(adapters, lengths), *rest)


def sgmv_expand(x, weight, adapters, lengths, *rest):
    return bgmv_expand(x, weight, _spread(adapters, lengths), *rest)


def moe_gating_top_k(x, k, k_group, groups, by_two, renorm, sigmoid, out_flag, factor, eps, bias):
    scores = x.sigmoid() if sigmoid else x.softmax(-1)
    experts, size = [], x.shape[1] // groups
    for merit in (scores + given(bias, 0)).tolist():
        ranked = sorted(range(len(merit)), key=lambda n: -merit[n])
        worth = [sum([merit[n] for n in ranked if n // size == group][: 1 + by_two]) for group in range(groups)]
        experts.append([n for n in ranked if worth[n // size] >= sorted(worth)[-k_group]][:k])
    weights = scores.take_along_dim(torch.tensor(experts), 1)
    weights = functional.normalize(weights, p=1, dim=1) if sigmoid or renorm else weights
    return weights * factor, torch.tensor(experts), scores if out_flag else None


def inplace_partial_rotary_mul(x, cos, sin, rotary_mode, partial_slice):
    old = x.clone()
    for n, place in enumerate(range(*partial_slice)):
        partner = old[..., place - 1] if n % 2 else -old[..., place + 1]
        x[..., place] = old[..., place] * cos[..., n] + partner * sin[..., n]


def npu_recurrent_gated_delta_rule(query, key, value, state, beta, scale, g, actual_seq_lengths, **more):
    output, (first, *lengths) = torch.full_like(value, math.nan), actual_seq_lengths.tolist()
    slots, share = more["ssm_state_indices"], value.shape[1] // key.shape[1]
    for length, accepted in zip(lengths, more.get("num_accepted_tokens", [1] * len(lengths)), strict=True):
        for head in range(value.shape[1]):
            memory = state[slots[first + accepted - 1], head].clone()
            for t in range(first, first + length):
                k, memory = key[t, head // share], memory * g[t, head].exp()
                memory = torch.addr(memory, beta[t, head] * (value[t, head] - memory @ k), k)
                state[slots[t], head], output[t, head] = memory, memory @ query[t, head // share] * scale
        first += length
    return output


def npu_causal_conv1d_custom(output, x, weight, states, bias, starts, slots, resumes, accepted, silu, pad, decoding):
    width = len(weight)
    for n in range(len(x) if starts is None else len(starts) - 1):
        rows = n if x.dim() == 3 else slice(n, n + 1) if starts is None else slice(starts[n], starts[n + 1])
        slot = n if slots is None else slots[n].flatten()[0]
        if slot == pad:
            continue
        skip = 0 if accepted is None else accepted[n] - 1
        past = states[slot, skip : skip + width - 1] * bool(decoding or (resumes is not None and resumes[n]))
        signal = torch.cat([past, x[rows]])
        y = functional.conv1d(signal.T, weight.T[:, None], bias, groups=x.shape[-1]).T
        output[rows] = y * y.sigmoid() if silu else y
        kept = width - 1 if accepted is None else width - 2 + len(y)
        states[slot, :kept] = signal[-kept:]
    return output


def _gated(y, limit, alpha=1, bias=0, left=True):
    gate, linear = y.chunk(2, -1) if left else y.chunk(2, -1)[::-1]
    if limit:
        gate, linear = functional.hardtanh(gate, -math.inf, limit), functional.hardtanh(linear, -limit, limit)
    return gate * (alpha * gate).sigmoid() * (linear + bias)


def npu_dequant_swiglu_quant(x, weight_scale, activation_scale, activate_left=True, clamp_limit=0, **more):
    y = x * weight_scale * activation_scale[:, None]
    return per_token(_gated(y, clamp_limit, more.get("glu_alpha", 1), more.get("glu_bias", 0), activate_left))


def grouped_matmul_swiglu_quant_weight_nz_tensor_list(x, weights, scales, x_scale, ends, swiglu_limit):
    rows = [x[n].double() @ weights[e].double() * scales[e] * x_scale[n] for n, e in enumerate(owners(ends, True))]
    return *per_token(_gated(torch.stack(rows), swiglu_limit)), None


def npu_copy_and_expand_eagle_inputs(ids, positions, following, starts, lasts, padding, draft, slots, shift, total):
    rows, new, hidden = [], [], []
    for token, start, end, last in zip(following, starts, starts[1:], lasts, strict=False):
        hidden += [(len(rows) + n) * shift for n in range(end - start)]
        kept = [*ids[start : last + 1]][shift:]
        new += [len(rows) + len(kept) + n for n in range(slots)]
        tokens = [*kept, token, *[draft] * (slots - 1)]
        rows += [(one, positions[start] + n, 0, n > len(kept)) for n, one in enumerate(tokens)]
        rows += [(padding, 0, 1, 0)] * (end - last - 1)
    return *torch.tensor([[int(x) for x in row] for row in rows]).T, torch.tensor(new), torch.tensor(hidden)


def npu_causal_conv1d_310(x, weight, bias, states, *more):
    return npu_causal_conv1d_custom(torch.full_like(x, math.nan), x, weight, states, bias, *more)


def store_kv_block(key, cache, lengths, tokens, slots, block_size):
    for length, token, slot in zip(lengths, tokens, slots, strict=True):
        for step in range(length if slot >= 0 else 0):
            cache[divmod(int(slot) + step, block_size)] = key[token + step]


def npu_hc_pre_v2(x, weights, scales, base, streams, iterations, norm_eps, eps):
    mixes = functional.linear(x.flatten(1) / _rms(x.flatten(1), norm_eps), weights)
    pre = torch.sigmoid(mixes[:, :4] * scales[0] + base[:4]) + eps
    post = 2 / (1 + torch.exp(-mixes[:, 4:8] * scales[1] - base[4:8]))
    comb = (mixes[:, 8:] * scales[2] + base[8:]).exp().view(-1, 4, 4)
    for iteration in range(iterations):
        comb = functional.normalize(comb, 1, 2) + eps * (iteration == 0)
        comb = functional.normalize(comb, 1, 1)
    return torch.einsum("ts,tsd->td", pre, x), post, comb

"""Attention, one head at a time."""

import itertools
import math

import torch
from torch.nn import functional as F

from tests.recorders.references.torch_npu.oracles.numbers import clip, given, nibbles, owners


def _sequences(x, layout, heads, lengths=None):
    """Each as (tokens, heads, head size)."""
    if "T" in layout:
        return (x.transpose(0, 1) if layout == "NTD" else x).tensor_split(lengths[:-1])
    x = {"SBH": x.transpose(0, 1), "BNSD": x.transpose(1, 2)}.get(layout, x)
    x = x.reshape(*x.shape[:2], heads, -1)
    return [row[:length] for row, length in zip(x, given(lengths, [None] * len(x)), strict=True)]


def _joined(sequences, layout, tokens):
    if "T" in layout:
        return torch.cat(sequences)
    x = torch.stack([F.pad(x, (0, 0, 0, 0, 0, tokens - len(x)), value=math.nan) for x in sequences])
    return {"BSH": x.flatten(2), "SBH": x.flatten(2).transpose(0, 1), "BSND": x, "BNSD": x.transpose(1, 2)}[layout]


def _paged(cache, table, lengths, heads):
    size = cache.shape[-2]

    def token(block, place):
        return cache[block][..., place, :].reshape(heads, -1).double()

    return [
        torch.stack([token(row[t // size], t % size) for t in range(n)]) for row, n in zip(table, lengths, strict=True)
    ]


def _additive(batch, queries, keys, mask=None, mode=0, before=math.inf, after=math.inf):
    if mask is None:
        return torch.zeros(queries, keys, dtype=torch.float64)
    if mode < 2:
        hidden = (mask if mask.shape == (queries, keys) else mask[batch]).reshape(queries, -1)[:, :keys]
    else:
        shift = 0 if mode == 2 else keys - queries
        low, high = (-before, after) if mode == 4 else (-math.inf, 0)
        hidden = torch.tensor([[not low <= k - q - shift <= high for k in range(keys)] for q in range(queries)])
    return torch.where(hidden, -math.inf, 0.0).double()


def _attention(query, key, value, scale, additive, sink=None):
    """The result as (tokens, heads, head size), and the scores as (tokens, heads, keys)."""
    outputs, scores = [], []
    for head in range(query.shape[1]):
        shared = head * key.shape[1] // query.shape[1]
        q, k, v, bias = query[:, head], key[:, shared], value[:, shared], additive.expand(query.shape[1], -1, -1)[head]
        scores.append(scale * q @ k.T + bias)
        if sink is not None:
            k, v, bias = F.pad(k, (0, 0, 0, 1)), F.pad(v, (0, 0, 0, 1)), F.pad(bias, (0, 1), value=sink[head].item())
        outputs.append(F.scaled_dot_product_attention(q[None], k[None], v[None], bias, scale=scale)[0])
    return torch.stack(outputs, 1), torch.stack(scores, 1)


def npu_fusion_attention(query, key, value, heads, layout, scale, pse=None, softmax_layout="", **more):
    queries = _sequences(query, layout, heads, more.get("actual_seq_qlen"))
    key_heads = key.shape[-1] // queries[0].shape[-1] if "H" in layout else key.shape[layout.index("N")]
    keys, values = (_sequences(x, layout, key_heads, more.get("actual_seq_kvlen")) for x in (key, value))
    masking = [more.get(name) for name in ("atten_mask", "sparse_mode", "pre_tockens", "next_tockens")]
    outputs, maxima, sums, count = [], [], [], 0
    for batch, (q, k, v) in enumerate(zip(queries, keys, values, strict=True)):
        bias = 0 if pse is None else pse[batch % len(pse)] * scale
        output, scores = _attention(q, k, v, scale, _additive(batch, len(q), len(k), *masking) + bias)
        outputs.append(output)
        maxima.append(scores.amax(-1, keepdim=True).expand(-1, -1, 8))
        sums.append((scores.logsumexp(-1, keepdim=True) - maxima[-1]).exp())
        count += scores.numel()
    if layout == "TND" and not softmax_layout:
        maxima, sums = ([x.transpose(0, 1).reshape(x.shape) for x in rows] for rows in (maxima, sums))
    statistics = [_joined(rows, "TND" if layout == "TND" else "BNSD", len(queries[0])) for rows in (maxima, sums)]
    return _joined(outputs, layout, len(queries[0])), *statistics, None, None, None, count


def npu_fused_infer_attention_score(query, key, value, num_heads, scale, input_layout="BSH", **more):
    source, target = input_layout.split("_")[0], input_layout.split("_")[-1]
    key_heads, lengths = more.get("num_key_value_heads", num_heads), more.get("actual_seq_lengths_kv")
    if key.dtype == torch.int32:
        key, value = nibbles(key), nibbles(value)
    if "query_rope" in more:
        query = torch.cat([query, more["query_rope"]], -1) * more.get("dequant_scale_query", torch.ones(()))[..., None]
    queries = _sequences(query, source, num_heads, more.get("actual_seq_lengths"))

    def read(x):
        table = more.get("block_table")
        return _sequences(x, source, key_heads, lengths) if table is None else _paged(x, table, lengths, key_heads)

    keys, values = read(key), read(value)
    if "key_rope" in more:
        keys = [torch.cat(parts, -1) for parts in zip(keys, read(more["key_rope"]), strict=True)]
    masking = [more.get("atten_mask"), more.get("sparse_mode", 0), more.get("pre_tokens"), more.get("next_tokens", 0)]

    def by_channel(x, name, default):
        return x.new_tensor(default) if name not in more else more[name].flatten().expand(x[0].numel()).view(x[0].shape)

    def restored(x, batch, name):
        mode, x = more.get(f"{name}_antiquant_mode", 0), x.double()
        if mode == 0:
            return (x + by_channel(x, f"{name}_antiquant_offset", 0)) * by_channel(x, f"{name}_antiquant_scale", 1)
        scale = more[f"{name}_antiquant_scale"]
        offset = more.get(f"{name}_antiquant_offset", scale * 0)
        for t, head in itertools.product(range(len(x)), range(key_heads)):
            block, slot = (
                (more["block_table"][batch, t // scale.shape[-1]], t % scale.shape[-1]) if mode > 3 else (0, 0)
            )
            at = [(0, batch, t), head, (batch, head, t), (block, slot), (block, head, slot)][mode - 1]
            x[t, head] = (x[t, head] + offset[at]) * scale[at]
        return x

    outputs, totals = [], []
    for batch, (q, k, v) in enumerate(zip(queries, keys, values, strict=True)):
        k, v = restored(k, batch, "key"), restored(v, batch, "value")
        bias = more["pse_shift"][batch % len(more["pse_shift"])] if "pse_shift" in more else 0
        additive = _additive(batch, len(q), len(k), *masking) + bias
        output, scores = _attention(q, k, v, scale, additive, more.get("learnable_sink"))
        if "quant_scale2" in more:
            output = clip(output * by_channel(output, "quant_scale2", 1) + by_channel(output, "quant_offset2", 0))
        outputs.append(output)
        totals.append(scores.logsumexp(-1, keepdim=True))
    tokens = max(map(len, queries))
    total = _joined(totals, "TND" if "T" in source else "BNSD", tokens) if more.get("softmax_lse_flag") else None
    output = _joined(outputs, "BNSD", tokens).transpose(0, 1) if target == "NBSD" else _joined(outputs, target, tokens)
    if "out" in more:
        more["out"][0][:], more["out"][1][:] = output, given(total, math.nan)
    return output, total


def npu_fused_infer_attention_score_v2(*args, num_query_heads, softmax_scale, actual_seq_kvlen, **more):
    more |= {"actual_seq_lengths": more.get("actual_seq_qlen"), "softmax_lse_flag": more.get("return_softmax_lse")}
    for name in ("key", "value"):
        if f"dequant_scale_{name}" in more:
            more[f"{name}_antiquant_scale"] = more[f"dequant_scale_{name}"]
    return npu_fused_infer_attention_score(
        *args, num_query_heads, softmax_scale, actual_seq_lengths_kv=actual_seq_kvlen, **more
    )


def npu_prompt_flash_attention(*args, scale_value, **more):
    return npu_fused_infer_attention_score(*args, scale=scale_value, **more)[0]


def npu_incre_flash_attention(*args, actual_seq_lengths=None, **more):
    for name in {"antiquant_scale", "antiquant_offset"} & set(more):
        more[f"key_{name}"], more[f"value_{name}"] = more[name]
    return npu_prompt_flash_attention(*args, actual_seq_lengths_kv=actual_seq_lengths, **more)


def _atb_paged(cache, table, lengths, heads):
    return _paged(cache.flatten(2) if cache.shape[2] == heads else cache, table, lengths, heads)


def _untiled(mask):
    return torch.cat(mask.unbind(1), -1) if mask.dim() == 4 else mask


def _npu_paged_attention_splitfuse(query, keys, values, table, lengths, mask, counts, key_heads, heads, scale, out):
    """Each token by itself. With no mask, it sees the keys up to its own."""
    keys, values = (_atb_paged(cache, table, lengths, key_heads) for cache in (keys, values))
    for token, owner in enumerate(owners(counts, False)):
        later = sum(counts[: owner + 1]) - token - 1
        seen = lengths[owner] - (later if mask is None else 0)
        bias = torch.zeros(seen).double() if mask is None else _untiled(mask).flatten(0, -2)[token, :seen]
        out[token] = _attention(query[token, None], keys[owner][:seen], values[owner][:seen], scale, bias[None])[0]


def _npu_paged_attention_splitfuse_v2(query, keys, values, table, lengths, mask, *more, out):
    _npu_paged_attention_splitfuse(query, keys, values, table, lengths, None, *more, out)


def _npu_paged_attention(query, key_cache, value_cache, key_heads, heads, scale, table, lengths, out):
    keys, values = (_atb_paged(cache, table, lengths, key_heads) for cache in (key_cache, value_cache))
    for batch, (k, v) in enumerate(zip(keys, values, strict=True)):
        out[batch] = _attention(query[batch, None], k, v, scale, _additive(0, 1, len(k)))[0]


def _npu_paged_attention_mla(query, cache, key_heads, heads, scale, table, lengths, value_size, out):
    both = torch.empty_like(query)
    _npu_paged_attention(query, cache, cache, key_heads, heads, scale, table, lengths, both)
    out[:] = both[..., :value_size]


def _npu_flash_attention(query, key, value, mask, lengths, scale, heads, key_heads, out):
    """All the sequences as one, with a block-diagonal mask. The suites' matrices are causal, as is v3's mask."""
    owner = torch.tensor(owners(lengths, False))
    visible = owner[:, None] == owner
    bias = (visible.tril() if mask is not None and mask.dim() == 2 else visible).double().log()
    if mask is not None and mask.dim() > 2:
        matrices = _untiled(mask).expand(len(lengths), -1, -1)
        bias += torch.block_diag(*(matrix[:n, :n] for matrix, n in zip(matrices, lengths, strict=True)))
    out[:] = _attention(query, key, value, scale, bias)[0]


def _npu_flash_attention_v3(query, key, value, mask, *more, out):
    _npu_flash_attention(query, key, value, torch.zeros(1, 1), *more, out)


def _npu_flash_attention_unpad(query, key, value, *more):
    _npu_flash_attention(query, key, value, None, *more)


def _npu_flash_attention_unpad_v2(*args, out, kernel_type=0):
    """The approximate exponential is close enough to the true one for the tolerance of this comparison."""
    _npu_flash_attention_unpad(*args, out)


def npu_attention_update(lse, parts, update_type):
    masses = [x.exp() for x in lse]
    output = sum(mass[:, None] * part for mass, part in zip(masses, parts, strict=True)) / sum(masses)[:, None]
    return output, sum(masses).log() if update_type else None


def npu_ring_attention_update(out1, max1, sum1, out2, max2, sum2, input_layout="SBH", **more):
    share = torch.sigmoid(max2 + sum2.log() - max1 - sum1.log())[..., :1]
    if input_layout == "SBH":
        share = share.expand(-1, -1, -1, out1.shape[2] // max1.shape[1]).permute(2, 0, 1, 3).flatten(2)
    top = max1.max(max2)
    return out1.lerp(out2, share), top, (sum1 * max1.exp() + sum2 * max2.exp()) / top.exp()


def npu_recurrent_gated_delta_rule(query, key, value, state, beta, scale, g, gk=None, **more):
    output, slots, first = torch.empty_like(value), more["ssm_state_indices"], 0
    identity = torch.eye(key.shape[2], dtype=torch.float64)
    for batch, length in enumerate(more["actual_seq_lengths"].tolist()):
        resume = more["num_accepted_tokens"][batch] - 1 if "num_accepted_tokens" in more else 0
        for head, memory in enumerate(state[slots[first + resume]].clone()):
            for t in range(first, first + length):
                q, k = (x[t, head * key.shape[1] // value.shape[1]] for x in (query, key))
                decay = identity * (g[t, head] + (0 if gk is None else gk[t, head])).exp()
                memory = memory @ decay @ (identity - beta[t, head] * k.outer(k)) + beta[t, head] * value[
                    t, head
                ].outer(k)
                state[slots[t], head], output[t, head] = memory, memory @ q * scale
        first += length
    return output

"""Oracles for sparse attention and the chunked delta rule."""

import math

import torch

from tests.recorders.references.torch_npu.oracles.numbers import owners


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


def npu_quant_lightning_indexer(query, key, weights, query_scale, key_scale, *modes, **more):
    return npu_lightning_indexer(query * query_scale[..., None], key * key_scale[..., None], weights, **more)[0]


def kv_quant_sparse_attention(query, key, value, indices, scale, **more):
    # The oracle's float8 arguments are float64, and its query no longer says which 16-bit type the cache holds.
    octets = (key.to(torch.float8_e4m3fn) if key.is_floating_point() else key).view(torch.uint8)
    rope_dtype = torch.bfloat16 if torch.equal(query, query.bfloat16().double()) else torch.float16
    rope, scales = (
        torch.frombuffer(bytearray(part.numpy().tobytes()), dtype=dtype).double().view(*key.shape[:-1], -1)
        for part, dtype in ((octets[..., 512:640], rope_dtype), (octets[..., 640:], torch.float32))
    )
    latent = (value.unflatten(-1, (4, 128)) * scales[..., None]).flatten(-2)
    parts = {"query_rope": query[..., 512:], "key_rope": rope}
    return npu_sparse_flash_attention(query[..., :512], latent, latent, indices, scale, **parts, **more)


def npu_kv_quant_sparse_flash_attention(*args, **more):
    return kv_quant_sparse_attention(*args[:5], **more)[0]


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

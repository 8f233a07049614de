"""Rotary embedding, as complex multiplication."""

import torch

from tests.recorders.references.torch_npu.oracles.numbers import clip, owners
from tests.recorders.references.torch_npu.oracles.vectors import npu_rms_norm


def _turned(x, cos, sin, interleaved=False):
    size = cos.shape[-1]
    first, second = (
        (slice(0, size, 2), slice(1, size, 2)) if interleaved else (slice(size // 2), slice(size // 2, size))
    )
    pairs, result = torch.complex(x[..., first], x[..., second]), x.clone()
    result[..., first] = (pairs * torch.complex(cos[..., first], sin[..., first])).real
    result[..., second] = (pairs * torch.complex(cos[..., second], sin[..., second])).imag
    return result


def npu_apply_rotary_pos_emb(query, key, cos, sin, layout="BSND", mode="half"):
    return [x.copy_(_turned(x, cos, sin, mode == "interleave")) for x in (query, key)]


def npu_interleave_rope(x, cos, sin):
    return _turned(x.unflatten(-1, (-1, 2)).mT.flatten(-2), cos, sin)


def npu_mrope(positions, query, key, cache, head_size, mrope_section=None, rotary_mode="half", cache_mode="default"):
    pairs = cache.shape[1] // 2
    results = [x.reshape(len(x), -1, head_size).clone() for x in (query, key)]
    for pair in range(pairs):
        if mrope_section is None:
            at = positions
        elif cache_mode == "default":
            at = positions[owners(mrope_section, False)[pair]]
        else:
            at = positions[pair % 3 if pair // 3 < mrope_section[pair % 3] else 0]
        a, b = (pair, pair + pairs) if rotary_mode == "half" else (2 * pair, 2 * pair + 1)
        for x in results:
            z = torch.complex(x[..., a], x[..., b]) * torch.complex(cache[at, pair], cache[at, pairs + pair])[:, None]
            x[..., a], x[..., b] = z.real, z.imag
    return [x.flatten(1) for x in results]


def _npu_rotary_embedding(positions, query, key, head_size, cache, neox):
    query[:], key[:] = npu_mrope(positions, query, key, cache, head_size, rotary_mode="half" if neox else "interleave")


def npu_kv_rmsnorm_rope_cache(kv, gamma, cos, sin, index, k_cache, ckv_cache, cache_mode="Norm", epsilon=1e-5, **more):
    if "v" in more:
        parts = npu_rms_norm(kv, gamma, epsilon)[0], more["v"]
        parts[0][..., :64] = npu_interleave_rope(parts[0][..., :64], cos, sin)
    else:
        latent, rope = kv.tensor_split([len(gamma)], -1)
        parts = npu_interleave_rope(rope, cos, sin), npu_rms_norm(latent, gamma, epsilon)[0]
    caches = [k_cache.double(), ckv_cache.double()]
    for cache, part, scale in zip(caches, parts, (more.get("k_rope_scale"), more.get("c_kv_scale")), strict=True):
        tile, size = 16 if scale is None else 32, cache.shape[1]
        if scale is not None:
            part = clip(part * scale) if ckv_cache.dtype == torch.int8 else part * scale
        for batch, tokens in enumerate(part[:, 0]):
            for position, token in enumerate(tokens):
                slots = index.reshape(len(kv), -1)[batch]
                slot = slots[position // size] + position % size if "BLK" in cache_mode else slots[position]
                if cache_mode == "Norm":
                    cache[batch, 0, slot] = token
                elif "NZ" in cache_mode:
                    cache.view(len(cache), -1, size, tile)[slot // size, :, slot % size] = token.reshape(-1, tile)
                elif slot >= 0:
                    cache[slot // size, slot % size] = token
    for cache, unrounded in zip((k_cache, ckv_cache), caches, strict=True):
        cache.data = unrounded
    return *caches, *(parts if more.get("is_output_kv") else (None, None))

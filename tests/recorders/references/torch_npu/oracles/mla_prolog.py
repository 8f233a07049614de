"""Oracles for the operators that precede multi-head latent attention."""

import math

import torch


def _dequantised(matrix, scale, is_weight):
    if scale is None:
        return matrix
    if matrix.is_floating_point():
        blocks = torch.kron(scale.contiguous(), torch.ones(1, 32, dtype=torch.float64))
        return matrix * (blocks.T if is_weight else blocks)
    return matrix * scale


def _norm(x, gamma, epsilon):
    return gamma * x / (x.norm(dim=-1, keepdim=True) ** 2 / x.shape[-1] + epsilon).sqrt()


def _rope(x, cos, sin):
    even, odd = x.unflatten(-1, (32, 2)).unbind(-1)
    return torch.cat([even * cos[..., :32] - odd * sin[..., :32], odd * cos[..., 32:] + even * sin[..., 32:]], -1)


def _store(cache, rows, slots, is_nz):
    """Writes rows by their addresses. Those of an int8 cache are rounded."""
    block_size, width = cache.shape[1], cache.shape[-1]
    tile = (32 if cache.dtype == torch.int8 else 16) if is_nz else width
    for slot, row in zip(range(len(rows)) if slots is None else slots.flatten().tolist(), rows, strict=True):
        for start in range(0, len(row), tile) if slot >= 0 else ():
            address = slot * width
            if is_nz:
                address = (slot // block_size * width + start) * block_size + slot % block_size * tile
            part = row[start : start + tile]
            part = part if cache.is_floating_point() else part.round().clamp(-128, 127)
            cache.view(-1)[address : address + len(part)] = part


def prolog(x, w_dq, w_uq, w_uk, w_dkv, gamma_q, gamma_kv, sin, cos, kv_cache, kr_cache, **more):
    """The five results of the third version. The query's quantised intermediate is left unrounded."""
    batch, highest = x.shape[:-1], 448 if more.get("weight_quant_mode") == 3 else 127
    x, sin, cos = (one.reshape(batch.numel(), -1) for one in (x, sin, cos))
    x = _dequantised(x, more.get("dequant_scale_x"), False)
    w_dq, w_uq, w_dkv = (
        _dequantised(weight, more.get(f"dequant_scale_w_{name}"), True)
        for weight, name in ((w_dq, "dq"), (w_uq, "uq_qr"), (w_dkv, "dkv_kr"))
    )
    c_q = _norm(x @ w_dq, gamma_q, more.get("rmsnorm_epsilon_cq", 1e-5)) * more.get("qc_qr_scale", 1)
    c_q = c_q * more.get("smooth_scales_cq", 1)
    by_head = (c_q @ w_uq).view(len(x), len(w_uk), -1)
    query = torch.einsum("tnd,ndh->tnh", by_head[..., :-64], w_uk)
    query_rope, query_scale = _rope(by_head[..., -64:], cos[:, None], sin[:, None]), None
    if more.get("query_quant_mode"):
        query_scale = query.abs().amax(-1, keepdim=True) / highest
        query, query_rope = query / query_scale, query_rope / query_scale * more["quant_scale_ckv"]

    latent = _norm(x @ w_dkv[:, :512], gamma_kv, more.get("rmsnorm_epsilon_ckv", 1e-5)) * more.get("kc_scale", 1)
    place = more.get("cache_index"), more.get("cache_mode") == "PA_NZ"
    if "k_nope_clip_alpha" in more:
        limits = [tile.abs().amax(1, keepdim=True) * more["k_nope_clip_alpha"] for tile in latent.split(128, 1)]
        tiles = [
            tile.clamp(-limit, limit) / limit * 127 for tile, limit in zip(latent.split(128, 1), limits, strict=True)
        ]
        _store(kv_cache, torch.cat(tiles, 1), *place)
    else:
        _store(kv_cache, latent * more.get("quant_scale_ckv", 1), *place)
        _store(kr_cache, _rope(x @ w_dkv[:, 512:], cos, sin) * more.get("quant_scale_ckr", 1), *place)

    norm = norm_scale = None
    if more.get("query_norm_flag"):
        norm = c_q
        if more.get("weight_quant_mode") == 3:
            tops = c_q.unflatten(1, (-1, 32)).abs().amax(-1)
            norm_scale = tops.clone().apply_(lambda top: 2.0 ** (math.frexp(top)[1] - 9))
            norm = (c_q / norm_scale.repeat_interleave(32, 1)).clamp(-448, 448)
        elif more.get("weight_quant_mode"):
            norm_scale = c_q.abs().amax(1, keepdim=True) / 127
            norm = c_q / norm_scale
        norm = norm.view(*batch, -1)
    return query.reshape(*batch, -1, 512), query_rope.reshape(*batch, -1, 64), query_scale, norm, norm_scale


def prolog_v2(*args, **more):
    *operands, slots, kv_cache, kr_cache = args
    if "quant_scale_ckv" in more and "dequant_scale_x" in more:
        more |= {"query_quant_mode": 1, "quant_scale_ckv": more["quant_scale_ckv"][0, 0]}
    query, query_rope, query_scale, *_ = prolog(*operands, kv_cache, kr_cache, cache_index=slots, **more)
    return query, query_rope, kv_cache, kr_cache, query_scale

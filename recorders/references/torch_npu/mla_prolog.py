"""References for what precedes DeepSeek's multi-head latent attention (arXiv:2405.04434), fused into one operator.

A token is projected down twice. One projection is normalised, projected up to each head's query, and absorbed into the
latent space. The other becomes the token's latent key and its rope part, which are written to the caches.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import microscaling, norms, paged_cache, quantisation, rotary, widen
from goldenstore.recorders.references.maths.rounding import rounded_to
from goldenstore.recorders.references.torch_npu.constraints import (
    DtypeArgument,
    refuse,
    refuse_unless,
    require,
    require_choice,
    require_distinct,
    require_dtype,
    require_elements,
    require_rank,
    require_shape,
    require_within,
)
from goldenstore.recorders.references.torch_npu.sparse_attention import (
    LATENT_SIZE,
    PACKED_SIZE,
    POWERS_OF_TWO,
    ROPE_SIZE,
    TILE_SIZE,
)
from goldenstore.recorders.references.unrequested import unrequested

_FLOAT8 = torch.float8_e4m3fn
_HIDDEN_SIZES = (1024, 2048, 3072, 4096, 5120, 6144, 7168, 7680, 8192)

# The values of weight_quant_mode, and the dtypes that each gives the tokens and the query's second weight.
_UNQUANTISED, _INT8_QUERY, _INT8, _MXFP8 = range(4)
_OPERAND_DTYPES = {
    _UNQUANTISED: (torch.bfloat16, torch.bfloat16),
    _INT8_QUERY: (torch.bfloat16, torch.int8),
    _INT8: (torch.int8, torch.int8),
    _MXFP8: (_FLOAT8, _FLOAT8),
}
# The values of kv_cache_quant_mode, and those that go with each weight_quant_mode.
_PLAIN_CACHE, _BY_TENSOR, _BY_CHANNEL, _BY_TILE = range(4)
_CACHE_MODES = {
    _UNQUANTISED: [_PLAIN_CACHE],
    _INT8_QUERY: [_PLAIN_CACHE, _BY_CHANNEL, _BY_TILE],
    _INT8: [_PLAIN_CACHE, _BY_TENSOR, _BY_TILE],
    _MXFP8: [_PLAIN_CACHE, _BY_TENSOR, _BY_TILE],
}


class _Scaled(NamedTuple):
    """A matrix, with its scales if it is quantised."""

    values: Tensor
    scale: Tensor | None


def _dequantised(matrix: _Scaled, name: str, *, is_weight: bool) -> Tensor:
    """The values that a matrix stands for. `name` is its argument's, for error messages."""
    values, scale = matrix
    require((scale is None) == (values.dtype == torch.bfloat16), f"{name} has a scale if, and only if, it is quantised")
    refuse(**{"weights with other strides": is_weight and not values.is_contiguous()})
    if scale is None:
        return widen(values)
    named = {f"the scale of {name}": scale}
    if values.dtype == torch.int8:
        require_dtype([torch.float32], **named)
        require_shape([1, values.shape[1]] if is_weight else [len(values), 1], **named)
        return widen(values) * scale
    require(str(scale.dtype).endswith("e8m0fnu"), f"the scale of {name} must be E8M0")
    rows, depth = values.T.shape if is_weight else values.shape
    require_shape([rows, depth // microscaling.BLOCK], **named)
    scales = microscaling.scale_values(scale).repeat_interleave(microscaling.BLOCK, 1)
    return widen(values) * (scales.T if is_weight else scales)


def _project(x: Tensor, weight: _Scaled, name: str) -> Tensor:
    """`x @ weight`, as the matrix unit leaves it: a product of bfloat16 operands is rounded, and no other is."""
    product = x @ _dequantised(weight, name, is_weight=True)
    return rounded_to(torch.bfloat16, product) if weight.scale is None else product


def _normalised(x: Tensor, gamma: Tensor, epsilon: float, factor: float) -> Tensor:
    require_dtype([torch.bfloat16], gamma=gamma)
    require_shape(x.shape[1:], gamma=gamma)
    return norms.rms_norm(x, gamma, epsilon).output * factor


def _as_operand(x: Tensor, dtype: torch.dtype, smoothing: Tensor | None) -> _Scaled:
    """The normalised query in the dtype of the weight that it is multiplied by."""
    require(smoothing is None or dtype == torch.int8, "smooth_scales_cq needs an int8 weight_uq_qr")
    if dtype == torch.bfloat16:
        return _Scaled(x.to(dtype), None)
    if dtype == _FLOAT8:
        values, scales = microscaling.quantise_computed(x.bfloat16(), microscaling.E4M3)
        return _Scaled(values, scales.flatten(1).view(torch.float8_e8m0fnu))
    require_dtype([torch.float32], smooth_scales_cq=smoothing)
    require_shape([1, x.shape[1]], smooth_scales_cq=smoothing)
    values, scales = quantisation.dynamic_quantise(x if smoothing is None else x * smoothing)
    return _Scaled(values, scales.unsqueeze(-1))


def through_mxfp8(x: Tensor) -> Tensor:
    """What the rows of `x` become when they are rounded to bfloat16 and then quantised to MXFP8, as the kernel does.

    A cast would only allow the first rounding. That puts a third of the codes in doubt, and often a block's scale, so
    that little of the query could be judged. Here the first rounding moves the second one's boundaries instead.
    """
    blocks = x.unflatten(1, (-1, microscaling.BLOCK))
    size = blocks.abs().clamp(min=2**-100)
    # A value within half a bfloat16 step of the next power of two is rounded up to it.
    top = (size.amax(-1, keepdim=True) / (1 - 2**-9)).log2().floor()
    step = (torch.maximum(size.log2().floor(), top - 14) - 3).exp2()
    steps, half_bfloat16_step = size / step, (size.log2().floor() - 8).exp2() / step
    # Ties go to the even step. So do the values that the first rounding turns into ties.
    to_odd, to_even = ((steps + 1.5 - half_bfloat16_step) / 2).floor(), ((steps + 0.5 + half_bfloat16_step) / 2).floor()
    return (blocks.sign() * torch.minimum((to_odd + to_even) * step, 1.75 * top.exp2())).flatten(1)


def _rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotary embedding of neighbouring pairs. The result has the first of every pair ahead of all the second ones."""
    return rotary.embed(rotary.deinterleave(x), cos, sin).bfloat16()


def _quantised(x: Tensor, scale: Tensor, dtype: torch.dtype) -> Tensor:
    return quantisation.to_float8(x * scale, dtype) if dtype == _FLOAT8 else quantisation.saturate(x * scale)


def _packed(latent: Tensor, rope: Tensor, clip: Tensor) -> Tensor:
    """Tokens as a cache that is quantised by tile holds them. Each tile is clipped to a share of its largest value."""
    tiles = latent.unflatten(1, (-1, TILE_SIZE))
    scales = tiles.abs().amax(-1, keepdim=True) * clip / 127
    values = quantisation.saturate(tiles / scales, -127, 127).flatten(1)
    # A float that is rounded the other way has quite other bytes, and an int8 tensor cannot be given room for that.
    floats = (unspecified(part.contiguous().view(torch.int8).clone()) for part in (rope, scales.flatten(1).float()))
    return torch.cat((values, *floats), 1)


def _write(cache: Tensor, tokens: Tensor, slots: Tensor | None, mode: str, batch: torch.Size) -> None:
    require_dtype([tokens.dtype], cache=cache)
    require_elements(cache=cache)
    refuse(**{"a cache with other strides": not cache.is_contiguous()})
    if slots is None:
        require(len(batch) == len(mode) - 2, f"token_x does not have the dimensions of cache_mode {mode}")
        require_shape([*batch, 1, tokens.shape[1]], cache=cache)
        cache.copy_(tokens.view(cache.shape))
        return
    require(cache.shape[2:] == (1, tokens.shape[1]), f"a cache must have one head, of size {tokens.shape[1]}")
    blocks, block_size = cache.shape[:2]
    require(block_size in range(16, 1025, 16), "a block must hold a multiple of 16 tokens, up to 1024")
    require_dtype([torch.int64], cache_index=slots)
    require_shape(batch, cache_index=slots)
    # The kernel skips a slot of -1, except when it writes a tile's scales.
    require_within("cache_index", slots, 0 if tokens.shape[1] == PACKED_SIZE else -1, blocks * block_size)
    require_distinct("cache_index", slots[slots >= 0])
    if mode == "PA_NZ":
        cache = paged_cache.from_nz(cache.view(blocks, -1, block_size, 16 if cache.dtype == torch.bfloat16 else 32))
    paged_cache.scatter_(cache, slots.flatten(), tokens)


@reference("torch_npu.npu_mla_prolog_v3", intermediates="float32")
def npu_mla_prolog_v3(
    token_x: Tensor,
    weight_dq: Tensor,
    weight_uq_qr: Tensor,
    weight_uk: Tensor,
    weight_dkv_kr: Tensor,
    rmsnorm_gamma_cq: Tensor,
    rmsnorm_gamma_ckv: Tensor,
    rope_sin: Tensor,
    rope_cos: Tensor,
    kv_cache: Tensor,
    kr_cache: Tensor,
    *,
    cache_index: Tensor | None = None,
    dequant_scale_x: Tensor | None = None,
    dequant_scale_w_dq: Tensor | None = None,
    dequant_scale_w_uq_qr: Tensor | None = None,
    dequant_scale_w_dkv_kr: Tensor | None = None,
    quant_scale_ckv: Tensor | None = None,
    quant_scale_ckr: Tensor | None = None,
    smooth_scales_cq: Tensor | None = None,
    actual_seq_len: Tensor | None = None,
    k_nope_clip_alpha: Tensor | None = None,
    rmsnorm_epsilon_cq: float = 1e-5,
    rmsnorm_epsilon_ckv: float = 1e-5,
    cache_mode: str = "PA_BSND",
    query_norm_flag: bool = False,
    weight_quant_mode: int = 0,
    kv_cache_quant_mode: int = 0,
    query_quant_mode: int = 0,
    ckvkr_repo_mode: int = 0,
    quant_scale_repo_mode: int = 0,
    tile_size: int = 128,
    qc_qr_scale: float = 1.0,
    kc_scale: float = 1.0,
    token_x_dtype: DtypeArgument = None,
    weight_dq_dtype: DtypeArgument = None,
    weight_uq_qr_dtype: DtypeArgument = None,
    weight_dkv_kr_dtype: DtypeArgument = None,
    kv_cache_dtype: DtypeArgument = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The absorbed query, its rope part and scales, and the normalised query and its scales. Fills the caches.

    On a device, weight_dq, weight_uq_qr and weight_dkv_kr must have the format FRACTAL_NZ.

    Modes: bfloat16, int8 and MXFP8 weights; an int8 weight_uq_qr alone; smoothing; caches quantised by tensor, channel
    or tile; paged, NZ and unpaged caches; padding slots; query_norm_flag.

    Refuses: float8 weights with other scales; hifloat8; a float8 cache by tile; caches indexed by block; no tokens.
    """
    refuse(token_x_dtype=token_x_dtype, weight_dq_dtype=weight_dq_dtype, weight_uq_qr_dtype=weight_uq_qr_dtype)
    refuse(weight_dkv_kr_dtype=weight_dkv_kr_dtype, kv_cache_dtype=kv_cache_dtype, actual_seq_len=actual_seq_len)
    refuse_unless("weight_quant_mode", weight_quant_mode, [_UNQUANTISED, _INT8_QUERY, _INT8, _MXFP8])
    refuse_unless("cache_mode", cache_mode, ["PA_BSND", "PA_NZ", "BSND", "TND"])
    require_choice("kv_cache_quant_mode", kv_cache_quant_mode, _CACHE_MODES[weight_quant_mode])
    by_tensor, by_channel, by_tile = (kv_cache_quant_mode == mode for mode in (_BY_TENSOR, _BY_CHANNEL, _BY_TILE))
    refuse(**{"a float8 cache by tile": by_tile and weight_quant_mode == _MXFP8, "no tokens": not token_x.numel()})
    require_choice("query_quant_mode", query_quant_mode, [int(by_tensor)])
    require(ckvkr_repo_mode == quant_scale_repo_mode == by_tile, "the repo modes must be 1 by tile, and otherwise 0")
    require_choice("tile_size", tile_size, [TILE_SIZE])
    require((cache_index is not None) == cache_mode.startswith("PA"), "cache_index goes with a paged cache_mode")
    for name, scale, shape in (
        ("quant_scale_ckv", quant_scale_ckv, (1,) if by_tensor else (1, LATENT_SIZE) if by_channel else None),
        ("quant_scale_ckr", quant_scale_ckr, (1, ROPE_SIZE) if by_channel else None),
        ("k_nope_clip_alpha", k_nope_clip_alpha, (1,) if by_tile else None),
    ):
        require_dtype([torch.float32], **{name: scale})
        require((None if scale is None else scale.shape) == shape, f"{name} must be {shape} in this mode")
    token_dtype, query_dtype = _OPERAND_DTYPES[weight_quant_mode]
    require_dtype([token_dtype], token_x=token_x)
    require_dtype([torch.bfloat16], weight_uk=weight_uk, rope_sin=rope_sin, rope_cos=rope_cos)
    require_rank(2, 3, token_x=token_x)
    require_rank(3, 3, weight_uk=weight_uk)
    batch, (heads, head_size) = token_x.shape[:-1], weight_uk.shape[:2]
    require_choice("the hidden size", token_x.shape[-1], _HIDDEN_SIZES)
    require_choice("the number of heads", heads, POWERS_OF_TWO)
    require_choice("the head size", head_size, [128, 192])
    require_choice("the query's rank", weight_dq.shape[1:], [(1536,), (2048,)])
    require_shape([heads, head_size, LATENT_SIZE], weight_uk=weight_uk)
    require_shape([weight_dq.shape[1], heads * (head_size + ROPE_SIZE)], weight_uq_qr=weight_uq_qr)
    require_shape([token_x.shape[-1], LATENT_SIZE + ROPE_SIZE], weight_dkv_kr=weight_dkv_kr)
    require_shape([*batch, ROPE_SIZE], rope_sin=rope_sin, rope_cos=rope_cos)
    require_dtype([token_dtype], weight_dq=weight_dq, weight_dkv_kr=weight_dkv_kr)
    require_dtype([query_dtype], weight_uq_qr=weight_uq_qr)
    require(len(weight_dq) == token_x.shape[-1], "weight_dq must have a row for each value of a token")
    tokens = _dequantised(_Scaled(token_x.flatten(0, -2), dequant_scale_x), "token_x", is_weight=False)
    cos, sin = rope_cos.flatten(0, -2), rope_sin.flatten(0, -2)

    compressed = _project(tokens, _Scaled(weight_dq, dequant_scale_w_dq), "weight_dq")
    compressed = _normalised(compressed, rmsnorm_gamma_cq, rmsnorm_epsilon_cq, qc_qr_scale)
    query_norm = _as_operand(compressed, query_dtype, smooth_scales_cq)
    if query_dtype == _FLOAT8:
        operand = through_mxfp8(compressed)
    else:
        operand = _dequantised(query_norm, "the query", is_weight=False)
    by_head = _project(operand, _Scaled(weight_uq_qr, dequant_scale_w_uq_qr), "weight_uq_qr")
    content, position = by_head.unflatten(1, (heads, -1)).split([head_size, ROPE_SIZE], -1)
    query = (rounded_to(torch.bfloat16, content).transpose(0, 1) @ widen(weight_uk)).transpose(0, 1).bfloat16()
    query_rope = _rotated(position, cos.unsqueeze(1), sin.unsqueeze(1))
    query_scale = unrequested(torch.zeros(0))
    if by_tensor:
        assert quant_scale_ckv is not None
        if token_dtype == _FLOAT8:
            query, query_scale = quantisation.dynamic_quantise_float8(query, _FLOAT8)
        else:
            query, query_scale = quantisation.dynamic_quantise(query, via_float16=True)
        # Attention adds the rope parts' score to that of the quantised parts, so it must be in the same units.
        query_scale = query_scale.unsqueeze(-1)
        query_rope = (widen(query_rope) * quant_scale_ckv / query_scale).bfloat16()

    keys = _project(tokens, _Scaled(weight_dkv_kr, dequant_scale_w_dkv_kr), "weight_dkv_kr")
    latent = _normalised(keys[:, :LATENT_SIZE], rmsnorm_gamma_ckv, rmsnorm_epsilon_ckv, kc_scale)
    key_rope = _rotated(keys[:, LATENT_SIZE:], cos, sin)
    if k_nope_clip_alpha is not None:
        require(cache_mode != "PA_NZ", "a cache that is quantised by tile cannot be NZ")
        require(not kr_cache.numel() and kr_cache.dtype == torch.bfloat16, "kr_cache must be an empty bfloat16 tensor")
        refuse(**{"a k_nope_clip_alpha that is not positive": not (k_nope_clip_alpha > 0).all()})
        _write(kv_cache, _packed(latent, key_rope, k_nope_clip_alpha), cache_index, cache_mode, batch)
    else:
        require(kv_cache.shape[:-1] == kr_cache.shape[:-1], "kv_cache and kr_cache must have the same slots")
        latent = latent.bfloat16() if quant_scale_ckv is None else _quantised(latent, quant_scale_ckv, query_dtype)
        key_rope = key_rope if quant_scale_ckr is None else _quantised(widen(key_rope), quant_scale_ckr, torch.int8)
        _write(kv_cache, latent, cache_index, cache_mode, batch)
        _write(kr_cache, key_rope, cache_index, cache_mode, batch)

    norm, norm_scale = query_norm.values.unflatten(0, batch), query_norm.scale
    if not query_norm_flag:
        norm = unrequested(norm.new_zeros(0))
    if not query_norm_flag or norm_scale is None:
        norm_scale = unrequested(torch.zeros(0) if norm_scale is None else norm_scale.new_empty(0))
    return query.unflatten(0, batch).contiguous(), query_rope.unflatten(0, batch), query_scale, norm, norm_scale


@reference("torch_npu.npu_mla_prolog_v2", intermediates="float32")
def npu_mla_prolog_v2(
    token_x: Tensor,
    weight_dq: Tensor,
    weight_uq_qr: Tensor,
    weight_uk: Tensor,
    weight_dkv_kr: Tensor,
    rmsnorm_gamma_cq: Tensor,
    rmsnorm_gamma_ckv: Tensor,
    rope_sin: Tensor,
    rope_cos: Tensor,
    cache_index: Tensor,
    kv_cache: Tensor,
    kr_cache: Tensor,
    *,
    dequant_scale_x: Tensor | None = None,
    dequant_scale_w_dq: Tensor | None = None,
    dequant_scale_w_uq_qr: Tensor | None = None,
    dequant_scale_w_dkv_kr: Tensor | None = None,
    quant_scale_ckv: Tensor | None = None,
    quant_scale_ckr: Tensor | None = None,
    smooth_scales_cq: Tensor | None = None,
    rmsnorm_epsilon_cq: float = 1e-5,
    rmsnorm_epsilon_ckv: float = 1e-5,
    cache_mode: str = "PA_BSND",
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The absorbed query, its rope part, the two caches that it fills, and the query's scales.

    This is `npu_mla_prolog_v3` with the modes told by the dtypes. With int8 tokens, only the first value of
    quant_scale_ckv is used.

    Modes: bfloat16 and int8 weights; an int8 weight_uq_qr alone; smoothing; int8 caches; paged and NZ caches; padding
    slots.

    Refuses: no tokens.
    """
    require_choice("cache_mode", cache_mode, ["PA_BSND", "PA_NZ"])
    require_dtype([torch.bfloat16, torch.int8], token_x=token_x)
    require(weight_dq.shape[1:] == (1536,) and weight_uk.shape[1:2] == (128,), "the rank must be 1536, and a head 128")
    require_shape([1, LATENT_SIZE], quant_scale_ckv=quant_scale_ckv)
    weight_mode = (
        _INT8 if token_x.dtype == torch.int8 else _INT8_QUERY if weight_uq_qr.dtype == torch.int8 else _UNQUANTISED
    )
    cache_quant_mode = _PLAIN_CACHE if quant_scale_ckv is None else _BY_CHANNEL
    if quant_scale_ckv is not None and weight_mode == _INT8:
        cache_quant_mode, quant_scale_ckv = _BY_TENSOR, quant_scale_ckv[0, :1]
    query, query_rope, query_scale, *_ = npu_mla_prolog_v3(
        token_x,
        weight_dq,
        weight_uq_qr,
        weight_uk,
        weight_dkv_kr,
        rmsnorm_gamma_cq,
        rmsnorm_gamma_ckv,
        rope_sin,
        rope_cos,
        kv_cache,
        kr_cache,
        cache_index=cache_index,
        dequant_scale_x=dequant_scale_x,
        dequant_scale_w_dq=dequant_scale_w_dq,
        dequant_scale_w_uq_qr=dequant_scale_w_uq_qr,
        dequant_scale_w_dkv_kr=dequant_scale_w_dkv_kr,
        quant_scale_ckv=quant_scale_ckv,
        quant_scale_ckr=quant_scale_ckr,
        smooth_scales_cq=smooth_scales_cq,
        rmsnorm_epsilon_cq=rmsnorm_epsilon_cq,
        rmsnorm_epsilon_ckv=rmsnorm_epsilon_ckv,
        cache_mode=cache_mode,
        weight_quant_mode=weight_mode,
        kv_cache_quant_mode=cache_quant_mode,
        query_quant_mode=int(cache_quant_mode == _BY_TENSOR),
    )
    return query, query_rope, kv_cache, kr_cache, query_scale if query_scale.numel() else unrequested(torch.zeros(1))

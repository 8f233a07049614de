"""References for the operators that apply rotary position embedding to queries and keys."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import norms, paged_cache, quantisation, rotary
from goldenstore.recorders.references.maths.rounding import in_float32_if
from goldenstore.recorders.references.torch_npu.caches import write_slots
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    HALVES,
    INDICES,
    refuse,
    refuse_unless,
    require,
    require_alike_except,
    require_choice,
    require_dtype,
    require_elements,
    require_like,
    require_rank,
    require_shape,
    require_within,
)
from goldenstore.recorders.references.torch_npu.groups import row_groups
from goldenstore.recorders.references.unrequested import unrequested

_MROPE_SECTIONS = ([16, 24, 24], [8, 12, 12], [24, 20, 20], [16, 16, 16, 16])


def _turn(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    """Turns as many leading elements of each head as `cos` has, and passes the others through."""
    size = cos.shape[-1]
    require(size % 2 == 0 and size <= x.shape[-1], "the rotary size must be even and at most the head size")
    turned = rotary.embed(x[..., :size], cos, sin, interleaved=interleaved).to(x.dtype)
    return torch.cat((turned, x[..., size:]), dim=-1)


def _turn_tokens(x: Tensor, head_size: int, cos_sin: Tensor, interleaved: bool) -> Tensor:
    """Rotates every head of each token. A token's row of `cos_sin` holds each pair's cosine, then each pair's sine."""
    cos, sin = (rotary.per_element(half.to(x.dtype), interleaved=interleaved) for half in cos_sin.chunk(2, dim=-1))
    return _turn(x.reshape(len(cos_sin), -1, head_size), cos[:, None], sin[:, None], interleaved).reshape(x.shape)


@reference("torch_npu.npu_apply_rotary_pos_emb")
def npu_apply_rotary_pos_emb(
    query: Tensor, key: Tensor, cos: Tensor, sin: Tensor, layout: str = "BSND", rotary_mode: str = "half"
) -> tuple[Tensor, Tensor]:
    """Turns the query and the key in place, and returns them.

    Modes: BSND, SBND, BNSD and TND; half and interleave; a rotary size below the head size.

    Refuses: quarter.
    """
    require(
        rotary_mode in ("half", "quarter", "interleave"),
        f"The layout should be half/quarter/interleave, but got {rotary_mode}",
    )
    refuse_unless("rotary_mode", rotary_mode, ["half", "interleave"])
    # torch_npu reads any other layout, such as BSH, as BSND.
    layout = layout if layout in ("SBND", "BNSD", "TND") else "BSND"
    require_dtype(FLOATS, query=query)
    require_dtype([query.dtype], key=key, cos=cos)
    require_like(cos, sin=sin)
    require_rank(len(layout), len(layout), query=query, key=key, cos=cos)
    require(cos.shape[layout.index("N")] == 1, "cos and sin must have one head")
    require_alike_except([layout.index("N")], query=query, key=key)
    require(query.shape[-1] <= 1024, "the head size must be at most 1024")
    if layout in ("BSND", "TND") and rotary_mode == "half" and cos.shape[-1] == query.shape[-1]:
        # This is the one form that every chip has, so it gets the limits of the A2. The others are the Ascend950's.
        require_alike_except([layout.index("N")], query=query, cos=cos)
        require_choice("the head size", query.shape[-1], [64, 128])
        require_elements(query=query, key=key)
    # The float16 kernel rounds both products and their sum.
    with in_float32_if(query.dtype != torch.float16):
        for x in (query, key):
            x.copy_(_turn(x, cos, sin, rotary_mode == "interleave"))
    return query, key


@reference("torch_npu.npu_interleave_rope", intermediates="float32")
def npu_interleave_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """DeepSeek's rotary embedding, which takes interleaved pairs and returns split halves.

    Modes: an angle for each position, or one for all.
    """
    require_dtype(HALVES, x=x)
    require_dtype([x.dtype], cos=cos)
    require_like(cos, sin=sin)
    require_rank(4, 4, x=x, cos=cos)
    require(x.shape[3] == cos.shape[3] == 64 and cos.shape[1] == 1, "the head size must be 64, and cos have one head")
    require(len(cos) == len(x) and cos.shape[2] in (1, x.shape[2]), "cos must have the batch of x, and its length or 1")
    require_elements(x=x)
    return _turn(rotary.deinterleave(x), cos, sin)


@reference("torch_npu.npu_mrope", intermediates="float32")
def npu_mrope(
    positions: Tensor,
    query: Tensor,
    key: Tensor,
    cos_sin_cache: Tensor,
    head_size: int,
    *,
    mrope_section: Sequence[int] | None = None,
    rotary_mode: str | None = "half",
    cache_mode: str | None = "default",
) -> tuple[Tensor, Tensor]:
    """Rotary embedding from a cache of angles, with Qwen-VL's several positions for each token.

    Modes: one, three or four positions; half and interleave; sections in runs or interleaved; a partial rotary size.
    """
    require(rotary_mode in (None, "half", "interleave"), "rotary_mode only support half or interleave")
    require(cache_mode in (None, "default", "interleave"), "cache_mode only support default or interleave")
    require_dtype(FLOATS, query=query)
    require_dtype([query.dtype], key=key, cos_sin_cache=cos_sin_cache)
    require_dtype(INDICES, positions=positions)
    require_rank(2, 2, query=query, key=key, cos_sin_cache=cos_sin_cache)
    require_within("positions", positions, 0, len(cos_sin_cache))
    require(len(query) == len(key), "query and key must have the same number of tokens")
    require_elements(query=query, key=key)
    size = cos_sin_cache.shape[1]
    step = 64 // query.element_size()
    require(size % step == head_size % step == 0, f"the head size and the rotary size must be multiples of {step}")
    cos_sin = cos_sin_cache[positions.long()]
    if mrope_section and any(mrope_section):
        require_shape([len(mrope_section), len(query)], positions=positions)
        require(2 * sum(mrope_section) == size, "mrope_section must add up to half the rotary size")
        require_choice("mrope_section", list(mrope_section), _MROPE_SECTIONS)
        source = row_groups(mrope_section)
        if cache_mode == "interleave":
            require(len(mrope_section) == 3, "an interleaved cache takes three sections")
            pairs = torch.arange(size // 2)
            source = (pairs % 3).masked_fill(pairs >= 3 * mrope_section[1], 0)
        cos_sin = cos_sin.gather(0, source.repeat(2).expand(1, len(query), size)).squeeze(0)
    else:
        require_shape([len(query)], positions=positions)
    interleaved = rotary_mode == "interleave"
    return _turn_tokens(query, head_size, cos_sin, interleaved), _turn_tokens(key, head_size, cos_sin, interleaved)


@reference("torch_npu._npu_rotary_embedding")
def _npu_rotary_embedding(
    positions: Tensor, query: Tensor, key: Tensor, head_size: int, cos_sin_cache: Tensor, is_neox_style: bool
) -> None:
    """vLLM's rotary embedding, in place.

    Modes: NeoX and GPT-J pairs.

    Refuses: a partial rotary size.
    """
    require_dtype(HALVES, query=query)
    require_dtype([query.dtype], key=key)
    require_within("positions", positions, 0, len(cos_sin_cache))
    refuse(**{"a partial rotary size": cos_sin_cache.shape[-1] != head_size})
    require_dtype(FLOATS, cos_sin_cache=cos_sin_cache)
    require_dtype(INDICES, positions=positions)
    require(len(query) == len(key) == positions.numel(), "query and key must have a row for each position")
    require_elements(query=query, key=key)
    cos_sin = cos_sin_cache[positions.flatten().long()]
    # The float16 kernel rounds both products and their sum.
    with in_float32_if(query.dtype != torch.float16):
        for x in (query, key):
            x.copy_(_turn_tokens(x, head_size, cos_sin, not is_neox_style))


def _latent_slots(index: Tensor, batch: int, length: int, cache: Tensor, cache_mode: str) -> Tensor:
    """The slot of every token, where an unpaged cache counts as one block for each sequence."""
    if cache_mode == "Norm":
        require_shape([batch, length], index=index)
        require_within("index", index, -1, cache.shape[2])
        return (index + cache.shape[2] * torch.arange(batch).unsqueeze(1)).masked_fill(index < 0, -1).flatten()
    if "BLK" not in cache_mode:
        require_shape([batch * length], index=index)
        return index
    block_size = cache.shape[1]
    require_shape([batch * -(-length // block_size)], index=index)
    positions = torch.arange(length)
    starts = index.reshape(batch, -1)[:, positions // block_size]
    refuse(**{"a block offset inside a block": bool(((starts > 0) & (starts % block_size != 0)).any())})
    return (starts + positions % block_size).masked_fill(starts < 0, -1).flatten()


def _int8_entries(tokens: Tensor, scale: Tensor) -> Tensor:
    """Where the kernels for int8 caches round is not known, so there is room both before the scale and after it."""
    return quantisation.quantise(tokens.half(), scale, divide=False, via_float16=True)


@reference("torch_npu.npu_kv_rmsnorm_rope_cache", intermediates="float32")
def npu_kv_rmsnorm_rope_cache(
    kv: Tensor,
    gamma: Tensor,
    cos: Tensor,
    sin: Tensor,
    index: Tensor,
    k_cache: Tensor,
    ckv_cache: Tensor,
    *,
    k_rope_scale: Tensor | None = None,
    c_kv_scale: Tensor | None = None,
    k_rope_offset: Tensor | None = None,
    c_kv_offset: Tensor | None = None,
    v: Tensor | None = None,
    epsilon: float = 1e-5,
    cache_mode: str = "Norm",
    is_output_kv: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """DeepSeek's latent key: normalises one part, turns the other, and writes both to their caches.

    Modes: Norm, PA, PA_BNSD, PA_NZ, PA_BLK_BNSD and PA_BLK_NZ caches; int8 caches; is_output_kv; a separate v,
    which is stored as it is while the whole key is normalised and its first 64 values turned.

    Refuses: offsets.
    """
    refuse(k_rope_offset=k_rope_offset, c_kv_offset=c_kv_offset)
    require_choice("cache_mode", cache_mode, ["Norm", "PA", "PA_BNSD", "PA_NZ", "PA_BLK_BNSD", "PA_BLK_NZ"])
    require_rank(4, 4, kv=kv, k_cache=k_cache, ckv_cache=ckv_cache)
    batch, _, length, _ = kv.shape
    require_shape([batch, 1, length, 576 if v is None else 192], kv=kv)
    require_shape([batch, 1, length, 128], v=v)
    require_shape([512 if v is None else 192], gamma=gamma)
    require_dtype([torch.int64], index=index)
    require_dtype(HALVES, kv=kv)
    require_dtype([kv.dtype], gamma=gamma, cos=cos, sin=sin, v=v)
    require(cos.shape == sin.shape and cos.shape[-1] == 64, "cos and sin must have one shape, which ends in 64")
    require(cos.shape[:-1] in ((batch, 1, length), (batch, 1, 1)), "cos must have the batch of kv, and its length or 1")
    require_elements(kv=kv)
    require_alike_except([3], k_cache=k_cache, ckv_cache=ckv_cache)
    require_dtype([torch.float32], k_rope_scale=k_rope_scale, c_kv_scale=c_kv_scale)
    if cache_mode == "Norm":
        require(k_cache.shape[:2] == (batch, 1), "a Norm cache must have one head, and a row for each sequence")
        require(v is not None or (k_rope_scale is None and c_kv_scale is None), "a Norm cache takes no scales")
    normalised = norms.rms_norm(kv[..., : len(gamma)], gamma, epsilon).output
    turned = rotary.embed(rotary.deinterleave(kv[..., 512:] if v is None else normalised[..., :64]), cos, sin)
    turned, latent = (
        (turned, normalised) if v is None else (torch.cat((turned, normalised[..., 64:]), dim=-1), v.clone())
    )
    require_shape(turned.shape[-1:], k_rope_scale=k_rope_scale)
    require_shape(latent.shape[-1:], c_kv_scale=c_kv_scale)

    slots = _latent_slots(index, batch, length, k_cache, cache_mode)
    for cache, tokens, scale in ((k_cache, turned, k_rope_scale), (ckv_cache, latent, c_kv_scale)):
        tokens = tokens.to(kv.dtype) if scale is None else _int8_entries(tokens, scale)
        if cache_mode == "Norm":
            cache = cache.transpose(1, 2)
        elif cache_mode.endswith("NZ"):
            cache = paged_cache.from_nz(cache.view(len(cache), -1, cache.shape[1], 32 // cache.element_size()))
        write_slots(cache, slots, tokens.flatten(0, 2))
    if not is_output_kv or cache_mode == "Norm":
        turned, latent = unrequested(kv.new_zeros(turned.shape)), unrequested(kv.new_zeros(latent.shape))
    return k_cache, ckv_cache, turned.to(kv.dtype), latent.to(kv.dtype)

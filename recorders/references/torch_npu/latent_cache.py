"""The reference of the operator that prepares DeepSeek's latent key and writes it to the caches."""

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import norms, paged_cache, quantisation, rotary
from goldenstore.recorders.references.torch_npu.caches import write_slots
from goldenstore.recorders.references.torch_npu.constraints import (
    HALVES,
    refuse,
    require,
    require_alike_except,
    require_choice,
    require_dtype,
    require_elements,
    require_finite,
    require_rank,
    require_shape,
    require_within,
)
from goldenstore.recorders.references.torch_npu.number_formats import FLOAT8
from goldenstore.recorders.references.unrequested import unrequested


def _latent_slots(index: Tensor, batch: int, length: int, cache: Tensor, cache_mode: str) -> Tensor:
    """The slot of every token, where an unpaged cache counts as one block for each sequence."""
    if cache_mode == "Norm":
        require_shape([batch, length], index=index)
        require_within("index", index, -1, cache.shape[2])
        return (index + cache.shape[2] * torch.arange(batch).unsqueeze(1)).masked_fill(index < 0, -1).flatten()
    if "BLK" not in cache_mode:
        require_shape([batch * length], index=index)
        require_within("index", index, -1, cache.shape[:2].numel())
        return index
    block_size = cache.shape[1]
    require_shape([batch * -(-length // block_size)], index=index)
    positions = torch.arange(length)
    starts = index.reshape(batch, -1)[:, positions // block_size]
    refuse(**{"a block offset inside a block": bool(((starts > 0) & (starts % block_size != 0)).any())})
    return (starts + positions % block_size).masked_fill(starts < 0, -1).flatten()


def _entries(name: str, tokens: Tensor, scale: Tensor, dtype: torch.dtype) -> Tensor:
    """Multiplies the tokens by the scale called `name`, and rounds them to the dtype of a quantised cache.

    The A2's kernels may round to float16 both before the scale and after it. Only the Ascend950 has float8 caches.
    """
    fits = scale.shape in ((1,), tokens.shape[-1:], (1, tokens.shape[-1]))
    require(fits, f"{name} must have one value, or one for each of {tokens.shape[-1]} channels")
    if dtype in FLOAT8:
        return quantisation.to_float8(tokens * scale, dtype)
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

    Modes: Norm, PA, PA_BNSD, PA_NZ, PA_BLK_BNSD and PA_BLK_NZ caches; int8 and float8 caches; is_output_kv; a
    separate v, which is stored as it is while the whole key is normalised and its first 64 values turned.

    Refuses: offsets; HiFloat8 caches; several heads; infinities and NaNs.
    """
    refuse(k_rope_offset=k_rope_offset, c_kv_offset=c_kv_offset)
    require_choice("cache_mode", cache_mode, ["Norm", "PA", "PA_BNSD", "PA_NZ", "PA_BLK_BNSD", "PA_BLK_NZ"])
    require_rank(4, 4, kv=kv, k_cache=k_cache, ckv_cache=ckv_cache)
    require_rank(1, 1, gamma=gamma)
    batch, heads, length, _ = kv.shape
    refuse(**{"several heads": v is not None and heads in (2, 4, 8)})
    refuse(**{"a HiFloat8 cache": torch.uint8 in (k_cache.dtype, ckv_cache.dtype)})
    rope_size = cos.shape[-1]
    if v is None:
        require_shape([batch, 1, length, len(gamma) + rope_size], kv=kv)
        require(len(gamma) and rope_size and rope_size % 2 == 0, "gamma and cos must not be empty, nor cos odd in size")
    else:
        require_shape([batch, 1, length, 192], kv=kv)
        require_shape([batch, 1, length, 128], v=v)
        require((len(gamma), rope_size) == (192, 64), "with v, gamma must have 192 values, and a row of cos 64")
    require_dtype([torch.int64], index=index)
    require_dtype(HALVES, kv=kv)
    require_dtype([kv.dtype], gamma=gamma, cos=cos, sin=sin, v=v)
    require_shape(cos.shape, sin=sin)
    require(cos.shape[:-1] in ((batch, 1, length), (batch, 1, 1)), "cos must have the batch of kv, and its length or 1")
    require_elements(kv=kv)
    require_finite(kv=kv, gamma=gamma, cos=cos, sin=sin, v=v, k_rope_scale=k_rope_scale, c_kv_scale=c_kv_scale)
    require_alike_except([3], k_cache=k_cache, ckv_cache=ckv_cache)
    require_dtype([torch.float32], k_rope_scale=k_rope_scale, c_kv_scale=c_kv_scale)
    if cache_mode == "Norm":
        require(k_cache.shape[:2] == (batch, 1), "a Norm cache must have one head, and a row for each sequence")
    else:
        require(
            k_cache.shape[1] > 1 and k_cache.shape[2] == 1, "a paged cache needs blocks of several slots, and one head"
        )
    normalised = norms.rms_norm(kv[..., : len(gamma)], gamma, epsilon).output
    turned = rotary.embed(rotary.deinterleave(kv[..., len(gamma) :] if v is None else normalised[..., :64]), cos, sin)
    turned, latent = (
        (turned, normalised) if v is None else (torch.cat((turned, normalised[..., 64:]), dim=-1), v.clone())
    )

    slots = _latent_slots(index, batch, length, k_cache, cache_mode)
    for name, scale, tokens, cache in (
        ("k_rope_scale", k_rope_scale, turned, k_cache),
        ("c_kv_scale", c_kv_scale, latent, ckv_cache),
    ):
        tokens = tokens.to(kv.dtype) if scale is None else _entries(name, tokens, scale, cache.dtype)
        if cache_mode == "Norm":
            cache = cache.transpose(1, 2)
        elif cache_mode.endswith("NZ"):
            cache = paged_cache.from_nz(cache.view(len(cache), -1, cache.shape[1], 32 // cache.element_size()))
        write_slots(cache, slots, tokens.flatten(0, 2))
    if not is_output_kv or cache_mode == "Norm":
        turned, latent = unrequested(kv.new_zeros(turned.shape)), unrequested(kv.new_zeros(latent.shape))
    return k_cache, ckv_cache, turned.to(kv.dtype), latent.to(kv.dtype)

"""Which calls the inference attention operators take, as CANN's tiling code and torch_npu's manual state it.

The limits are those of the A2 and A3. For quantised inputs the Ascend 950 has other kernels, which take more, so a
quantised call outside these limits is refused as not modelled rather than rejected.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references.torch_npu.attention_inputs import batch_lengths, require_batch, to_bnsd
from goldenstore.recorders.references.torch_npu.cache_scales import CacheScales, Granularity
from goldenstore.recorders.references.torch_npu.constraints import (
    HALVES,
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
)
from goldenstore.recorders.references.torch_npu.inference_call import InferenceCall

_PLAIN_LAYOUTS = ("BSH", "BSND", "BNSD")
_PADDED_LAYOUTS = (*_PLAIN_LAYOUTS, "BNSD_BSND")
_TRANSPOSING_LAYOUTS = ("NTD", "NTD_TND", "BSH_BNSD", "BSND_BNSD")
_LATENT_LAYOUTS = (*_PLAIN_LAYOUTS, "TND", "TND_NTD", "BSH_NBSD", "BSND_NBSD", "BNSD_NBSD")
_LATENT_SIZE = 512
_MOST_SPECULATIVE_TOKENS = 16


def check_prompt(call: InferenceCall) -> None:
    """Checks a call to `npu_prompt_flash_attention`."""
    require_choice("input_layout", call.layout, [*_PADDED_LAYOUTS, "TND"])
    _check_shared(call)
    require_elements(query=call.query)
    if call.is_packed:
        require_dtype([torch.bfloat16], **{"a TND query": call.query})
        require_choice("the head size of a TND query", call.head_size, [64, 128, 192])
        require(call.value_size != 192 or call.heads == call.key_heads, "values of size 192 take no grouped heads")
        require_choice("sparse_mode with TND", call.masking.sparse_mode, [0] if call.masking.mask is None else [3, 4])
    else:
        require_shape(call.key.shape, value=call.value)
    if call.layout in ("BSH", "BSND"):
        require(call.heads * call.head_size < 65535, "the hidden size must be less than 65535")
    if call.bias is not None and call.query.dtype == torch.float16:
        require(call.head_size % 16 == 0, "with a float16 pse_shift, the head size must be a multiple of 16")
    require(call.head_size % 16 == 0 or call.batch <= 128, "more than 128 sequences need a head size in units of 16")
    if call.output_scale is not None and call.output_scale.numel() > 1:
        require(call.head_size % 32 == 0, "with a scale for each channel, the head size must be a multiple of 32")


def check_incremental(call: InferenceCall, mask: Tensor | None) -> None:
    """Checks a call to `npu_incre_flash_attention`. `mask` is its `atten_mask`, in the shape that it was given."""
    require_choice("input_layout", call.layout, _PLAIN_LAYOUTS)
    require(call.is_decoding, "each sequence must have one query")
    require_shape(call.key.shape, value=call.value)
    refuse(**{"an NZ cache": call.is_nz})
    _check_shared(call)
    _check_incremental_kernel(call)
    require(mask is None or len(mask) == call.batch, f"atten_mask must have a row for each of {call.batch} sequences")
    if call.cache_scales is not None:
        _check_quantised_cache(call, call.cache_scales)


def check_fused(call: InferenceCall) -> None:
    """Checks a call to either version of `npu_fused_infer_attention_score`."""
    refuse_unless("input_layout", call.layout, {*_PADDED_LAYOUTS, *_TRANSPOSING_LAYOUTS, *_LATENT_LAYOUTS})
    _check_shared(call)
    if call.query.dtype == torch.int8:
        _check_int8_query(call)
    elif call.cache_scales is not None:
        _check_quantised_cache(call, call.cache_scales)
    elif call.query_rope is None and call.head_size == call.value_size:
        _check_head_size(call)
    if call.query_rope is not None or call.head_size != call.value_size:
        _check_latent(call)
    elif call.cache_scales is None:
        require_choice("input_layout", call.layout, [*_PADDED_LAYOUTS, *_TRANSPOSING_LAYOUTS, "TND"])
    if call.masking.is_matrix and call.masking.sparse_mode < 2:
        is_plain = call.layout in _PADDED_LAYOUTS and call.query_rope is None and call.head_size == call.value_size
        require(is_plain, "in packed layouts and latent attention, a full atten_mask has 3 or 4 dimensions")
    if call.sink is not None:
        require_shape([call.heads], learnable_sink=call.sink)
        require_dtype({torch.bfloat16, call.query.dtype}, learnable_sink=call.sink)
        extras = call.bias, call.cache_scales, call.output_scale
        require(all(extra is None for extra in extras), "learnable_sink takes no pse_shift and no quantisation")
        require(call.value_size != _LATENT_SIZE, "learnable_sink takes no latent values")
        require(call.inner_precise == 0, "learnable_sink needs inner_precise=0")


def _check_shared(call: InferenceCall) -> None:
    require_choice("inner_precise", call.inner_precise, range(4))
    require(call.heads > 0 and call.key_heads > 0, "the numbers of heads must be positive")
    require(call.heads % call.key_heads == 0, "the key heads must divide the query heads")
    require(call.heads <= 256 and call.head_size <= 512, "there may be at most 256 heads, of size at most 512")
    require(call.head_size > 0, "the head size must not be 0")
    require(call.batch <= (4096 if call.is_packed else 65536), "there are too many sequences")
    require((call.query_rope is None) == (call.key_rope is None), "query_rope and key_rope must be given together")
    require_dtype([*HALVES, torch.int8], query=call.query)
    if call.query_rope is None:
        refuse(**{"an int8 query without query_rope": call.query.dtype == torch.int8})
        require(call.heads <= 64 * call.key_heads, "at most 64 query heads may share a key head")
    require_dtype([call.key.dtype], value=call.value)
    if call.cache_scales is None:
        require_dtype([call.query.dtype], **{"key and value": call.key})
    else:
        refuse(**{"scaled keys that are not int8 or int4": call.key.dtype not in (torch.int8, torch.int32)})
    if call.block_table is not None:
        _check_paging(call, call.block_table)
    keys = {
        name: x for name, x in (("key", call.key), ("value", call.value), ("key_rope", call.key_rope)) if x is not None
    }
    require_alike_except([2, 4] if call.is_nz else [call.key.dim() - 1], **keys)
    sizes = call.head_size, call.value_size
    require(sizes[0] == sizes[1] or sizes == (192, 128), "value must have the key's head size, or 128 for its 192")
    if call.is_packed:
        _check_totals("the query lengths", call.query_lengths, call.tokens)
        if call.block_table is None:
            _check_totals("the key lengths", call.key_lengths, call.keys.tokens)
    _check_mask_and_bias(call)
    _check_int8_output(call)


def _check_totals(name: str, totals: Sequence[int] | None, tokens: int) -> None:
    require(totals, f"a packed layout needs {name}")
    require(totals and totals[-1] == tokens, f"{name} must end at the number of tokens, which is {tokens}")


def _check_paging(call: InferenceCall, table: Tensor) -> None:
    require_dtype([torch.int32], block_table=table)
    require_rank(2, 2, block_table=table)
    require_elements(block_table=table, key=call.key)
    require(call.key_lengths, "a paged cache needs the key lengths")
    require(0 < call.block_size <= 1024, "block_size must be 1 to 1024")
    unit = 32 if call.key.dtype == torch.int8 else 16
    require(call.block_size % unit == 0, "block_size must be a multiple of 16, or of 32 for int8")
    # Only some of the kernels check this limit, but the manual states it for all.
    lengths = batch_lengths("the key lengths", call.key_lengths, len(table), table.shape[1] * call.block_size)
    used = sum(math.ceil(length / call.block_size) for length in lengths)
    refuse(**{"a cache with fewer blocks than its sequences fill together": len(call.key) < used})
    require(call.key.dim() != 3 or call.key.shape[2] <= 65535, "a cache's hidden size must be at most 65535")
    for cache in (call.key, call.value, call.key_rope) if call.is_nz else ():
        is_tiled = cache is None or cache.shape[-1] * cache.element_size() == 32
        require(is_tiled, "an NZ cache's last dimension must be 32 bytes")


def _check_mask_and_bias(call: InferenceCall) -> None:
    masking = call.masking
    require(masking.mask is not None or masking.sparse_mode == 0, f"sparse_mode {masking.sparse_mode} needs atten_mask")
    require_batch("atten_mask", masking.mask, call.batch, call.heads)
    require(masking.mask is None or masking.mask.shape[1] == 1, "atten_mask must be the same for every head")
    if masking.mask is not None and call.is_decoding and call.query_rope is None and masking.sparse_mode < 2:
        require(masking.mask.shape[2] == 1, "atten_mask must have one row for a single query")
    if call.bias is not None:
        refuse(**{"pse_shift in a packed layout": call.is_packed})
        require_choice("input_layout with pse_shift", call.layout, _PADDED_LAYOUTS)
        require_batch("pse_shift", call.bias, call.batch, call.heads)
        require_dtype([call.query.dtype], pse_shift=call.bias)
        require(call.bias.shape[1] == call.heads, f"pse_shift must have {call.heads} heads")
        require(call.tokens > 1 or call.bias.shape[2] == 1, "pse_shift must have one row for a single query")
    full_mask = masking.mask if masking.sparse_mode < 2 and not call.is_packed else None
    for name, x in (("atten_mask", full_mask), ("pse_shift", call.bias)):
        # They cover the padding too, and in a paged cache every block of the table.
        covers = x is None or (x.shape[2] >= call.tokens and x.shape[3] >= call.keys.tokens)
        require(covers, f"{name} must cover {call.tokens} queries and {call.keys.tokens} keys")


def _check_int8_output(call: InferenceCall) -> None:
    if call.output_scale is None:
        require(call.output_offset is None, "the offset of the result needs a scale")
        return
    require_choice("input_layout with an int8 result", call.layout, _PADDED_LAYOUTS)
    dtypes = [torch.float32] if call.query.dtype == torch.float16 else [torch.float32, torch.bfloat16]
    require_dtype(dtypes, quant_scale2=call.output_scale)
    require_like(call.output_scale, quant_offset2=call.output_offset)
    channels = call.heads * call.value_size
    require(call.output_scale.numel() in (1, channels), f"the result takes one scale, or {channels}")
    if call.masking.sparse_mode == 4:
        require(min(call.masking.before, call.masking.after) >= 0, "an int8 result takes no negative band")


def _check_head_size(call: InferenceCall) -> None:
    """Checks the head size of plain attention. The kernel that takes any size has only the common layouts."""
    size, masking = call.head_size, call.masking
    if not call.is_decoding:
        unit = 16 if call.output_scale is None else 32
        require(size % unit == 0, f"with several queries, the head size must be a multiple of {unit}")
    is_split_fuse = (
        call.layout == "TND"
        and size <= 256
        and call.inner_precise == 0
        and masking.sparse_mode in ([0] if masking.mask is None else [3, 4])
        and (call.block_table is None or (call.key.dim() != 4 and call.block_size <= 512))
    )
    if is_split_fuse:
        return
    if call.layout in _TRANSPOSING_LAYOUTS or call.is_nz or (call.layout == "BNSD_BSND" and call.is_decoding):
        require_choice(f"the head size in {'an NZ cache' if call.is_nz else call.layout}", size, [64, 128])
    elif call.layout == "TND":
        require_choice("the head size in this mode of TND", size, [64, 128, 192])


def _check_latent(call: InferenceCall) -> None:
    """Checks attention whose queries and keys have a rotary part of 64, in tensors of its own or as their tail."""
    require(call.bias is None, "latent attention takes no pse_shift")
    require_elements(query=call.query, key=call.key)
    if call.query_rope is not None and call.key_rope is not None:
        require(call.output_scale is None, "with query_rope, the result cannot be int8")
        require(call.head_size in (128, _LATENT_SIZE), "with query_rope, the head size must be 128 or 512")
        rotary_sizes = (
            to_bnsd(call.query_rope, call.source_layout, call.heads).shape[3],
            call.by_token(call.key_rope).shape[3],
        )
        require(rotary_sizes == (64, 64), "query_rope and key_rope must have a head size of 64")
        require_alike_except([call.query.dim() - 1], query=call.query, query_rope=call.query_rope)
        if call.query.dtype != torch.int8:
            require_dtype([call.query.dtype], query_rope=call.query_rope, key_rope=call.key_rope)
    if call.head_size == _LATENT_SIZE:
        require_choice("input_layout with latent values", call.layout, _LATENT_LAYOUTS)
        require(call.key_heads == 1, "latent values have one key head")
        require_choice("the number of heads with latent values", call.heads, [1 << power for power in range(8)])
        require_choice("sparse_mode with latent values", call.masking.sparse_mode, [0, 3, 4])
    else:
        require_choice("input_layout", call.layout, [*_PADDED_LAYOUTS, *_TRANSPOSING_LAYOUTS, "TND"])


def _check_incremental_kernel(call: InferenceCall) -> None:
    """Checks the limits of the older decoding kernel, which also serves the fused operators' quantised caches."""
    require_elements(query=call.query, key=call.key)
    require(call.keys.tokens <= 262144, "there may be at most 262144 keys in a sequence")
    require_choice("inner_precise for a single query", call.inner_precise, [0, 1])
    if call.block_table is not None:
        require(call.block_size <= 512, "block_size must be at most 512")
        require(call.key.dim() != 4 or call.layout == "BNSD", "a cache of 4 dimensions needs the BNSD layout")
    require(call.bias is None or call.head_size % 16 == 0, "with pse_shift, the head size must be a multiple of 16")


def _refuse_beyond_a2(subject: str, conditions: dict[str, object]) -> None:
    """Refuses the call unless every condition holds. Each condition's key says what the call has if it does not."""
    refuse(**{f"{subject} {what}, which the A2 and A3 do not take": not holds for what, holds in conditions.items()})


def _check_quantised_cache(call: InferenceCall, scales: CacheScales) -> None:
    key_mode, value_mode = scales.key.granularity, scales.value.granularity
    is_mixed = (key_mode, value_mode) == (Granularity.CHANNEL, Granularity.TOKEN)
    _refuse_beyond_a2(
        "a quantised cache with",
        {
            f"key_antiquant_mode={key_mode.value} and value_antiquant_mode={value_mode.value}": key_mode == value_mode
            or (is_mixed and call.is_decoding and (call.is_int4 or call.query.dtype == torch.float16)),
            "latent attention": call.query_rope is None and call.head_size == call.value_size,
        },
    )
    scales.key.check(call.keys, call.query.dtype)
    scales.value.check(call.keys, call.query.dtype)
    is_per_tensor = key_mode == Granularity.CHANNEL and scales.key.scale.numel() == 1
    if call.is_nz:
        _check_quantised_nz_cache(call, scales)
    elif call.is_decoding and call.layout in _PLAIN_LAYOUTS:
        _check_incremental_kernel(call)
        if key_mode == Granularity.CHANNEL and not scales.is_joint:
            require(scales.key.scale.shape[:1] == (1,), "the scale of a cache must have a first dimension of 1")
    else:
        _refuse_beyond_a2(
            "several queries on a quantised cache with",
            {
                f"the {call.layout} layout": call.layout in _PADDED_LAYOUTS and not call.is_decoding,
                "paging": call.block_table is None,
                "int4 values": not call.is_int4,
                "a head size that is no multiple of 32": call.head_size % 32 == 0,
                f"a {call.query.dtype} query": call.query.dtype
                == (torch.float16 if scales.is_joint else torch.bfloat16),
                "more than 16 of them": scales.is_joint or call.tokens <= _MOST_SPECULATIVE_TOKENS,
                "such scales": key_mode == Granularity.CHANNEL
                if scales.is_joint
                else key_mode <= Granularity.TOKEN and not is_per_tensor,
            },
        )
    if call.is_int4:
        require(call.head_size % 64 == 0, "the head size of an int4 cache must be a multiple of 64")
        modes = Granularity.CHANNEL, Granularity.TOKEN, Granularity.TOKEN_AND_HEAD
        _refuse_beyond_a2(
            "an int4 cache with",
            {
                "such scales": key_mode in modes and not is_per_tensor,
                "an int8 result": call.output_scale is None,
                "paging in the BNSD layout": call.block_table is None or call.layout != "BNSD",
            },
        )


def _check_quantised_nz_cache(call: InferenceCall, scales: CacheScales) -> None:
    heads, size, mode = call.key_heads, call.head_size, scales.key.granularity
    by_channel = {"BSH": (heads * size,), "BNSD": (heads, 1, size)}.get(call.layout, (heads, size))
    has_the_scales = scales.key.scale.shape == by_channel and mode == Granularity.CHANNEL
    has_the_scales |= mode == Granularity.TOKEN and scales.key.scale.dim() == 2 and not call.is_packed
    _refuse_beyond_a2(
        "a quantised NZ cache with",
        {
            "other dtypes than bfloat16 and int8": (call.query.dtype, call.key.dtype) == (torch.bfloat16, torch.int8),
            f"the {call.layout} layout": call.layout in (*_PLAIN_LAYOUTS, "TND"),
            "a head size other than 128": size == 128,
            "blocks of other than 128 or 512": call.block_size in (128, 512),
            "inner_precise other than 1": call.inner_precise == 1,
            "such scales": has_the_scales and not scales.is_joint and scales.key.offset is None,
            "pse_shift or an int8 result": call.bias is None and call.output_scale is None,
            "a log-sum-exp": not call.wants_log_sum_exp,
            "padding among several queries": call.is_packed or call.is_decoding or not call.query_lengths,
            "such a mask for so many queries": _is_speculative_decoding(call),
        },
    )


def _check_int8_query(call: InferenceCall) -> None:
    scales = call.cache_scales
    require(scales is not None and call.query_scale is not None, "an int8 query needs scales for query, key and value")
    assert scales is not None
    _refuse_beyond_a2(
        "an int8 query with",
        {
            "other than an int8 NZ cache in blocks of 128": call.is_nz and call.block_size == 128 and not call.is_int4,
            f"the {call.layout} layout": call.source_layout != "BNSD",
            "a head size other than 512": call.head_size == _LATENT_SIZE,
            "more than one scale for the keys": scales.key.scale.shape == (1,) and scales.key.offset is None,
            "such scales": scales.key.granularity == scales.value.granularity == Granularity.CHANNEL,
            "such a mask for so many queries": _is_speculative_decoding(call),
        },
    )
    require_choice("inner_precise with an int8 query", call.inner_precise, [0, 1])
    require_dtype([torch.bfloat16], query_rope=call.query_rope, key_rope=call.key_rope)
    require_dtype([torch.float32], dequant_scale_query=call.query_scale, dequant_scale_key=scales.key.scale)
    require_shape([*call.query.shape[: 1 if call.is_packed else 2], call.heads], dequant_scale_query=call.query_scale)


def _is_speculative_decoding(call: InferenceCall) -> bool:
    """Whether each sequence has one query and no mask, or a few queries and the causal mask."""
    if call.masking.mask is None:
        return call.longest_query == 1
    return call.masking.sparse_mode == 3 and not call.is_decoding and call.longest_query <= _MOST_SPECULATIVE_TOKENS

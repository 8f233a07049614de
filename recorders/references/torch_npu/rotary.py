"""References for the operators that apply rotary position embedding to queries and keys."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import rotary
from goldenstore.recorders.references.maths.rounding import in_float32_if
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
    require_elements(query=query, key=key, cos=cos)
    tokens = layout.index("T" if layout == "TND" else "S")
    require(cos.shape[tokens] == query.shape[tokens], "cos and sin must have an angle for each position")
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
    table_dtypes = [torch.float16, torch.float32] if query.dtype == torch.float16 else [query.dtype]
    require_dtype(table_dtypes, cos_sin_cache=cos_sin_cache)
    require(head_size in range(16, 4097, 2), "head_size must be even, from 16 to 4096")
    require_dtype(INDICES, positions=positions)
    require(len(query) == len(key) == positions.numel(), "query and key must have a row for each position")
    require_elements(query=query, key=key)
    cos_sin = cos_sin_cache[positions.flatten().long()]
    # The float16 kernel rounds both products and their sum.
    with in_float32_if(query.dtype != torch.float16):
        for x in (query, key):
            x.copy_(_turn_tokens(x, head_size, cos_sin, not is_neox_style))

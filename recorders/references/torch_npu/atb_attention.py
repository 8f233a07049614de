"""References for the attention over whole prompts that torch_npu takes from ATB.

The sequences are packed end to end, and the result is written to `out`.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import attention, widen
from goldenstore.recorders.references.maths.rounding import in_float32_if, rounded_to
from goldenstore.recorders.references.torch_npu.atb_masks import as_matrices, require_triangle
from goldenstore.recorders.references.torch_npu.attention_inputs import require_heads
from goldenstore.recorders.references.torch_npu.caches import require_contiguous
from goldenstore.recorders.references.torch_npu.constraints import (
    HALVES,
    refuse,
    require,
    require_choice,
    require_dtype,
    require_elements,
    require_rank,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes, pad_rows, split_rows

_COMPRESSED_MASK_TYPE = 3
_APPROXIMATE_KERNEL_TYPE = 2


def _approximate_exp(x: Tensor) -> Tensor:
    """The exponential of the 310P's fast kernel, for x <= 0: a cubic close to exp(x / 8), to the eighth power."""
    x = x.clamp(min=-15.0859375)
    root = 1 + x * (0.12493896484375 + x * (0.007648468017578125 + x * 0.0002448558807373047))
    return root.square().square().square()


def _masked(scores: Tensor, mask: Tensor) -> Tensor:
    if mask.dtype == torch.float16:
        return scores + widen(mask)
    # A bfloat16 mask is multiplied by a huge negative number, so a 1 hides its key.
    refuse(**{"a bfloat16 mask of other values than 0 and 1": not ((mask == 1) | (mask == 0)).all()})
    return scores.masked_fill(mask == 1, -torch.inf)


def _by_head(query: Tensor, key: Tensor, value: Tensor, heads: int, key_heads: int) -> list[Tensor]:
    """Checks the inputs, and returns them as (tokens, heads, head size)."""
    require_dtype(HALVES, query=query)
    require_dtype([query.dtype], key=key, value=value)
    require_elements(query=query, key=key, value=value)
    shaped = []
    for name, x, count in (("query", query, heads), ("key", key, key_heads), ("value", value, key_heads)):
        require_rank(2, 3, **{name: x})
        require(x.dim() == query.dim(), f"{name} must have as many dimensions as query")
        require(len(x) == len(query), f"{name} must have as many tokens as query, which has {len(query)}")
        require(count > 0 and x.shape[1] % count == 0, f"{name} must have {count} heads")
        require(x.dim() == 2 or x.shape[1] == count, f"{name} must have {count} heads")
        shaped.append(x.reshape(len(query), count, -1))
    queries, keys, values = (x.transpose(0, 1) for x in shaped)
    require_heads(queries, keys, values, heads)
    key_size, value_size = shaped[1].shape[2], shaped[2].shape[2]
    largest = 576 if key_size == value_size else 1024
    require(max(key_size, value_size) <= largest, f"such heads may have a size of at most {largest}")
    return shaped


def _prefill(
    inputs: list[Tensor],
    seq_len: Tensor,
    scale: float,
    out: Tensor,
    *,
    masks: Tensor | None = None,
    is_causal: bool = False,
    exponential: Callable[[Tensor], Tensor] = torch.exp,
) -> None:
    """Attends within each sequence. `masks` has a matrix for all the sequences, or one for each."""
    query, _, value = inputs
    require_dtype([torch.int32], seq_len=seq_len)
    refuse(**{"separate lengths for queries and keys": seq_len.dim() == 2})
    require_rank(1, 1, seq_len=seq_len)
    require_dtype([query.dtype], mask=masks, out=out)
    require_contiguous(out=out)
    shape = (*query.shape[:2], value.shape[2])
    require(out.shape in (shape, (shape[0], shape[1] * shape[2])), f"out must have shape {list(shape)}")
    lengths = group_sizes("seq_len", seq_len, len(query), cumulative=False)
    require(any(lengths), "seq_len must cover at least one token")
    if masks is not None:
        require(
            len(masks) in (1, len(lengths)), f"mask must have one matrix, or one for each of {len(lengths)} sequences"
        )
        require(masks.shape[1] == masks.shape[2], "mask must be square")
        require(masks.shape[1] >= max(lengths), f"mask must cover the longest sequence, of {max(lengths)} tokens")
    # The float16 kernel keeps its scores in float16, and also subtracts their maximum and divides in it.
    score_dtype = torch.float16 if query.dtype == torch.float16 else torch.float32
    outputs = []
    for index, sequence in enumerate(zip(*(split_rows(x, lengths) for x in inputs), strict=True)):
        (q, k, v), length = (x.transpose(0, 1) for x in sequence), lengths[index]
        with in_float32_if(score_dtype == torch.float32):
            scores = rounded_to(score_dtype, attention.score(q, k, scale))
            if masks is not None:
                scores = _masked(scores, masks[index % len(masks), :length, :length])
            hidden = attention.causal(length, length) if is_causal else None
            part = attention.weigh(scores, v, hidden=hidden, operand_dtype=query.dtype, exponential=exponential)
            outputs.append(part.output.transpose(0, 1).to(query.dtype))
    out.copy_(pad_rows(torch.cat(outputs), len(query)).reshape(out.shape))


def _require_310p_heads(inputs: list[Tensor]) -> None:
    """Checks the limits of the 310P, for a call in a mode that only that chip has."""
    query, _, value = inputs
    require_dtype([torch.float16], query=query)
    require(query.shape[2] == value.shape[2], "on the 310P, key and value must have the same head size")
    require(query.shape[2] in range(16, 257, 16), "on the 310P, the head size must be a multiple of 16, at most 256")


@reference("torch_npu._npu_flash_attention")
def _npu_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    seq_len: Tensor,
    scale_value: float,
    num_heads: int,
    num_kv_heads: int,
    out: Tensor,
) -> None:
    """Self-attention over packed prompts. A float16 mask is added to the scores; in bfloat16 a 1 hides its key.

    Modes: grouped heads; values of another head size; one mask, or one for each sequence; the 310P's NZ masks.

    Refuses: a mask for each head.
    """
    inputs = _by_head(query, key, value, num_heads, num_kv_heads or num_heads)
    masks = as_matrices(mask)
    if mask.dim() == 4:
        _require_310p_heads(inputs)
    _prefill(inputs, seq_len, scale_value, out, masks=masks)


@reference("torch_npu._npu_flash_attention_v3")
def _npu_flash_attention_v3(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    seq_len: Tensor,
    scale_value: float,
    num_heads: int,
    num_kv_heads: int,
    *,
    mask_type: int | None = _COMPRESSED_MASK_TYPE,
    out: Tensor,
) -> None:
    """Causal self-attention over packed prompts of any length, whose mask is one fixed triangle.

    Modes: grouped heads; a triangle of 128 for the A2 and A3; one of 128 or 2048 in NZ order for the 310P.

    Refuses: the mask of the Ascend 950.
    """
    require_choice("mask_type", mask_type, [None, _COMPRESSED_MASK_TYPE])
    inputs = _by_head(query, key, value, num_heads, num_kv_heads or num_heads)
    require_choice("the rank of mask", mask.dim(), [2, 4])
    if mask.dim() == 4:
        _require_310p_heads(inputs)
    refuse(**{"the Ascend 950's mask of integers": not mask.is_floating_point()})
    require_dtype([query.dtype], mask=mask)
    require_triangle(as_matrices(mask), [128, 2048] if mask.dim() == 4 else [128])
    _prefill(inputs, seq_len, scale_value, out, is_causal=True)


@reference("torch_npu._npu_flash_attention_unpad")
def _npu_flash_attention_unpad(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seq_len: Tensor,
    scale_value: float,
    num_heads: int,
    num_kv_heads: int,
    out: Tensor,
) -> None:
    """Unmasked self-attention over packed sequences, as in a vision encoder.

    Modes: grouped heads; values of another head size.
    """
    _prefill(_by_head(query, key, value, num_heads, num_kv_heads or num_heads), seq_len, scale_value, out)


@reference("torch_npu._npu_flash_attention_unpad_v2")
def _npu_flash_attention_unpad_v2(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seq_len: Tensor,
    scale_value: float,
    num_heads: int,
    num_kv_heads: int,
    *,
    kernel_type: int | None = 0,
    out: Tensor,
) -> None:
    """`_npu_flash_attention_unpad`, with a choice of exponential.

    Modes: those of the first version; the 310P's approximate exponential, which is kernel_type 2.
    """
    require_choice("kernel_type", kernel_type, [None, 0, _APPROXIMATE_KERNEL_TYPE])
    inputs = _by_head(query, key, value, num_heads, num_kv_heads or num_heads)
    is_approximate = kernel_type == _APPROXIMATE_KERNEL_TYPE
    if is_approximate:
        _require_310p_heads(inputs)
    _prefill(inputs, seq_len, scale_value, out, exponential=_approximate_exp if is_approximate else torch.exp)

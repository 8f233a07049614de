"""Tiled attention. Unless a function says otherwise, tensors are (batch, heads, tokens, head size)."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from benchmarks.cann_kernels.arithmetic import cast_away, cube, divide, exp, lane_sum, times
from benchmarks.cann_kernels.entry import HALVES, Call, Data, Entry, call


def _online_softmax(
    scores: Tensor,
    value: Tensor,
    tile: int,
    cast: Callable[[Tensor, torch.dtype], Tensor] = cast_away,
    accumulator: torch.dtype = torch.float32,
) -> tuple[Tensor, Tensor, Tensor]:
    """The weighted values before their division, each row's maximum, and each row's sum.

    The maximum is subtracted in the dtype of `scores`. The weights are summed in float32, and only then rounded for the
    matrix unit. Each tile's product, and the running total of those, is kept in `accumulator`.
    """
    maximum = torch.full_like(scores[..., :1], -math.inf)
    row_sum, total = torch.zeros(()), torch.zeros((), dtype=accumulator)
    for part, values in zip(scores.split(tile, dim=-1), value.split(tile, dim=-2), strict=True):
        previous, maximum = maximum, torch.maximum(maximum, part.amax(-1, keepdim=True))
        decay, weights = exp((previous - maximum).float()), exp((part - maximum).float())
        row_sum = decay * row_sum + lane_sum(weights)
        total = total * cast(decay, accumulator) + cube(cast(weights, value.dtype), values).to(accumulator)
    return total, maximum, row_sum


def _scores(
    query: Tensor, key: Tensor, scale: float, mask: Tensor | None, dtype: torch.dtype = torch.float32
) -> Tensor:
    """The product leaves the matrix unit in `dtype`, and is scaled in it."""
    scores = times(cube(query, key.mT).to(dtype), scale)
    return scores if mask is None else scores.masked_fill(mask, torch.finfo(dtype).min)


def flash_attention_score(
    query: Tensor, key: Tensor, value: Tensor, heads: int, layout: str, *, scale: float, atten_mask: Tensor | None
) -> tuple[Any, ...]:
    scores = _scores(query, key, scale, atten_mask)
    total, maximum, row_sum = _online_softmax(scores, value, 1024)
    statistics = maximum.repeat(1, 1, 1, 8), row_sum.repeat(1, 1, 1, 8)
    output = cast_away(divide(total, row_sum), query.dtype)
    return output, *statistics, query.new_zeros(0), torch.tensor(0), torch.tensor(0), scores.numel()


def flash_attention_score_gradient(
    upstream: Tensor,
    outputs: Sequence[Tensor],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    heads: int,
    layout: str,
    *,
    scale: float,
    atten_mask: Tensor | None,
) -> tuple[Tensor, ...]:
    """The softmax's row term comes from the rounded output, and the scale is applied last."""
    output, maximum, row_sum = outputs[0], outputs[1][..., :1], outputs[2][..., :1]
    probabilities = divide(exp(_scores(query, key, scale, atten_mask) - maximum), row_sum)
    row_term = lane_sum(upstream.float() * output.float())
    score_gradient = cast_away((cube(upstream, value.mT) - row_term) * probabilities, query.dtype)
    gradients = (
        cube(score_gradient, key) * scale,
        cube(score_gradient.mT, query) * scale,
        cube(cast_away(probabilities, query.dtype).mT, upstream),
    )
    return tuple(cast_away(gradient, query.dtype) for gradient in gradients)


def _prompt_attention(
    query: Tensor, key: Tensor, value: Tensor, scale: float, mask: Tensor | None, working: torch.dtype
) -> Tensor:
    scores = _scores(query, key, scale, mask, working).float()
    total, _, row_sum = _online_softmax(scores, value, 512, accumulator=working)
    return cast_away(divide(total, cast_away(row_sum, working)), query.dtype)


def prompt_attention(
    query: Tensor, key: Tensor, value: Tensor, *, scale_value: float, atten_mask: Tensor | None, **layout: Any
) -> Tensor:
    """The high-performance mode: for float16 the scores, the running output and the last division are all float16."""
    working = torch.float16 if query.dtype == torch.float16 else torch.float32
    return _prompt_attention(query, key, value, scale_value, atten_mask, working)


def precise_prompt_attention(
    query: Tensor, key: Tensor, value: Tensor, *, scale: float, atten_mask: Tensor | None, **layout: Any
) -> tuple[Tensor, Tensor]:
    return _prompt_attention(query, key, value, scale, atten_mask, torch.float32), torch.zeros(0)


def incremental_attention(query: Tensor, key: Tensor, value: Tensor, *, scale_value: float, **layout: Any) -> Tensor:
    total, _, row_sum = _online_softmax(_scores(query, key, scale_value, None), value, 2048)
    output = divide(total, row_sum)
    return output.bfloat16() if query.dtype == torch.bfloat16 else cast_away(output, query.dtype)


def atb_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    lengths: Tensor,
    scale: float,
    heads: int,
    key_heads: int,
    out: Tensor,
) -> None:
    """Tensors are (tokens, heads, head size). For float16 the scores and the last division are float16."""
    working = torch.float16 if query.dtype == torch.float16 else torch.float32
    bias = mask if query.dtype == torch.float16 else mask.float() * -3e38
    sequences = (x.transpose(0, 1).split(lengths.tolist(), dim=1) for x in (query, key, value, out))
    for queries, keys, values, result in zip(*sequences, strict=True):
        length = queries.shape[1]
        scores = _scores(queries, keys, scale, None, working) + bias[:length, :length]
        total, _, row_sum = _online_softmax(scores, values, 128, Tensor.to)
        result.copy_(divide(total.to(working), row_sum.to(working)))


def atb_paged_attention(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    key_heads: int,
    heads: int,
    scale: float,
    block_table: Tensor,
    lengths: Tensor,
    out: Tensor,
) -> None:
    """A tile is one block of the cache. Both dtypes keep their scores in float32."""
    for token, blocks, length, result in zip(query, block_table.long(), lengths.tolist(), out, strict=True):
        keys, values = (cache[blocks].flatten(0, 1)[:length].transpose(0, 1) for cache in (key_cache, value_cache))
        scores = _scores(token.unflatten(0, (key_heads, -1)), keys, scale, None)
        total, _, row_sum = _online_softmax(scores, values, key_cache.shape[1], Tensor.to)
        result.copy_(divide(total, row_sum).flatten(0, 1))


def _causal(tokens: int) -> Tensor:
    return torch.ones(tokens, tokens, dtype=torch.bool).triu(1)


def _prompts(data: Data) -> list[tuple[list[Tensor], float, Tensor | None]]:
    """A short causal prompt, and a few queries over several tiles of keys. Each has its scale and its mask."""
    short = [data.normal(1, 2, 64, 64) for _ in range(3)]
    long = [data.normal(1, 1, tokens, 32) for tokens in (16, 1280, 1280)]
    return [(short, 64**-0.5, _causal(64)), (long, 32**-0.5, None)]


def _training_calls(data: Data) -> list[Call]:
    return [call(*qkv, qkv[0].shape[1], "BNSD", scale=scale, atten_mask=mask) for qkv, scale, mask in _prompts(data)]


def _prompt_calls(data: Data) -> list[Call]:
    return [
        call(
            *qkv, num_heads=qkv[0].shape[1], input_layout="BNSD", scale_value=scale, atten_mask=mask, next_tokens=65535
        )
        for qkv, scale, mask in _prompts(data)
    ]


def _fused_calls(data: Data) -> list[Call]:
    return [
        call(*qkv, num_heads=qkv[0].shape[1], input_layout="BNSD", scale=scale, atten_mask=mask)
        for qkv, scale, mask in _prompts(data)
    ]


def _decoding_calls(data: Data) -> list[Call]:
    layout = {"num_heads": 4, "num_key_value_heads": 1, "input_layout": "BNSD"}
    return [
        call(data.normal(1, 4, 1, size), *data.normal(2, 1, 1, keys, size), scale_value=size**-0.5, **layout)
        for keys, size in ((300, 128), (2304, 32))
    ]


def _packed_calls(data: Data) -> list[Call]:
    calls = []
    for lengths, heads, size in (([40, 17], 2, 128), ([200], 1, 64)):
        query, key, value = (data.normal(sum(lengths), heads, size) for _ in range(3))
        mask = _causal(max(lengths)).to(data.dtype) * (-10000 if data.dtype == torch.float16 else 1)
        counts = torch.tensor(lengths, dtype=torch.int32)
        calls.append(call(query, key, value, mask, counts, size**-0.5, heads, heads, torch.zeros_like(query)))
    return calls


def _paged_calls(data: Data) -> list[Call]:
    calls = []
    for lengths, blocks, size in (([200, 31], 2, 128), ([700], 6, 64)):
        query = data.normal(len(lengths), 4, size)
        caches = [data.normal(len(lengths) * blocks, 128, 1, size) for _ in range(2)]
        table = data.permutation(len(lengths) * blocks).view(-1, blocks)
        counts = torch.tensor(lengths, dtype=torch.int32)
        calls.append(call(query, *caches, 1, 4, size**-0.5, table, counts, torch.zeros_like(query)))
    return calls


_ATTENTION = "hicann/ops-transformer attention/"
_PROMPT = _ATTENTION + "prompt_flash_attention/op_kernel/prompt_flash_attention_s1s2_bns1_x910_base.h"
_ATB = "hicann/ascend-transformer-boost src/kernels/mixkernels/"

ENTRIES = [
    Entry("torch_npu.npu_incre_flash_attention", incremental_attention, HALVES,
          _ATTENTION + "incre_flash_attention/op_kernel/incre_flash_attention_split_Bbn2s2_Us2.h", _decoding_calls,
          held_out=True),
    Entry("torch_npu.npu_fusion_attention", flash_attention_score, HALVES,
          _ATTENTION + "flash_attention_score/op_kernel/flash_attention_score_s1s2_bn2gs1.h", _training_calls),
    Entry("torch_npu.npu_fusion_attention", flash_attention_score, HALVES,
          _ATTENTION + "flash_attention_score_grad/op_kernel/flash_attention_score_grad_s1s2_bn2gs1s2.h",
          _training_calls, backward=flash_attention_score_gradient, variables=3),
    Entry("torch_npu._npu_flash_attention", atb_flash_attention, HALVES,
          _ATB + "unpad_flash_attention/op_kernel/unpad_flash_attention_mix.cce", _packed_calls, held_out=True),
    Entry("torch_npu.npu_prompt_flash_attention", prompt_attention, HALVES, _PROMPT, _prompt_calls),
    Entry("torch_npu._npu_paged_attention", atb_paged_attention, HALVES,
          _ATB + "pagedattention/op_kernel/paged_attention_decoder_nd_common.cce", _paged_calls),
    Entry("torch_npu.npu_fused_infer_attention_score", precise_prompt_attention, HALVES, _PROMPT, _fused_calls,
          held_out=True),
]  # fmt: skip

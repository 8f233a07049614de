"""Rotary position embeddings."""

from collections.abc import Sequence

import torch
from torch import Tensor

from benchmarks.cann_kernels.arithmetic import cast_away
from benchmarks.cann_kernels.entry import FLOATS, HALVES, Call, Data, Entry, call


def _quarter_turn(x: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return torch.cat((-second, first), dim=-1)


def _turn(x: Tensor, cos: Tensor, sin: Tensor, working: torch.dtype = torch.float32) -> Tensor:
    """Both products and their sum are rounded to the working dtype."""
    x = x.to(working)
    return x * cos.to(working) + _quarter_turn(x) * sin.to(working)


def rotary_mul(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return _turn(x, cos, sin).to(x.dtype)


def rotary_mul_gradient(
    upstream: Tensor, outputs: Sequence[Tensor], x: Tensor, cos: Tensor, sin: Tensor
) -> tuple[Tensor]:
    upstream = upstream.float()
    return ((upstream * cos.float() - _quarter_turn(upstream * sin.float())).to(x.dtype),)


def apply_rotary_pos_emb(query: Tensor, key: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    """Only bfloat16 is widened."""
    for x in (query, key):
        x.copy_(cast_away(_turn(x, cos, sin), x.dtype) if x.dtype == torch.bfloat16 else _turn(x, cos, sin, x.dtype))
    return query, key


def interleave_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return _turn(torch.cat((x[..., ::2], x[..., 1::2]), dim=-1), cos, sin).to(x.dtype)


def mrope(positions: Tensor, query: Tensor, key: Tensor, cache: Tensor, head_size: int) -> tuple[Tensor, ...]:
    cos, sin = (half.repeat(1, 2)[:, None] for half in cache[positions].chunk(2, dim=-1))
    return tuple(_turn(x.unflatten(1, (-1, head_size)), cos, sin).flatten(1).to(x.dtype) for x in (query, key))


def _tables(data: Data, *shape: int) -> tuple[Tensor, Tensor]:
    """The cosines and sines of random angles, each of which serves both halves of a head."""
    angles = data.uniform(*shape[:-1], shape[-1] // 2, high=6.28, dtype=torch.float32)
    angles = torch.cat((angles, angles), dim=-1)
    return angles.cos().to(data.dtype), angles.sin().to(data.dtype)


def _rotary_calls(data: Data) -> list[Call]:
    return [call(data.normal(2, 8, 4, size), *_tables(data, 1, 8, 1, size)) for size in (64, 128)]


def _query_and_key_calls(data: Data) -> list[Call]:
    return [
        call(data.normal(2, tokens, 4, 128), data.normal(2, tokens, 1, 128), *_tables(data, 2, tokens, 1, 128))
        for tokens in (1, 8)
    ]


def _interleave_calls(data: Data) -> list[Call]:
    return [call(data.normal(2, heads, 1, 64), *_tables(data, 2, 1, 1, 64)) for heads in (8, 32)]


def _mrope_calls(data: Data) -> list[Call]:
    cache = torch.cat([table[:, :64] for table in _tables(data, 32, 128)], dim=-1)
    return [
        call(data.permutation(32)[:tokens].long(), data.normal(tokens, 512), data.normal(tokens, 128), cache, 128)
        for tokens in (1, 12)
    ]


_SOURCE = "hicann/ops-transformer posembedding/"

ENTRIES = [
    Entry("torch_npu.npu_rotary_mul", rotary_mul, HALVES,
          _SOURCE + "rotary_position_embedding/op_kernel/rotate_half_bf16.h", _rotary_calls),
    Entry("torch_npu.npu_apply_rotary_pos_emb", apply_rotary_pos_emb, FLOATS,
          _SOURCE + "apply_rotary_pos_emb/op_kernel/apply_rotary_pos_emb_small.h", _query_and_key_calls),
    Entry("torch_npu.npu_rotary_mul", rotary_mul, FLOATS,
          _SOURCE + "rotary_position_embedding_grad/op_kernel/rotate_half_grad.h", _rotary_calls,
          backward=rotary_mul_gradient, held_out=True),
    Entry("torch_npu.npu_interleave_rope", interleave_rope, HALVES,
          _SOURCE + "interleave_rope/op_kernel/interleave_rope_b11d.h", _interleave_calls),
    Entry("torch_npu.npu_mrope", mrope, HALVES,
          _SOURCE + "rope_with_sin_cos_cache/op_kernel/rope_with_sin_cos_cache_f_bf16.h", _mrope_calls),
]  # fmt: skip

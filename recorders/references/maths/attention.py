"""Scaled dot-product attention on tensors of shape (..., heads, tokens, head size)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from goldenstore.recorders.references.maths import widen
from goldenstore.recorders.references.maths.rounding import rounded_to

_MOST_SCORES = 1 << 23
"""With more, the queries are taken a block at a time, because calibration holds hundreds of bytes for each score."""


class Attention(NamedTuple):
    """The output of attention, with the maximum score and the sum of the softmax's exponentials for each query.

    The two statistics have a last dimension of size 1.
    """

    output: Tensor
    row_max: Tensor
    row_sum: Tensor

    @property
    def log_sum_exp(self) -> Tensor:
        return self.row_max + torch.log(self.row_sum)


def attend(
    query: Tensor, key: Tensor, value: Tensor, scale: float, *, hidden: Tensor | None = None, bias: Tensor | None = None
) -> Attention:
    """`softmax(scale * query @ key.T + bias) @ value`, over the keys for which `hidden` is false.

    Consecutive query heads share a key head. A query that sees no key gives zeros, with a log-sum-exp of -inf.
    """

    def block(query: Tensor, hidden: Tensor | None, bias: Tensor | None) -> Attention:
        scores = score(query, key, scale)
        if bias is not None:
            scores = scores + widen(bias)
        return weigh(scores, value, hidden=hidden, operand_dtype=query.dtype)

    return in_query_blocks(block, query, key.shape[-2], hidden, bias)


def in_query_blocks(block: Callable[..., Attention], query: Tensor, keys: int, *masks: Tensor | None) -> Attention:
    """Returns `block(query, *masks)`, calling it for some of the queries at a time if there are many scores."""
    queries, count = query.shape[-2], math.prod(query.shape[:-1]) * keys
    if count <= _MOST_SCORES:
        return block(query, *masks)
    step = max(_MOST_SCORES // 8 * queries // count, 1)

    def rows(x: Tensor | None, start: int) -> Tensor | None:
        return x if x is None or x.dim() < 2 or x.shape[-2] == 1 else x[..., start : start + step, :]

    blocks = [block(*(rows(x, start) for x in (query, *masks))) for start in range(0, queries, step)]
    return Attention(*(torch.cat(parts, dim=-2) for parts in zip(*blocks, strict=True)))


def score(query: Tensor, key: Tensor, scale: float) -> Tensor:
    """Returns `scale * query @ key.T`, which is the first half of `attend`."""
    return widen(query) @ widen(share_heads(key, query.shape[-3])).transpose(-1, -2) * scale


def weigh(
    scores: Tensor,
    value: Tensor,
    *,
    hidden: Tensor | None = None,
    operand_dtype: torch.dtype | None = None,
    float16_tile: int = 0,
    int8_weights: bool = False,
    exponential: Callable[[Tensor], Tensor] = torch.exp,
) -> Attention:
    """Returns `softmax(scores) @ value`. This is the second half of `attend`, for operators that alter their scores.

    `hidden` is true for the keys to leave out. The weights are rounded to `operand_dtype` before the product.
    `float16_tile` is for kernels that keep their running output in float16: it is how many keys they take at a time.
    `int8_weights` is for kernels that round the weights to whole steps of 1/127 of the largest, and `exponential` for
    those that approximate it.
    """
    if hidden is not None:
        scores = scores.masked_fill(hidden, -math.inf)
    if scores.shape[-1] == 0:
        row_max = scores.new_full((*scores.shape[:-1], 1), -math.inf)
    else:
        row_max = scores.detach().amax(-1, keepdim=True)
    blind = row_max == -math.inf
    weights = exponential(scores - row_max.masked_fill(blind, 0))
    row_sum = weights.sum(-1, keepdim=True)
    if operand_dtype is not None and operand_dtype.is_floating_point:
        # The matrix unit takes both operands in the input's dtype, so every kernel rounds the weights.
        weights = rounded_to(operand_dtype, weights)
    if int8_weights:
        # Between 1 and 2, bfloat16 has steps of 1/128. A cast allows that error without demanding it, which matters
        # because a kernel's steps are finer in tiles of keys whose weights are all small.
        weights = rounded_to(torch.bfloat16, 1 + weights) - 1
    value, divisor = widen(share_heads(value, scores.shape[-3])), row_sum.masked_fill(blind, 1)
    if float16_tile:
        return Attention(_summed_in_float16(weights, value, divisor, float16_tile), row_max, row_sum)
    return Attention(weights @ value / divisor, row_max, row_sum)


def _summed_in_float16(weights: Tensor, value: Tensor, divisor: Tensor, tile: int) -> Tensor:
    """Returns `weights @ value / divisor`, rounding the running sum twice for each tile of keys after the first.

    A kernel rescales that sum to the new maximum and then adds to it, and both steps round.
    """
    tiles = zip(weights.split(tile, dim=-1), value.split(tile, dim=-2), strict=True)
    total, *later = (some_weights @ some_values for some_weights, some_values in tiles)
    for part in later:
        total = rounded_to(torch.float16, rounded_to(torch.float16, total) + part)
    return total / divisor


def share_heads(x: Tensor, heads: int) -> Tensor:
    """Repeats each key or value head for the query heads of its group. A single head is left to broadcast."""
    return x if x.shape[-3] in (1, heads) else widen(x).repeat_interleave(heads // x.shape[-3], dim=-3)


def outside_band(queries: int, keys: int, before: int | None, after: int | None, *, align_end: bool = False) -> Tensor:
    """Hides the keys more than `before` behind or `after` ahead of each query; None sets no limit.

    The diagonal starts at the first query and key or, with `align_end`, ends at the last.
    """
    ahead = torch.arange(keys) - torch.arange(queries).unsqueeze(1) - (keys - queries if align_end else 0)
    hidden = torch.zeros(queries, keys, dtype=torch.bool)
    if before is not None:
        hidden = hidden | (ahead < -before)
    if after is not None:
        hidden = hidden | (ahead > after)
    return hidden


def causal(queries: int, keys: int, *, align_end: bool = True) -> Tensor:
    """Hides the keys that come after each query."""
    return outside_band(queries, keys, None, 0, align_end=align_end)


def merge(outputs: Tensor, log_sum_exps: Tensor) -> tuple[Tensor, Tensor]:
    """Combines attention computed over disjoint sets of keys, and returns the output with its log-sum-exp.

    The parts are stacked in dimension 0. `log_sum_exps` has the shape of `outputs` without its last dimension.
    """
    log_sum_exps = widen(log_sum_exps)
    total = torch.logsumexp(log_sum_exps, dim=0)
    return (widen(outputs) * torch.exp(log_sum_exps - total).unsqueeze(-1)).sum(0), total

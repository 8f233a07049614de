"""torch's fused attention, written out as the operators that a plain implementation would call.

Tracing these in its place lets the analysis and the ensemble see every intermediate that an honest kernel may round.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Given = dict[str, Any]
"""An operator's arguments by name, with floating tensors widened to float32 or more."""


def _scores(given: Given) -> tuple[Tensor, Tensor, Tensor, float]:
    """The masked scores, the keys and values repeated for each query head, and the scale."""
    query = given["query"]
    repeats = query.shape[1] // given["key"].shape[1]
    key, value = (
        given[name] if repeats == 1 else given[name].repeat_interleave(repeats, 1) for name in ("key", "value")
    )
    scale = query.shape[-1] ** -0.5 if given.get("scale") is None else given["scale"]
    scores = query @ key.mT * scale
    if (mask := given.get("attn_mask")) is not None:
        only_hides = bool(((mask == 0) | (mask == -math.inf)).all())
        scores = scores.masked_fill(mask != 0, -math.inf) if only_hides else scores + mask
    if given.get("is_causal"):
        scores = scores.masked_fill(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), -math.inf)
    return scores, key, value, scale


def _attention(given: Given) -> list[Tensor]:
    scores, _, value, _ = _scores(given)
    weights, log_sum_exp = scores.softmax(-1), scores.logsumexp(-1)
    sees_no_key = log_sum_exp == -math.inf
    if sees_no_key.any():
        weights, log_sum_exp = weights.masked_fill(sees_no_key[..., None], 0), log_sum_exp.masked_fill(sees_no_key, 0)
    return [weights @ value, log_sum_exp]


def _attention_backward(given: Given) -> list[Tensor]:
    scores, key, value, scale = _scores(given)
    upstream = given["grad_out"]
    weights = torch.exp(scores - given["logsumexp"].unsqueeze(-1))
    slopes = weights * (upstream @ value.mT - (upstream * given["out"]).sum(-1, keepdim=True)) * scale

    def per_key_head(x: Tensor) -> Tensor:
        return x.unflatten(1, (given["key"].shape[1], -1)).sum(2)

    return [slopes @ key, per_key_head(slopes.mT @ given["query"]), per_key_head(weights.mT @ upstream)]


UNFUSED: dict[str, Callable[[Given], list[Tensor]]] = {
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
    "_scaled_dot_product_flash_attention_for_cpu_backward": _attention_backward,
    # torch 2.1 has these shorter names, and returns placeholders after the results.
    "_scaled_dot_product_flash_attention": _attention,
    "_scaled_dot_product_flash_attention_backward": _attention_backward,
}
"""Each function gives the operator's first results, in order."""

"""Filters a language model's scores before a token is sampled. The vocabulary is the last dimension."""

from torch import Tensor


def outside_top_k(scores: Tensor, k: Tensor) -> Tensor:
    """True below the k-th largest score, with a k for each row. Scores that tie with it stay."""
    ordered = scores.sort(dim=-1, descending=True).values
    last = (k.long().clamp(1, scores.shape[-1]) - 1).reshape(*scores.shape[:-1], 1)
    return scores < ordered.gather(-1, last)

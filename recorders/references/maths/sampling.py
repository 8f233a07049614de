"""Which tokens survive top-k and top-p filtering, along the last dimension. `k` and `p` hold one value for each row."""

import torch
from torch import Tensor

from goldenstore.recorders.references.maths import widen


def outside_top_k(scores: Tensor, k: Tensor) -> Tensor:
    """True below the k-th largest score. Scores that tie with it stay."""
    ordered = scores.sort(dim=-1, descending=True).values
    last = (k.long().clamp(1, scores.shape[-1]) - 1).reshape(*scores.shape[:-1], 1)
    return scores < ordered.gather(-1, last)


def outside_top_p(probabilities: Tensor, p: Tensor) -> Tensor:
    """True for the least likely tokens whose probabilities add up to at most 1 - p. The likeliest always stays."""
    ordered, order = widen(probabilities).sort(dim=-1, stable=True)
    dropped = ordered.cumsum(-1) <= 1 - widen(p).reshape(*probabilities.shape[:-1], 1)
    dropped = dropped & (torch.arange(ordered.shape[-1]) < ordered.shape[-1] - 1)
    return torch.zeros_like(dropped).scatter(-1, order, dropped)

"""A long attention is computed a block of queries at a time, so that it can be calibrated within memory."""

import pytest
import torch

from goldenstore.recorders.references.maths import attention


@pytest.mark.parametrize("bias_shape", [(4, 37, 20), (4, 1, 20), (20,)])
def test_blocks_of_queries_give_what_torch_gives_for_the_whole(monkeypatch, bias_shape):
    generator = torch.Generator().manual_seed(0)
    shapes = [(4, 37, 8), (4, 20, 8), (4, 20, 8), bias_shape]
    query, key, value, bias = (torch.randn(shape, generator=generator, dtype=torch.float64) for shape in shapes)
    hidden, seen, score = attention.causal(37, 20, align_end=False), [], attention.score
    monkeypatch.setattr(attention, "_MOST_SCORES", 2000)
    monkeypatch.setattr(attention, "score", lambda *call: seen.append(call[0].shape[-2]) or score(*call))
    found = attention.attend(query, key, value, 0.3, hidden=hidden, bias=bias)
    scores = (query @ key.mT * 0.3 + bias).masked_fill(hidden, -torch.inf)
    assert seen == [3] * 12 + [1]
    torch.testing.assert_close(found.output, scores.softmax(-1) @ value)
    torch.testing.assert_close(found.log_sum_exp, scores.logsumexp(-1, keepdim=True))

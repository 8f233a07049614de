"""Runs a port of the model. It has a fused attention kernel, a fused MLP, a cache of its own, and one mistake."""

import torch
from model import Attention, Mlp, complete, trained


class PortedAttention(Attention):
    def remember(self, k, v, cache):
        if self.layer in cache:
            # The mistake: every layer reads the last layer's slot.
            k, v = (torch.cat([old, new], 2) for old, new in zip(cache[len(cache) - 1], (k, v), strict=True))
        cache[self.layer] = k, v
        return k, v

    def attend(self, q, k, v):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=q.shape[2] > 1)


class PortedMlp(Mlp):
    def forward(self, x):
        return self.down(torch.nn.functional.silu(self.up(x)))


model = trained()
for layer in model.layers:
    layer.attention.__class__, layer.mlp.__class__ = PortedAttention, PortedMlp
print(complete(model, "one fault blames one", 7))

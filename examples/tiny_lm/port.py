"""Runs a port of the model. It has a fused attention kernel, a fused MLP, a cache of its own, and one mistake."""

import torch
from model import Attention, Mlp, complete, trained


class PortedAttention(Attention):
    def remember(self, k, v, cache):
        # The mistake: from the second step on, every layer takes the first layer's slot for its own.
        slot = 0 if self.layer in cache else self.layer
        if self.layer in cache:
            length = cache[self.layer][0].shape[2]
            k, v = (torch.cat([old[:, :, :length], new], 2) for old, new in zip(cache[slot], (k, v), strict=True))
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
print(complete(model, "one fault blames one m", 5))

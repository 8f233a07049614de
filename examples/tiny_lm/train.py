"""Teaches the model its sentence, and saves the weights in the current folder."""

import torch
from model import SENTENCE, TinyLm, tokens_of

torch.manual_seed(0)
model, tokens = TinyLm(), tokens_of(SENTENCE)
for _ in range(100):
    model.zero_grad()
    torch.nn.functional.cross_entropy(model(tokens[:, :-1], {})[0], tokens[0, 1:]).backward()
    for weight in model.parameters():
        weight.data -= 0.3 * weight.grad
torch.save(model.state_dict(), "weights.pt")

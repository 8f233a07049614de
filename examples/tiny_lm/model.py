"""A very small language model, built like Llama, that can learn one sentence by heart."""

import torch
from torch import nn

SENTENCE = "one fault blames one module."
LETTERS = sorted(set(SENTENCE))
WIDTH, HEADS = 32, 2


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))
        self.epsilon = 1e-5

    def forward(self, x):
        return self.weight * (x * (x.pow(2).mean(-1, keepdim=True) + self.epsilon).rsqrt())


def rotated(x, start):
    """Applies rotary position embedding to [batch, heads, tokens, size], for the positions from `start` on."""
    half = x.shape[-1] // 2
    positions = torch.arange(start, start + x.shape[-2], device=x.device).float()
    angles = positions[:, None] * 100.0 ** -(torch.arange(half, device=x.device) / half)
    cos, sin, first, second = angles.cos().to(x.dtype), angles.sin().to(x.dtype), x[..., :half], x[..., half:]
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


class Attention(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))

    def forward(self, x, cache):
        q, k, v = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in self.project(x))
        start = cache[self.layer][0].shape[2] if self.layer in cache else 0
        q, k = rotated(q, start), rotated(k, start)
        k, v = self.remember(k, v, cache)
        return self.out(self.attend(q, k, v).transpose(1, 2).flatten(2))

    def project(self, x):
        return self.q(x), self.k(x), self.v(x)

    def remember(self, k, v, cache):
        """Adds this step's keys and values to the cache, and returns all of them."""
        if self.layer in cache:
            k, v = (torch.cat([old, new], 2) for old, new in zip(cache[self.layer], (k, v), strict=True))
        cache[self.layer] = k, v
        return k, v

    def attend(self, q, k, v):
        scores = q @ k.transpose(2, 3) * q.shape[-1] ** -0.5
        future = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).triu(1 + k.shape[2] - q.shape[2])
        return scores.masked_fill(future, -torch.inf).softmax(-1) @ v


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.act, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.SiLU(), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x):
        return self.down(self.act(self.up(x)))


class Layer(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.norm1, self.attention, self.norm2, self.mlp = Norm(), Attention(layer), Norm(), Mlp()

    def forward(self, x, cache):
        x = x + self.attention(self.norm1(x), cache)
        return x + self.mlp(self.norm2(x))


class TinyLm(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(len(LETTERS), WIDTH)
        self.layers = nn.ModuleList(map(Layer, range(2)))
        self.norm, self.head = Norm(), nn.Linear(WIDTH, len(LETTERS))

    def forward(self, tokens, cache):
        x = self.embedding(tokens)
        for layer in self.layers:
            x = layer(x, cache)
        return self.head(self.norm(x))


def tokens_of(text):
    return torch.tensor([[LETTERS.index(letter) for letter in text]])


@torch.no_grad()
def complete(model, text, letters):
    """Adds the likeliest letter to `text`, that many times."""
    new, cache = text, {}
    for _ in range(letters):
        new = LETTERS[int(model(tokens_of(new), cache)[0, -1].argmax())]
        text += new
    return text


def trained():
    """The model in bfloat16, with the weights that train.py saved."""
    model = TinyLm()
    model.load_state_dict(torch.load("weights.pt", weights_only=True))
    return model.bfloat16()

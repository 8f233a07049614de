"""The operators under test, each with its reference and the cases of its suite."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from tests.trial_kernels.trial import Kernel

FLOATS = (torch.float16, torch.bfloat16, torch.float32)
EPS = 1e-5


class Data:
    """Seeded tensors of one dtype."""

    def __init__(self, dtype: torch.dtype, seed: int) -> None:
        self.dtype = dtype
        self.generator = torch.Generator().manual_seed(seed)

    def normal(self, *shape: int, mean: float = 0.0, deviation: float = 1.0) -> Tensor:
        return (torch.randn(shape, generator=self.generator) * deviation + mean).to(self.dtype)

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        return (torch.rand(shape, generator=self.generator) * (high - low) + low).to(self.dtype)

    def spread(self, *shape: int) -> Tensor:
        """Rows whose sizes run from 0.01 to 10."""
        scales = torch.logspace(-2, 1, shape[0]).view(-1, *[1] * (len(shape) - 1))
        return (torch.randn(shape, generator=self.generator) * scales).to(self.dtype)

    def subnormal(self, *shape: int) -> Tensor:
        return self.normal(*shape, deviation=torch.finfo(self.dtype).tiny / 4)

    def integers(self, high: int, *shape: int) -> Tensor:
        return torch.randint(high, shape, generator=self.generator)


class Subject(NamedTuple):
    reference: Kernel
    cases: Callable[[Data], dict[str, tuple[Tensor, ...]]]


def rms_norm(x, weight):
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + EPS) * weight).to(x.dtype)


def rotary(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def swiglu(x):
    gate, up = x.float().chunk(2, -1)
    return (F.silu(gate) * up).to(x.dtype)


def quantise(x, scale):
    return (x.float() / scale.float()).round().clamp(-128, 127).to(torch.int8)


def embedding_grad(upstream, indices):
    return torch.ops.aten.embedding_dense_backward(upstream, indices, 16, -1, False)


def softmax_grad(upstream, output):
    return torch.ops.aten._softmax_backward_data(upstream, output, -1, output.dtype)


def _pairs(d):
    return {
        "normal": (d.normal(67, 131), d.normal(67, 131)),
        "spread": (d.spread(32, 100), d.spread(32, 100)),
        "subnormal": (d.subnormal(8, 50), d.subnormal(8, 50)),
    }


def _activations(d):
    return {
        "normal": (d.normal(67, 131),),
        "wide": (d.uniform(32, 100, low=-10, high=10),),
        "tiny": (d.normal(16, 100, deviation=1e-4),),
    }


def _reductions(d):
    return {
        "normal": (d.normal(33, 1001),),
        "positive": (d.uniform(16, 8195),),
        "constant": (torch.full((4, 4099), 0.1, dtype=d.dtype),),
        "spread": (d.spread(32, 67),),
    }


def _products(d):
    return {
        "normal": (d.normal(33, 259), d.normal(259, 37)),
        "positive": (d.uniform(17, 1027), d.uniform(1027, 19)),
        "spread": (d.spread(32, 48), d.normal(48, 32)),
    }


def _logits(d):
    masked = d.normal(19, 19) + torch.full((19, 19), -torch.inf, dtype=d.dtype).triu(1)
    return {
        "normal": (d.normal(33, 131),),
        "long": (d.normal(8, 4099),),
        "large": (d.normal(16, 67, mean=100, deviation=4),),
        "masked": (masked,),
    }


def _rows(d):
    return {
        "normal": d.normal(33, 259),
        "long": d.normal(16, 4099),
        "tiny": d.normal(16, 67, deviation=3e-3),
        "offset": d.normal(16, 259, mean=30 if d.dtype.itemsize == 2 else 1000),
    }


def _attention(d):
    return {
        "normal": tuple(d.normal(1, 3, 67, 32) for _ in range(3)),
        "long": (d.normal(1, 2, 9, 16), d.normal(1, 2, 1027, 16), d.uniform(1, 2, 1027, 16)),
        "sharp": (*(d.normal(1, 2, 19, 32, mean=4) for _ in range(2)), d.normal(1, 2, 19, 32)),
    }


def _rotary(d):
    angles = d.uniform(1, 37, 1, 32, high=6.28).float().repeat(1, 1, 1, 2)
    tables = angles.cos().to(d.dtype), angles.sin().to(d.dtype)
    return {"normal": (d.normal(2, 37, 4, 64), *tables), "spread": (d.spread(4, 37, 2, 64), *tables)}


def _special(d):
    x = d.normal(5, 37)
    x[0, :4] = torch.tensor([torch.nan, torch.inf, -torch.inf, -0.0])
    return x


SUBJECTS = {
    "add": Subject(torch.add, lambda d: _pairs(d) | {"million": (d.normal(1000, 1003), d.normal(1003))}),
    "mul": Subject(
        torch.mul, lambda d: _pairs(d) | {"subnormal": (d.subnormal(8, 50), d.uniform(8, 50, low=0.5, high=2))}
    ),
    "div": Subject(torch.div, lambda d: {"normal": (d.normal(67, 131), d.uniform(67, 131, low=0.5, high=8))}),
    "scale": Subject(lambda x: x * 0.3, lambda d: {"normal": (d.normal(67, 131),), "narrow": (1 + d.uniform(9, 99),)}),
    "cast": Subject(lambda x, like: x.to(like.dtype), lambda d: {
        "normal": (torch.randn(67, 131, generator=d.generator, dtype=torch.float64), d.normal(1)),
    }),
    "cat": Subject(lambda a, b: torch.cat([a, b], 1), lambda d: _pairs(d) | {"special": (_special(d), _special(d))}),
    "relu": Subject(torch.relu, lambda d: _activations(d) | {"special": (_special(d),)}),
    "exp": Subject(torch.exp, _activations),
    "log1p": Subject(torch.log1p, lambda d: {name: (x.abs(),) for name, (x,) in _activations(d).items()}),
    "rsqrt": Subject(torch.rsqrt, lambda d: {"normal": (d.uniform(67, 131, low=0.01, high=100),)}),
    "sin": Subject(torch.sin, lambda d: _activations(d) | {"far": (d.uniform(16, 100, low=-2000, high=2000),)}),
    "tanh": Subject(torch.tanh, lambda d: _activations(d) | {"far": (d.normal(8, 50, deviation=60),)}),
    "sigmoid": Subject(torch.sigmoid, _activations),
    "softplus": Subject(F.softplus, lambda d: _activations(d) | {"far": (d.uniform(8, 50, high=120),)}),
    "gelu": Subject(F.gelu, _activations),
    "swiglu": Subject(swiglu, lambda d: {"normal": (d.normal(33, 262),), "wide": (d.normal(16, 128, deviation=2),)}),
    "sum": Subject(lambda x: x.sum(-1), _reductions),
    "mean": Subject(lambda x: x.mean(-1), _reductions),
    "cumsum": Subject(lambda x: x.cumsum(-1), _reductions),
    "var": Subject(lambda x: x.var(-1), lambda d: {name: (x,) for name, x in _rows(d).items()} | {
        "short": (d.normal(64, 7),),
    }),
    "matmul": Subject(torch.matmul, _products),
    "addmm": Subject(lambda c, a, b: torch.addmm(c, a, b, beta=0.5, alpha=1.3), lambda d: {
        name: (d.normal(b.shape[1]), a, b) for name, (a, b) in _products(d).items()
    }),
    "conv2d": Subject(lambda x, w, b: F.conv2d(x, w, b, padding=1), lambda d: {
        "normal": (d.normal(2, 19, 9, 11), d.normal(7, 19, 3, 3), d.normal(7)),
        "positive": (d.uniform(1, 67, 6, 6), d.uniform(5, 67, 3, 3), d.normal(5)),
    }),
    "softmax": Subject(lambda x: x.softmax(-1), _logits),
    "log_softmax": Subject(lambda x: x.log_softmax(-1), lambda d: _logits(d) | {
        "steep": (d.normal(16, 67, deviation=40),),
    }),
    "softmax_grad": Subject(softmax_grad, lambda d: {
        "normal": (d.normal(33, 131), d.normal(33, 131).softmax(-1)),
        "long": (d.uniform(8, 4099), d.normal(8, 4099).softmax(-1)),
    }),
    "cross_entropy": Subject(lambda x, target: F.cross_entropy(x, target, reduction="none"), lambda d: {
        name: (x, d.integers(x.shape[1], len(x))) for name, (x,) in _logits(d).items() if name != "masked"
    }),
    "layer_norm": Subject(lambda x, w, b: F.layer_norm(x, w.shape, w, b, EPS), lambda d: {
        name: (x, d.normal(x.shape[1]), d.normal(x.shape[1], deviation=0.1)) for name, x in _rows(d).items()
    }),
    "rms_norm": Subject(rms_norm, lambda d: {name: (x, d.normal(x.shape[1])) for name, x in _rows(d).items()}),
    "rotary": Subject(rotary, _rotary),
    "attention": Subject(F.scaled_dot_product_attention, _attention),
    "embedding_grad": Subject(embedding_grad, lambda d: {
        "normal": (d.normal(300, 24), d.integers(12, 300)),
        "one-row": (d.uniform(4099, 8), d.integers(1, 4099)),
    }),
    "topk": Subject(lambda x: x.topk(5), lambda d: {
        "normal": (d.normal(33, 131),), "tied": (d.integers(6, 33, 40).to(d.dtype),),
    }),
    "quantise": Subject(quantise, lambda d: {
        "normal": (d.normal(67, 131), d.uniform(131, low=0.02, high=0.1)),
        "saturating": (d.normal(16, 131), d.uniform(131, low=0.005, high=0.02)),
    }),
    "dropout": Subject(lambda x: F.dropout(x, 0.3), lambda d: {"normal": (d.normal(128, 256),)}),
}  # fmt: skip

"""The references of `subjects.py` as an author of Ascend C kernels writes them: in NumPy, on float32 copies."""

import math

import numpy as np
import torch

from tests.trial_kernels.subjects import EPS


def in_numpy(formula):
    """Gives the formula arrays, and casts its floating results to the first input's dtype."""

    def reference(*inputs):
        def returned(array):
            tensor = torch.from_numpy(np.ascontiguousarray(array))
            return tensor.to(inputs[0].dtype) if tensor.is_floating_point() else tensor

        result = formula(*((x.float() if x.is_floating_point() else x).numpy() for x in inputs))
        return tuple(map(returned, result)) if isinstance(result, tuple) else returned(result)

    return reference


def softmax(x):
    powers = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return powers / np.sum(powers, axis=-1, keepdims=True)


def log_softmax(x):
    shifted = x - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def layer_norm(x, weight, bias):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + EPS) * weight + bias


def rms_norm(x, weight):
    return x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + EPS) * weight


def rotary(x, cos, sin):
    first, second = np.split(x, 2, axis=-1)
    return x * cos + np.concatenate([-second, first], axis=-1) * sin


def swiglu(x):
    gate, up = np.split(x, 2, axis=-1)
    return gate / (1 + np.exp(-gate)) * up


def attention(query, key, value):
    return np.matmul(softmax(np.matmul(query, key.swapaxes(-1, -2)) / math.sqrt(query.shape[-1])), value)


def conv2d(x, weight, bias):
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, weight) + bias[:, None, None]


def embedding_grad(upstream, indices):
    table = np.zeros((16, upstream.shape[1]), np.float32)
    np.add.at(table, indices, upstream)
    return table


def topk(x):
    indices = np.argsort(-x, axis=-1)[:, :5]
    return np.take_along_axis(x, indices, -1), indices


_FORMULAS = {
    "add": lambda a, b: a + b,
    "mul": np.multiply,
    "div": lambda a, b: a / b,
    "scale": lambda x: x * 0.3,
    "cat": lambda a, b: np.concatenate([a, b], 1),
    "relu": lambda x: np.maximum(x, 0),
    "exp": np.exp,
    "log1p": np.log1p,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.where(x > 20, x, np.log1p(np.exp(np.minimum(x, 20)))),
    "swiglu": swiglu,
    "sum": lambda x: np.sum(x, axis=-1),
    "mean": lambda x: np.mean(x, axis=-1),
    "cumsum": lambda x: np.cumsum(x, axis=-1),
    "var": lambda x: np.var(x, axis=-1, ddof=1),
    "matmul": np.matmul,
    "addmm": lambda c, a, b: 0.5 * c + 1.3 * (a @ b),
    "conv2d": conv2d,
    "softmax": softmax,
    "log_softmax": log_softmax,
    "softmax_grad": lambda upstream, y: y * (upstream - np.sum(upstream * y, axis=-1, keepdims=True)),
    "cross_entropy": lambda x, target: -log_softmax(x)[np.arange(len(x)), target],
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "rotary": rotary,
    "attention": attention,
    "embedding_grad": embedding_grad,
    "topk": topk,
    "quantise": lambda x, scale: np.clip(np.round(x / scale), -128, 127).astype(np.int8),
}
TWINS = {name: in_numpy(formula) for name, formula in _FORMULAS.items()}

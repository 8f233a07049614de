"""The named patterns of tensor data, such as `causal`, for values that are neither random nor short enough to list."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Shape = tuple[int, ...]
Pattern = Callable[[Shape, np.random.Generator], Any]


def _rotate_half(shape: Shape, _: np.random.Generator) -> Any:
    """The matrix that turns a row's halves (a, b) into (-b, a)."""
    size = shape[-1]
    return np.eye(size, k=size // 2, dtype=np.int8) - np.eye(size, k=-(size // 2), dtype=np.int8)


def _causal_bias_nz(shape: Shape, _: np.random.Generator) -> Any:
    """The `causal-bias` matrix in NZ order, which is (..., columns / tile, rows, tile)."""
    tiles, rows, tile = shape[-3:]
    bias = np.where(np.tri(rows, tiles * tile, dtype=np.bool_), 0, -10000)
    return bias.reshape(rows, tiles, tile).swapaxes(0, 1)


MATRIX_PATTERNS: dict[str, Pattern] = {
    "identity": lambda shape, _: np.eye(*shape[-2:], dtype=np.int8),
    "causal": lambda shape, _: ~np.tri(*shape[-2:], dtype=np.bool_),
    "causal-bias": lambda shape, _: np.where(np.tri(*shape[-2:], dtype=np.bool_), 0, -10000),
    "rotate-half": _rotate_half,
}
"""The patterns that describe a matrix, which is repeated over any leading dimensions."""

PATTERNS: dict[str, Pattern] = {
    "arange": lambda shape, _: np.arange(math.prod(shape)).reshape(shape),
    "arange-by-column": lambda shape, _: np.arange(math.prod(shape)).reshape(shape, order="F"),
    "permutation": lambda shape, generator: generator.permutation(math.prod(shape)).reshape(shape),
    "causal-bias-nz": _causal_bias_nz,
    **MATRIX_PATTERNS,
}
"""Every pattern by its name in a suite. Each returns an array that broadcasts to the tensor's shape."""

"""Tensor data with a structure that a distribution cannot give and that is too long to write out."""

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


MATRIX_PATTERNS: dict[str, Pattern] = {
    "identity": lambda shape, _: np.eye(*shape[-2:], dtype=np.int8),
    "causal": lambda shape, _: ~np.tri(*shape[-2:], dtype=np.bool_),
    "causal-bias": lambda shape, _: np.where(np.tri(*shape[-2:], dtype=np.bool_), 0, -10000),
    "rotate-half": _rotate_half,
}
"""These fill the last two dimensions."""

PATTERNS: dict[str, Pattern] = {
    "arange": lambda shape, _: np.arange(math.prod(shape)).reshape(shape),
    "arange-by-column": lambda shape, _: np.arange(math.prod(shape)).reshape(shape, order="F"),
    "permutation": lambda shape, generator: generator.permutation(math.prod(shape)).reshape(shape),
    **MATRIX_PATTERNS,
}
"""Each gives an array that broadcasts to the shape."""

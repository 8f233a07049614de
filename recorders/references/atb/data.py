"""Seeded input data for ATB operations.

Each tensor has its own random stream, keyed by the case's seed and the tensor's name, so adding an input does not
change the others.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
import xxhash

from goldenstore.errors import Unsupported
from goldenstore.execution.tensors import torch_dtype
from goldenstore.model.dtypes import is_floating
from goldenstore.recorders.references.atb.rules.call import Operand
from goldenstore.recorders.references.atb.rules.row import BOOL, Declared


class Data:
    """The source of random values that `Operation.inputs` is given."""

    def __init__(self, seed: str) -> None:
        self._seed = seed
        self.rng = self._stream("")
        """A random stream for structure that several inputs share, such as sequence lengths."""

    def declared(self, operand: Operand) -> torch.Tensor:
        """Returns the data that the row asks for. If the rules give a `legal` range, that is used instead."""
        low, high = operand.legal or operand.bounds
        if operand.legal is None and operand.fill in ("zero", "one"):
            return torch.full(operand.shape, int(operand.fill == "one"), dtype=torch_dtype(operand.dtype))
        if operand.legal is None and low != high:
            if operand.dtype == BOOL:
                low, high = 0, 2
            elif not is_floating(operand.dtype) and abs(high - low) <= 1:
                # Rows say `0,1` for every dtype, which would make an integer tensor constant.
                low, high = min(low, high), max(low, high) + 1
        return self.uniform(operand, low, high)

    def uniform(self, operand: Operand, low: float, high: float) -> torch.Tensor:
        """Returns a tensor of the operand's dtype and shape, with values drawn from [low, high).

        Integers are drawn as integers. ATB truncates floats instead, which would turn the range `-1,1` into zeros.
        """
        dtype, stream = torch_dtype(operand.dtype), self._stream(operand.name)
        if not (math.isfinite(low) and math.isfinite(high)):
            bounds = torch.tensor([low, high]).repeat(operand.numel // 2 + 1)
            return bounds[: operand.numel].reshape(operand.shape).to(dtype)
        low, high = sorted((low, high))
        if is_floating(operand.dtype):
            unit = torch.from_numpy(stream.random(operand.shape, dtype=np.float32))
            return (unit * (high / 2 - low / 2) * 2 + low).to(dtype)
        limits = np.iinfo(np.uint8 if operand.dtype == BOOL else operand.dtype)
        first, last = (min(max(bound, limits.min), limits.max) for bound in (int(low), math.ceil(high) - 1))
        return torch.from_numpy(stream.integers(first, max(first, last), operand.shape, endpoint=True)).to(dtype)

    def lengths(self, total: int, count: int, low: int = 1, high: int | None = None) -> list[int]:
        """`count` uneven lengths from `low` to `high` inclusive, which sum to `total`."""
        high = total if high is None else high
        if not count * low <= total <= count * high:
            raise Unsupported("no valid sequence lengths fit the declared shapes")
        lengths = np.full(count, low)
        while spare := total - int(lengths.sum()):
            weights = self.rng.random(count) * (lengths < high)
            lengths = np.minimum(lengths + self.rng.multinomial(spare, weights / weights.sum()), high)
        return lengths.tolist()

    def _stream(self, name: str) -> np.random.Generator:
        return np.random.default_rng(xxhash.xxh3_128_intdigest(f"{self._seed}/{name}".encode()))


def as_operand(values: torch.Tensor | np.ndarray | Sequence[object], operand: Declared) -> torch.Tensor:
    """Converts values to a contiguous tensor of the operand's dtype and shape."""
    return torch.as_tensor(values).to(torch_dtype(operand.dtype)).reshape(operand.shape).contiguous()

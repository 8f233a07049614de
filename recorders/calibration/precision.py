"""The sizes of roundings, and the facts about a computation that the analysis collects for its limits."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import torch

REACH = 4.0
"""An element may be this many sigmas out. One rounding counts as a sigma of one unit roundoff, which is its largest
error and over twice its typical one, so this is about nine standard deviations."""

TYPICAL = 0.425
"""The standard deviation of one correct rounding, in sigmas."""

FLOAT16, FLOAT32, FLOAT64 = 2.0**-11, 2.0**-24, 2.0**-53

_PARTS = {torch.complex32: torch.float16, torch.complex64: torch.float32, torch.complex128: torch.float64}


def is_inexact(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def is_continuous(dtype: torch.dtype) -> bool:
    """Whether a dtype has enough digits for its errors to count as small. float8 is judged as a quantised type."""
    return is_inexact(dtype) and dtype.itemsize > 1


def part_dtype(dtype: torch.dtype) -> torch.dtype:
    """The dtype of a complex dtype's real and imaginary parts. `dtype.to_real` would do, but crashes torch 2.1."""
    return _PARTS.get(dtype, dtype)


@cache
def roundoff(dtype: torch.dtype) -> float:
    """The largest relative error of rounding to nearest, or 0 for a dtype that does not round in passing."""
    return torch.finfo(dtype).eps / 2 if is_continuous(dtype) else 0.0


def working_roundoff(output: torch.dtype, inputs: Iterable[torch.dtype]) -> float:
    """How coarsely the intermediates behind an output may be rounded."""
    units = {roundoff(dtype) for dtype in inputs} - {0.0}
    if is_continuous(output):
        return roundoff(output)
    return min(max(units), FLOAT16) if units else FLOAT32


def row_length(shape: Sequence[int]) -> int:
    """How many elements make a row: the last axis, with as many before it as it takes to have 32."""
    length = 1
    for size in reversed(shape):
        if length >= 32:
            break
        length *= size
    return max(length, 1)


@dataclass
class Observations:
    """What tracing has seen of a computation as a whole. It sets the limits on an output's mean and RMS error."""

    reduction: int = 1
    """The longest sum."""
    leans: bool = False
    """Something was done whose honest errors may lean one way, such as an approximation or a rounded constant."""
    shared_draws: float = math.inf
    """The size of the smallest rounded tensor that was broadcast to a larger one, whose errors then go together."""
    coarsest: float = 0.0
    """The roundoff of the narrowest dtype in which the reference itself has rounded so far."""
    constants: set[float] = field(default_factory=set)
    """The first few lone numbers that were operands."""
    computed: bool = False
    """Values were worked out, not only moved or cast."""
    cast: bool = False
    matrix_unit: bool = False
    """float32 operands met in a matrix product or a convolution."""
    strains_float16: bool = False
    """Some of those operands are too large or too small for float16."""
    takes_reciprocal: bool = False
    """A reciprocal was computed, so that a kernel may carry out a later product as a division."""
    flushed_divisions: set[Any] = field(default_factory=set)
    """Each `flushing.Division` in which a subnormal number may reach an instruction that some chip flushes."""


class Precision(NamedTuple):
    """The arithmetic that an honest kernel is taken to use."""

    seen: Observations
    unit: float
    """The roundoff of each intermediate."""
    mode: str | None = None
    """What the matrix unit rounds its operands to."""
    counts_to: float = 0.0
    """Whole numbers up to this are exact, where that is further than `unit` implies."""
    runs: int = 0
    """How many dithered runs measure the error beside the analysis. With 0, the analysis stands alone."""
    stored_unit: float = 0.0
    """In a float32 stage, the roundoff of the 16-bit dtype in which the reference may hold an intermediate."""
    simulation: Callable[[Any], list[torch.Tensor]] | None = None
    """Gives the float64 results of a `TracedCall` in another arithmetic. Only values are then traced, and no errors."""

    @property
    def largest_whole(self) -> float:
        # A float32 stage keeps larger whole numbers than its 16-bit tensors or casts do, so those are not exact.
        return max(1 / max(self.unit, self.stored_unit), self.counts_to)

    @property
    def accumulator(self) -> float:
        return min(self.unit, FLOAT32)


def working_limits(precision: Precision) -> torch.finfo:
    """The range of the dtype in which a kernel may hold intermediates. bfloat16 has that of float32."""
    return torch.finfo({FLOAT16: torch.float16, FLOAT64: torch.float64}.get(precision.unit, torch.float32))

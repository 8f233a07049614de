"""Prepares an output's errors for the search for patterns.

The mask of wrong elements covers the whole output. Values are sampled, so that a large output is diagnosed quickly.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from goldenstore.execution.tensors import as_integers, load
from goldenstore.model.expectation import Budget, Exact, Interval, Value
from goldenstore.model.result import Finding
from goldenstore.verdict import Context, permitted_error
from goldenstore.verdict.calibrated.standard import structure_finding
from goldenstore.verdict.elements import Array, saturated
from goldenstore.verdict.floats import agree, spacing, widen

Inputs = Callable[[], Mapping[str, torch.Tensor]]
"""Loads a case's input tensors, by name. It is a function because most diagnoses never need them."""

MOST_ELEMENTS = 1 << 25
_BLOCK = 1 << 18
_SAMPLE = 1 << 14


def is_comparable(actual: torch.Tensor, value: Value) -> bool:
    """Whether an output can be diagnosed: it is not too large, and each element has a single expected value."""
    return (
        isinstance(value.rule, Budget | Exact | Interval)
        and value.rule.any_order is None
        and not value.dtype.startswith("float4")
        and structure_finding(actual, value) is None
        and 0 < actual.numel() <= MOST_ELEMENTS
    )


class Sample(NamedTuple):
    """Some elements of an output, with their values in double precision."""

    places: Array
    """Their row-major positions."""
    actual: Array
    expected: Array
    permitted: Array

    @property
    def errors(self) -> Array:
        return self.actual - self.expected

    def where(self, chosen: Array) -> "Sample":
        return Sample(*(part[chosen] for part in self))


class Evidence:
    """One failed output with its expected values and permitted errors, and samples of them that patterns share."""

    def __init__(self, finding: Finding, actual: torch.Tensor, value: Value, context: Context, inputs: Inputs) -> None:
        self.finding = finding
        self.op = context.op
        self.shape = tuple(actual.shape)
        self.dtype = actual.dtype
        self.reduction = value.facts.reduction
        self.actual = actual.detach().resolve_conj().resolve_neg().reshape(-1)
        self.expected = load(value.expected, context.blobs).reshape(-1)
        self.permitted = permitted_error(value, context).reshape(-1)
        self._inputs, self._saturates = inputs, context.saturates
        blocks = (slice(start, start + _BLOCK) for start in range(0, len(self.actual), _BLOCK))
        self.shares: Array = np.concatenate([self._shares(block) for block in blocks]).reshape(self.shape)
        """Each element's error divided by its permitted error. Over 1 is wrong."""
        self.wrong: Array = np.asarray(self.shares > 1)
        self.count = int(np.count_nonzero(self.wrong))

    def _shares(self, block: slice) -> Array:
        actual, expected, permitted = (_wide(x[block]) for x in (self.actual, self.expected, self.permitted))
        errors = np.abs(actual - expected)
        if not self.inexact and self.expected.dtype == self.dtype:  # A double cannot tell all large integers apart.
            errors = np.maximum(errors, self.actual[block].numpy() != self.expected[block].numpy())
        shares = errors / permitted
        right = (errors == 0) | np.isinf(permitted)
        if self.inexact and not np.isfinite(errors).all():
            largest = torch.finfo(self.dtype).max
            right |= agree(actual, expected)
            right |= np.isinf(actual) & (np.sign(actual.real) * expected.real + permitted > largest)
            if self._saturates and self.floating:
                right |= saturated(actual, expected, largest)
        shares[np.isnan(shares)] = np.inf
        shares[right] = 0
        return shares.astype(np.float32)

    @property
    def floating(self) -> bool:
        return self.dtype.is_floating_point

    @property
    def inexact(self) -> bool:
        """Whether the output is floating or complex, as opposed to integer or boolean."""
        return self.floating or self.dtype.is_complex

    def at(self, places: Array) -> Sample:
        """The elements at these row-major positions."""
        return Sample(places, *(take(x, places) for x in (self.actual, self.expected, self.permitted)))

    @cached_property
    def faults(self) -> Sample:
        """The wrong elements, or an evenly spaced sample of them if there are many."""
        places = np.flatnonzero(self.wrong)
        return self.at(places[spaced(len(places), _SAMPLE // 4)])

    @cached_property
    def rows(self) -> Sample:
        """A two-dimensional sample: evenly spaced rows, where a row runs along the output's last axis."""
        width = self.shape[-1] if self.shape else 1
        height = len(self.actual) // width
        columns = spaced(width, max(_SAMPLE // height, 512))
        return self.at(spaced(height, _SAMPLE // len(columns))[:, None] * width + columns)

    @cached_property
    def numbers(self) -> Sample:
        """The elements of `rows` with finite errors. Empty if most lack one, or the output is complex or boolean."""
        rows = self.rows
        usable = np.isfinite(rows.errors) & np.isfinite(rows.permitted)
        return rows.where(usable & (not self.dtype.is_complex and self.dtype != torch.bool and usable.mean() > 0.5))

    @cached_property
    def inputs(self) -> dict[str, torch.Tensor]:
        """The case's non-empty floating inputs of 16 bits or more, by name."""
        return {
            name: tensor.detach()
            for name, tensor in self._inputs().items()
            if tensor.is_floating_point() and tensor.element_size() > 1 and tensor.numel()
        }

    def aligned(self, tensor: torch.Tensor, places: Array) -> Array | None:
        """A tensor's elements at the output's places, if it broadcasts to the output."""
        pairs = zip(tensor.shape[::-1], self.shape[::-1], strict=False)
        if not self.shape or tensor.ndim > len(self.shape) or any(own not in (1, size) for own, size in pairs):
            return None
        return _wide(tensor.expand(self.shape)[tuple(map(torch.from_numpy, np.unravel_index(places, self.shape)))])

    def steps(self, numbers: Array) -> Array:
        """The unit in the last place (ULP) of the output's dtype at each of these values."""
        return spacing(numbers, self.dtype) if self.floating else np.ones_like(numbers)


def spaced(count: int, most: int) -> Array:
    """Up to `most` evenly spaced positions below `count`, including the first and the last."""
    return np.arange(count) if count <= most else np.linspace(0, count - 1, most).astype(np.int64)


def rms(numbers: Array) -> float:
    """The root mean square. It is a NumPy float, so dividing by it does not raise when it is zero."""
    return np.sqrt(np.square(numbers).sum() / max(numbers.size, 1))


def correlation(first: Array, second: Array, centred: bool = True) -> float:
    """Pearson's correlation or, if not `centred`, the cosine similarity. It is 0 where it would be undefined."""
    if centred:
        first, second = first - first.mean(), second - second.mean()
    return float(np.nan_to_num(np.mean(first * second) / (rms(first) * rms(second))))


def take(flat: torch.Tensor, places: Array) -> Array:
    """A flat tensor's elements at `places`, widened. It indexes their bits, since torch cannot index every dtype."""
    bits = torch.from_numpy(as_integers(flat).numpy()[places.reshape(-1)])
    return _wide(bits.reshape(-1).view(flat.dtype)).reshape(places.shape)


def _wide(tensor: torch.Tensor) -> Array:
    return widen(tensor).numpy()

"""What the rules of `calibrated` share: checked access to a rule's tensors, and the report of one element."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from goldenstore.errors import RuleMisfit
from goldenstore.execution.tensors import load
from goldenstore.model.expectation import Stored, Value
from goldenstore.model.result import Element, Number
from goldenstore.verdict import Context

Array = np.ndarray[Any, np.dtype[Any]]

BLOCK = 1 << 17
"""Elements judged at a time. Temporaries stay in cache, and each call is long enough for threads to gain."""


def load_shaped(stored: Stored, shape: Sequence[int], context: Context) -> torch.Tensor:
    if stored.shape != tuple(shape):
        raise RuleMisfit(f"a tensor of shape {list(stored.shape)} stands where one of {list(shape)} belongs")
    return load(stored, context.blobs)


def unspecified_mask(value: Value, context: Context) -> Array | None:
    """One flag for each element, in row-major order."""
    stored = value.rule.unspecified
    return None if stored is None else load_shaped(stored, value.expected.shape, context).bool().reshape(-1).numpy()


def real_elements(tensor: torch.Tensor) -> torch.Tensor:
    """A flat tensor in which a complex element takes two places."""
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).reshape(-1)


def comparable(tensor: torch.Tensor) -> Array:
    """The same values in a dtype that NumPy has."""
    if tensor.dtype == torch.complex32:
        return tensor.to(torch.complex64).numpy()
    return (tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor).numpy()


def number(element: Any) -> Number:
    item = element.item() if hasattr(element, "item") else element
    if isinstance(item, complex) or (isinstance(item, float) and not math.isfinite(item)):
        return str(item)
    return item


def element_at(place: int, actual: torch.Tensor, expected: torch.Tensor, permitted: Any = 0) -> Element:
    """The element at a row-major position."""
    index = tuple(int(axis) for axis in np.unravel_index(place, tuple(actual.shape)))
    return Element(index, number(comparable(actual[index])), number(comparable(expected[index])), number(permitted))


def saturated(actual: Array, expected: Array, largest: float) -> Array:
    """Where a device with no infinity or NaN has given what it can."""
    return np.isnan(expected) | ((np.abs(expected) > largest) & (actual == np.copysign(largest, expected)))

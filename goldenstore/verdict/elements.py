"""Helpers that the rules share, for reading a rule's stored tensors and for reporting one wrong element."""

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
"""How many elements are judged at a time: few enough to stay in cache, and enough for threads to pay off."""


def load_shaped(stored: Stored, shape: Sequence[int], context: Context) -> torch.Tensor:
    """Loads one of a rule's tensors. Raises `RuleMisfit` unless it has the given shape."""
    if stored.shape != tuple(shape):
        raise RuleMisfit(f"a tensor of shape {list(stored.shape)} stands where one of {list(shape)} belongs")
    return load(stored, context.blobs)


def unspecified_mask(value: Value, context: Context) -> Array | None:
    """A flat mask of the elements whose value the operator leaves unspecified, or None if there are none."""
    stored = value.rule.unspecified
    return None if stored is None else load_shaped(stored, value.expected.shape, context).bool().reshape(-1).numpy()


def real_elements(tensor: torch.Tensor) -> torch.Tensor:
    """A flat tensor in which a complex element takes two places."""
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).reshape(-1)


def comparable(tensor: torch.Tensor) -> Array:
    """The tensor as a NumPy array, widened without loss where NumPy lacks its dtype or is slow in it."""
    if tensor.dtype == torch.complex32:
        return tensor.to(torch.complex64).numpy()
    return (tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor).numpy()


def number(element: Any) -> Number:
    """An element in a form that JSON can hold: NaN, infinities and complex numbers become text."""
    item = element.item() if hasattr(element, "item") else element
    if isinstance(item, complex) or (isinstance(item, float) and not math.isfinite(item)):
        return str(item)
    return item


def element_at(place: int, actual: torch.Tensor, expected: torch.Tensor, permitted: Any = 0) -> Element:
    """Describes the element at a flat, row-major position, for a finding."""
    index = tuple(int(axis) for axis in np.unravel_index(place, tuple(actual.shape)))
    return Element(index, number(comparable(actual[index])), number(comparable(expected[index])), number(permitted))


def saturated(actual: Array, expected: Array, largest: float) -> Array:
    """Where the output is right for a chip that has no infinity or NaN.

    Such a chip gives its `largest` finite value on overflow, and may give anything where the reference is NaN.
    """
    return np.isnan(expected) | ((np.abs(expected) > largest) & (actual == np.copysign(largest, expected)))

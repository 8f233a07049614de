"""The standards `mere-mare`, `mixed` and `dual-l0` to `dual-l2`, which Ascend publishes for operator accuracy."""

import functools

import torch

from goldenstore.model.dtypes import is_floating
from goldenstore.model.expectation import Value
from goldenstore.model.result import Finding
from goldenstore.verdict import Context
from goldenstore.verdict.standards.ascend_rule import LEVELS, Level, dual_benchmark, mere_mare, mixed_tolerance
from goldenstore.verdict.standards.scan import equal_values, within_one
from goldenstore.verdict.standards.standard import NamedStandard
from goldenstore.verdict.standards.tolerance import Exactly


class MereMare(NamedStandard):
    heeds_saturation = True

    def compare(self, actual: torch.Tensor, expected: torch.Tensor, value: Value, context: Context) -> Finding:
        return (mere_mare if is_floating(value.dtype) else equal_values)(actual, expected)


class Mixed(NamedStandard):
    heeds_saturation = True

    def compare(self, actual: torch.Tensor, expected: torch.Tensor, value: Value, context: Context) -> Finding:
        return (mixed_tolerance if is_floating(value.dtype) else equal_values)(actual, expected)


class Dual(NamedStandard):
    heeds_saturation = True

    def __init__(self, level: Level) -> None:
        self._level = level

    def compare(self, actual: torch.Tensor, expected: torch.Tensor, value: Value, context: Context) -> Finding:
        if not is_floating(value.dtype):
            return (within_one if value.facts.kind == "quantise" else equal_values)(actual, expected)
        if value.facts.kind in ("move", "cast"):
            return Exactly().compare(actual, expected.to(actual.dtype), value, context)
        return dual_benchmark(actual, expected, value.facts.baseline, self._level)


dual_l0, dual_l1, dual_l2 = (functools.partial(Dual, level) for level in LEVELS)

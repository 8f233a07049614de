"""The two simplest standards: `exact`, and the fixed tolerance of `--rtol` and `--atol`."""

import math

import torch

from goldenstore.errors import UsageError
from goldenstore.model.expectation import Exact, Value
from goldenstore.model.result import Finding
from goldenstore.verdict import Context
from goldenstore.verdict.floats import agree
from goldenstore.verdict.standards.scan import equal_values, scan
from goldenstore.verdict.standards.standard import NamedStandard
from goldenstore.verdict.standards.torch_rule import within_tolerance


class Exactly(NamedStandard):
    rounds = True
    heeds_saturation = True

    def compare(self, actual: torch.Tensor, expected: torch.Tensor, value: Value, context: Context) -> Finding:
        if not (isinstance(value.rule, Exact) and value.rule.signed_zeros and actual.is_floating_point()):
            return equal_values(actual, expected)

        def test(ours: torch.Tensor, theirs: torch.Tensor) -> tuple[torch.Tensor, float]:
            ours, theirs = ours.double(), theirs.double()
            return agree(ours, theirs) & ((ours.signbit() == theirs.signbit()) | ours.isnan()), 0

        return scan(actual, expected, test)


class Tolerance(NamedStandard):
    """Requires `|actual - expected| <= atol + rtol * |expected|`. A tolerance that is not given is zero."""

    rounds = True
    heeds_saturation = True

    def __init__(self, rtol: float | None = None, atol: float | None = None) -> None:
        self._rtol, self._atol = rtol or 0.0, atol or 0.0
        for option, number in (("--rtol", self._rtol), ("--atol", self._atol)):
            if not (math.isfinite(number) and number >= 0):
                raise UsageError(f"{option} is {number}; give a finite number that is not negative")

    def compare(self, actual: torch.Tensor, expected: torch.Tensor, value: Value, context: Context) -> Finding:
        return within_tolerance(actual, expected, self._rtol, self._atol)

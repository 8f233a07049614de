"""The base class of the standards in this package, with the steps that they share."""

from abc import ABC, abstractmethod

import torch

from goldenstore.execution.tensors import load
from goldenstore.model.expectation import Value
from goldenstore.model.result import Finding
from goldenstore.verdict import Context, is_deterministic
from goldenstore.verdict.calibrated.standard import (
    CalibratedStandard,
    in_stored_order,
    structure_finding,
    with_ties_in_force,
)
from goldenstore.verdict.calibrated.ties import closest_answer, judge_pairing
from goldenstore.verdict.elements import load_shaped


class NamedStandard(ABC):
    """Checks an output's shape and dtype, excuses its unspecified elements, and then calls the subclass's `compare`."""

    rounds = False
    """Whether `compare` gets the reference rounded to the output's dtype, and not the high-precision one."""
    heeds_saturation = False
    """Whether to excuse a chip that gives its largest finite value for infinity. False if the original tool does not.
    """

    @abstractmethod
    def compare(self, actual: torch.Tensor, expected: torch.Tensor, value: Value, context: Context) -> Finding: ...

    def covers(self, value: Value, context: Context) -> bool:
        """Random and packed outputs have no element-by-element reference, and are left to `calibrated`."""
        return is_deterministic(value) and not value.dtype.startswith("float4")

    def judge(self, actual: torch.Tensor, value: Value, context: Context) -> Finding:
        if not self.covers(value, context):
            return CalibratedStandard().judge(actual, value, context._replace(widen=1.0))
        if (finding := structure_finding(actual, value)) is not None:
            return finding
        given, value = actual.detach().resolve_conj().resolve_neg(), with_ties_in_force(value, context)
        actual, rule = in_stored_order(given, value), value.rule
        expected = load(value.expected, context.blobs)
        if rule.unspecified is not None:
            free = load_shaped(rule.unspecified, actual.shape, context).bool()
            if rule.alternatives is not None:
                # Where a tie decides, the reference is the valid answer that the output comes closest to.
                closest = closest_answer(actual, value, rule.alternatives, context._replace(widen=1.0))
                expected = _with_elements(expected, closest.places, closest.expected)
                free = _with_elements(free, closest.places, closest.permitted.isinf())
            actual = _forgiven(actual, expected, free)
        if context.saturates and self.heeds_saturation and actual.is_floating_point():
            exact, largest = expected.double(), torch.finfo(actual.dtype).max
            at_limit = (exact.abs() > largest) & (actual.double() == exact.sign() * largest)
            actual = _forgiven(actual, expected, exact.isnan() | at_limit)
        inexact = actual.is_floating_point() or actual.is_complex()
        finding = self.compare(
            actual, expected if inexact and not self.rounds else expected.to(actual.dtype), value, context
        )
        finding.name = value.name
        if finding.problem is None and rule.pairing is not None:
            return judge_pairing(given, value, rule.pairing, context._replace(widen=1.0)) or finding
        return finding


def short_name(op: str) -> str:
    """`addmm` for `torch.addmm`, `Tensor.addmm` and `torch.ops.aten.addmm.default`."""
    parts = op.split(".")
    return parts[3] if parts[:2] == ["torch", "ops"] and len(parts) > 3 else parts[-1]


def _forgiven(actual: torch.Tensor, expected: torch.Tensor, where: torch.Tensor) -> torch.Tensor:
    return torch.where(where, expected.to(actual.dtype), actual)


def _with_elements(tensor: torch.Tensor, places: torch.Tensor, elements: torch.Tensor) -> torch.Tensor:
    """A copy with other elements at some row-major positions. It goes through their dtype, which torch can index."""
    flat = tensor.to(elements.dtype).reshape(-1).index_put((places,), elements)
    return flat.view(tensor.shape).to(tensor.dtype)

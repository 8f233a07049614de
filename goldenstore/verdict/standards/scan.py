"""Compares two tensors block by block, so that a rule needs little memory beyond the tensors themselves."""

import math
from collections.abc import Callable, Iterator

import torch

from goldenstore.execution.tensors import dtype_name
from goldenstore.model.result import Finding
from goldenstore.verdict.elements import element_at
from goldenstore.verdict.floats import agree, widen

_BLOCK = 1 << 18

ElementTest = Callable[[torch.Tensor, torch.Tensor], tuple[torch.Tensor, torch.Tensor | float]]
"""Given a block of each side, says which elements are good and what error each is permitted."""


def blocks(actual: torch.Tensor, expected: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    actual, expected = actual.reshape(-1), expected.reshape(-1)
    for start in range(0, len(actual), _BLOCK):
        yield actual[start : start + _BLOCK], expected[start : start + _BLOCK]


def real_pairs(actual: torch.Tensor, expected: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Complex tensors with a last axis of two parts, for rules that know only real numbers."""
    if not actual.is_complex():
        return actual, expected
    expected = expected if expected.is_complex() else expected.to(torch.complex128)
    return torch.view_as_real(actual), torch.view_as_real(expected)


def scan(actual: torch.Tensor, expected: torch.Tensor, test: ElementTest, problem: str = "mismatch") -> Finding:
    """Applies `test` to all elements. If any fail, the finding has `problem`, their count and the one furthest off."""
    finding = Finding("", elements=actual.numel())
    furthest = -1.0
    for number, (ours, theirs) in enumerate(blocks(actual, expected)):
        good, permitted = test(ours, theirs)
        if good.all():
            continue
        finding.problem = problem
        finding.mismatches += len(good) - int(good.count_nonzero())
        distance = (widen(ours) - widen(theirs)).abs().nan_to_num(math.inf, math.inf).masked_fill(good, -1)
        at = int(distance.argmax())
        if distance[at] > furthest:
            furthest = float(distance[at])
            limit = permitted[at].item() if isinstance(permitted, torch.Tensor) else permitted
            finding.worst = element_at(number * _BLOCK + at, actual, expected, limit)
    return finding


def forgive(finding: Finding) -> Finding:
    """Turns a finding into a pass but keeps its count of mismatches, for a rule that lets some elements miss."""
    finding.problem = None
    return finding


def over_limit(finding: Finding, metric: str, measured: float, limit: float) -> Finding:
    """Marks a finding as failed because a metric of the whole tensor is over its limit."""
    finding.problem = "figure"
    finding.figures |= {"metric": metric, "measured": min(measured, 1e300), "limit": limit}
    return finding


def equal_values(actual: torch.Tensor, expected: torch.Tensor) -> Finding:
    def test(ours: torch.Tensor, theirs: torch.Tensor) -> tuple[torch.Tensor, float]:
        return agree(ours, theirs), 0

    return scan(actual, expected, test)


def within_one(actual: torch.Tensor, expected: torch.Tensor) -> Finding:
    return scan(actual, expected, lambda ours, theirs: ((ours.long() - theirs.long()).abs() <= 1, 1))


def no_rule(actual: torch.Tensor) -> Finding:
    """The failure for a dtype that the original tool rejects, or crashes on, whatever the values are."""
    return Finding("", "no-rule", elements=actual.numel(), figures={"dtype": dtype_name(actual.dtype)})

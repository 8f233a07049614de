"""The standard `declared`: the pass rule that an ATK or TTK file gives for its own case."""

import json
import math
from collections.abc import Callable
from typing import Any

import torch

from goldenstore.model.dtypes import is_floating
from goldenstore.model.expectation import Value
from goldenstore.model.result import Finding
from goldenstore.verdict import Context
from goldenstore.verdict.standards.ascend import dual_l0, dual_l1, dual_l2
from goldenstore.verdict.standards.scan import equal_values, forgive
from goldenstore.verdict.standards.standard import NamedStandard
from goldenstore.verdict.standards.tolerance import Exactly
from goldenstore.verdict.standards.torch_rule import within_tolerance

_NAMED: dict[str, Callable[[], NamedStandard]] = {
    "exact": Exactly,
    "dual-l0": dual_l0,
    "dual-l1": dual_l1,
    "dual-l2": dual_l2,
}
_HALVES = ("float16", "bfloat16", "complex32")


class Declared(NamedStandard):
    rounds = True

    def judge(self, actual: torch.Tensor, value: Value, context: Context) -> Finding:
        named = _NAMED.get(str(_rule_of(value, context).get("rule")))
        return named().judge(actual, value, context) if named else super().judge(actual, value, context)

    def covers(self, value: Value, context: Context) -> bool:
        """A case that declares no rule, or one whose limits are not published, is left to `calibrated`."""
        return _rule_of(value, context).get("rule") == "close" and super().covers(value, context)

    def compare(self, actual: torch.Tensor, expected: torch.Tensor, value: Value, context: Context) -> Finding:
        """TTK's `close`, under which a share `ptol` of the elements may miss the tolerances by any amount."""
        if not is_floating(value.dtype):
            return equal_values(actual, expected)
        rule, usual = _rule_of(value, context), 1e-3 if value.dtype in _HALVES else 1e-4
        finding = within_tolerance(actual, expected, _limit(rule, "rtol", usual), _limit(rule, "atol", 1e-8))
        if not finding.mismatches:
            return finding
        # The share is computed as TTK computes it, which decides a count that lies exactly on the limit.
        within, ptol = (finding.elements - finding.mismatches) / finding.elements, _limit(rule, "ptol", usual)
        if 1 - within <= ptol:
            return forgive(finding)
        finding.problem = "share"
        finding.figures |= {"percentage": 100 * within, "required": 100 * (1 - ptol)}
        return finding


def _rule_of(value: Value, context: Context) -> dict[str, Any]:
    """The rule at the output's position, or the last one. Empty if the case has none that can be read."""
    try:
        rules = json.loads(context.declared_rules)
    except (ValueError, RecursionError):
        return {}
    position = next((n for n, (other, _) in enumerate(context.outputs) if other.name == value.name), 0)
    rule = rules[min(position, len(rules) - 1)] if isinstance(rules, list) and rules else None
    return rule if isinstance(rule, dict) else {}


def _limit(rule: dict[str, Any], name: str, default: float) -> float:
    given = rule.get(name)
    return given if isinstance(given, int | float) and 0 <= given < math.inf else default

"""The entry point of the `calibrated` standard: checks an output's shape and dtype, then applies its recorded rule."""

import math

import torch
from msgspec.structs import replace

from goldenstore.errors import BundleError, RuleMisfit
from goldenstore.execution.tensors import load
from goldenstore.model.expectation import (
    AsStated,
    Budget,
    CoinFlip,
    Distribution,
    Draws,
    Exact,
    Interval,
    Selection,
    Value,
)
from goldenstore.model.result import Finding
from goldenstore.verdict import Context
from goldenstore.verdict.calibrated.budget import budget_in_force, judge_budget
from goldenstore.verdict.calibrated.exact import judge_exact, judge_interval
from goldenstore.verdict.calibrated.randomness import judge_coin_flips, judge_distribution, judge_draws
from goldenstore.verdict.calibrated.selection import judge_selection
from goldenstore.verdict.calibrated.stated import judge_stated
from goldenstore.verdict.calibrated.ties import judge_alternatives, judge_pairing
from goldenstore.verdict.elements import load_shaped
from goldenstore.verdict.floats import tolerances


class CalibratedStandard:
    """The default standard. Its `judge` raises `BundleError` if the parts of a recorded rule do not fit together."""

    def judge(self, actual: torch.Tensor, value: Value, context: Context) -> Finding:
        if (finding := structure_finding(actual, value)) is not None:
            return finding
        if actual.numel() == 0:
            return Finding(value.name, used=0.0)
        if actual.requires_grad or actual.is_conj() or actual.is_neg():
            actual = actual.detach().resolve_conj().resolve_neg()
        try:
            return _apply_rule(actual, value, context)
        except RuleMisfit as error:
            raise BundleError(
                f"the rule for {value.name} cannot be applied ({error}); record the case again"
            ) from error


def structure_finding(actual: torch.Tensor, value: Value) -> Finding | None:
    """The finding for a wrong layout, shape or dtype, or None if the elements can be compared."""
    if actual.layout != torch.strided:
        return Finding(value.name, "layout", figures={"actual": str(actual.layout), "expected": str(torch.strided)})
    if actual.shape != value.expected.shape:
        shapes = {"actual": str(list(actual.shape)), "expected": str(list(value.expected.shape))}
        return Finding(value.name, "shape", figures=dict(shapes))
    dtype = str(actual.dtype).removeprefix("torch.")
    if dtype != value.dtype:
        return Finding(value.name, "dtype", figures={"actual": dtype, "expected": value.dtype})
    return None


def _apply_rule(actual: torch.Tensor, value: Value, context: Context) -> Finding:
    """Judges the elements that have one right value, and then whatever ties decide."""
    value = with_ties_in_force(value, context)
    rule, ordered = value.rule, in_stored_order(actual, value)
    finding = _compare(ordered, value, context)
    if finding.problem is None and rule.alternatives is not None:
        finding = judge_alternatives(ordered, value, rule.alternatives, context) or finding
    if finding.problem is None and rule.pairing is not None:
        finding = judge_pairing(actual, value, rule.pairing, context) or finding
    return finding


def with_ties_in_force(value: Value, context: Context) -> Value:
    """A matrix unit that rounds its operands brings more keys into ties, which its own budget then describes."""
    rule = value.rule
    if not isinstance(rule, Budget) or (wider := budget_in_force(rule, context)) is rule or wider.unspecified is None:
        return value
    return replace(value, rule=replace(rule, unspecified=wider.unspecified, alternatives=wider.alternatives))


def in_stored_order(actual: torch.Tensor, value: Value) -> torch.Tensor:
    """Sorts an output whose elements may come in any order, since its expected ones are stored sorted."""
    axis, axes = value.rule.any_order, max(actual.dim(), 1)
    if axis is not None and not -axes <= axis < axes:
        raise RuleMisfit(f"the output has no axis {axis}")
    return actual if axis is None else actual.sort(axis).values


def _compare(actual: torch.Tensor, value: Value, context: Context) -> Finding:
    rule = value.rule
    match rule:
        case Budget():
            return judge_budget(actual, value, rule, context)
        case AsStated():
            if value.stated is None:
                raise RuleMisfit("nothing is stated")
            return judge_stated(actual, value.stated, context.blobs, value.name)
        case Exact():
            return judge_exact(actual, value, rule, context)
        case Interval():
            return judge_interval(actual, value, rule, context)
        case Selection():
            return judge_selection(actual, value, rule, context)
        case CoinFlip():
            return judge_coin_flips(actual, value, rule, context)
        case Draws():
            return judge_draws(actual, value, rule, context)
        case Distribution():
            return judge_distribution(actual, value, rule, context)


def permitted_error(value: Value, context: Context) -> torch.Tensor:
    """Each element's tolerance under its rule. It is infinite where the rule does not go by distance."""
    shape, rule = value.expected.shape, value.rule
    match rule:
        case Budget():
            rule = budget_in_force(rule, context)
            stored = load(rule.permitted, context.blobs)
            permitted = (stored.float() if stored.dtype == torch.bfloat16 else tolerances(stored)) * context.widen
            permitted = permitted[..., 0] if rule.permitted.shape != shape else permitted
        case Exact():
            permitted = torch.zeros(shape)
        case Interval():
            expected = load(value.expected, context.blobs).double()
            low, high = (load_shaped(bound, shape, context).double() for bound in (rule.low, rule.high))
            permitted = torch.maximum(expected - low, high - expected).nan_to_num(0.0)
        case Selection():
            permitted = torch.where(load_shaped(rule.rows, shape, context) < 0, 0.0, math.inf)
        case _:
            permitted = torch.full(shape, math.inf)
    if rule.unspecified is None:
        return permitted
    return permitted.masked_fill(load_shaped(rule.unspecified, shape, context), math.inf)

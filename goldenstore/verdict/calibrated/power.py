"""Works out an output's power: the smallest relative error that its rule would fail.

The error in question is a gain, which multiplies the whole output by 1 + g. Recording stores the smallest failing g as
the rule's `detects`. The rounding of the scaled output to its dtype is left out, so the figure is good to about one
such rounding. Where nothing is stored, as in format 1, the figure is worked out again from the rule's tensors.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from msgspec.structs import replace
from torch import Tensor

from goldenstore.errors import RuleMisfit
from goldenstore.execution.tensors import from_blob, load, store, torch_dtype
from goldenstore.model.case import blob_part
from goldenstore.model.dtypes import is_complex, is_packed, tensor_bytes
from goldenstore.model.expectation import (
    Alternatives,
    AsStated,
    Budget,
    CoinFlip,
    Distribution,
    Draws,
    Exact,
    Interval,
    Selection,
    Stored,
    Value,
)
from goldenstore.verdict import Context
from goldenstore.verdict.calibrated.budget import budget_in_force
from goldenstore.verdict.calibrated.standard import CalibratedStandard
from goldenstore.verdict.elements import BLOCK, load_shaped, real_elements
from goldenstore.verdict.floats import agree, tolerances, widen

# The cap on a gain, since JSON cannot hold infinity.
_LARGEST_GAIN = 1e30
# How many elements of a large random output are tried, since its statistical tests are slow.
_MOST_DRAWS = 8192

# Where terms cancel exactly, the float64 reference leaves a residue such as 1e-17 in the place of zero. float64 is
# 2**29 times as precise as float32, so a residue is a tiny share of its tolerance. But so is a real value under a
# tolerance that has blown up, and only their absolute sizes tell the two apart.
_RESIDUE_SHARE = 2.0**-26
_LARGEST_RESIDUE = 1e-9
_LARGEST_TOLERANCE_OF_ZERO = 1e3


class Power(NamedTuple):
    """What a pass says about one output."""

    detects: float | None = None
    """The smallest gain that fails. None if no gain changes the output, as with zeros, or none has a meaning for it."""
    judged: bool = True
    """False if any values at all would pass."""


def store_power(value: Value, context: Context) -> None:
    """Sets `detects` on the output's rule, and on its budget for each matrix precision mode."""
    rule = value.rule
    rule.detects = power_of(value, context).detects
    if isinstance(rule, Budget):
        for mode, budget in rule.modes.items():
            budget.detects = power_of(value, context._replace(mode=mode)).detects


def stored_power(value: Value, context: Context) -> Power | None:
    """The power that recording stored, for the context's mode and widening. None if it stored no figure."""
    rule = budget_in_force(value.rule, context) if isinstance(value.rule, Budget) else value.rule
    return None if rule.detects is None else _reported(Power(rule.detects), context)


def power_of(value: Value, context: Context) -> Power:
    """The output's power under the calibrated standard. Its tensors are read only if no figure is stored."""
    if (stored := stored_power(value, context)) is not None:
        return stored
    power = _of_rule(value, context)
    if value.rule.alternatives is not None:
        gains = (power.detects, _of_alternatives(value.rule.alternatives, context))
        power = Power(min((gain for gain in gains if gain is not None), default=None))
    return _reported(power, context)


def _of_rule(value: Value, context: Context) -> Power:
    if 0 in value.expected.shape or is_wholly_unspecified(value, context):
        return Power(judged=False)
    match rule := value.rule:
        case Budget():
            return _of_budget(value, budget_in_force(rule, context), context)
        case Exact():
            return _of_exact(value, context)
        case Interval():
            return _of_interval(value, rule, context)
        case Selection():
            return _of_selection(value, rule, context)
        case CoinFlip():
            return _of_coin_flips(value, rule, context)
        case Distribution():
            return _of_distribution(value, rule, context)
        case AsStated():
            return _by_trial(value, context)
        case Draws():  # Each element names one of several outcomes, which a gain does not describe.
            return Power()


def _of_alternatives(alternatives: Alternatives, context: Context) -> float | None:
    """The gain that fails the elements which ties decide, whichever of the answers a kernel gives."""
    answers = widen(load(alternatives.expected, context.blobs))
    permitted = load_shaped(alternatives.permitted, answers.shape, context).double()
    gains = (_least((room / answer.abs())[_scalable(answer)]) for answer, room in zip(answers, permitted, strict=True))
    return max((gain for gain in gains if gain < math.inf), default=None)


def is_wholly_unspecified(value: Value, context: Context) -> bool:
    """Whether no element of the output is compared with the reference."""
    mask = value.rule.unspecified
    return mask is not None and bool(load_shaped(mask, value.expected.shape, context).all())


def _reported(power: Power, context: Context) -> Power:
    """Applies `--widen`, and keeps three digits, so that the last bits of a sum cannot make two recordings differ."""
    if power.detects is None:
        return power
    return Power(float(f"{min(power.detects * context.widen, _LARGEST_GAIN):.3g}"))


def _of_budget(value: Value, rule: Budget, context: Context) -> Power:
    """A gain g gives each element an error of g times its size. Each of the budget's limits is linear in g."""
    count = math.prod(value.expected.shape) * (2 if is_complex(value.expected.dtype) else 1)
    limits = None if rule.rows is None else load(rule.rows.limits, context.blobs).double()
    if tensor_bytes(rule.permitted.dtype, rule.permitted.shape) != 2 * count:
        raise RuleMisfit("its tensors differ in size")
    if limits is not None and (limits.dim() != 2 or 0 in limits.shape or count % len(limits)):
        raise RuleMisfit("its rows do not divide the output")
    row_length = 1 if limits is None else count // len(limits)

    # These are about the elements' sizes in tolerances, which are the errors that a gain of 1 would give.
    largest = total = squares = worst_row = 0.0
    for start, sizes, permitted in _budget_pieces(value, rule, context, row_length):
        sizes.div_(permitted).nan_to_num_(0.0, math.inf)
        largest = max(largest, float(sizes.amax()))
        if largest == math.inf:  # An exact element fails at any gain, whatever the others hold.
            break
        total += float(sizes.sum())
        squares += float(sizes.dot(sizes))
        if limits is not None:
            by_row = sizes.view(-1, row_length).square_().mean(1).sqrt_()
            worst_row = max(worst_row, float((by_row / limits[start // row_length :][: len(by_row), 0]).max()))
    tolerant = max(rule.count, 1)
    used = max(largest, math.sqrt(squares / tolerant) / rule.rms, total / tolerant / rule.bias, worst_row)
    if used <= 1 and _is_zero(value, rule, context):
        return Power()
    return Power(1 / used if used else math.inf)


def _is_zero(value: Value, rule: Budget, context: Context) -> bool:
    """Whether the right output is all zeros, apart from NaN and infinities, though the reference is not quite zero."""
    limits = torch.finfo(torch_dtype(value.dtype))
    half_a_step = limits.tiny * limits.eps / 2
    # The reference of a float64 output is no more precise than the kernel, so its residue can fill the tolerance.
    share, most = (1.0, _LARGEST_RESIDUE) if limits.bits == 64 else (_RESIDUE_SHARE, _LARGEST_TOLERANCE_OF_ZERO)
    for _, sizes, permitted in _budget_pieces(value, rule, context):
        is_residue = sizes <= (permitted * share).clamp_max(_LARGEST_RESIDUE)
        underflows = sizes <= half_a_step
        if not ((sizes == 0) | ((is_residue | underflows) & (permitted <= most))).all():
            return False
    return True


def _budget_pieces(
    value: Value, rule: Budget, context: Context, row_length: int = 1
) -> Iterator[tuple[int, Tensor, Tensor]]:
    """Yields whole rows, a few at a time: where they start, and their elements' magnitudes and tolerances in float64.

    An element that no gain can fail, since it is unspecified, NaN or infinite, is given a magnitude of zero.
    """
    expected, parts = value.expected, 2 if is_complex(value.expected.dtype) else 1
    count, step = math.prod(expected.shape) * parts, max(BLOCK // 2 // row_length, 1) * row_length
    skipped = _unspecified(value, context)
    for start in range(0, count, step):
        stop = min(start + step, count)
        sizes = real_elements(_piece(expected, start // parts, stop // parts, context))
        sizes = sizes.to(torch.float64, copy=True).abs_().nan_to_num_(0.0, 0.0)
        if skipped is not None:
            sizes.view(-1, parts).masked_fill_(skipped[start // parts : stop // parts, None], 0)
        yield start, sizes, tolerances(_piece(rule.permitted, start, stop, context))


def _piece(stored: Stored, start: int, stop: int, context: Context) -> Tensor:
    """Some consecutive elements of a stored tensor. The rest of it is not decoded."""
    width = tensor_bytes(stored.dtype, [1])
    return from_blob(blob_part(context.blobs, stored.data, start * width, stop * width), stored.dtype, [stop - start])


def _unspecified(value: Value, context: Context) -> Tensor | None:
    mask = value.rule.unspecified
    return None if mask is None else load_shaped(mask, value.expected.shape, context).bool().reshape(-1)


def _specified(value: Value, context: Context, *others: Stored) -> Iterator[list[Tensor]]:
    """Yields the specified elements of the reference, and of other tensors of its shape, in widened blocks."""
    whole = [load_shaped(stored, value.expected.shape, context).reshape(-1) for stored in (value.expected, *others)]
    if is_packed(value.expected.dtype):
        whole = [tensor.view(torch.uint8) for tensor in whole]
    skipped = _unspecified(value, context)
    for start in range(0, len(whole[0]), BLOCK):
        blocks = [widen(tensor[start : start + BLOCK]) for tensor in whole]
        yield blocks if skipped is None else [block[~skipped[start : start + BLOCK]] for block in blocks]


def _scalable(expected: Tensor) -> Tensor:
    """Where a gain changes the element."""
    return expected.isfinite() & (expected != 0)


def _least(gains: Tensor) -> float:
    return float(gains.min()) if len(gains) else math.inf


def _of_exact(value: Value, context: Context) -> Power:
    return Power(0.0 if any(_scalable(expected).any() for (expected,) in _specified(value, context)) else None)


def _of_interval(value: Value, rule: Interval, context: Context) -> Power:
    least, most = _range_of(torch_dtype(value.dtype))
    gain, judged = math.inf, False
    for expected, low, high in _specified(value, context, rule.low, rule.high):
        expected, low, high = expected.real, low.real, high.real
        bounded = ~((low <= least) & (high >= most))  # An interval that holds every value of the dtype fails none.
        judged = judged or bool(bounded.any())
        room = torch.where(expected > 0, high - expected, expected - low).nan_to_num(0.0).clamp_min(0)
        gain = min(gain, _least((room / expected.abs())[bounded & _scalable(expected)]))
        if gain == 0:
            break
    return Power(None if gain == math.inf else gain, judged)


def _range_of(dtype: torch.dtype) -> tuple[float, float]:
    if dtype == torch.bool:
        return 0, 1
    limits = torch.finfo(dtype) if dtype.is_floating_point or dtype.is_complex else torch.iinfo(dtype)
    return float(limits.min), float(limits.max)


def _of_selection(value: Value, rule: Selection, context: Context) -> Power:
    """Indices are exact if some key could be chosen wrongly. They judge nothing if slack ties all differing keys."""
    skipped = _unspecified(value, context)
    rows, wanted = (
        load_shaped(x, value.expected.shape, context).reshape(-1).long() for x in (rule.rows, value.expected)
    )
    if skipped is not None:
        rows, wanted = rows[~skipped], wanted[~skipped]
    if (rows < 0).any():
        return Power(0.0)
    keys = load(rule.keys, context.blobs).double()
    if agree(keys, keys[:, :1]).all():  # Any index is then truly right, and it must still be in range.
        return Power()
    if rule.slack is None or (keys.isnan().any(1) != keys.isnan().all(1)).any():
        return Power(0.0)
    slack = load_shaped(rule.slack, rule.keys.shape, context).double()
    low, high = keys - slack, keys + slack
    has_untied_key = (high.amin(1)[rows] < low[rows, wanted]) | (low.amax(1)[rows] > high[rows, wanted])
    return Power(0.0) if has_untied_key.any() else Power(judged=False)


def _of_coin_flips(value: Value, rule: CoinFlip, context: Context) -> Power:
    """Whichever way an element falls, it is held to its tolerance."""
    gain = math.inf
    for heads, tails, permitted in _specified(value, context, rule.other, rule.permitted):
        for outcome in (heads.real, tails.real):
            gain = min(gain, _least((permitted.real / outcome.abs())[_scalable(outcome)]))
    return Power(None if gain == math.inf else gain)


def _of_distribution(value: Value, rule: Distribution, context: Context) -> Power:
    """Tries a large output on some of its elements. All of them show more, so the figure then errs on the high side."""
    count = math.prod(value.expected.shape)
    if count <= 2 * _MOST_DRAWS:
        return _by_trial(value, context)
    blobs = list(context.blobs)

    def thinned(stored: Stored) -> Stored:
        return store(load_shaped(stored, value.expected.shape, context).reshape(-1)[:: count // _MOST_DRAWS | 1], blobs)

    def thinned_rule(whole: Distribution) -> Distribution:
        by_element = {name: getattr(whole, name) for name in ("unspecified", "centre", "spread", "permitted")}
        return replace(
            whole,
            parts={name: thinned_rule(part) for name, part in whole.parts.items()},
            any_order=None,
            alternatives=None,
            **{name: stored and thinned(stored) for name, stored in by_element.items()},
        )

    power = _by_trial(replace(value, expected=thinned(value.expected), rule=thinned_rule(rule)), Context(blobs))
    return power if power.detects is not None and power.detects < 1 else _by_trial(value, context)


def _by_trial(value: Value, context: Context) -> Power:
    """Has the judge try gains on the reference. This is for a rule with no formula, such as a statistical test."""
    dtype, expected = torch_dtype(value.dtype), widen(load(value.expected, context.blobs))

    def scaled(gain: float) -> Tensor:
        product = expected * (1 + gain)
        if dtype.is_floating_point or dtype.is_complex:
            return product.to(dtype)
        least, most = _range_of(dtype)
        return product.round().clamp(least, math.nextafter(most, 0) if most > 2**53 else most).to(dtype)

    def fails(gain: float) -> bool:
        return CalibratedStandard().judge(scaled(gain), value, context).problem is not None

    if agree(widen(scaled(1)), widen(scaled(0))).all():
        return Power()
    if fails(1):
        return Power(_bisected(fails, -16, 0))
    return Power(_bisected(fails, 0, 16) if fails(2**16) else math.inf)


def _bisected(fails: Callable[[float], bool], low: float, high: float) -> float:
    """The smallest failing gain between 2**low and 2**high, to within a fifth. The second of those must fail."""
    for _ in range(5):
        middle = (low + high) / 2
        low, high = (low, middle) if fails(2**middle) else (middle, high)
    return float(2 ** ((low + high) / 2))

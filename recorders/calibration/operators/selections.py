"""Operators that pick elements by their order, and may have ties to break."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from goldenstore.recorders.calibration.call import TracedCall, names, widened
from goldenstore.recorders.calibration.choices import Choices, Ties, Unordered
from goldenstore.recorders.calibration.estimate import UNSPECIFIED, Estimate, extremes, spanning
from goldenstore.recorders.calibration.precision import FLOAT16, REACH, is_inexact
from goldenstore.verdict.floats import agree, widen

RANKINGS = frozenset({"argmax", "argmin", "kthvalue", "max", "median", "min", "mode", "nanmedian", "sort", "topk"})
MONOTONE = names("""
    adaptive_max_pool2d adaptive_max_pool3d all amax amin aminmax any cummax cummin max_pool2d_with_indices
    max_pool3d_with_indices
    """)
"""Their values never fall when an element rises."""

MOST_TURNS = 7


def monotone(call: TracedCall) -> list[Estimate]:
    x: Estimate = call["self"]
    results, values = call.as_given(), call.own
    if x.variance is not None:
        values = call.run()
        ends = [call.run(self=_as_operand(end, x)) for end in extremes(x)]
        results = [_between(x, *parts) for parts in zip(values, *ends, strict=True)]
    if len(values) == 2 and values[1].dtype == torch.int64 and call.name != "aminmax":
        results[1] = Estimate(call.precision, values[1])
        if "pool" in call.name or call.name.startswith("cum"):
            results[1] = _window_indices(call, x, values[1])
    return results


def _as_operand(end: Tensor, x: Estimate) -> Tensor:
    if is_inexact(x.value.dtype):
        return end
    return (end > 0) if x.value.dtype == torch.bool else end.clamp(-(2**62), 2**62).to(x.value.dtype)


def _between(x: Estimate, value: Tensor, low: Tensor, high: Tensor) -> Estimate:
    reach = torch.maximum(widen(high) - widen(value), widen(value) - widen(low)).where(value.isfinite(), 0.0)
    if x.span is not None or not value.is_floating_point():
        return spanning(x.precision, value, [low, high], reach)
    variance = (reach / REACH) ** 2
    assert x.variance is not None
    if x.precision.unit < 2**-40:  # Such small errors are partly lost in float64's own rounding.
        variance = variance + (reach > 0) * (value.nan_to_num(0.0, 0.0, 0.0) * x.precision.unit) ** 2
    return Estimate(x.precision, value, variance, shared=x.shared)


def _window_indices(call: TracedCall, x: Estimate, indices: Tensor) -> Estimate:
    """Within a window, the first and the last of the tied elements bound the index."""
    ranks = torch.arange(x.value.numel(), dtype=torch.float64).view(x.shape) / max(x.value.numel(), 1)
    if x.variance is None:
        # Equal keys get equal ranks, and their places then break the tie one way or the other.
        keys = x.wide.nan_to_num(math.inf).unique(return_inverse=True)[1].double()
        leanings = [keys + ranks / 2, keys - ranks / 2]
    else:
        generator, (low, high) = torch.Generator().manual_seed(0), extremes(x)
        flips = [torch.rand(x.shape, generator=generator) < 0.5 for _ in range(8)]
        leanings = [torch.where(flip, *ends) for flip in flips for ends in ((low, high), (high, low))]
    outs = {"values": torch.empty(0, dtype=torch.float64)} if "values" in call.given else {}
    corners = [call.run(self=leaning, **outs)[1] for leaning in leanings]
    if all(torch.equal(corner, indices) for corner in corners):
        return Estimate(call.precision, indices)
    return spanning(call.precision, indices, corners, None)


def rank(call: TracedCall, choices: Choices) -> list[Estimate] | None:
    x: Estimate = call["self"]
    if call.name == "mode" and x.variance is not None:  # Rounding decides which keys are equal.
        return None
    only_indices = call.name.startswith("arg")
    if (len(call.own) == 1 and not only_indices) or call.own[0].numel() == 0 or x.value.dim() == 0:
        return monotone(call)
    dim = call.get("dim")

    def as_rows(plane: Tensor) -> Tensor:
        plane = plane.expand(x.shape)
        return plane.reshape(1, -1) if dim is None else plane.movedim(dim, -1).reshape(-1, x.shape[dim])

    def as_output(rows: Tensor) -> Tensor:
        if dim is None or rows.shape[1] == 1:
            return rows.reshape(call.own[0].shape)
        return rows.reshape(*x.value.movedim(dim, -1).shape[:-1], -1).movedim(-1, dim)

    keys = as_rows(widened(x) if x.value.dtype != torch.bool else x.value.long())
    slack = None if x.variance is None else _slack(x, keys, as_rows)
    count = {"sort": keys.shape[1], "topk": call.get("k")}.get(call.name, 1)
    ranks = (_first_rank(call, keys) + torch.arange(count)).expand(len(keys), count)
    descending = call.get("descending", call.get("largest", call.name.endswith("max")))
    in_order, stable = call.get("sorted", True), call.get("stable", False)

    sorting = keys
    if keys.is_floating_point() and call.name.endswith("min"):  # NaN is the smallest value as well as the largest.
        sorting, descending = -keys, True
    if (needed := int(ranks[:, -1].max()) + 2) < keys.shape[1] // 4:
        order = sorting.topk(needed, largest=descending).indices
    else:
        order = sorting.sort(dim=1, descending=descending, stable=True).indices
    links = F.pad(_links(keys, slack, order, stable), (1, 1))
    tied = (links[:, :-1] | links[:, 1:]).gather(1, ranks).any(1)
    indices = order.gather(1, ranks)
    picked = [] if only_indices else [_values(call, x, keys, indices, as_output)]
    if tied.any():
        order = sorting[tied].sort(dim=1, descending=descending, stable=True).indices
        links = _links(keys[tied], None if slack is None else slack[tied], order, stable)
        indices[tied] = order.gather(1, _turned(links, choices, ranks[tied], keys[tied].gather(1, order)))

    if not in_order and count > 1:
        tied = torch.ones_like(tied)
        choices.largest_tie = max(choices.largest_tie, 2)
        indices = indices.roll(choices.turn, 1)
        picked[0] = picked[0].moved(lambda plane: plane.roll(choices.turn, dim))
        picked[0].origin = choices.add(Unordered(call.own[0].shape, dim)).expand(call.own[0].shape)
    result = Estimate(call.precision, as_output(indices))
    if tied.any():
        origin = torch.zeros(len(keys), dtype=torch.int64)
        kept = keys[tied].to(x.value.dtype) if x.value.dtype != torch.bool else keys[tied]
        origin[tied] = choices.add(Ties(kept, None if slack is None else slack[tied], in_order), int(tied.sum()))
        result.origin = as_output(origin[:, None].expand(indices.shape))
    if slack is not None and (endless := slack.isinf().any(1)).any():
        result.variance = as_output(torch.where(endless, UNSPECIFIED, 0.0).double()[:, None].expand(indices.shape))
    return [*picked, result]


def _slack(x: Estimate, keys: Tensor, as_rows: Callable[[Tensor], Tensor]) -> Tensor:
    """How far each key may be out."""
    slack = as_rows(torch.maximum(*(abs(end - x.wide) for end in extremes(x))))
    slack = slack.nan_to_num(math.inf, math.inf).where(keys.isfinite(), 0.0)
    if x.span is not None:
        return slack
    # Keys are compared as finely as they are for an output of indices, and two seldom err fully at once.
    return slack * min(max(FLOAT16, x.precision.seen.coarsest) / x.precision.unit, 1.0) * 0.625


def _first_rank(call: TracedCall, keys: Tensor) -> Tensor | int:
    """Where, in each sorted row, the picked keys start. NaN sorts last."""
    match call.name:
        case "kthvalue":
            return int(call["k"]) - 1
        case "median":
            return torch.where(keys.isnan().any(1, keepdim=True), keys.shape[1] - 1, (keys.shape[1] - 1) // 2)
        case "nanmedian":
            return ((~keys.isnan()).sum(1, keepdim=True) - 1).clamp_min(0) // 2
        case "mode":
            return (~(keys >= call.own[0].reshape(-1, 1)) & ~keys.isnan()).sum(1, keepdim=True)
    return 0


def _values(
    call: TracedCall, x: Estimate, keys: Tensor, indices: Tensor, as_output: Callable[[Tensor], Tensor]
) -> Estimate:
    if x.variance is None:
        return Estimate(call.precision, as_output(keys.gather(1, indices)).to(call.own[0].dtype))
    return monotone(call.changed(sorted=True) if call.name == "topk" else call)[0]


def _links(keys: Tensor, slack: Tensor | None, order: Tensor, stable: bool) -> Tensor:
    """Whether each key, in sorted order, may change places with the next."""
    ranked = keys.gather(1, order)
    first, second = ranked[:, :-1], ranked[:, 1:]
    links = agree(first, second) & (not stable)
    if slack is not None:
        room = slack.gather(1, order)
        room = room[:, :-1] + room[:, 1:]
        links |= (room > 0) & ((first - second).abs() <= room)
    return links


def _turned(links: Tensor, choices: Choices, ranks: Tensor, ranked: Tensor) -> Tensor:
    """The ranks, with each run of linked keys moved round by this run's turn."""
    places = torch.arange(ranked.shape[1]).expand(ranked.shape)
    first = torch.where(F.pad(links, (1, 0)), 0, places).cummax(1).values
    last = torch.where(F.pad(links, (0, 1)), ranked.shape[1], places).flip(1).cummin(1).values.flip(1)
    first, size = first.gather(1, ranks), (last - first + 1).gather(1, ranks)
    choices.largest_tie = max(choices.largest_tie, int(size.max()))
    far = (first + MOST_TURNS + 1).clamp_max(ranked.shape[1] - 1)
    if ((size > MOST_TURNS + 2) & (ranked.gather(1, first) == ranked.gather(1, far))).any():
        choices.crowded_lengths.add(ranked.shape[1])
    return first + (ranks - first + choices.turn) % size

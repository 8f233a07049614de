"""The error of operators that pick elements by their order, and the ties that they have to break.

The elements that are compared are called keys. The picked values need no care about ties, because tied keys are equal
up to their errors. The picked indices do: where keys tie, a sound kernel may return any of their indices.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from goldenstore.recorders.calibration.call import TracedCall, names, widened
from goldenstore.recorders.calibration.choices import Choices, Ties, Unordered, WindowTies
from goldenstore.recorders.calibration.estimate import UNSPECIFIED, Estimate, extremes, spanning
from goldenstore.recorders.calibration.precision import FLOAT16, REACH, is_inexact
from goldenstore.recorders.calibration.tie_breaking import Ranking, TieBreaker
from goldenstore.verdict.floats import agree, widen

RANKINGS = frozenset({"argmax", "argmin", "kthvalue", "max", "median", "min", "mode", "nanmedian", "sort", "topk"})
MONOTONE = names("""
    adaptive_max_pool2d adaptive_max_pool3d all amax amin aminmax any cummax cummin max_pool2d_with_indices
    max_pool3d_with_indices
    """)
"""The operators whose values never fall when one of their elements rises."""


def monotone(call: TracedCall, choices: Choices | None = None) -> list[Estimate]:
    """Estimates the results by running the operator on the least and on the greatest that its operand can be."""
    x: Estimate = call["self"]
    results, values = call.as_given(), call.own
    if x.variance is not None:
        values = call.run()
        ends = [call.run(self=_as_operand(end, x)) for end in extremes(x)]
        results = [_between(x, *parts) for parts in zip(values, *ends, strict=True)]
    if len(values) == 2 and values[1].dtype == torch.int64 and call.name != "aminmax":
        results[1] = Estimate(call.precision, values[1])
        if choices is not None and x.value.dim() and ("pool" in call.name or call.name.startswith("cum")):
            results[1] = _window_indices(call, x, values[1], choices)
    return results


def _as_operand(end: Tensor, x: Estimate) -> Tensor:
    """One end of the range of `x`, in a dtype that the operator takes in place of `x`."""
    if is_inexact(x.value.dtype):
        return end
    return (end > 0) if x.value.dtype == torch.bool else end.clamp(-(2**62), 2**62).to(x.value.dtype)


def _between(x: Estimate, value: Tensor, low: Tensor, high: Tensor) -> Estimate:
    """The estimate of a result that a sound kernel gives between `low` and `high`."""
    reach = torch.maximum(widen(high) - widen(value), widen(value) - widen(low)).where(value.isfinite(), 0.0)
    if x.span is not None or not value.is_floating_point():
        return spanning(x.precision, value, [low, high], reach)
    variance = (reach / REACH) ** 2
    assert x.variance is not None
    if x.precision.unit < 2**-40:  # Such small errors are partly lost in float64's own rounding.
        variance = variance + (reach > 0) * (value.nan_to_num(0.0, 0.0, 0.0) * x.precision.unit) ** 2
    return Estimate(x.precision, value, variance, shared=x.shared)


def _window_indices(call: TracedCall, x: Estimate, indices: Tensor, choices: Choices) -> Estimate:
    """The indices of a max pooling, `cummax` or `cummin`. Each points into a window of one plane of the keys.

    An index with a tie is marked as a choice, so that as an output it can be checked against its window's keys. It
    also spans the tied places, which gives room to whatever is computed from it.
    """
    is_running = call.name.startswith("cum")
    axes = (
        [call["dim"] % x.value.dim()] if is_running else list(range(x.value.dim()))[-3 if "3d" in call.name else -2 :]
    )
    extent = tuple(x.shape[axis] for axis in axes)
    width = math.prod(extent)

    def as_planes(tensor: Tensor) -> Tensor:
        return tensor.expand(x.shape).movedim(axes, list(range(-len(axes), 0))).reshape(-1, width)

    def winners(keys: Tensor) -> Tensor:
        outs = {name: torch.empty(0, dtype=torch.float64) for name in ("values", "out") if name in call.given}
        return call.run(self=keys.expand(x.shape).contiguous(), **outs)[1]

    places = torch.arange(width).view([size if axis in axes else 1 for axis, size in enumerate(x.shape)])
    # Equal keys get equal ranks, and their places then break the tie one way or the other.
    ranks = widened(x).unique(return_inverse=True)[1].double()
    ranks = ranks.masked_fill(x.wide.isnan(), -1 if call.name == "cummin" else x.value.numel())
    rivals = [winners(ranks + sign * places.double() / (2 * width)) for sign in (1, -1)]
    if x.variance is not None:
        # Any two places differ in some bit, so for any two keys, some run has one at its highest and the
        # other at its lowest.
        low, high = extremes(x)
        for bit in range((width - 1).bit_length()):
            is_set = (places >> bit & 1).bool()
            rivals += [winners(torch.where(is_set, low, high)), winners(torch.where(is_set, high, low))]
    result = spanning(call.precision, indices, rivals, None)
    assert result.variance is not None
    tied = (result.variance > 0) & (indices >= 0) & (indices < width)
    if not tied.any():
        return Estimate(call.precision, indices)

    keys = as_planes(widened(x) if x.value.dtype != torch.bool else x.value.long())
    planes = torch.arange(len(keys)).view([1 if axis in axes else size for axis, size in enumerate(x.shape)])
    ends = torch.stack([winners(places.double()), winners(-places.double())])
    windows = torch.stack([planes.expand(indices.shape)[tied], ends.amin(0)[tied], ends.amax(0)[tied]], 1)
    dilation = torch.tensor(call.get("dilation") or 1).expand(len(axes)).tolist()
    slack = None if x.variance is None else _slack(x, keys, as_planes)
    choice = WindowTies(_as_kept(keys, x), slack, windows, extent, tuple(dilation))
    result.origin = torch.zeros_like(indices).masked_scatter(tied, choices.add(choice, len(windows)))
    return result


def rank(call: TracedCall, choices: Choices) -> list[Estimate] | None:
    """Estimates the results of an operator in `RANKINGS`, with ties broken as `choices.breaker` says.

    Each of them is treated as a sort of every row, from which some ranks are picked. Returns None for a call that
    cannot be treated so.
    """
    x: Estimate = call["self"]
    if call.name == "mode" and x.variance is not None:  # Rounding would decide which keys are equal, and so the mode.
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
    breaker, inner = choices.breaker, 1 if dim is None else math.prod(x.shape[dim % x.value.dim() + 1 :])
    ranking = Ranking(breaker.next_ranking(), len(keys), inner, count, in_order or count == 1, not ranks[:, 0].any())
    indices = order.gather(1, ranks)
    if (probed := breaker.probed(ranking, min(count + 1, keys.shape[1]))) is not None:
        indices = order[:, probed[:count]]
    values = None if only_indices else _values(call, x, keys, order.gather(1, ranks), as_output)
    if tied.any() and probed is None:
        order = sorting[tied].sort(dim=1, descending=descending, stable=True).indices
        links = _links(keys[tied], None if slack is None else slack[tied], order, stable)
        cuts = breaker.cuts(ranking, ranks[tied], keys.shape[1])
        if not ranking.ordered:  # Only which keys are picked is decided here. Their order is decided below.
            cuts[:, : count - 1] = False
        arranged = breaker.arrange(ranking, tied.nonzero()[:, 0], links, cuts)
        indices[tied] = order.gather(1, arranged.gather(1, ranks[tied]))
    if not ranking.ordered:
        assert values is not None
        tied, arranged = torch.ones_like(tied), _any_order(ranking, breaker)
        indices = indices.gather(1, arranged) if probed is None else indices
        values = values.moved(lambda plane: plane.gather(dim, as_output(arranged)))
    if slack is None and breaker.way is None and breaker.shuffle is None:
        # Follow the CPU, whose indices the bundle stores, so that all the expected outputs belong to one answer.
        own = call.own[-1]
        indices = (own if dim is None or count == 1 else own.movedim(dim, -1)).reshape(-1, count).clone()
        values = None if only_indices else Estimate(call.precision, call.own[0])
    if values is not None and not ranking.ordered:
        values.origin = choices.add(Unordered(call.own[0].shape, dim)).expand(call.own[0].shape)

    result = Estimate(call.precision, as_output(indices))
    if tied.any():
        origin = torch.zeros(len(keys), dtype=torch.int64)
        ties = Ties(_as_kept(keys[tied], x), None if slack is None else slack[tied], ranking.ordered)
        origin[tied] = choices.add(ties, int(tied.sum()))
        result.origin = as_output(origin[:, None].expand(indices.shape))
    if slack is not None and (endless := slack.isinf().any(1)).any():
        result.variance = as_output(torch.where(endless, UNSPECIFIED, 0.0).double()[:, None].expand(indices.shape))
    return [result] if values is None else [values, result]


def _any_order(ranking: Ranking, breaker: TieBreaker) -> Tensor:
    """The order in which an unsorted `topk` returns the keys that it picked: all of them form one run."""
    if (probed := breaker.probed(ranking, ranking.picked)) is not None:
        return probed.expand(ranking.rows, -1)
    cuts = breaker.cuts(ranking, torch.arange(ranking.picked).expand(ranking.rows, -1), ranking.picked)
    return breaker.arrange(ranking, torch.arange(ranking.rows), torch.ones_like(cuts), cuts)


def _as_kept(keys: Tensor, x: Estimate) -> Tensor:
    """The keys in the narrowest dtype that is sure to hold them, since the bundle may have to store them."""
    return keys if x.value.dtype == torch.bool else keys.to(x.value.dtype)


def _slack(x: Estimate, keys: Tensor, as_rows: Callable[[Tensor], Tensor]) -> Tensor:
    """How far each key may be out in a sound kernel. Two keys tie if they are closer than their slacks together."""
    slack = as_rows(torch.maximum(*(abs(end - x.wide) for end in extremes(x))))
    slack = slack.nan_to_num(math.inf, math.inf).where(keys.isfinite(), 0.0)
    if x.span is not None:
        return slack
    # A 16-bit output beside the indices must see the same ties as they do, so its coarser roundoff is scaled back to
    # theirs. The last factor is there because two keys seldom both have their full error.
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
    """The picked values, in sorted order."""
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

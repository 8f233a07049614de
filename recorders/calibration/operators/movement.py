"""The error of operators that only move or cast elements. A move takes each element's error along with it."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import TracedCall, map_tensors, names, widened
from goldenstore.recorders.calibration.estimate import UNSPECIFIED, Estimate, extremes, rounding, spanning, total
from goldenstore.recorders.calibration.passes import least
from goldenstore.recorders.calibration.precision import is_continuous, is_inexact, roundoff
from goldenstore.verdict.floats import widen

MOVES = names("""
    _unsafe_index _unsafe_index_put _index_put_impl _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d as_strided_scatter block_diag cat channel_shuffle clone constant_pad_nd diag_embed
    diagonal_backward diagonal_scatter embedding fill flip gather im2col index index_copy index_fill index_put
    index_select masked_fill masked_scatter masked_select max_unpool2d max_unpool3d pixel_shuffle pixel_unshuffle put
    reflection_pad1d reflection_pad2d reflection_pad3d repeat replication_pad1d replication_pad2d replication_pad3d
    roll rot90 scatter select_backward select_scatter slice_backward slice_scatter stack take tril triu unsafe_split
    unsafe_split_with_sizes upsample_nearest1d upsample_nearest2d upsample_nearest3d where
    alias_copy as_strided_copy diagonal_copy expand_copy narrow_copy permute_copy select_copy slice_copy split_copy
    split_with_sizes_copy squeeze_copy t_copy transpose_copy unbind_copy unfold_copy unsqueeze_copy view_copy
    """)
CASTS = frozenset({"_to_copy", "copy"})
CONSTANTS = names("""
    eye full full_like lift_fresh_copy new_full new_ones new_zeros ones ones_like scalar_tensor zero zeros zeros_like
    _efficientzerotensor
    """)
EMPTIES = frozenset({"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"})
OVERWRITES = frozenset({"_index_put_impl", "_unsafe_index_put", "index_copy", "index_put", "put", "scatter"})
"""With a repeated index, any of the values given for it may be the one that stays."""

ADDRESSES = ("condition", "index", "indices", "mask")


def move(call: TracedCall) -> list[Estimate]:
    data = call.operands(but=ADDRESSES)
    dtype = call.own[0].dtype if call.own else torch.float64
    for operand in data:
        if operand.value.dtype != dtype and not is_inexact(operand.value.dtype) and is_inexact(dtype):
            operand.value = operand.value.to(dtype)
    filler = {name: x for name, x in call.given.items() if name in ("value", "src") and not isinstance(x, Estimate)}

    def moved(plane: Callable[[Estimate], Tensor | None], kind: torch.dtype = torch.float64) -> list[Tensor]:
        planes = {id(x): plane(x) for x in data}

        def convert(x: Estimate) -> Tensor:
            if id(x) not in planes:
                return x.value
            found = planes[id(x)]
            return torch.zeros(x.shape, dtype=kind) if found is None else found.expand(x.shape)

        return call.run(convert, **dict.fromkeys(filler, 0), **call.empty_outs(kind))

    if any(x.variance is not None for x in data):
        held = {name: torch.tensor(x, dtype=dtype).item() for name, x in filler.items()}
        values = call.run(**held) if is_inexact(dtype) else call.own
        shared = any(x.shared for x in data)
        results = [
            Estimate(call.precision, value, variance, shared=shared)
            for value, variance in zip(values, moved(lambda x: x.variance), strict=True)
        ]
        if all(x.variance is None or x.span is not None for x in data):
            below = moved(lambda x: None if x.span is None else x.span[0] - x.wide)
            above = moved(lambda x: None if x.span is None else x.span[1] - x.wide)
            for result, low, high in zip(results, below, above, strict=True):
                result.span = (result.wide + low, result.wide + high)
    else:
        results = call.as_given()
    if any(x.origin is not None for x in data):
        for result, origin in zip(results, moved(lambda x: x.origin, torch.int64), strict=True):
            result.origin = origin
    doubt_addresses(call, results)
    if call.name in OVERWRITES:
        _doubt_overwrites(call, results[0])
    return results


def doubt_addresses(call: TracedCall, results: list[Estimate]) -> None:
    """Widens the results where an index or a mask is itself in doubt."""
    data = {id(x) for x in call.operands(but=ADDRESSES)}
    doubtful = [x for x in call.operands() if id(x) not in data and x.variance is not None]
    if not doubtful:
        return
    masks = all(x.value.dtype == torch.bool for x in doubtful)
    corners = []
    for end in (0, 1):
        # A doubtful index stays among those that are known to be in range.
        addresses = [
            bound.clamp(0, 1 if masks else int(x.value.max())).where(bound != x.wide, x.value)
            for x in doubtful
            for bound in [extremes(x)[end]]
        ]
        other = call.run_with(doubtful, [y.to(x.value.dtype) for x, y in zip(doubtful, addresses, strict=True)])
        if [x.shape for x in other] != [x.shape for x in results]:
            return
        corners.append(other)
    for place, result in enumerate(results):
        others = [corner[place] for corner in corners]
        changed = ((others[0] != widened(result)) | (others[1] != widened(result))) & ~result.value.isnan()
        if masks and not result.value.is_complex():
            jump = spanning(call.precision, result.value, others, None)
            endless = changed & ~(others[0].isfinite() & others[1].isfinite())
            result.span = jump.span if result.variance is None and result.is_whole() else None
            result.variance = total(result.variance, jump.variance).masked_fill(endless, UNSPECIFIED)
        else:
            result.variance = total(result.variance, torch.where(changed, UNSPECIFIED, 0.0).double())


def _doubt_overwrites(call: TracedCall, result: Estimate) -> None:
    name = next(name for name in ("values", "source", "src", "value") if name in call.given)
    source, target = call[name], call["self"]
    if not isinstance(source, Estimate) or source.value.numel() < 2 or target.value.numel() > 1 << 26:
        return
    # Scatter serial numbers in place of the values. If one is missing afterwards, some index is repeated.
    numbers = torch.arange(1, source.value.numel() + 1).view(source.shape)
    blank = torch.zeros(target.shape, dtype=torch.int64)
    stayed = call.run(self=blank, **{name: numbers}, **call.empty_outs(torch.int64))[0]
    writes = call["index"].value.numel() if call.name == "scatter" else source.value.numel()
    if int(stayed.count_nonzero()) >= writes:
        return
    places = torch.arange(target.value.numel()).view(target.shape)
    if call.name in ("scatter", "index_copy"):
        read = torch.gather if call.name == "scatter" else torch.index_select
        places = read(places, call["dim"], call["index"].value)
    elif call.name == "put":
        places = places.take(call["index"].value).view(source.shape)
    else:
        places = torch.ops.aten.index(places, map_tensors(call["indices"], lambda x: x.value))
    written = widened(source)
    written = written[tuple(map(slice, places.shape))] if call.name == "scatter" else written.expand(places.shape)
    contested = places[written != widened(result).take(places)]
    doubt = torch.zeros(target.value.numel(), dtype=torch.float64).index_fill_(0, contested.view(-1), UNSPECIFIED)
    result.variance = total(result.variance, doubt.view(target.shape))


def cast(call: TracedCall) -> list[Estimate]:
    own = call.own[0]
    source: Estimate = call["src" if call.name == "copy" else "self"]
    if source.shape != own.shape:
        source = _broadcast(source, own.shape)
    if is_continuous(own.dtype):
        if source.variance is None:
            return [Estimate(call.precision, own, origin=source.origin)]
        value = source.wide.to(torch.complex128) if own.is_complex() else source.wide.real
        if source.span is not None or not 0 < roundoff(source.dtype) < roundoff(own.dtype):
            return [replace(source, value=value)]
        # A narrowing cast. Every kernel rounds an exact element alike, so it stays exact. Any other keeps its true
        # value and gains the error of one rounding.
        if least(source.variance) > 0:
            variance = rounding(value, call.precision).add_(source.variance)
        else:
            inexact = source.variance != 0
            value = torch.where(inexact, value, widen(own))
            variance = source.variance + rounding(value, call.precision) * inexact
        return [Estimate(call.precision, value, variance, origin=source.origin, shared=source.shared)]
    result = Estimate(call.precision, own, origin=source.origin)
    if source.variance is not None:
        ends = extremes(source)
        if is_inexact(source.value.dtype):
            result = spanning(
                call.precision, source.wide.to(own.dtype), [x.to(own.dtype) for x in ends], source.variance
            )
        else:
            result = spanning(call.precision, own, [x.long().to(own.dtype) for x in ends], source.variance)
        result.origin = source.origin
    if own.dtype != torch.bool and (is_inexact(source.value.dtype) or source.variance is not None):
        _doubt_overflow(source, result, own.dtype)
    return [result]


def _doubt_overflow(source: Estimate, result: Estimate, dtype: torch.dtype) -> None:
    """A float past an integer's range has no defined cast, and past a float8's it may saturate or not."""
    low, high = extremes(source)
    if dtype.is_floating_point:
        if source.variance is None:
            return
        outside = ~widen(torch.maximum(-low, high).to(dtype)).isfinite() & source.wide.isfinite()
    else:
        outside = ~((low >= torch.iinfo(dtype).min - 0.999) & (high < torch.iinfo(dtype).max + 1.0))
        if not is_inexact(source.value.dtype):  # An integer that is not in doubt wraps round.
            outside &= low != high
    if outside.any():
        result.variance = total(result.variance, torch.where(outside, UNSPECIFIED, 0.0).double())


def _broadcast(source: Estimate, shape: torch.Size) -> Estimate:
    def spread(plane: Tensor) -> Tensor:
        return plane.reshape(plane.shape[max(plane.dim() - len(shape), 0) :]).expand(shape)

    result = source.moved(spread)
    result.origin = None if source.origin is None else spread(source.origin)
    result.span = None if source.span is None else (spread(source.span[0]), spread(source.span[1]))
    return result

"""Error formulas for sums, scatters, statistics and histograms."""

import math
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import TracedCall, names, widened
from goldenstore.recorders.calibration.estimate import Estimate, extremes, square, total
from goldenstore.recorders.calibration.operators.formulas.arithmetic import squared
from goldenstore.recorders.calibration.operators.formulas.table import formula
from goldenstore.recorders.calibration.operators.movement import doubt_addresses
from goldenstore.recorders.calibration.operators.pointwise import elementary
from goldenstore.recorders.calibration.operators.sums import add_up, mean_over, sum_over
from goldenstore.recorders.calibration.precision import REACH


def _terms(call: TracedCall) -> Estimate:
    """A reduction first casts to the dtype that it was given."""
    x, dtype = call["self"], call.get("dtype")
    if dtype is None or dtype == x.dtype or x.variance is not None or dtype.is_complex != x.value.is_complex():
        return x
    return Estimate(call.precision, x.value.to(dtype))


@formula("sum", "nansum", checked=False)
def _sum(call: TracedCall) -> Estimate:
    x = _terms(call)
    if call.name == "nansum":
        x = Estimate(call.precision, x.wide.masked_fill(x.wide.isnan(), 0), x.variance, shared=x.shared)
    return sum_over(x, call.get("dim"), call.get("keepdim", False))


@formula("mean", checked=False)
def _mean(call: TracedCall) -> Estimate:
    return mean_over(_terms(call), call.get("dim"), call.get("keepdim", False))


@formula("cumsum", checked=False)
def _cumsum(call: TracedCall) -> Estimate:
    x, dim = _terms(call), call["dim"]
    result = add_up(lambda terms: terms.cumsum(dim), [x], axes=())
    if result.variance is not None and result.span is None and x.value.dim():
        # A scan passes through every earlier total, and a block of it may start from one that has been rounded.
        result.variance = result.variance + result.squared.cumsum(dim) * call.precision.accumulator**2
    return result


def _accumulating(call: TracedCall) -> Any:
    """Operators that add elements into places given by an index or a window."""
    if (
        call.get("reduce", "sum") not in ("sum", "add")
        or call.get("scale_grad_by_freq")
        or not call.get("include_self", 1)
    ):
        return None
    added = [name for name, x in call.given.items() if isinstance(x, Estimate) and name not in ("index", "indices")]
    if call.name.startswith(("max_pool", "adaptive_max", "reflection", "replication")):
        added.remove("self")  # Only its shape is read.
    if call.name == "scatter" and "value" in call.given:
        return None
    terms = [call[name] for name in added]
    scaled = {"alpha": 1} if call.get("alpha", 1) != 1 else {}
    if scaled:
        terms[-1] = terms[-1] * call["alpha"]

    def function(*tensors: Tensor) -> Tensor:
        kind = tensors[0].dtype
        replaced = dict(zip(added, tensors, strict=True)) | scaled | call.empty_outs(kind)
        return call.run(lambda x: widened(x) if kind.is_complex else widened(x).real, **replaced)[0]

    result = add_up(function, terms, axes=range(terms[-1].value.dim()))
    doubt_addresses(call, [result])
    return result


_ACCUMULATING = names("""
    adaptive_max_pool2d_backward adaptive_max_pool3d_backward col2im embedding_dense_backward index_add
    max_pool2d_with_indices_backward max_pool3d_with_indices_backward reflection_pad1d_backward
    reflection_pad2d_backward reflection_pad3d_backward replication_pad1d_backward replication_pad2d_backward
    replication_pad3d_backward scatter_add scatter_reduce trace unfold_backward upsample_nearest1d_backward
    upsample_nearest2d_backward upsample_nearest3d_backward index_put _index_put_impl _unsafe_index_put put scatter
""")
formula(*_ACCUMULATING, checked=False)(_accumulating)


def spread_over(x: Estimate, mean: Estimate, dims: Any, correction: float = 0) -> Estimate:
    """The variance about a mean, whose own error adds only its square, since the deviations sum to zero."""
    length = x.value.numel() // max(mean.value.numel(), 1)
    centred = x.wide - mean.wide
    # A running mean drifts as its float32 accumulator does.
    drift = x.squared * (x.precision.accumulator**2 * length / 3)
    deviations = Estimate(x.precision, centred, total(x.variance, drift), shared=x.shared).rounded()
    spread = mean_over(squared(deviations), dims, correction=correction)
    spread.variance = total(spread.variance, None if mean.variance is None else mean.variance**2)
    return spread


@formula("var", "std", "var_mean", "std_mean")
def _variance(call: TracedCall) -> list[Estimate]:
    x, dims = call["self"], call.get("dim")
    mean = mean_over(x, dims)
    spread = spread_over(x, mean, dims, call.get("correction", 1))
    spread = elementary(torch.sqrt, spread) if call.name.startswith("std") else spread
    return [spread, mean] if call.name.endswith("mean") else [spread]


@formula("linalg_vector_norm")
def _norm(call: TracedCall) -> Any:
    x, order = call["self"], call["ord"]
    if order == 2:
        return elementary(torch.sqrt, sum_over(squared(x), call["dim"], call["keepdim"]))
    if order == 1 and not x.value.is_complex():
        return sum_over(Estimate(call.precision, x.wide.abs(), x.variance), call["dim"], call["keepdim"])
    if abs(order) == math.inf and not x.value.is_complex() and call.is_exact():
        return call.as_given()
    return None


@formula("histc", checked=False)
def _histogram(call: TracedCall) -> Estimate:
    """Each count lies between the elements that must fall in its bin and those that may."""
    x, bins, counts = call["self"].moved(torch.flatten), call["bins"], call.run()[0]
    low, high = _histogram_range(call, x)
    if call.is_exact() and x.is_whole() and low.is_whole() and (high.wide - low.wide) % bins == 0:
        return Estimate(call.precision, counts)
    position = (x - low) * bins / (high - low)
    first, last = (end.floor().clamp(0, bins - 1).nan_to_num().long() for end in extremes(position))
    (least, most), lows, highs = extremes(x), extremes(low), extremes(high)
    may = (most >= lows[0]) & (least <= highs[1])
    must = (least >= lows[1]) & (most <= highs[0]) & (first == last)
    possible = (first[may].bincount(minlength=bins + 1) - (last[may] + 1).bincount(minlength=bins + 1)).cumsum(0)
    reach = torch.maximum(counts - first[must].bincount(minlength=bins), possible[:-1] - counts)
    # One stray element counts as two sigmas, as any jump does.
    return Estimate(call.precision, counts, square((reach + (reach > 0)) / REACH)).rounded_past_whole()


def _histogram_range(call: TracedCall, x: Estimate) -> tuple[Estimate, Estimate]:
    low, high = x.operand(call["min"]), x.operand(call["max"])
    if low.wide == high.wide and x.value.numel():
        low, high = (x.moved(itemgetter(place)) for place in (x.wide.argmin(), x.wide.argmax()))
    return (low - 1, high + 1) if low.wide == high.wide else (low, high)

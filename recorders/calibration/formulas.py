"""Textbook formulas for arithmetic, reductions and products. They give the error; the operator gives the value."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import Call, names, signature, widened
from goldenstore.recorders.calibration.estimate import Estimate, extremes, spanning, square, total
from goldenstore.recorders.calibration.movement import doubt_addresses
from goldenstore.recorders.calibration.pointwise import elementary, pointwise
from goldenstore.recorders.calibration.precision import widen
from goldenstore.recorders.calibration.sums import add_up, contract, matmul, mean_over, onto, sum_over

Formula = Callable[[Call], Any]
"""Gives an estimate, or one for each output, or None when the call is one that it does not cover."""

FORMULAS: dict[str, Formula] = {}
CHECKED: set[str] = set()
"""Operators whose formulas are long enough to be held against the operator itself each time."""


def formula(*operators: str, checked: bool = True) -> Callable[[Formula], Formula]:
    def register(function: Formula) -> Formula:
        FORMULAS.update(dict.fromkeys(operators, function))
        CHECKED.update(operators if checked else ())
        return function

    return register


def _pair(call: Call) -> tuple[Estimate, Any]:
    """Either operand of a binary operator may be a Python number."""
    first = call["self"]
    return first if isinstance(first, Estimate) else Estimate(call.precision, call.own[0]).operand(first), call["other"]


@formula("add", "sub", "rsub", checked=False)
def _add(call: Call) -> Estimate:
    first, second = _pair(call)
    if call.name == "rsub":
        return -(first * call["alpha"]) + second
    second = second if call["alpha"] == 1 else first.operand(second) * call["alpha"]
    return first + second if call.name == "add" else first - second


@formula("mul", checked=False)
def _mul(call: Call) -> Estimate:
    first, second = _pair(call)
    return first * second


@formula("div", "floor_divide", checked=False)
def _div(call: Call) -> Any:
    first, second = _pair(call)
    mode = "floor" if call.name == "floor_divide" else call.get("rounding_mode")
    if mode is None:
        return first / second
    if call.is_exact() and first.is_whole() and first.operand(second).is_whole():
        return call.as_given()
    quotient = first / second
    corners = [getattr(torch, mode)(end) for end in extremes(quotient)]
    return spanning(call.precision, call.run()[0], corners, quotient.variance).rounded_past_whole()


@formula("remainder", "fmod", checked=False)
def _remainder(call: Call) -> Any:
    first, second = _pair(call)
    if call.is_exact() and first.is_whole() and first.operand(second).is_whole():
        return call.as_given()
    result = pointwise(call)[0]
    times = square(first.wide - result.wide) * (first.operand(second).variance is not None)
    result.variance = total(result.variance, (first.squared + times) * call.precision.unit**2)
    return result


@formula("round", checked=False)
def _round(call: Call) -> Any:
    if not call.get("decimals"):
        return pointwise(call)
    scaled = (call["self"] * 10.0 ** call["decimals"]).rounded()
    whole = spanning(call.precision, scaled.wide.round(), [end.round() for end in extremes(scaled)], scaled.variance)
    return whole / 10.0 ** call["decimals"]


@formula("pow", checked=False)
def _pow(call: Call) -> Any:
    base, exponent = call["self"], call["exponent"]
    if isinstance(exponent, Estimate) or exponent not in (2, 3, 0.5, -0.5, -1) or base.value.is_complex():
        return pointwise(call)
    if exponent in (2, 3):
        return squared(base) if exponent == 2 else squared(base) * base
    return elementary({0.5: torch.sqrt, -0.5: torch.rsqrt, -1: torch.reciprocal}[exponent], base)


def squared(x: Estimate) -> Estimate:
    """|x|**2, in which both factors have the same error."""
    if x.value.is_complex():
        x = Estimate(x.precision, x.wide.abs(), x.variance, shared=x.shared)
    result = x * x
    if x.variance is not None and result.span is None:
        result.variance = total(result.variance, 2 * x.variance * x.squared)
    return result


@formula("addcmul", "addcdiv")
def _addc(call: Call) -> Estimate:
    first, second = call["tensor1"], call["tensor2"]
    return call["self"] + (first * second if call.name == "addcmul" else first / second) * call["value"]


@formula("lerp")
def _lerp(call: Call) -> Estimate:
    start, end, weight = call["self"], call["end"], call["self"].operand(call["weight"])
    result, other = start + (end - start) * weight, start * (1 - weight) + end * weight
    result.variance = total(result.variance, other.variance)
    return result


@formula("arange", "linspace", checked=False)
def _ramp(call: Call) -> Any:
    ramp = Estimate(
        call.precision, widen(call.run(dtype=torch.float64)[0] if "out" not in call.given else call.run()[0])
    )
    if ramp.is_whole() and call.name == "arange":
        return call.as_given()
    ends = ramp.squared[:1] + (ramp.squared[-1:] if call.name == "linspace" else 0)
    return Estimate(call.precision, ramp.wide, (2 * ramp.squared + ends) * call.precision.unit**2)


def _terms(call: Call) -> Estimate:
    """A reduction first casts to the dtype that it was given."""
    x, dtype = call["self"], call.get("dtype")
    if dtype is None or dtype == x.dtype or x.variance is not None or dtype.is_complex != x.value.is_complex():
        return x
    return Estimate(call.precision, x.value.to(dtype))


@formula("sum", "nansum", checked=False)
def _sum(call: Call) -> Estimate:
    x = _terms(call)
    if call.name == "nansum":
        x = Estimate(call.precision, x.wide.masked_fill(x.wide.isnan(), 0), x.variance, shared=x.shared)
    return sum_over(x, call.get("dim"), call.get("keepdim", False))


@formula("mean", checked=False)
def _mean(call: Call) -> Estimate:
    return mean_over(_terms(call), call.get("dim"), call.get("keepdim", False))


@formula("cumsum", checked=False)
def _cumsum(call: Call) -> Estimate:
    x, dim = _terms(call), call["dim"]
    result = add_up(lambda terms: terms.cumsum(dim), [x])
    if result.variance is not None and result.span is None and x.value.dim():
        # A scan passes through every earlier total, and a block of it may start from one that has been rounded.
        result.variance = result.variance + result.squared.cumsum(dim) * call.precision.accumulator**2
    return result


def _accumulating(call: Call) -> Any:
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
        outs = {name: torch.empty(0, dtype=kind) for name in signature(call.operator).outs}
        replaced = dict(zip(added, tensors, strict=True))
        return call.run(lambda x: widened(x).real if not kind.is_complex else widened(x), **replaced, **scaled, **outs)[
            0
        ]

    result = add_up(function, terms)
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


def _as_matrices(left: Estimate, right: Estimate) -> Estimate:
    if right.value.dim() > 1:
        return matmul(left, right)
    rows = left if left.value.dim() > 1 else left.moved(lambda x: x[None])
    shape = left.shape[:-1]
    return matmul(rows, right.moved(lambda x: x[:, None])).moved(lambda x: x.reshape(shape))


@formula("mm", "bmm", "mv", "dot", "_int_mm", checked=False)
def _product(call: Call) -> Estimate:
    return _as_matrices(*call.operands())


@formula("addmm", "baddbmm", "addmv", "addbmm", "addr", checked=False)
def _product_plus(call: Call) -> Estimate:
    addend, left, right = call.operands()
    if call.name == "addbmm":
        left, right = left.moved(lambda x: x.transpose(0, 1).flatten(1)), right.moved(lambda x: x.flatten(0, 1))
    elif call.name == "addr":
        left, right = left.moved(lambda x: x[:, None]), right.moved(lambda x: x[None])
    product = _as_matrices(left, right)
    if call["alpha"] == 0:  # An operand that is scaled by 0 is not read, so its NaNs do not spread.
        product = Estimate(call.precision, torch.zeros_like(product.wide))
    product = product * call["alpha"]
    return product if call["beta"] == 0 else onto(product, addend * call["beta"], left.shape[-1])


@formula("convolution", checked=False)
def _convolution(call: Call) -> Estimate:
    x, weight, bias = call["input"], call["weight"], call["bias"]
    length = weight.value.numel() // max(call.own[0].shape[1], 1)
    result = contract(lambda a, b: call.run(input=a, weight=b, bias=None)[0], x, weight, length)
    if bias is None:
        return result
    return onto(result, bias.moved(lambda b: b.view(-1, *[1] * (x.value.dim() - 2))), length)


@formula("convolution_backward", checked=False)
def _convolution_backward(call: Call) -> list[Estimate]:
    upstream, x, weight = call["grad_output"], call["input"], call["weight"]

    def gradient(place: int, factor: str, first: Tensor, second: Tensor) -> Tensor:
        mask = [place == 0, place == 1, False]
        found = call.run(grad_output=first, output_mask=mask, **{factor: second})
        return found[place if len(found) > 1 else 0]

    taps, places = (t.value.numel() // max(other.shape[1], 1) for t, other in ((weight, x), (upstream, upstream)))
    parts = (
        lambda: contract(partial(gradient, 0, "weight"), upstream, weight, taps),
        lambda: contract(partial(gradient, 1, "input"), upstream, x, places),
        lambda: sum_over(upstream, [0, *range(2, upstream.value.dim())], keepdim=False),
    )
    wanted = call["output_mask"]
    if len(call.own) > sum(wanted):  # Some kernels return the weight's gradient though it was not asked for.
        wanted = [wanted[0], True, wanted[2]]
    return [part() for part, flag in zip(parts, wanted, strict=True) if flag]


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
def _variance(call: Call) -> list[Estimate]:
    x, dims = call["self"], call.get("dim")
    mean = mean_over(x, dims)
    spread = spread_over(x, mean, dims, call.get("correction", 1))
    spread = elementary(torch.sqrt, spread) if call.name.startswith("std") else spread
    return [spread, mean] if call.name.endswith("mean") else [spread]


@formula("linalg_vector_norm")
def _norm(call: Call) -> Any:
    x, order = call["self"], call["ord"]
    if order == 2:
        return elementary(torch.sqrt, sum_over(squared(x), call["dim"], call["keepdim"]))
    if order == 1 and not x.value.is_complex():
        return sum_over(Estimate(call.precision, x.wide.abs(), x.variance), call["dim"], call["keepdim"])
    if abs(order) == math.inf and not x.value.is_complex() and call.is_exact():
        return call.as_given()
    return None

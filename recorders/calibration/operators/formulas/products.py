"""Error formulas for matrix products and convolutions."""

from functools import partial

import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import TracedCall
from goldenstore.recorders.calibration.estimate import Estimate
from goldenstore.recorders.calibration.operators.formulas.table import formula
from goldenstore.recorders.calibration.operators.sums import contract, matmul, onto, sum_over


def _as_matrices(left: Estimate, right: Estimate) -> Estimate:
    if right.value.dim() > 1:
        return matmul(left, right)
    rows = left if left.value.dim() > 1 else left.moved(lambda x: x[None])
    shape = left.shape[:-1]
    return matmul(rows, right.moved(lambda x: x[:, None])).moved(lambda x: x.reshape(shape))


@formula("mm", "bmm", "mv", "dot", "_int_mm", checked=False)
def _product(call: TracedCall) -> Estimate:
    return _as_matrices(*call.operands())


@formula("addmm", "baddbmm", "addmv", "addbmm", "addr", checked=False)
def _product_plus(call: TracedCall) -> Estimate:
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
def _convolution(call: TracedCall) -> Estimate:
    x, weight, bias = call["input"], call["weight"], call["bias"]
    length = weight.value.numel() // max(call.own[0].shape[1], 1)
    result = contract(lambda a, b: call.run(input=a, weight=b, bias=None)[0], x, weight, length)
    if bias is None:
        return result
    return onto(result, bias.moved(lambda b: b.view(-1, *[1] * (x.value.dim() - 2))), length)


@formula("convolution_backward", checked=False)
def _convolution_backward(call: TracedCall) -> list[Estimate]:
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

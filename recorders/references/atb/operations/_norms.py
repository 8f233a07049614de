"""The rules, input data and quantisation that RmsNorm and LayerNorm share."""

import torch
from torch import Tensor

from goldenstore.recorders.references.atb.operation import AcceptedCall, Data, Inputs, Operand, Rules
from goldenstore.recorders.references.atb.rules.row import I8
from goldenstore.recorders.references.atb.rules.shapes import Axes, Pattern, Size
from goldenstore.recorders.references.maths import quantisation, widen
from goldenstore.recorders.references.maths.rounding import rounded_to

NORM, PRE_NORM, POST_NORM = 1, 2, 3
SECTIONS = {NORM: "normParam", PRE_NORM: "preNormParam", POST_NORM: "postNormParam"}
INT8 = 2
MAX_DYNAMIC_WIDTH = 12288
SMALLEST_EPSILON = 2e-38
WIDTHS = (16, 32, 48, 64, 96, 128, 272, 1024)

_SMALLEST_SCALE = 2**-10


def state_parameters(c: Rules, section: str) -> None:
    for nested in SECTIONS.values():
        c.reserved(f"{nested}.rsv")
    epsilon = c.number(f"{section}.epsilon", 1e-5, draw=(1e-5, 1e-6, 1e-2, 0.5))
    c.require(abs(epsilon) >= SMALLEST_EPSILON, f"{section}.epsilon must not be 0")
    c.kernel_needs(epsilon > 0, f"{section}.epsilon must be positive")
    c.keep(epsilon=epsilon)


def whole_int8_blocks(c: Rules, x: Operand) -> None:
    """States that each row of the int8 result must fill whole 32-byte blocks, which most quantising kernels ask."""
    c.kernel_needs(x.shape[-1] % 32 == 0, "this quantised form needs a last axis that is a multiple of 32")


def per_channel(x: Operand, max_rank: int = 8) -> Pattern:
    """Returns the pattern of a weight with one value for each element of x's last axis. Leading axes have size 1."""
    return [Axes(0, max_rank - 1, Size(one_of=[1])), x.shape[-1]]


def quantisation_inputs(c: Rules, x: Operand) -> None:
    c.input("scale", x.dtype, [1], bounds=(0.02, 0.1))
    c.input("offset", I8, [1], bounds=(-20, 20))


def usable_scale(call: AcceptedCall, data: Data) -> Inputs:
    """Returns the quantisation scale, kept away from 0. It is a divisor, and rows give ranges that include 0."""
    if "scale" not in call.inputs:
        return {}
    scale = data.declared(call.inputs["scale"])
    return {"scale": scale.masked_fill(scale.abs() < _SMALLEST_SCALE, _SMALLEST_SCALE)}


def quantised(y: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    """Returns `y / scale + offset` as int8.

    The kernels work this out in float16, which makes some values round to the neighbouring integer.
    """
    scaled = _in_half(_in_half(y) * _in_half(1 / widen(scale)))
    return quantisation.saturate(_in_half(scaled + widen(offset)))


def dynamically_quantised(y: Tensor) -> tuple[Tensor, Tensor]:
    """Returns int8 values, and each row's scale. The kernels round `y`, the multiplier and the product to float16."""
    y = _in_half(y)
    scale = y.abs().amax(-1, keepdim=True) / 127
    scaled = y / scale.masked_fill(scale == 0, 1)
    # A tiny row's multiplier would overflow float16, so its rounding is applied to the product.
    return quantisation.saturate(_in_half(scaled), via_float16=True), scale.squeeze(-1)


def _in_half(x: Tensor) -> Tensor:
    return rounded_to(torch.float16, x)

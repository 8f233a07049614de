"""The quantised matrix products that plain and grouped operators share, each with the checks of its scales.

They return floating results before their last rounding, so that a caller can go on to an activation.
"""

import torch
from torch import Tensor

from goldenstore.recorders.references.maths import microscaling, quantisation, widen
from goldenstore.recorders.references.maths.rounding import rounded_to
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    refuse,
    require,
    require_dtype,
    require_like,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.number_formats import Operand, is_dense, is_transposed

SCALE_BLOCK = 128
"""The side of a block of float8 values that share one float32 scale."""


def require_inner(x: Tensor, weight: Tensor) -> None:
    """Checks that two matrices can be multiplied. The chips disagree on what an empty product is."""
    require(x.shape[-1] == weight.shape[-2], "the operands must have the same inner dimension")
    refuse(**{"empty operands": not (x.numel() and weight.numel())})


def require_stored_alike(name: str, matrix: Operand, scale: Tensor, axis: int) -> None:
    """A scale by block must be transposed if its matrix is. `axis` is the scale's that matches the matrix's rows."""
    refuse(**{f"gaps in {name} or its matrix": not (is_dense(scale, axis) and is_dense(matrix.values))})
    if scale.shape[axis] * scale.shape[axis + 1] > 1:
        require(is_transposed(scale, axis) == matrix.transposed, f"{name} must be transposed just as its matrix is")


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    require(bias is None or bias.shape[-1:] == weight.shape[-1:], "bias must have a value for each channel")
    product = widen(x) @ widen(weight)
    return product if bias is None else product + widen(bias)


def narrowed(x: Tensor, dtype: torch.dtype) -> Tensor:
    return quantisation.saturate(x) if dtype == torch.int8 else x.to(dtype)


def scale_of(scale: Tensor) -> Tensor:
    """The values of a scale, which may be packed as `npu_trans_quant_param` does it."""
    if scale.is_floating_point():
        return widen(scale)
    words = scale.view(torch.int64)
    # The bits around the offset and its flag make the matrix unit shift or rectify its results.
    refuse(**{"a packed scale with other bits than a scale's and an offset's": bool((words & ~0x7FE0FFFFFFFF).any())})
    return quantisation.unpack_scale(scale)


def cut_to_19_bits(scale: Tensor) -> Tensor:
    """What the matrix unit reads of a float32 scale. The Ascend 950 hands it one that serves a whole float8 product."""
    step = torch.exp2(scale.abs().clamp(min=2.0**-100).log2().floor() - 10)
    return (scale / step).trunc() * step


def packed_offset(parameter: Tensor) -> Tensor:
    """Extracts the signed 9-bit offset from a parameter that `npu_trans_quant_param` packed."""
    require(not parameter.is_floating_point(), "an int8 result needs a scale from npu_trans_quant_param")
    return (((parameter.view(torch.int64).flatten() >> 37) & 0x1FF) ^ 0x100) - 0x100


def dequantised_weight(weight: Tensor, scale: Tensor, offset: Tensor | None, group: int, dtype: torch.dtype) -> Tensor:
    """Returns `(weight + offset) * scale`, rounded to `dtype` as it is before the matrix unit multiplies by it.

    If `group` is not 0, each row of the scale and offset applies to that many consecutive rows of the weight. A scale
    of single bytes holds E8M0 powers of two.
    """
    require(offset is None or not weight.is_floating_point(), "float8 and float4 weights take no antiquant_offset")
    if scale.element_size() == 1:
        require(group == microscaling.BLOCK, "an E8M0 antiquant_scale needs groups of 32")
        scale = microscaling.scale_values(scale)
    else:
        require_dtype([dtype], antiquant_scale=scale)
    require_like(scale, antiquant_offset=offset)
    if group:
        require_shape([-(-len(weight) // group), weight.shape[1]], antiquant_scale=scale)
        rows = torch.arange(len(weight)) // group
        scale, offset = scale[rows], None if offset is None else offset[rows]
    else:
        shapes = [(1,), (1, 1), weight.shape[1:], (1, weight.shape[1])]
        require(scale.shape in shapes, "antiquant_scale must have one value, or one per channel")
    shifted = widen(weight) if offset is None else widen(weight) + widen(offset)
    if dtype == torch.float16:
        # The float16 kernel also adds the offset in float16. The bfloat16 one widens first.
        shifted = shifted.half()
    return (widen(shifted) * widen(scale)).to(dtype)


def scaled_product(
    x: Tensor, weight: Tensor, scale: Tensor | None, token_scale: Tensor | None, bias: Tensor | None, dtype: torch.dtype
) -> Tensor:
    """An integer or float8 product, scaled by channel and token unless `dtype` is int32.

    The matrix unit adds the bias before the scale if it is an integer or the scale is packed. Any other comes after.
    """
    require_dtype([torch.int32, *FLOATS], bias=bias)
    require(bias is None or bias.shape[-1:] == weight.shape[-1:], "bias must have a value for each channel")
    require_dtype([torch.float32], pertoken_scale=token_scale)
    product = linear(x, weight, None) if x.is_floating_point() else quantisation.integer_matmul(x, weight)
    if bias is not None and not (bias.is_floating_point() and scale is not None and scale.is_floating_point()):
        product, bias = product + bias, None
    if dtype == torch.int32:
        return product
    assert scale is not None
    require(scale.numel() in (1, weight.shape[-1]), "scale must have one value, or one per channel")
    scaled = widen(product) * scale_of(scale).flatten()
    if token_scale is not None:
        is_single = x.is_floating_point() and token_scale.shape == (1,)
        require_shape([1] if is_single else x.shape[-2:-1], pertoken_scale=token_scale)
        scaled = scaled * token_scale.unsqueeze(-1)
    if dtype == torch.int8:
        return scaled + packed_offset(scale)
    return scaled if bias is None else scaled + widen(bias)


def mx_product(x: Tensor, weight: Tensor, x_scale: Tensor, weight_scale: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight + bias`, where every 32 values along the inner dimension have an E8M0 power of two as their scale."""
    (rows, depth), columns = x.shape[-2:], weight.shape[-1]
    pairs = -(-depth // (2 * microscaling.BLOCK))
    # A scale has either its operand's batch, or none.
    x_batch, weight_batch = x.shape[:-2] * (x_scale.dim() > 3), weight.shape[:-2] * (weight_scale.dim() > 3)
    require_shape([*x_batch, rows, pairs, 2], **{"the activations' scale": x_scale})
    require_shape([*weight_batch, pairs, columns, 2], **{"the weight's scale": weight_scale})
    block = torch.arange(depth) // microscaling.BLOCK
    left = widen(x) * microscaling.scale_values(x_scale).flatten(-2)[..., block]
    right = widen(weight) * microscaling.scale_values(weight_scale).mT.flatten(-3, -2)[..., block, :]
    return linear(left, right, bias)


def block_product(x: Tensor, weight: Tensor, x_scale: Tensor, weight_scale: Tensor, block_rows: int = 1) -> Tensor:
    """`x @ weight`, with a float32 scale for each block of 128 by 128 weights and of `block_rows` by 128 of `x`."""
    require_dtype([torch.float32], pertoken_scale=x_scale, scale=weight_scale)

    def scaled(matrix: Tensor, scale: Tensor, height: int) -> Tensor:
        rows, columns = matrix.shape[-2:]
        require_shape([*matrix.shape[:-2], -(-rows // height), -(-columns // SCALE_BLOCK)], **{"a block scale": scale})
        return widen(matrix) * scale[..., torch.arange(rows) // height, :][..., torch.arange(columns) // SCALE_BLOCK]

    return scaled(x, x_scale, block_rows) @ scaled(weight, weight_scale, SCALE_BLOCK)


def int4_product(x: Tensor, weight: Tensor, scale: Tensor) -> Tensor:
    """A product of int4 matrices on the Atlas A2 and A3. `scale` is packed, with a row for each group of weight rows.

    The matrix unit scales each group's product, rounds it to float16, and adds it to a float16 total.
    """
    require(not scale.is_floating_point() and scale.element_size() == 8, "int4 weights need a scale packed in int64")
    scale = torch.atleast_2d(scale)
    require(scale.dim() == 2 and scale.shape[1] == weight.shape[1], "scale must have a column for each channel")
    require(len(scale) and len(weight) % (2 * len(scale)) == 0, "the scale's groups must be of equal and even size")
    depth = len(weight) // len(scale)
    total = None
    for left, right, factors in zip(x.split(depth, 1), weight.split(depth), scale_of(scale), strict=True):
        part = rounded_to(torch.float16, widen(quantisation.integer_matmul(left, right)) * factors)
        total = part if total is None else rounded_to(torch.float16, total + part)
    assert total is not None
    return total


def w4a8_product(x: Tensor, weight: Tensor, scale: Tensor, correction: Tensor) -> Tensor:
    """A product of int8 activations and int4 weights on the Atlas A2 and A3: `(x - 8) @ (weight * scale) + correction`.

    The kernel splits each activation into two int4 values, which leaves it short by 8. The caller is meant to make up
    for that, by passing 8 times the column sums of the scaled weight as `correction`.
    """
    require_dtype([torch.float32], **{"the correction for int4 weights": correction})
    require_shape(weight.shape[1:], **{"the correction for int4 weights": correction})
    return 16 * int4_product(x >> 4, weight, scale) + int4_product((x & 0xF) - 8, weight, scale) + correction

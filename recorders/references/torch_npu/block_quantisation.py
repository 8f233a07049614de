"""References for quantisation with a scale for each block of values, and for the packing of 4-bit weights."""

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import (
    microscaling,
    quantisation,
    widen,
)
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    HALVES,
    DtypeArgument,
    chosen_dtype,
    refuse,
    refuse_unless,
    require,
    require_choice,
    require_dtype,
    require_rank,
)

# A dtype argument is a torch dtype, its number in c10, or torch_npu's own number for it.
MX_ELEMENTS: dict[DtypeArgument, microscaling.Element] = {
    **dict.fromkeys([torch.float8_e5m2, 23, 291], microscaling.E5M2),
    **dict.fromkeys([torch.float8_e4m3fn, 24, 292], microscaling.E4M3),
    296: microscaling.E2M1,
    297: microscaling.E1M2,
}


def _in_blocks(x: Tensor, size: int) -> Tensor:
    """Splits the last dimension into blocks, and fills the last block up with zeros."""
    return torch.cat((x, x.new_zeros(*x.shape[:-1], -x.shape[-1] % size)), -1).unflatten(-1, (-1, size))


@reference("torch_npu.npu_dynamic_mx_quant")
def npu_dynamic_mx_quant(
    input: Tensor,
    *,
    axis: int = -1,
    round_mode: str = "rint",
    dst_type: DtypeArgument = 296,
    block_size: int = 32,
    scale_alg: int | None = 0,
    dst_type_max: float = 0.0,
    max_low_bound: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Quantises to MXFP8 or MXFP4: blocks along an axis, each with a power of two as its scale.

    Modes: float8 and float4 results; any axis; scales rounded down or, for float8, up; float4's three round modes.

    Refuses: infinities and NaNs; scale_alg 2; dst_type_max; max_low_bound.
    """
    refuse(dst_type_max=dst_type_max != 0, max_low_bound=max_low_bound != 0)
    refuse_unless("scale_alg", scale_alg, [None, 0, 1])
    refuse_unless("dst_type", dst_type, MX_ELEMENTS)
    element = MX_ELEMENTS[dst_type]
    require_dtype(FLOATS, input=input)
    require_rank(1, 7, input=input)
    require(-input.dim() <= axis < input.dim(), f"axis {axis} is out of range")
    require(block_size in range(32, 1025, 32), "block_size must be a multiple of 32, up to 1024")
    require_choice("round_mode", round_mode, ["rint", "floor", "round"] if element.bits == 4 else ["rint"])
    require(element.bits == 8 or not scale_alg, "scale_alg 1 is for float8 alone")
    require(element.bits == 8 or input.shape[-1] % 2 == 0, "float4 needs an even last dimension")
    refuse(**{"an empty input": not input.numel(), "infinities and NaNs": not input.isfinite().all()})
    axis %= input.dim()
    blocks = _in_blocks(input.movedim(axis, -1), block_size)
    codes, scales = microscaling.encode(blocks, element, round_mode, round_scale_up=bool(scale_alg))
    codes = codes.flatten(-2)[..., : input.shape[axis]].movedim(-1, axis)
    # The scales of two neighbouring blocks are stored side by side, in a last dimension of their own.
    pairs = _in_blocks(scales, 2).movedim(-2, axis)
    return microscaling.stored(codes, element), pairs.to(torch.uint8).contiguous()


@reference("torch_npu.npu_dynamic_block_quant", intermediates="float32")
def npu_dynamic_block_quant(
    x: Tensor,
    *,
    min_scale: float = 0.0,
    round_mode: str = "rint",
    dst_type: DtypeArgument = 1,
    row_block_size: int = 1,
    col_block_size: int = 128,
    dst_type_max: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Symmetric int8 quantisation of each 128 values of a row by their largest magnitude, and the scales.

    Modes: min_scale, whose reciprocal is the largest scale.

    Refuses: float8 results; other blocks; dst_type_max.
    """
    chosen_dtype("dst_type", dst_type, [torch.int8])
    refuse_unless("row_block_size", row_block_size, [1])
    refuse_unless("col_block_size", col_block_size, [128])
    refuse(dst_type_max=dst_type_max != 0)
    require_choice("round_mode", round_mode, ["rint"])
    require_dtype(HALVES, x=x)
    require_rank(2, 3, x=x)
    require(min_scale >= 0, "min_scale must not be negative")
    blocks = _in_blocks(widen(x), col_block_size)
    scale = blocks.abs().amax(-1, keepdim=True) / 127
    if min_scale:
        scale = scale.clamp(max=1 / min_scale)
    values = quantisation.saturate(blocks / scale.masked_fill(scale == 0, 1))
    return values.flatten(-2)[..., : x.shape[-1]].contiguous(), scale.squeeze(-1)


@reference("torch_npu.npu_convert_weight_to_int4pack")
def npu_convert_weight_to_int4pack(weight: Tensor, inner_k_tiles: int = 0) -> Tensor:
    """Packs the low four bits of each value, eight to an int32, along the last dimension.

    Refuses: float4 values, which come as float32; three dimensions, which only the Ascend 950 packs whole.
    """
    require_dtype([torch.int32, torch.float32], weight=weight)
    require_rank(2, 3, weight=weight)
    refuse(**{"float4 values": weight.is_floating_point(), "three dimensions": weight.dim() == 3})
    require(weight.is_contiguous(), "weight should be contiguous")
    require(weight.numel() and weight.shape[-1] % 8 == 0, "weight last dim should be the multiple of 8")
    return quantisation.pack_int4(weight)

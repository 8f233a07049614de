"""References for quantisation with a scale for each block of values, and for the packing of 4-bit weights."""

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import microscaling, quantisation, widen
from goldenstore.recorders.references.maths.quantisation import in_blocks
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    HALVES,
    DtypeArgument,
    chosen_dtype,
    refuse,
    require,
    require_choice,
    require_dtype,
    require_elements,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.number_formats import (
    FLOAT8,
    mx_element,
    named_dtype,
    require_mx_options,
)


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
    element = mx_element("dst_type", dst_type)
    require_dtype(FLOATS, input=input)
    require_rank(1, 7, input=input)
    require(-input.dim() <= axis < input.dim(), f"axis {axis} is out of range")
    require(block_size in range(32, 1025, 32), "block_size must be a multiple of 32, up to 1024")
    if input.dtype == torch.float32:
        require(block_size == 32 <= input.shape[axis], "float32 needs blocks of 32, and an axis that fills one")
    require_mx_options(element, round_mode, scale_alg, input.shape[-1])
    refuse(**{"an empty input": not input.numel(), "infinities and NaNs": not input.isfinite().all()})
    axis %= input.dim()
    blocks = in_blocks(input.movedim(axis, -1), block_size)
    codes, scales = microscaling.encode(blocks, element, round_mode, round_scale_up=bool(scale_alg))
    codes = codes.flatten(-2)[..., : input.shape[axis]].movedim(-1, axis)
    return microscaling.stored(codes, element), microscaling.paired(scales).movedim(-2, axis).contiguous()


@reference("torch_npu.npu_anti_mx_quant", intermediates="float32")
def npu_anti_mx_quant(
    x: Tensor, mxscale: Tensor, *, axis: int | None = -1, dst_type: DtypeArgument = 15, src_type: DtypeArgument = 292
) -> Tensor:
    """Restores MXFP8 or MXFP4 values: each element times its block's power of two.

    Modes: float8 and float4 elements; any axis; 16-bit and float32 results.

    Refuses: an empty input; float4 that is not contiguous.
    """
    dtype = chosen_dtype("dst_type", dst_type, [torch.bfloat16, torch.float16, torch.float32])
    element = mx_element("src_type", 296 if src_type is None else src_type)
    require(x.dtype == element.storage, f"x must be {element.storage} for this src_type")
    require(mxscale.element_size() == 1, "mxscale must hold E8M0 bytes")
    require_rank(1, 7, x=x)
    axis = -1 if axis is None else axis
    require(-x.dim() <= axis < x.dim(), f"axis {axis} is out of range")
    refuse(**{"an empty input": not x.numel(), "gaps in float4": element.bits == 4 and not x.is_contiguous()})
    axis %= x.dim()
    values = widen(x) if element.bits == 8 else microscaling.float4_values(x, element)
    length = values.shape[axis]
    pairs = -(-length // (2 * microscaling.BLOCK))
    require_shape([*values.shape[:axis], pairs, *values.shape[axis + 1 :], 2], mxscale=mxscale)
    scales = microscaling.scale_values(mxscale).movedim(-1, axis + 1).flatten(axis, axis + 1)
    return (values * scales.index_select(axis, torch.arange(length) // microscaling.BLOCK)).to(dtype).contiguous()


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
    """Symmetric quantisation of each block of a matrix by its largest magnitude, and the scales.

    Modes: int8, in blocks of 1 by 128; float8, in blocks of up to 512 by 256; min_scale, whose reciprocal is the
    largest scale.

    Refuses: HiFloat8 results; int8 in other blocks; infinities and NaNs for float8; dst_type_max.
    """
    refuse(dst_type_max=dst_type_max != 0)
    dtype = named_dtype("dst_type", dst_type, [torch.int8, *FLOAT8])
    require_choice("round_mode", round_mode, ["rint"])
    require_dtype(HALVES, x=x)
    require_rank(2, 3, x=x)
    require_elements(x=x)
    require(min_scale >= 0, "min_scale must not be negative")
    if dtype == torch.int8:
        refuse(**{"int8 in other blocks than 1 by 128": (row_block_size, col_block_size) != (1, 128)})
    else:
        require_choice("row_block_size", row_block_size, [1, 128, 256, 512])
        require_choice("col_block_size", col_block_size, [64, 128, 192, 256])
        refuse(**{"infinities and NaNs": not x.isfinite().all()})
    rows, columns = x.shape[-2:]
    largest_by_row = in_blocks(widen(x), col_block_size).abs().amax(-1)
    largest = in_blocks(largest_by_row.mT, row_block_size).amax(-1).mT
    scale = largest / (127 if dtype == torch.int8 else torch.finfo(dtype).max)
    if min_scale:
        scale = scale.clamp(max=1 / min_scale)
    divisors = scale.masked_fill(scale == 0, 1)[..., torch.arange(rows) // row_block_size, :]
    scaled = widen(x) / divisors[..., torch.arange(columns) // col_block_size]
    values = quantisation.saturate(scaled) if dtype == torch.int8 else quantisation.to_float8(scaled, dtype)
    return values.contiguous(), scale.contiguous()


@reference("torch_npu.npu_convert_weight_to_int4pack")
def npu_convert_weight_to_int4pack(weight: Tensor, inner_k_tiles: int = 0) -> Tensor:
    """Packs four bits of each value, eight to a word of the weight's dtype, along the last dimension.

    Modes: int4 from int32; the float4 of MXFP4 from float32; three dimensions, which only the Ascend 950 packs whole.
    """
    require_dtype([torch.int32, torch.float32], weight=weight)
    require_rank(2, 3, weight=weight)
    require(weight.is_contiguous(), "weight should be contiguous")
    require(weight.numel() and weight.shape[-1] % 8 == 0, "weight last dim should be the multiple of 8")
    if weight.dtype == torch.int32:
        return quantisation.pack_int4(weight)
    # torch_npu does not round. It looks up a value's sign, exponent and first fraction bit, and takes 0 if that fails.
    magnitudes = torch.tensor(microscaling.FLOAT4_MAGNITUDES[microscaling.E2M1])
    known = torch.cat((magnitudes, -magnitudes)).view(torch.int32) >> 22
    codes = ((weight.view(torch.int32).unsqueeze(-1) >> 22 == known) * torch.arange(16)).sum(-1)
    return quantisation.pack_int4(codes).view(torch.float32)

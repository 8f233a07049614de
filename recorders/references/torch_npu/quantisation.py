"""References for conversions between floating tensors and int8, float8, or int4 packed eight to an int32."""

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import quantisation, widen
from goldenstore.recorders.references.maths.rounding import in_float32_if
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    HALVES,
    INDICES,
    DtypeArgument,
    chosen_dtype,
    refuse,
    refuse_unless,
    require,
    require_dtype,
    require_like,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes, row_groups

_STORAGE = {torch.qint8: torch.int8, torch.quint8: torch.uint8, torch.qint32: torch.int32}
_HIGHEST = {torch.int8: 127, torch.quint4x2: 7}


def _packed(values: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype != torch.quint4x2:
        return values
    require(values.shape[-1] % 8 == 0, "int4 needs a last dimension that is a multiple of 8")
    return quantisation.pack_int4(values)


def _rounded(x: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype == torch.quint4x2:
        return _packed(quantisation.saturate(x, -8, 7), dtype)
    limits = torch.iinfo(dtype)
    return quantisation.saturate(x, limits.min, limits.max, dtype)


def _rows_of(table: Tensor, group_index: Tensor, rows: int) -> Tensor:
    """Expands a table with an entry for each group into an entry for each row. `group_index` has the groups' ends."""
    require_dtype(INDICES, group_index=group_index)
    require_shape(table.shape[:1], group_index=group_index)
    sizes = group_sizes("group_index", group_index, rows, cumulative=True)
    require(sum(sizes) == rows, "group_index must end at the number of rows")
    return table[row_groups(sizes)]


@reference("torch_npu.npu_quantize")
def npu_quantize(
    input: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    dtype: DtypeArgument,
    axis: int = 1,
    div_mode: bool = True,
) -> Tensor:
    """Quantises along an axis.

    Modes: dividing, to int8, uint8 or int32; multiplying, to int8 or int4.

    Refuses: float8 results.
    """
    modelled = [*_STORAGE, *_STORAGE.values()] if div_mode else [torch.qint8, torch.int8, torch.quint4x2]
    dtype = chosen_dtype("dtype", dtype, modelled)
    require_dtype(FLOATS, input=input, scales=scales)
    if not div_mode:
        require(axis >= -2, "axis must be at least -2")
        axis = -2 if axis == -2 else -1
    require(-input.dim() <= axis < input.dim(), f"axis {axis} is out of range")

    if zero_points is not None:
        require(zero_points.numel() == scales.numel(), "scales and zero_points must have the same size")
        dividing = [torch.int8, torch.uint8, torch.int32, torch.bfloat16, torch.float32]
        require_dtype(dividing if div_mode else [scales.dtype], zero_points=zero_points)

    def along_axis(x: Tensor) -> Tensor:
        require(x.numel() in (1, input.shape[axis]), "scales and zero_points must have one value, or one per channel")
        return widen(x).reshape(-1, *[1] * (input.dim() - 1 - axis % input.dim()))

    # Dividing and multiplying are different kernels, and only the second is known to work in float32.
    with in_float32_if(not div_mode):
        scaled = widen(input) / along_axis(scales) if div_mode else widen(input) * along_axis(scales)
        shifted = scaled if zero_points is None else scaled + along_axis(zero_points)
        return _rounded(shifted, _STORAGE.get(dtype, dtype))


@reference("torch_npu.npu_group_quant", intermediates="float32")
def npu_group_quant(
    x: Tensor, scale: Tensor, group_index: Tensor, *, offset: Tensor | None = None, dst_dtype: DtypeArgument = None
) -> Tensor:
    """Quantises each group of rows by its own per-channel multipliers.

    Modes: int8 and int4; an offset.
    """
    dtype = chosen_dtype("dst_dtype", dst_dtype, [torch.int8, torch.qint8, torch.quint4x2])
    require_dtype(FLOATS, x=x, scale=scale)
    require_rank(2, 2, x=x)
    require_shape([len(scale), x.shape[1]], scale=scale)
    require_dtype([scale.dtype], offset=offset)
    require(offset is None or offset.numel() == 1, "offset must be one number")
    scaled = widen(x) * widen(_rows_of(scale, group_index, len(x)))
    return _rounded(scaled if offset is None else scaled + widen(offset), _STORAGE.get(dtype, dtype))


def _smoothed(x: Tensor, scales: Tensor | None, group_index: Tensor | None, mode: str, dst_type_max: float) -> Tensor:
    refuse_unless("quant_mode", mode, ["pertoken"])
    refuse(dst_type_max=dst_type_max != 0)
    require_dtype(HALVES, input=x)
    require_dtype([x.dtype], smooth_scales=scales)
    require_dtype([torch.int32], group_index=group_index)
    require_rank(2, 8, input=x)
    if scales is None:
        require(group_index is None, "group_index needs smooth_scales")
        return x
    require_shape(x.shape[-1:] if group_index is None else [len(scales), x.shape[-1]], smooth_scales=scales)
    if group_index is not None:
        require(len(scales) <= 1024, "there may be at most 1024 groups")
        scales = _rows_of(scales, group_index, x.shape[:-1].numel()).reshape(x.shape)
    return widen(x) * widen(scales)


@reference("torch_npu.npu_dynamic_quant", intermediates="float32")
def npu_dynamic_quant(
    input: Tensor,
    *,
    smooth_scales: Tensor | None = None,
    group_index: Tensor | None = None,
    dst_type: DtypeArgument = None,
    quant_mode: str = "pertoken",
    dst_type_max: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Symmetric quantisation of each token by its largest magnitude, and the scales.

    Modes: int8, int4 and float8; smoothing scales, also by group.

    Refuses: HiFloat8 results; scales by channel or tensor.
    """
    dtype = chosen_dtype("dst_type", dst_type, [*_HIGHEST, torch.float8_e4m3fn, torch.float8_e5m2])
    x = _smoothed(input, smooth_scales, group_index, quant_mode, dst_type_max)
    if dtype.is_floating_point:
        highest = torch.finfo(dtype).max
        scale = widen(x).abs().amax(-1, keepdim=True) / highest
        return (widen(x) / scale.masked_fill(scale == 0, 1)).clamp(-highest, highest).to(dtype), scale.squeeze(-1)
    values, scale = quantisation.dynamic_quantise(x, high=_HIGHEST[dtype])
    return _packed(values, dtype), scale


@reference("torch_npu.npu_dynamic_quant_asymmetric", intermediates="float32")
def npu_dynamic_quant_asymmetric(
    input: Tensor,
    *,
    smooth_scales: Tensor | None = None,
    group_index: Tensor | None = None,
    dst_type: DtypeArgument = None,
    quant_mode: str = "pertoken",
    dst_type_max: float = 0.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Quantisation of each token over its range, and the scales and offsets.

    Modes: int8 and int4; smoothing scales, also by group.

    Refuses: float8 results; scales by channel or tensor.
    """
    dtype = chosen_dtype("dst_type", dst_type, list(_HIGHEST))
    x = _smoothed(input, smooth_scales, group_index, quant_mode, dst_type_max)
    high = _HIGHEST[dtype]
    values, scale, offset = quantisation.dynamic_quantise_asymmetric(x, low=-high - 1, high=high)
    return _packed(values, dtype), scale, offset


@reference("torch_npu.npu_anti_quant", intermediates="float32")
def npu_anti_quant(
    x: Tensor,
    scale: Tensor,
    *,
    offset: Tensor | None = None,
    dst_dtype: DtypeArgument = None,
    src_dtype: DtypeArgument = None,
) -> Tensor:
    """(x + offset) * scale.

    Modes: int8 and int4, to float16 or bfloat16.

    Refuses: float8 inputs.
    """
    dtype = chosen_dtype("dst_dtype", dst_dtype, HALVES)
    require_dtype([torch.int8, torch.int32], x=x)
    stored = [torch.int8] if x.dtype == torch.int8 else [torch.quint4x2]
    chosen_dtype("src_dtype", src_dtype, stored)
    require_dtype([torch.float32, torch.bfloat16], scale=scale)
    require_like(scale, offset=offset)
    values = x if x.dtype == torch.int8 else quantisation.unpack_int4(x)
    require(scale.shape in ((1,), values.shape[-1:]), "scale must have one value, or one per channel")
    return quantisation.dequantise(values, scale, offset).to(dtype)


@reference("torch_npu.npu_trans_quant_param")
def npu_trans_quant_param(scale: Tensor, offset: Tensor | None = None, round_mode: int | None = 0) -> Tensor:
    """Packs a scale and an offset into the 64-bit parameter that the matrix unit applies to its results.

    Refuses: round_mode 1.
    """
    refuse_unless("round_mode", round_mode, [None, 0])
    require_dtype([torch.float32], scale=scale, offset=offset)
    require_rank(1, 2, scale=scale)
    require(0 < scale.numel() == scale.shape[-1], "scale must have one row, which is not empty")
    # The scale's top 19 bits; a 9-bit offset from bit 37; and bit 46, which asks for a signed result.
    packed = (scale.contiguous().view(torch.int32).long() & 0xFFFFE000) | 1 << 46
    if offset is None:
        return packed
    require(scale.dim() == 1 or offset.shape == scale.shape, "a scale of two dimensions needs an offset of its shape")
    offsets = quantisation.saturate(offset.flatten(), -256, 255, torch.int64)
    return packed | (offsets & 0x1FF) << 37

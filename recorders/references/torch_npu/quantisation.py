"""References for conversions between floating tensors and int8, float8, or int4 packed eight to an int32."""

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified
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
    require,
    require_choice,
    require_dtype,
    require_elements,
    require_like,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes, row_groups
from goldenstore.recorders.references.torch_npu.number_formats import FLOAT8, named_dtype

_STORAGE = {torch.qint8: torch.int8, torch.quint8: torch.uint8, torch.qint32: torch.int32}
_HIGHEST = {torch.int8: 127, torch.quint4x2: 7}


def _packed(values: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype != torch.quint4x2:
        return values
    require(values.shape[-1] % 8 == 0, "int4 needs a last dimension that is a multiple of 8")
    return quantisation.pack_int4(values)


def _rounded(x: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype in FLOAT8:
        # Whether these kernels saturate is not documented, so calibration leaves a value past the range unjudged.
        return x.to(dtype)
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

    Modes: dividing, to int8, uint8, int32 or float8; multiplying, to int8, int4 or float8.

    Refuses: HiFloat8 results.
    """
    modelled = [*_STORAGE, *_STORAGE.values()] if div_mode else [torch.qint8, torch.int8, torch.quint4x2]
    dtype = named_dtype("dtype", dtype, [*modelled, *FLOAT8])
    require_dtype(FLOATS, input=input, scales=scales)
    require_rank(1, 8, input=input)
    if div_mode:
        require_rank(1, 1, scales=scales)
    else:
        require(axis >= -2, "axis must be at least -2")
        axis = -2 if axis == -2 else -1
    require(-input.dim() <= axis < input.dim(), f"axis {axis} is out of range")
    require(scales.dim() in (1, input.dim()), "scales must have one dimension, or as many as the input")
    require(scales.dim() == 1 or scales.numel() == scales.shape[axis], "scales may vary only along the axis")

    if zero_points is not None:
        require_shape(scales.shape, zero_points=zero_points)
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
    require_rank(2, 2, scale=scale)
    require(len(scale), "there must be at least one group")
    require_shape([len(scale), x.shape[1]], scale=scale)
    require_dtype([scale.dtype], offset=offset)
    require(offset is None or offset.shape in ((), (1,)), "offset must be one number")
    scaled = widen(x) * widen(_rows_of(scale, group_index, len(x)))
    return _rounded(scaled if offset is None else scaled + widen(offset), _STORAGE.get(dtype, dtype))


def _smoothed_rows(x: Tensor, scales: Tensor | None, group_index: Tensor | None, mode: str) -> Tensor:
    """The smoothed input, arranged so that the values which share a scale lie along the last dimension."""
    require_choice("quant_mode", mode, ["pertoken", "perchannel", "pertensor"])
    require_dtype(HALVES, input=x)
    require_dtype([x.dtype], smooth_scales=scales)
    require_dtype([torch.int32], group_index=group_index)
    require_rank(2, 8, input=x)
    refuse(**{"an empty input": not x.numel()})
    x = x.mT if mode == "perchannel" else x
    if group_index is not None:
        require(scales is not None and mode == "pertoken", "group_index needs smooth_scales, and a scale by token")
        assert scales is not None
        require_shape([len(scales), x.shape[-1]], smooth_scales=scales)
        tokens = x.shape[:-1].numel()
        require(len(scales) <= min(tokens, 1024), "there may be at most 1024 groups, and no more than tokens")
        x = widen(x) * widen(_rows_of(scales, group_index, tokens).reshape(x.shape))
    elif scales is not None:
        require_shape(x.shape[-1:], smooth_scales=scales)
        x = widen(x) * widen(scales)
    return x.reshape(1, -1) if mode == "pertensor" else x


def _in_shape_of(x: Tensor, values: Tensor, mode: str, dtype: torch.dtype) -> Tensor:
    """Undoes the arrangement that `_smoothed_rows` made of `x`, and packs int4 values."""
    return _packed((values.mT if mode == "perchannel" else values).reshape(x.shape), dtype).contiguous()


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
    """Symmetric quantisation by the largest magnitude, and the scales.

    Modes: int8, int4 and float8; a scale by token, channel or tensor; smoothing scales, also by group.

    Refuses: HiFloat8 results; dst_type_max; an empty input.
    """
    refuse(dst_type_max=dst_type_max != 0)
    dtype = named_dtype("dst_type", dst_type, [*_HIGHEST, *FLOAT8])
    rows = _smoothed_rows(input, smooth_scales, group_index, quant_mode)
    if dtype in FLOAT8:
        values, scale = quantisation.dynamic_quantise_float8(rows, dtype)
    else:
        values, scale = quantisation.dynamic_quantise(rows, high=_HIGHEST[dtype])
    return _in_shape_of(input, values, quant_mode, dtype), scale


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
    """Quantisation over the range of the values, and the scales and offsets.

    Modes: int8, int4 and float8; a scale by token, channel or tensor; smoothing scales, also by group.

    Refuses: HiFloat8 results; dst_type_max; an empty input.
    """
    refuse(dst_type_max=dst_type_max != 0)
    dtype = named_dtype("dst_type", dst_type, [*_HIGHEST, *FLOAT8])
    rows = widen(_smoothed_rows(input, smooth_scales, group_index, quant_mode))
    if dtype in FLOAT8:
        high, largest = torch.finfo(dtype).max, rows.amax(-1)
        scale = (largest - rows.amin(-1)) / (2 * high)
        offset = high - largest / scale
        values = quantisation.to_float8(rows / scale.unsqueeze(-1) + offset.unsqueeze(-1), dtype)
    else:
        values, scale, offset = quantisation.dynamic_quantise_asymmetric(
            rows, low=-_HIGHEST[dtype] - 1, high=_HIGHEST[dtype]
        )
    # Equal values have no range to divide by, and the documentation does not say what becomes of them.
    constant = scale == 0
    values = _in_shape_of(input, unspecified(values, constant.unsqueeze(-1)), quant_mode, dtype)
    return values, unspecified(scale, constant), unspecified(offset, constant)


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

    Modes: int8, int4 and float8, to float16 or bfloat16.

    Refuses: HiFloat8 inputs.
    """
    dtype = chosen_dtype("dst_dtype", dst_dtype, HALVES)
    refuse(**{"HiFloat8 inputs": x.dtype == torch.uint8})
    require_dtype([torch.int8, torch.int32, *FLOAT8], x=x)
    require_rank(1, 8, x=x)
    named_dtype("src_dtype", src_dtype, [torch.quint4x2 if x.dtype == torch.int32 else x.dtype])
    require_dtype([torch.float32] if x.dtype in FLOAT8 else [torch.float32, torch.bfloat16], scale=scale)
    require_like(scale, offset=offset)
    require_elements(scale=scale)
    values = quantisation.unpack_int4(x) if x.dtype == torch.int32 else x
    require(scale.shape in ((1,), values.shape[-1:]), "scale must have one value, or one per channel")
    return quantisation.dequantise(values, scale, offset).to(dtype)


@reference("torch_npu.npu_trans_quant_param")
def npu_trans_quant_param(scale: Tensor, offset: Tensor | None = None, round_mode: int | None = 0) -> Tensor:
    """Packs a scale and an offset into the 64-bit parameter that the matrix unit applies to its results.

    Modes: the scale cut or rounded to 19 bits; an offset.

    Refuses: infinities and NaNs; tensors that are not contiguous.
    """
    require_choice("round_mode", round_mode, [None, 0, 1])
    require_dtype([torch.float32], scale=scale, offset=offset)
    for name, row in {"scale": scale, "offset": offset}.items():
        if row is not None:
            require(row.dim() in (1, 2) and 0 < row.numel() == row.shape[-1], f"{name} must be one row, and not empty")
            refuse(**{f"infinities and NaNs in {name}": not row.isfinite().all()})
            refuse(**{f"gaps in {name}": not row.is_contiguous()})
    bits = scale.view(torch.int32).long()
    if round_mode:
        # Cutting this sum off rounds to the nearest, and a tie to even. Of a subnormal, only the sign is kept.
        bits = torch.where(bits & 0x7F800000 != 0, bits + 0xFFF + (bits >> 13 & 1), bits & 0x80000000)
    # The scale's top 19 bits; a 9-bit offset from bit 37; and bit 46, which asks for a signed result.
    packed = (bits & 0xFFFFE000) | 1 << 46
    if offset is None:
        return packed
    require(scale.dim() == 1 or offset.shape == scale.shape, "a scale of two dimensions needs an offset of its shape")
    offsets = quantisation.saturate(offset.flatten(), -256, 255, torch.int64)
    return packed | (offsets & 0x1FF) << 37

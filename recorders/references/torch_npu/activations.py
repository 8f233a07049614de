"""References for activations and gated units, alone or fused with quantisation."""

import math
from functools import partial

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import activations, quantisation, widen
from goldenstore.recorders.references.maths.rounding import in_float32_if, rounded_to
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    HALVES,
    INDICES,
    DtypeArgument,
    chosen_dtype,
    refuse,
    refuse_empty,
    refuse_unless,
    require,
    require_choice,
    require_dtype,
    require_elements,
    require_finite,
    require_like,
    require_rank,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes, pad_rows, row_groups


def _require_halves(x: Tensor, dim: int) -> None:
    require_rank(1, 8, input=x)
    require(-x.dim() <= dim < x.dim(), f"dim {dim} is out of range")
    require(x.shape[dim] and x.shape[dim] % 2 == 0, f"dimension {dim} must be even, and not empty")


def _clipped_swiglu(gate: Tensor, linear: Tensor, alpha: float, limit: float, bias: float) -> Tensor:
    """The gated unit of gpt-oss."""
    return activations.swish(widen(gate).clamp(max=limit), alpha) * (widen(linear).clamp(-limit, limit) + bias)


def _gelu_by_polynomial(x: Tensor) -> Tensor:
    """GELU with the room for an erf that is only as accurate as float16, which matters in the negative tail."""
    return x / 2 * (1 + rounded_to(torch.float16, torch.erf(x / math.sqrt(2))))


def _is_float32(x: Tensor, approximate: str = "tanh") -> bool:
    """Whether every chip computes a GELU of `x` to the accuracy of float32.

    CANN publishes only the Ascend950's kernels, which do. The Atlas A2 must widen bfloat16, for which its vector unit
    has no arithmetic, but it could work in float16, and its erf is a polynomial of unknown accuracy.
    """
    return x.dtype == torch.bfloat16 and approximate == "tanh"


@reference("torch_npu.npu_fast_gelu")
def npu_fast_gelu(input: Tensor) -> Tensor:
    """x * sigmoid(1.702 x).

    Modes: gradients.
    """
    require_dtype(FLOATS, input=input)
    require_rank(0, 8, input=input)
    with in_float32_if(_is_float32(input)):
        return activations.fast_gelu(input).to(input.dtype)


@reference("torch_npu.npu_gelu")
def npu_gelu(input: Tensor, *, approximate: str = "none") -> Tensor:
    """GELU.

    Modes: erf and tanh; gradients.
    """
    require_dtype(FLOATS, input=input)
    require_choice("approximate", approximate, ["none", "tanh"])
    with in_float32_if(_is_float32(input, approximate)):
        return activations.gelu(input, approximate).to(input.dtype)


@reference("torch_npu.npu_gelu_mul", intermediates="float32")
def npu_gelu_mul(input: Tensor, *, approximate: str = "none") -> Tensor:
    """GELU of the left half times the right half.

    Modes: erf and tanh.
    """
    require_rank(2, 8, input=input)
    _require_halves(input, -1)
    require_elements(input=input)
    require(input.shape[:-1].numel() <= 200_000, "there may be at most 200000 rows")
    require(input.shape[-1] <= 1024, "the last dimension must be at most 1024")
    require_dtype(FLOATS, input=input)
    require_choice("approximate", approximate, ["none", "tanh"])
    has_coarse_erf = approximate == "none" and input.dtype in HALVES
    gelu = _gelu_by_polynomial if has_coarse_erf else partial(activations.gelu, approximate=approximate)
    return activations.gated(input, gelu).to(input.dtype)


@reference("torch_npu.npu_geglu")
def npu_geglu(input: Tensor, dim: int = -1, approximate: int = 1, activate_left: bool = False) -> tuple[Tensor, Tensor]:
    """GELU of one half times the other half, and that GELU.

    Modes: any dim; erf and tanh; either half; gradients.
    """
    _require_halves(input, dim)
    require_elements(input=input)
    require_choice("approximate", approximate, [0, 1])
    left, right = input.chunk(2, dim=dim)
    formula = "tanh" if approximate else "none"
    # The GELU is rounded before the product, as the float16 kernel and both backward kernels read it.
    gate = npu_gelu(left if activate_left else right, approximate=formula)
    with in_float32_if(_is_float32(input, formula)):
        return (widen(gate) * widen(right if activate_left else left)).to(input.dtype), gate.detach()


@reference("torch_npu.npu_swiglu", intermediates="float32")
def npu_swiglu(input: Tensor, dim: int = -1) -> Tensor:
    """SiLU of the first half times the second half.

    Modes: any dim; gradients.
    """
    require_dtype(FLOATS, input=input)
    _require_halves(input, dim)
    if input.requires_grad:
        refuse_empty(input=input)
    return activations.swiglu(input, dim).to(input.dtype)


@reference("torch_npu.npu_clipped_swiglu", intermediates="float32")
def npu_clipped_swiglu(
    x: Tensor,
    *,
    group_index: Tensor | None = None,
    dim: int = -1,
    alpha: float = 1.702,
    limit: float = 7.0,
    bias: float = 1.0,
    interleaved: bool = True,
) -> Tensor:
    """The clamped SwiGLU of gpt-oss.

    Modes: interleaved or split halves; any dim; token counts by group.

    Refuses: infinities and NaNs.
    """
    require_finite(x=x)
    require_dtype(FLOATS, x=x)
    _require_halves(x, dim)
    require_elements(x=x)
    if group_index is not None:
        require_dtype([torch.int64], group_index=group_index)
        require_rank(1, 1, group_index=group_index)
        require(1 <= len(group_index) <= 1024, "there must be 1 to 1024 groups")
        require((group_index >= 0).all(), "group_index must not give a group a negative size")
    dim %= x.dim()
    rows = x.reshape(x.shape[:dim].numel(), -1)
    count = len(rows) if group_index is None else min(len(rows), int(group_index.sum()))
    gate, linear = (rows[:count, ::2], rows[:count, 1::2]) if interleaved else rows[:count].chunk(2, dim=-1)
    output = pad_rows(_clipped_swiglu(gate, linear, alpha, limit, bias).to(x.dtype), len(rows))
    return output.reshape(*x.shape[:dim], -1, *x.shape[dim + 1 :])


def _by_group(name: str, table: Tensor, sizes: list[int]) -> Tensor:
    """Expands a table with one entry for each group into one with an entry for each row of those groups."""
    require(len(sizes) == 1 or len(table) == len(sizes), f"{name} must have a row for each of {len(sizes)} groups")
    return table.reshape(len(sizes), -1)[row_groups(sizes)]


@reference("torch_npu.npu_swiglu_quant", intermediates="float32")
def npu_swiglu_quant(
    x: Tensor,
    *,
    smooth_scales: Tensor | None = None,
    offsets: Tensor | None = None,
    group_index: Tensor | None = None,
    activate_left: bool = False,
    quant_mode: int = 0,
    group_list_type: int = 0,
    dst_type: DtypeArgument = None,
) -> tuple[Tensor, Tensor]:
    """SwiGLU quantised to int8. Unlike its kin it returns the multiplier, 127 / max, not the divisor.

    Modes: static and dynamic; either half; groups by running total or count.

    Refuses: int4 results.
    """
    chosen_dtype("dst_type", dst_type, [torch.int8])
    require_dtype(FLOATS, x=x)
    require_rank(2, 8, x=x)
    _require_halves(x, -1)
    require_elements(x=x)
    require(x.shape[-1] <= 8192, "the last dimension must be at most 8192")
    require_choice("quant_mode", quant_mode, [0, 1])
    require_choice("group_list_type", group_list_type, [0, 1])
    require_dtype([torch.float32], smooth_scales=smooth_scales, offsets=offsets)
    require_dtype([torch.int32], group_index=group_index)
    tokens = x.shape[:-1].numel()
    groups = [tokens] if group_index is None else group_index
    require(1 <= len(groups) <= min(tokens, 1024), "there must be 1 to 1024 groups, and no more than there are rows")
    if quant_mode == 0:
        shapes = [None if table is None else table.shape for table in (smooth_scales, offsets)]
        require(shapes[0] == shapes[1], "static quantisation needs smooth_scales and offsets of one shape")
    if smooth_scales is not None:
        fits = smooth_scales.numel() in (len(groups), len(groups) * x.shape[-1] // 2)
        require(fits, "smooth_scales must have one value for each group, or one for each of its channels")
    sizes = group_sizes("group_index", groups, tokens, cumulative=group_list_type == 0)
    y = activations.swiglu(x.flatten(0, -2)[: sum(sizes)], activate_left=activate_left)
    if smooth_scales is not None:
        y = y * _by_group("smooth_scales", smooth_scales, sizes)
    if quant_mode == 1:
        values, divisor = quantisation.dynamic_quantise(y)
        scale = pad_rows(1 / divisor, tokens)
    else:
        values = quantisation.saturate(y if offsets is None else y + _by_group("offsets", offsets, sizes))
        scale = unspecified(torch.zeros(tokens))
    return pad_rows(values, tokens).reshape(*x.shape[:-1], -1), scale.reshape(x.shape[:-1])


def _dequantised(
    sums: Tensor,
    sizes: list[int],
    tokens: int,
    weight_scale: Tensor | None,
    activation_scale: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    """Scales a matmul's int32 sums. An integer bias is added before the scales, and a floating one after them."""
    require(weight_scale is not None, "an int32 x needs weight_scale")
    assert weight_scale is not None
    require_dtype([torch.int32, *FLOATS], bias=bias)
    for name, table in (("weight_scale", weight_scale), ("bias", bias)):
        require(table is None or table.shape[-1:] == sums.shape[-1:], f"{name} must have a value for each channel")
        require(table is None or table.numel() == len(sizes) * sums.shape[-1], f"{name} must have a row for each group")
    if bias is not None and not bias.is_floating_point():
        sums = sums + _by_group("bias", bias, sizes)
    y = widen(sums) * _by_group("weight_scale", weight_scale, sizes)
    if activation_scale is not None:
        require(activation_scale.numel() == tokens, "activation_scale must have a value for each token")
        y = y * activation_scale.reshape(tokens, 1)[: len(y)]
    return y + widen(_by_group("bias", bias, sizes)) if bias is not None and bias.is_floating_point() else y


@reference("torch_npu.npu_dequant_swiglu_quant", intermediates="float32")
def npu_dequant_swiglu_quant(
    x: Tensor,
    *,
    weight_scale: Tensor | None = None,
    activation_scale: Tensor | None = None,
    bias: Tensor | None = None,
    quant_scale: Tensor | None = None,
    quant_offset: Tensor | None = None,
    group_index: Tensor | None = None,
    activate_left: bool = False,
    quant_mode: int = 0,
    dst_type: DtypeArgument = None,
    round_mode: int | None = None,
    activate_dim: int | None = None,
    swiglu_mode: int = 0,
    clamp_limit: float = 7.0,
    glu_alpha: float = 1.702,
    glu_bias: float = 1.0,
) -> tuple[Tensor, Tensor]:
    """Dequantises a matmul's int32 result, applies SwiGLU and quantises to int8.

    Modes: static and dynamic; 16-bit input; an integer or floating bias; groups by count; plain and clamped SwiGLU.

    Refuses: float8 and float4 results; round_mode; activate_dim; groups as pairs of an expert and a count; infinities
    and NaNs.
    """
    chosen_dtype("dst_type", dst_type, [torch.int8])
    require_finite(x=x, weight_scale=weight_scale, activation_scale=activation_scale, bias=bias)
    require_finite(quant_scale=quant_scale, quant_offset=quant_offset)
    refuse_unless("round_mode", round_mode, [None, 0])
    refuse_unless("activate_dim", activate_dim, [None, -1, x.dim() - 1])
    require_dtype([torch.int32, *HALVES], x=x)
    require_rank(2, 8, x=x)
    _require_halves(x, -1)
    require_choice("quant_mode", quant_mode, [0, 1])
    require_elements(x=x)
    require_choice("swiglu_mode", swiglu_mode, [0, 1, 2])
    require(clamp_limit > 0, "clamp_limit must be positive")
    require_dtype([torch.float32], weight_scale=weight_scale, activation_scale=activation_scale)
    require_dtype(FLOATS, quant_scale=quant_scale)
    if quant_scale is not None:
        require_like(quant_scale, quant_offset=quant_offset)
        fits = quant_scale.shape[-1:] == (x.shape[-1] // 2,) or quant_mode == 0 or quant_scale.numel() == 1
        require(fits, "quant_scale must have a value for each channel of the result")
    if group_index is not None:
        refuse(**{"groups as pairs": group_index.dim() == 2})
        require_dtype(INDICES, group_index=group_index)
        require_rank(1, 1, group_index=group_index)
        require_elements(group_index=group_index)
    tokens = x.shape[:-1].numel()
    sizes = group_sizes("group_index", [tokens] if group_index is None else group_index, tokens, cumulative=False)
    by_group = partial(_by_group, sizes=sizes)
    y = x.flatten(0, -2)[: sum(sizes)]
    if x.dtype == torch.int32:
        y = _dequantised(y, sizes, tokens, weight_scale, activation_scale, bias)
    else:
        require(activation_scale is None and bias is None, "a floating x takes neither activation_scale nor bias")
        refuse(**{"weight_scale for a floating x": weight_scale})

    if swiglu_mode == 0:
        y = activations.swiglu(y, activate_left=activate_left)
    else:
        left, right = (y[:, ::2], y[:, 1::2]) if swiglu_mode == 1 else y.chunk(2, dim=-1)
        gate, linear = (left, right) if activate_left or swiglu_mode == 1 else (right, left)
        y = _clipped_swiglu(gate, linear, glu_alpha, clamp_limit, glu_bias)

    smooth = torch.ones(1) if quant_scale is None else widen(by_group("quant_scale", quant_scale))
    if quant_mode == 1:
        values, scale = quantisation.dynamic_quantise(y * smooth)
    else:
        offset = None if quant_offset is None else by_group("quant_offset", quant_offset)
        values, scale = quantisation.quantise(y, smooth, offset), torch.zeros(0)
    return pad_rows(values, tokens).reshape(*x.shape[:-1], -1), pad_rows(scale, tokens).reshape(x.shape[:-1])

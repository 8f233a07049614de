"""References for the norms, SwiGLU and Kronecker transform whose results are quantised to MXFP8, MXFP4 or int4."""

import math

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import activations, microscaling, norms, quantisation, widen
from goldenstore.recorders.references.maths.rounding import rounded_to
from goldenstore.recorders.references.torch_npu.constraints import (
    HALVES,
    DtypeArgument,
    refuse,
    refuse_unless,
    require,
    require_choice,
    require_dtype,
    require_elements,
    require_like,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes, pad_rows
from goldenstore.recorders.references.torch_npu.number_formats import mx_element, require_mx_options
from goldenstore.recorders.references.unrequested import unrequested


def mx_quantised(
    x: Tensor, through: torch.dtype, dst_type: DtypeArgument, round_mode: str = "rint", scale_alg: int = 0
) -> tuple[Tensor, Tensor]:
    """The last stage of a fused kernel, which stores its result in the dtype `through` and then quantises that."""
    element = mx_element("dst_type", dst_type)
    require_mx_options(element, round_mode, scale_alg, x.shape[-1])
    x = rounded_to(through, x)
    if element.bits == 4 and through == torch.float16:
        x = rounded_to(torch.bfloat16, x)  # The vector unit converts to float4 only from bfloat16.
    refuse(**{"infinities and NaNs": not x.isfinite().all()})
    return microscaling.quantise_computed(x, element, round_mode, round_scale_up=bool(scale_alg))


def _normalised(
    x: Tensor, dtype: torch.dtype, gamma: Tensor, beta: Tensor | None, epsilon: float
) -> tuple[Tensor, Tensor]:
    """The norm, and the reciprocal of the RMS, which the operators return only if `x` requires a gradient."""
    require_choice("the input's dtype", dtype, HALVES)
    require_dtype([dtype, torch.float32], gamma=gamma)
    require_rank(1, 7, x=x)
    require_shape(x.shape[-1:], gamma=gamma)
    require_like(gamma, beta=beta)
    refuse(**{"an empty input": not x.numel()})
    output, rstd = norms.rms_norm(x, gamma, epsilon)
    output = output if beta is None else output + widen(beta)
    return output.detach(), rstd.detach() if x.requires_grad else unrequested(torch.zeros(0))


@reference("torch_npu.npu_rms_norm_dynamic_mx_quant", intermediates="float32")
def npu_rms_norm_dynamic_mx_quant(
    x: Tensor,
    gamma: Tensor,
    *,
    beta: Tensor | None = None,
    epsilon: float = 1e-6,
    scale_alg: int = 0,
    round_mode: str = "rint",
    dst_type: DtypeArgument = 296,
) -> tuple[Tensor, Tensor, Tensor]:
    """RMS norm plus beta, quantised to MXFP8 or MXFP4; the scales; and the reciprocal of the RMS.

    Modes: float8 and float4 results; scales rounded down or, for float8, up; float4's three round modes.

    Refuses: infinities and NaNs; an empty input.
    """
    output, rstd = _normalised(x, x.dtype, gamma, beta, epsilon)
    return *mx_quantised(output, x.dtype, dst_type, round_mode, scale_alg), rstd


@reference("torch_npu.npu_add_rms_norm_dynamic_mx_quant", intermediates="float32")
def npu_add_rms_norm_dynamic_mx_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    *,
    beta: Tensor | None = None,
    epsilon: float = 1e-6,
    scale_alg: int = 0,
    round_mode: str = "rint",
    dst_type: DtypeArgument = 296,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """RMS norm of a residual sum plus beta, quantised to MXFP8 or MXFP4; the sum; the scales; and rstd.

    Modes: float8 and float4 results; scales rounded down or, for float8, up; float4's three round modes.

    Refuses: infinities and NaNs; an empty input.
    """
    require(x1.requires_grad == x2.requires_grad, "The requires_grad of x1 and x2 must be consistent")
    require_like(x1, x2=x2)
    # Unlike npu_add_rms_norm, this kernel normalises the sum before it is rounded.
    total = widen(x1) + widen(x2)
    output, rstd = _normalised(total, x1.dtype, gamma, beta, epsilon)
    values, scales = mx_quantised(output, x1.dtype, dst_type, round_mode, scale_alg)
    return values, total.to(x1.dtype), scales, rstd


@reference("torch_npu.npu_swiglu_mx_quant", intermediates="float32")
def npu_swiglu_mx_quant(
    x: Tensor,
    *,
    group_index: Tensor | None = None,
    activate_dim: int = -1,
    activate_left: bool = False,
    swiglu_mode: int = 0,
    clamp_limit: float = 7.0,
    glu_alpha: float = 1.702,
    glu_bias: float = 1.0,
    group_mode: int = 0,
    axis: int = -1,
    dst_type: DtypeArgument = 296,
    round_mode: str = "rint",
    scale_alg: int = 0,
    max_dtype_value: float = 0,
) -> tuple[Tensor, Tensor]:
    """SwiGLU, quantised to MXFP8 or MXFP4; and the scales.

    Modes: either half activated; the clamped, interleaved variant; groups by count; float8 and float4 results.

    Refuses: any axis but the last; groups by running total; scale_alg 2; max_dtype_value; infinities and NaNs.
    """
    refuse(max_dtype_value=max_dtype_value != 0)
    refuse_unless("activate_dim", activate_dim, [-1, x.dim() - 1])
    refuse_unless("axis", axis, [-1, x.dim() - 1])
    # The documentation offers running totals, but the kernel of CANN 9.1 adds the list up in either mode.
    refuse_unless("group_mode", group_mode, [0])
    require_choice("swiglu_mode", swiglu_mode, [0, 1])
    require(0 < clamp_limit < math.inf, "clamp_limit should be positive finite")
    require(math.isfinite(glu_alpha) and math.isfinite(glu_bias), "glu_alpha and glu_bias should be finite")
    require_dtype(HALVES, x=x)
    require_rank(2, 7, x=x)
    require_elements(x=x)
    require(x.shape[-1] % 2 == 0, "the last dimension must be even")
    rows = x.flatten(0, -2)
    used = rows
    if group_index is not None:
        require_dtype([torch.int64], group_index=group_index)
        require(group_index.dim() == 1 and 0 < len(group_index) <= 256, "group_index must list 1 to 256 groups")
        sizes = group_sizes("group_index", group_index, len(rows), cumulative=False)
        require(min(sizes) > 0, "no group may be empty")
        used = rows[: sum(sizes)]
    if swiglu_mode == 0:
        output = activations.swiglu(used, activate_left=activate_left)
    else:
        gate, linear = widen(used[:, ::2]), widen(used[:, 1::2])
        gate, linear = gate.clamp(max=clamp_limit), linear.clamp(-clamp_limit, clamp_limit)
        output = activations.swish(gate, glu_alpha) * (linear + glu_bias)
    values, scales = (
        pad_rows(result, len(rows)).unflatten(0, x.shape[:-1])
        for result in mx_quantised(output, x.dtype, dst_type, round_mode, scale_alg)
    )
    return values, scales


@reference("torch_npu.npu_kronecker_quant", intermediates="float32")
def npu_kronecker_quant(
    x: Tensor,
    kronecker_p1: Tensor,
    kronecker_p2: Tensor,
    clip_ratio: float | None = None,
    dst_dtype: DtypeArgument = None,
    dst_type_max: float | None = None,
) -> tuple[Tensor, Tensor]:
    """FlatQuant: each token's matrix is multiplied from both sides, and quantised to four bits; and the scales.

    Modes: int4 with a scale by token, and clip_ratio; MXFP4, where an empty kronecker_p2 is left out.

    Refuses: dst_type_max; infinities and NaNs for MXFP4.
    """
    refuse(dst_type_max=bool(dst_type_max))
    refuse_unless("dst_dtype", dst_dtype, [None, torch.int32, 3, 296])
    is_mx, clip_ratio = dst_dtype == 296, 1.0 if clip_ratio is None else clip_ratio
    require_dtype(HALVES, x=x)
    require_dtype([x.dtype], kronecker_p1=kronecker_p1, kronecker_p2=kronecker_p2)
    require_rank(3, 3, x=x)
    require_elements(x=x)
    tokens, rows, columns = x.shape
    require(tokens <= 262144 and max(rows, columns) <= 256, "x may have 262144 matrices of at most 256 by 256")
    require(columns % (2 if is_mx else 8) == 0, "the last dimension must be a multiple of 8, or even for float4")
    require(0 < clip_ratio <= 1, "clip_ratio must be in (0, 1]")
    require_shape([rows, rows], kronecker_p1=kronecker_p1)
    if not (is_mx and kronecker_p2.shape == (0, 0)):
        require_shape([columns, columns], kronecker_p2=kronecker_p2)
        x = (widen(x) @ widen(kronecker_p2)).to(x.dtype)
    transformed = (widen(kronecker_p1) @ widen(x)).flatten(1)
    if is_mx:
        return mx_quantised(transformed, torch.bfloat16, dst_dtype)
    # The matrix unit hands this product to the vector unit in float16, even for bfloat16 operands.
    transformed = rounded_to(torch.float16, transformed)
    scale = transformed.abs().amax(-1, keepdim=True) * (clip_ratio / 7)
    values = quantisation.saturate(transformed / scale.masked_fill(scale == 0, 1), -8, 7, via_float16=True)
    return quantisation.pack_int4(values.unflatten(1, (rows, columns))), scale.squeeze(-1)

"""References for RMS, layer and group normalisation, alone or fused with a residual sum or quantisation."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import activations, norms, quantisation, widen
from goldenstore.recorders.references.maths.rounding import rounded_to
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    HALVES,
    DtypeArgument,
    chosen_dtype,
    refuse,
    refuse_empty,
    require,
    require_dtype,
    require_elements,
    require_finite,
    require_like,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.unrequested import unrequested


def _normalised_dims(x: Tensor, gamma: Tensor) -> int:
    require_dtype(FLOATS, x=x)
    require_dtype([x.dtype, torch.float32], gamma=gamma)
    require_rank(1, 8, x=x, gamma=gamma)
    require_shape(x.shape[-gamma.dim() :], gamma=gamma)
    require(gamma.numel(), "gamma must not be empty")
    refuse_empty(x=x)
    return gamma.dim()


def _residual_sum(x1: Tensor, x2: Tensor, gamma: Tensor) -> Tensor:
    require_like(x1, x2=x2)
    require_dtype([x1.dtype], gamma=gamma)
    refuse_empty(x1=x1)
    return widen(x1) + widen(x2)


@reference("torch_npu.npu_rms_norm", intermediates="float32")
def npu_rms_norm(input: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    """RMS norm over gamma's dimensions, and the reciprocal of the RMS.

    Modes: gamma in the input's dtype or float32; gradients.
    """
    require(epsilon >= 0, "epsilon must not be negative")
    # Some tilings, and those of npu_add_rms_norm, round the normalised values to gamma's dtype before multiplying.
    output, rstd = norms.rms_norm(input, gamma, epsilon, dims=_normalised_dims(input, gamma), rounds_to=gamma.dtype)
    return output.to(input.dtype), rstd.detach()


@reference("torch_npu.npu_gemma_rms_norm", intermediates="float32")
def npu_gemma_rms_norm(input: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    """RMS norm that scales by 1 + gamma."""
    require_dtype([input.dtype], gamma=gamma)
    require(epsilon >= 0, "epsilon must not be negative")
    output, rstd = norms.rms_norm(input, 1 + widen(gamma), epsilon, dims=_normalised_dims(input, gamma))
    return output.to(input.dtype), rstd


@reference("torch_npu.npu_add_rms_norm", intermediates="float32")
def npu_add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor, Tensor]:
    """RMS norm of a residual sum, the reciprocal of the RMS, and the sum."""
    x = _residual_sum(x1, x2, gamma).to(x1.dtype)
    return *npu_rms_norm(x, gamma, epsilon), x


@reference("torch_npu.npu_add_rms_norm_cast", intermediates="float32")
def npu_add_rms_norm_cast(
    x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`npu_add_rms_norm` with a float32 copy of the result in front."""
    require_dtype(HALVES, x1=x1)
    require(epsilon >= 0, "epsilon must not be negative")
    if x1.dtype == torch.float16:
        output, rstd, x = npu_add_rms_norm(x1, x2, gamma, epsilon)
    else:
        # Unlike that of npu_add_rms_norm, this bfloat16 kernel rounds nothing in between.
        total = _residual_sum(x1, x2, gamma)
        output, rstd = norms.rms_norm(total, gamma, epsilon, dims=_normalised_dims(x1, gamma))
        output, x = output.to(x1.dtype), total.to(x1.dtype)
    return output.float(), output, rstd, x


@reference("torch_npu.npu_rms_norm_quant", intermediates="float32")
def npu_rms_norm_quant(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    scale: Tensor,
    offset: Tensor,
    epsilon: float = 1e-6,
    *,
    dst_dtype: DtypeArgument = None,
) -> Tensor:
    """RMS norm plus beta, divided by one scale into int8.

    Refuses: int4 and float8 results.
    """
    chosen_dtype("dst_dtype", dst_dtype, [torch.int8])
    require_dtype(FLOATS, x=x)
    require_dtype([x.dtype], gamma=gamma, beta=beta)
    require_rank(1, 8, x=x)
    require_elements(x=x)
    require(gamma.shape in (x.shape[-1:], (1, x.shape[-1])), f"gamma must have {x.shape[-1]} values, in one row")
    require_shape(gamma.shape, beta=beta)
    require_shape([1], scale=scale, offset=offset)
    require_dtype([x.dtype, torch.float32], scale=scale)
    require_dtype([torch.int8, x.dtype] if scale.dtype in HALVES else [torch.int32, torch.float32], offset=offset)
    require(epsilon > 0, "epsilon must be positive")
    normalised = norms.rms_norm(x, gamma.flatten(), epsilon).output + widen(beta.flatten())
    # The operator's page says that it multiplies, but CANN's kernel and op-plugin's test both divide.
    return quantisation.quantise(normalised, scale, offset, via_float16=True)


@reference("torch_npu.npu_add_rms_norm_quant", intermediates="float32")
def npu_add_rms_norm_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    scales1: Tensor,
    zero_points1: Tensor | None,
    beta: Tensor | None = None,
    scales2: Tensor | None = None,
    zero_points2: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-6,
    div_mode: bool = True,
    dst_type: DtypeArgument = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """RMS norm of a residual sum, quantised per channel to int8 once or twice, and the sum.

    Modes: beta; zero points; dividing or multiplying by the scales.

    Refuses: float8 results; one scale for all channels.
    """
    chosen_dtype("dst_type", dst_type, [torch.int8])
    refuse(**{"one scale for all channels": scales1.numel() == 1 < gamma.numel()})
    require(axis == -1, "axis must be -1")
    require_dtype([x1.dtype], beta=beta)
    require_dtype([x1.dtype, torch.float32], scales1=scales1)
    require_dtype([scales1.dtype], scales2=scales2)
    offset_dtypes = [x1.dtype] if scales1.dtype in HALVES else [torch.int32, torch.float32]
    require_dtype(offset_dtypes, zero_points1=zero_points1, zero_points2=zero_points2)
    require_shape(
        gamma.shape, scales1=scales1, zero_points1=zero_points1, beta=beta, scales2=scales2, zero_points2=zero_points2
    )
    x = _residual_sum(x1, x2, gamma).to(x1.dtype)
    # The float16 kernel multiplies by gamma in float16. The bfloat16 one stays in float32.
    working = torch.float16 if x.dtype == torch.float16 else torch.float32
    normalised = norms.rms_norm(x, gamma, epsilon, dims=_normalised_dims(x, gamma), rounds_to=working).output
    normalised = rounded_to(working, normalised)
    if beta is not None:
        normalised = normalised + widen(beta)
    first = quantisation.quantise(normalised, scales1, zero_points1, divide=div_mode, via_float16=True)
    if scales2 is None:
        return first, unrequested(torch.zeros(x.shape, dtype=torch.int8)), x
    return first, quantisation.quantise(normalised, scales2, zero_points2, divide=div_mode, via_float16=True), x


@reference("torch_npu.npu_add_rms_norm_dynamic_quant", intermediates="float32")
def npu_add_rms_norm_dynamic_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    *,
    smooth_scale1: Tensor | None = None,
    smooth_scale2: Tensor | None = None,
    beta: Tensor | None = None,
    epsilon: float = 1e-6,
    output_mask: Sequence[bool] | None = None,
    y_dtype: DtypeArgument = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """RMS norm of a residual sum, quantised per token to int8 once or twice; the sum; the scales.

    Modes: beta; smoothing scales; output_mask.

    Refuses: int4 and float8 results.
    """
    chosen_dtype("y_dtype", y_dtype, [torch.int8])
    require_dtype(HALVES, x1=x1)
    require_rank(2, 8, x1=x1)
    require_shape(x1.shape[-1:], gamma=gamma)
    require_like(gamma, smooth_scale1=smooth_scale1, smooth_scale2=smooth_scale2, beta=beta)
    wanted = output_mask or (True, smooth_scale1 is not None and smooth_scale2 is not None)
    require(epsilon > 0, "epsilon must be positive")
    require(len(wanted) == 2 and any(wanted), "output_mask must have two flags, and ask for at least one result")
    x = _residual_sum(x1, x2, gamma)
    normalised = norms.rms_norm(x, gamma, epsilon).output
    if beta is not None:
        normalised = normalised + widen(beta)

    def quantised(smooth: Tensor | None, is_wanted: bool) -> tuple[Tensor, Tensor]:
        if not is_wanted:
            require(smooth is None, "a smoothing scale was given for a result that is not asked for")
            return unrequested(torch.zeros((), dtype=torch.int8)), unrequested(torch.zeros(()))
        smoothed = normalised if smooth is None else normalised * widen(smooth)
        return quantisation.dynamic_quantise(smoothed, via_float16=True)

    (y1, scale1), (y2, scale2) = quantised(smooth_scale1, wanted[0]), quantised(smooth_scale2, wanted[1])
    return y1, y2, x.to(x1.dtype), scale1, scale2


@reference("torch_npu.npu_add_layer_norm", intermediates="float32")
def npu_add_layer_norm(
    x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor, epsilon: float = 1e-5, additional_output: bool = False
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Layer norm of a residual sum, its mean and reciprocal deviation, and the sum.

    Modes: additional_output; a float32 operand beside a 16-bit one; gradients.

    Refuses: gamma of several dimensions.
    """
    refuse(**{"gamma of several dimensions": gamma.dim() > 1})
    require_dtype(FLOATS, x1=x1, x2=x2)
    require(x1.dtype == x2.dtype or torch.float32 in (x1.dtype, x2.dtype), "x1 and x2 must not be two 16-bit dtypes")
    require_dtype([torch.promote_types(x1.dtype, x2.dtype), torch.float32], gamma=gamma)
    require_rank(1, 8, x1=x1)
    require_elements(x1=x1)
    require_shape(x1.shape, x2=x2)
    require_like(gamma, beta=beta)
    require_shape(x1.shape[-1:], gamma=gamma)
    total = widen(x1) + widen(x2)
    output, mean, rstd = norms.layer_norm(total, gamma, beta, epsilon)
    x = total.to(torch.promote_types(x1.dtype, x2.dtype))
    return output.to(x.dtype), mean.detach(), rstd.detach(), x if additional_output else unrequested(x.detach().clone())


@reference("torch_npu.npu_deep_norm", intermediates="float32")
def npu_deep_norm(
    x: Tensor, gx: Tensor, beta: Tensor, gamma: Tensor, alpha: float = 0.3, epsilon: float = 1e-6
) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the reciprocal deviation and the layer norm of alpha * x + gx.

    Modes: gradients.
    """
    require_like(x, gx=gx)
    require_dtype([x.dtype], gamma=gamma)
    require_rank(2, 8, x=x)
    require_rank(1, x.dim() - 1, gamma=gamma)
    require_elements(x=x)
    require_like(gamma, beta=beta)
    dims = _normalised_dims(x, gamma)
    output, mean, rstd = norms.layer_norm(alpha * widen(x) + widen(gx), gamma, beta, epsilon, dims=dims)
    return mean.detach(), rstd.detach(), output.to(x.dtype)


def _norm_in_one_pass(x: Tensor, epsilon: float) -> norms.LayerNorm:
    """Takes the variance as the mean square less the squared mean, which loses digits on data far from zero."""
    mean = x.mean(-1, keepdim=True)
    rstd = torch.rsqrt(((x * x).mean(-1, keepdim=True) - mean * mean).clamp(min=0) + epsilon)
    return norms.LayerNorm(x * rstd - mean * rstd, mean, rstd)


def _norm_in_two_passes(x: Tensor, epsilon: float) -> norms.LayerNorm:
    return norms.layer_norm(x, None, None, epsilon)


def _group_norm_swish(
    x: Tensor,
    groups: int,
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    beta: float,
    normalise: Callable[[Tensor, float], norms.LayerNorm],
) -> tuple[Tensor, Tensor, Tensor]:
    require_dtype(FLOATS, input=x)
    require_rank(2, 8, input=x)
    require(
        x.numel() and groups > 0 and x.shape[1] % groups == 0, "the groups must divide a non-empty input's channels"
    )
    require_shape(x.shape[1:2], weight=weight, bias=bias)
    require_dtype([x.dtype, torch.float32], weight=weight, bias=bias)
    if weight is not None:
        require_like(weight, bias=bias)
    output, mean, rstd = normalise(widen(x).reshape(len(x), groups, -1), epsilon)
    output = output.reshape(*x.shape[:2], -1)
    if weight is not None:
        output = output * widen(weight).unsqueeze(-1)
    if bias is not None:
        output = output + widen(bias).unsqueeze(-1)
    output = activations.swish(output, beta).reshape(x.shape)
    return output.to(x.dtype), mean.detach().squeeze(-1).to(x.dtype), rstd.detach().squeeze(-1).to(x.dtype)


@reference("torch_npu.npu_group_norm_silu", intermediates="float32")
def npu_group_norm_silu(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, group: int, eps: float = 1e-5
) -> tuple[Tensor, Tensor, Tensor]:
    """SiLU of a group norm, with each group's mean and reciprocal deviation."""
    require(eps > 0, "eps must be positive")
    output, mean, rstd = _group_norm_swish(input, group, weight, bias, eps, 1, _norm_in_one_pass)
    if any(x is not None and x.dtype != input.dtype for x in (weight, bias)):
        # The Ascend950 gives the statistics in the weights' dtype, and other chips in the input's.
        return output, unrequested(mean.clone()), unrequested(rstd.clone())
    return output, mean, rstd


@reference("torch_npu.npu_group_norm_swish", intermediates="float32 forward")
def npu_group_norm_swish(
    input: Tensor,
    num_groups: int,
    weight: Tensor,
    bias: Tensor,
    eps: float | None = 1e-5,
    swish_scale: float | None = 1.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Swish of a group norm, with each group's mean and reciprocal deviation.

    Modes: swish_scale; gradients.

    Refuses: infinities and NaNs.
    """
    require_finite(input=input, weight=weight, bias=bias)
    require_dtype([input.dtype], weight=weight, bias=bias)
    epsilon, beta = 1e-5 if eps is None else eps, 1 if swish_scale is None else swish_scale
    return _group_norm_swish(input, num_groups, weight, bias, epsilon, beta, _norm_in_two_passes)

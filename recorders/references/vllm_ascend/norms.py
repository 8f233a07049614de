"""References for vllm-ascend's norms, and for what it does to the residual stream."""

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import norms, quantisation, widen
from goldenstore.recorders.references.maths.rounding import rounded_to
from goldenstore.recorders.references.torch_npu import norms as npu_norms
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    HALVES,
    require,
    require_choice,
    require_dtype,
    require_elements,
    require_like,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.vllm_ascend.layouts import refuse_strided


@reference("torch.ops._C_ascend.npu_add_rms_norm_bias", intermediates="float32")
def npu_add_rms_norm_bias(
    x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor | None = None, epsilon: float = 1e-6
) -> tuple[Tensor, Tensor, Tensor]:
    """RMS norm of a residual sum plus a bias, the reciprocal of the RMS, and the sum.

    Modes: with and without beta.
    """
    require_like(gamma, beta=beta)
    require_elements(x1=x1)
    require(epsilon >= 0, "epsilon must not be negative")
    # The float16 kernel rounds the product with gamma before it adds beta, as this call does. In bfloat16 it does not.
    output, rstd, x = npu_norms.npu_add_rms_norm(x1, x2, gamma, epsilon)
    if beta is None:
        return output, rstd, x
    if x.dtype == torch.bfloat16:
        output = norms.rms_norm(x, gamma, epsilon, dims=gamma.dim(), rounds_to=x.dtype).output
    return (widen(output) + widen(beta)).to(x.dtype), rstd, x


@reference("torch.ops._C_ascend.npu_gemma_rms_norm", intermediates="float32")
def npu_gemma_rms_norm(x: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    """RMS norm that scales by 1 + gamma, and the reciprocal of the RMS."""
    return npu_norms.npu_gemma_rms_norm(x, gamma, epsilon)


@reference("torch.ops._C_ascend.npu_rms_norm_dynamic_quant", intermediates="float32")
def npu_rms_norm_dynamic_quant(
    x: Tensor, gamma: Tensor, smooth_scale: Tensor | None = None, beta: Tensor | None = None, epsilon: float = 1e-6
) -> tuple[Tensor, Tensor]:
    """RMS norm, quantised per token to int8, and the scales.

    Modes: beta; a smoothing scale.
    """
    require_dtype(HALVES, x=x)
    require(x.numel(), "x must not be empty")
    require(epsilon > 0, "epsilon must be greater than 0")
    require_dtype([x.dtype], gamma=gamma)
    require_shape(x.shape[-1:], gamma=gamma)
    require_like(gamma, smooth_scale=smooth_scale, beta=beta)
    normalised = norms.rms_norm(x, gamma, epsilon).output
    if beta is not None:
        normalised = normalised + widen(beta)
    return quantisation.dynamic_quantise(normalised if smooth_scale is None else normalised * widen(smooth_scale))


@reference("torch.ops._C_ascend.npu_hc_pre_v2", intermediates="float32")
def npu_hc_pre_v2(
    x: Tensor,
    hc_fn: Tensor,
    hc_scale: Tensor,
    hc_base: Tensor,
    hc_mult: int,
    hc_sinkhorn_iters: int,
    norm_eps: float,
    hc_eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """The start of a hyper-connection: a weighted sum of the residual streams, and `npu_hc_post`'s post and comb.

    All three sets of weights are projected from the normalised streams. Sinkhorn's iteration makes comb's rows and
    columns sum to one.
    """
    require_choice("hc_mult", hc_mult, [4])
    require_dtype([torch.bfloat16], x=x)
    require_dtype([torch.float32], hc_fn=hc_fn, hc_scale=hc_scale, hc_base=hc_base)
    require_rank(3, 4, x=x)
    require_elements(x=x)
    require_choice("the streams and their size", x.shape[-2:], [(4, 4096), (4, 7168)])
    require_shape([24, x.shape[-2:].numel()], hc_fn=hc_fn)
    require_shape([3], hc_scale=hc_scale)
    require_shape([24], hc_base=hc_base)
    require(hc_sinkhorn_iters > 0, "hc_sinkhorn_iters must be positive")
    refuse_strided(x=x, hc_fn=hc_fn, hc_scale=hc_scale, hc_base=hc_base)
    streams = widen(x)
    joined = streams.flatten(-2)
    # The kernel cuts hc_fn to HF32, which moves every term towards zero. Rounding both the weights and their sum to
    # bfloat16 leaves room for that, whether or not the terms cancel.
    projected = rounded_to(torch.bfloat16, joined @ rounded_to(torch.bfloat16, hc_fn).T)
    mixes = projected * torch.rsqrt(joined.square().mean(-1, keepdim=True) + norm_eps)
    pre, post, comb = (mixes * hc_scale[[0] * 4 + [1] * 4 + [2] * 16] + hc_base).split([4, 4, 16], -1)
    comb = comb.unflatten(-1, (4, 4)).softmax(-1) + hc_eps
    for axis in [-2, *[-1, -2] * (hc_sinkhorn_iters - 1)]:
        comb = comb / (comb.sum(axis, keepdim=True) + hc_eps)
    return ((pre.sigmoid() + hc_eps).unsqueeze(-1) * streams).sum(-2).to(x.dtype), 2 * post.sigmoid(), comb


@reference("torch.ops._C_ascend.npu_hc_post", intermediates="float32")
def npu_hc_post(x: Tensor, residual: Tensor, post: Tensor, comb: Tensor) -> Tensor:
    """The end of a hyper-connection: mixes the residual streams by comb, and adds x to each, weighed by post."""
    require_dtype(FLOATS, x=x, post=post)
    require_dtype([x.dtype], residual=residual)
    require_dtype([post.dtype], comb=comb)
    require_rank(3, 3, x=x, post=post)
    require_elements(x=x, post=post)
    refuse_strided(x=x, residual=residual, post=post, comb=comb)
    streams = post.shape[-1]
    require_shape([*x.shape[:2], streams], post=post)
    require_shape([*x.shape[:2], streams, x.shape[2]], residual=residual)
    require_shape([*x.shape[:2], streams, streams], comb=comb)
    mixed = (widen(comb).unsqueeze(-1) * widen(residual).unsqueeze(-2)).sum(2)
    return (widen(post).unsqueeze(-1) * widen(x).unsqueeze(-2) + mixed).to(x.dtype)

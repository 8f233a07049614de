"""Norms, activations, softmaxes and quantisation."""

import math

import torch
from torch.nn import functional as F

from tests.recorders.references.torch_npu.oracles.numbers import clip, given, owners, per_token


def npu_rms_norm(x, gamma, epsilon=1e-6):
    length = torch.linalg.vector_norm(x, dim=list(range(-gamma.dim(), 0)), keepdim=True)
    rms = (length**2 / gamma.numel() + epsilon).sqrt()
    return x / rms * gamma, 1 / rms


def npu_gemma_rms_norm(x, gamma, epsilon=1e-6):
    return npu_rms_norm(x, gamma + 1, epsilon)


def npu_add_rms_norm(x1, x2, gamma, epsilon=1e-6):
    return *npu_rms_norm(x1 + x2, gamma, epsilon), x1 + x2


def npu_add_rms_norm_cast(*args):
    results = npu_add_rms_norm(*args)
    return results[0], *results


def npu_rms_norm_quant(x, gamma, beta, scale, offset, epsilon=1e-6):
    return clip((npu_rms_norm(x, gamma.flatten(), epsilon)[0] + beta) / scale + offset)


def npu_add_rms_norm_quant(x1, x2, gamma, s1, z1, beta=None, s2=None, z2=None, epsilon=1e-6, div_mode=True):
    y, power = npu_rms_norm(x1 + x2, gamma, epsilon)[0] + given(beta, 0), -1 if div_mode else 1
    return clip(y * s1**power + given(z1, 0)), None if s2 is None else clip(y * s2**power + z2), x1 + x2


def npu_add_rms_norm_dynamic_quant(x1, x2, gamma, smooth_scale1=1, smooth_scale2=None, beta=0, epsilon=1e-6, **more):
    y = npu_rms_norm(x1 + x2, gamma, epsilon)[0] + beta
    wanted = more.get("output_mask", [True, smooth_scale2 is not None])
    first = per_token(y * smooth_scale1) if wanted[0] else (None, None)
    second = per_token(y * given(smooth_scale2, 1)) if wanted[1] else (None, None)
    return first[0], second[0], x1 + x2, first[1], second[1]


def npu_add_layer_norm(x1, x2, gamma, beta, epsilon=1e-5, additional_output=False):
    return *torch.native_layer_norm(x1 + x2, gamma.shape, gamma, beta, epsilon), x1 + x2 if additional_output else None


def npu_deep_norm(x, gx, beta, gamma, alpha=0.3):
    y, mean, rstd = torch.native_layer_norm(torch.add(gx, x, alpha=alpha), gamma.shape, gamma, beta, 1e-6)
    return mean, rstd, y


def npu_group_norm_swish(x, groups, weight, bias, eps=1e-5, scale=1):
    y, mean, rstd = torch.native_group_norm(x, weight, bias, *x.shape[:2], x[0, 0].numel(), groups, eps)
    return F.silu(scale * y) / scale, mean, rstd


def npu_group_norm_silu(x, weight, bias, groups, eps=1e-5):
    return npu_group_norm_swish(x, groups, weight, bias, eps)


def npu_fast_gelu(x):
    return x * (1 + torch.tanh(0.851 * x)) / 2


def npu_gelu(x, approximate="none"):
    if approximate == "none":
        return x * torch.special.ndtr(x)
    return x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def npu_gelu_mul(x, approximate):
    return npu_geglu(x, -1, approximate == "tanh", True)[0]


def npu_geglu(x, dim=-1, tanh=1, left=False):
    gate, other = x.tensor_split(2, dim)[:: 1 if left else -1]
    gelu = npu_gelu(gate, "tanh" if tanh else "none")
    return gelu * other, gelu


def npu_swiglu(x, dim=-1, left=True):
    gate, other = x.tensor_split(2, dim)[:: 1 if left else -1]
    return F.glu(torch.cat([gate * other, gate], dim), dim)


def _clipped(gate, other, alpha=1.702, limit=7.0, bias=1.0):
    return F.silu(alpha * F.hardtanh(gate, -math.inf, limit)) / alpha * (F.hardtanh(other, -limit, limit) + bias)


def npu_clipped_swiglu(x, group_index=None, dim=-1, interleaved=True, **settings):
    x = x if group_index is None else x[: sum(group_index)]
    if not interleaved:
        return _clipped(*x.tensor_split(2, dim), **settings)
    shape = list(x.shape)
    shape[dim] //= 2
    return _clipped(*x.reshape(-1, 2).T, **settings).reshape(shape)


def npu_swiglu_quant(x, smooth_scales, group_index, offsets=None, activate_left=False, quant_mode=0, group_list_type=0):
    groups = owners(group_index, group_list_type == 0)
    y = torch.stack([row * smooth_scales[g] for row, g in zip(npu_swiglu(x, -1, activate_left), groups, strict=True)])
    if quant_mode:
        return per_token(y)[0], 127 / y.abs().amax(-1)
    return clip(torch.stack([row + offsets[g] for row, g in zip(y, groups, strict=True)])), None


def npu_dequant_swiglu_quant(x, activate_left=False, quant_mode=0, swiglu_mode=0, **more):
    rows, settings = [], [more[name] for name in ("glu_alpha", "clamp_limit", "glu_bias") if name in more]
    for token, group in enumerate(owners(more.get("group_index", [len(x)]), False)):
        bias = more.get("bias", torch.tensor(0))
        before, after = (0, bias) if bias.is_floating_point() else (bias, 0)
        row = x[token].double() + before
        if "weight_scale" in more:
            row = row * more["weight_scale"][group] * more["activation_scale"][token] + after
        halves = row.reshape(2, -1) if activate_left else row.reshape(2, -1).flip(0)
        halves = row.reshape(-1, 2).T if swiglu_mode == 1 else halves
        row = _clipped(*halves, *settings) if swiglu_mode else npu_swiglu(halves.flatten())
        smooth = more["quant_scale"][group] if "quant_scale" in more else 1
        rows.append(row * smooth if quant_mode else row / smooth + more["quant_offset"])
    return per_token(torch.stack(rows)) if quant_mode else (clip(torch.stack(rows)), None)


def npu_scaled_masked_softmax(x, mask, scale):
    weights = (x * scale).exp() * ~mask
    return weights / weights.sum(-1, keepdim=True)


def npu_cross_entropy_loss(x, target, weight=None, reduction="mean", ignore_index=-100, smoothing=0.0):
    loss = F.cross_entropy(x, target.long(), weight, None, ignore_index, None, reduction, smoothing)
    return loss.reshape(-1), x - x.logsumexp(1, keepdim=True), None, None


def npu_top_k_top_p(logits, p, k=None):
    result = torch.full_like(logits, -math.inf)
    for index, row in enumerate(logits.tolist()):
        ranked = sorted(range(len(row)), key=lambda token: (row[token], token), reverse=True)
        ranked = [token for token in ranked if k is None or row[token] >= row[ranked[k[index] - 1]]]
        total, seen = sum(math.exp(row[token]) for token in ranked), 0
        for token in ranked:
            result[index, token] = row[token]
            seen += math.exp(row[token]) / total
            if p is not None and seen >= p[index]:
                break
    return result

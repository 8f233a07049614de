"""Plain torch references for the suites in this folder, written from each operator's signature and documentation."""

import torch
import torch.nn.functional as F


def layer_norm(x, weight, bias, eps):
    return F.layer_norm(x.float(), x.shape[-1:], weight.float(), bias.float(), eps).to(x.dtype)


def rms_norm(x, weight, eps):
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + eps).rsqrt()).to(x.dtype) * weight.to(x.dtype)


def rms_norm_over(x, normalized_shape, weight, eps=1e-5):
    assert list(normalized_shape) == list(weight.shape) == list(x.shape[x.ndim - weight.ndim :])
    return rms_norm(x.flatten(-weight.ndim), weight.flatten(), eps).view(x.shape)


def softmax(x):
    return x.softmax(-1)


def cross_entropy(
    logits, target, weight=None, ignore_index=-100, z_scale=0.0, smoothing=0.0, reduction="mean", softcap=None
):
    """Cross entropy with a soft cap on the logits, plus `z_scale` times the square of each row's log-sum-exp."""
    wide = logits.float() if softcap is None else softcap * (logits.float() / softcap).tanh()
    weight = None if weight is None else weight.float()
    loss = F.cross_entropy(wide, target, weight, None, ignore_index, None, reduction, smoothing)
    if z_scale:
        kept = target != ignore_index
        extra = z_scale * wide.logsumexp(-1).square() * kept
        loss = loss + (extra if reduction == "none" else extra.sum() / (kept.sum() if reduction == "mean" else 1))
    return loss.to(logits.dtype)


def kl_div(prediction, target, reduction="batchmean", log_target=False):
    return F.kl_div(prediction, target, reduction=reduction, log_target=log_target)


def rotated(x, cos, sin, is_neox_style=True):
    """Rotates pairs of the leading elements of each head. `cos` and `sin` have one entry for each pair."""
    half = cos.shape[-1]
    part, rest = x[..., : 2 * half], x[..., 2 * half :]
    first, second = (part[..., :half], part[..., half:]) if is_neox_style else (part[..., ::2], part[..., 1::2])
    turned = [first * cos - second * sin, second * cos + first * sin]
    joined = torch.cat(turned, -1) if is_neox_style else torch.stack(turned, -1).flatten(-2)
    return torch.cat([joined.to(x.dtype), rest], -1)


def rope_by_halves(q, k, half_cos, half_sin):
    """Hugging Face's rotary embedding. Its tables hold each angle twice, so the suite states only their first half."""
    return tuple(rotated(x, half_cos[:, None], half_sin[:, None]) for x in (q, k))


def rope_of_tokens(qk, cos=None, sin=None, cos_sin_cache=None, positions=None, rope_dim=-1, is_neox_style=True):
    if cos_sin_cache is not None:
        cos, sin = cos_sin_cache[positions].chunk(2, -1)
    assert rope_dim in (-1, 2 * cos.shape[-1]) and 2 * cos.shape[-1] <= qk.shape[-1]
    return rotated(qk, cos[:, None], sin[:, None], is_neox_style)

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


def dyt(x, alpha, gamma, beta=None):
    y = gamma.float() * (alpha.float() * x.float()).tanh()
    return (y if beta is None else y + beta.float()).to(x.dtype)


def embedding(table, indices):
    return F.embedding(indices, table)


def offset_rms_norm(x, weight, eps, offset=0.0):
    return rms_norm(x, weight + offset, eps)


def add_rms_norm(x, residual, weight, eps, offset=0.0):
    total = x + residual
    return offset_rms_norm(total, weight, eps, offset), total


def poly_norm(x, weight, bias, eps):
    powers = (x.float() ** power for power in (3, 2, 1))
    terms = (u * (u.square().mean(-1, keepdim=True) + eps).rsqrt() for u in powers)
    return (sum(factor * term for factor, term in zip(weight.float(), terms, strict=True)) + bias).to(x.dtype)


def group_norm(x, weight, bias, channels, groups, eps):
    assert x.shape[1] == channels
    return F.group_norm(x.float(), groups, weight.float(), bias.float(), eps).to(x.dtype)


def geglu(gate, up):
    return F.gelu(gate, approximate="tanh") * up


def swiglu(gate, up, gate_multiplier=1.0, down_multiplier=1.0):
    return F.silu(gate * gate_multiplier) * up * down_multiplier


def clamped_swiglu(x, limit=7.0):
    gate, up = x.chunk(2, -1)
    return F.silu(gate).clamp(max=limit) * up.clamp(-limit, limit)


def clamped_kl_div(prediction, target, reduction="batchmean", log_target=False, eps=1e-10):
    """The Kullback-Leibler divergence, in which the logarithm of a target is taken no lower than that of `eps`."""
    if log_target:
        return kl_div(prediction, target, reduction, log_target)
    return _reduced(target * (target.clamp(min=eps).log() - prediction), reduction, len(target))


def _reduced(losses, reduction, rows):
    if reduction == "none":
        return losses
    return losses.sum() / {"sum": 1, "batchmean": rows, "mean": rows * losses.shape[-1]}[reduction]


def _kept_rows(losses, labels, ignore_index):
    """The losses with 0 in the rows that are ignored, and the number of the other rows."""
    if labels is None:
        return losses, len(losses)
    kept = labels != ignore_index
    return torch.where(kept[:, None], losses, 0), int(kept.sum())


def jensen_shannon(log_q, log_p, labels=None, beta=0.5, ignore_index=-100):
    assert 0 <= beta <= 1
    log_q, log_p, dtype = log_q.float(), log_p.float(), log_q.dtype
    q, p = log_q.exp(), log_p.exp()
    if beta in (0, 1):
        losses = q * (log_q - log_p) if beta else p * (log_p - log_q)
    else:
        mixture = beta * p + (1 - beta) * q
        losses = beta * p * log_p + (1 - beta) * q * log_q - mixture * mixture.log()
    losses, rows = _kept_rows(losses, labels, ignore_index)
    return _reduced(losses, "batchmean", max(rows, 1)).to(dtype)


def total_variation(p, q, labels=None, reduction="batchmean", ignore_index=-100):
    losses, rows = _kept_rows(0.5 * (p - q).abs(), labels, ignore_index)
    return _reduced(losses, reduction, rows)


def scaled_add(x, y, scale):
    return x * scale + y


def plain_rms_norm(x, eps):
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + eps).rsqrt()).to(x.dtype)


def l2_norm(x, eps=1e-6):
    wide = x.float()
    return (wide * (wide.square().sum(-1, keepdim=True) + eps).rsqrt()).to(x.dtype)


def mean_along(x, dim, keepdim=False, dtype=torch.float16):
    return x.float().mean(dim, keepdim).to(dtype)


def gdn_gating(a_log, a, b, dt_bias, beta=1.0, threshold=20.0):
    decay = -a_log.float().exp() * F.softplus(a.float() + dt_bias.float(), beta, threshold)
    return decay[None], b.float().sigmoid().to(b.dtype)[None]


def scale_shift(x, scale, shift, scale_constant=1.0):
    return x * (scale + scale_constant) + shift


def likeliest_token(logits):
    wide = logits.float()
    peak, index = wide.max(-1)
    return index, 1 / (wide - peak[:, None]).exp().sum(-1)


def store_prefixes(keys, values, new_keys, new_values, slots, lengths):
    """Writes the first `lengths[b]` tokens of each sequence to their slots of the two caches."""
    kept = (torch.arange(slots.shape[1]) < lengths[:, None]).flatten()
    keys[slots.flatten()[kept]] = new_keys[kept]
    values[slots.flatten()[kept]] = new_values[kept]


def gated_rms_norm_linear(
    x, gate, norm_weight, norm_bias=None, linear_weight=None, linear_bias=None, residual=None, prenorm=False
):
    total = x if residual is None else x + residual
    normed = plain_rms_norm(total, 1e-6) * norm_weight
    y = F.linear((normed if norm_bias is None else normed + norm_bias) * F.silu(gate), linear_weight, linear_bias)
    return (y, total) if prenorm else y


def weight_norm(v, g, dim=0):
    assert dim in (0, v.ndim - 1) and g.numel() == v.shape[dim]
    norm = v.float().square().sum([axis for axis in range(v.ndim) if axis != dim], keepdim=True).sqrt()
    return (v / norm * g.view(norm.shape)).to(v.dtype)


def quantised_swiglu(x, group_list, group_list_type, need_quant=True):
    """SwiGLU of the two halves of each row, as int8 with a scale for each row. The groups cover all rows."""
    assert len(x) == (group_list[-1] if group_list_type == 0 else group_list.sum()) and group_list_type in (0, 1)
    y = swiglu(*x.float().chunk(2, -1)).to(x.dtype)
    if not need_quant:
        return y
    scale = y.float().abs().amax(-1) / 127
    return (y / scale[:, None]).round().to(torch.int8), scale


def gated_rms_norm(x, weight, bias=None, z=None, eps=1e-6, group_size=None, norm_before_gate=True):
    gate = 1 if z is None else F.silu(z.float())
    groups = (x.float() * (1 if norm_before_gate else gate)).unflatten(-1, (-1, group_size or x.shape[-1]))
    y = plain_rms_norm(groups, eps).flatten(-2) * weight + (0 if bias is None else bias)
    return (y * (gate if norm_before_gate else 1)).to(x.dtype)

"""Plain torch references for the forms of cross entropy that return more than a loss, or start from hidden states."""

import torch
import torch.nn.functional as F
from formulas import cross_entropy


def _statistics(logits, target, ignore_index, z_scale, reduction, softcap):
    """The z-loss, the share of targets that are the likeliest token, and that token. None of them has a gradient."""
    wide, kept = logits.detach().float(), target != ignore_index
    wide = wide if softcap is None else softcap * (wide / softcap).tanh()
    z_loss, predicted = z_scale * wide.logsumexp(-1).square() * kept, torch.where(kept, wide.argmax(-1), -1)
    accuracy = ((predicted == target) & kept).float()
    if reduction != "none":
        z_loss, accuracy = z_loss.sum() / (kept.sum() if reduction == "mean" else 1), accuracy.sum() / kept.sum()
    return z_loss.to(logits.dtype), accuracy, predicted


def with_statistics(logits, target, weight, ignore_index, z_scale, smoothing, reduction, softcap):
    loss = cross_entropy(logits, target, weight, ignore_index, z_scale, smoothing, reduction, softcap)
    return loss, *_statistics(logits, target, ignore_index, z_scale, reduction, softcap)


def with_z_loss(logits, target, *options):
    return with_statistics(logits, target, None, *options)[:2]


def after_linear(x, weight, target, bias=None, class_weight=None, *options):
    return cross_entropy(F.linear(x, weight, bias), target, class_weight, *options)

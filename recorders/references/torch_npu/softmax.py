"""References for operators built on a softmax over logits: masking, loss and sampling."""

import math
from typing import Any

import torch
from torch import Tensor

from goldenstore.recorders.calibration import in_float32
from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import sampling, widen
from goldenstore.recorders.references.maths.rounding import in_float32_if
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    INDICES,
    refuse,
    refuse_empty,
    require,
    require_choice,
    require_dtype,
    require_rank,
    require_shape,
    require_within,
)
from goldenstore.recorders.references.unrequested import unrequested


@reference("torch_npu.npu_scaled_masked_softmax")
def npu_scaled_masked_softmax(x: Tensor, mask: Tensor, scale: float = 1, fixed_triu_mask: bool = False) -> Tensor:
    """Softmax of scale * x, with masked scores set to -10000.

    Modes: broadcast masks; gradients.

    Refuses: fixed_triu_mask.
    """
    refuse(fixed_triu_mask=fixed_triu_mask)
    require_dtype(FLOATS, x=x)
    require_dtype([torch.bool], mask=mask)
    require_rank(4, 4, x=x)
    refuse_empty(x=x)
    require(
        all(32 <= size <= 4096 and size % 32 == 0 for size in x.shape[2:]),
        "the last two dimensions must be multiples of 32, at most 4096",
    )
    require(mask.dim() == 4 and mask.shape[2:] == x.shape[2:], "mask must have four dimensions, and the last two of x")
    # The float16 kernel rounds the scale and the product. The backward kernel reads the rounded result.
    with in_float32_if(x.dtype != torch.float16):
        scores = widen(x * scale) if x.dtype == torch.float16 else widen(x) * scale
    with in_float32(gradient=False):
        return scores.masked_fill(mask.expand(x.shape), -10000).softmax(-1).to(x.dtype)


class _LogProbabilities(torch.autograd.Function):
    """A float32 log softmax whose gradient, like the backward kernel's, reads the result rounded to 16 bits."""

    @staticmethod
    def forward(context: Any, logits: Tensor) -> Tensor:
        # The kernel adds the maximum to the logarithm before it subtracts, so a large maximum costs it digits.
        log_prob = widen(logits) - widen(logits).logsumexp(-1, keepdim=True)
        context.save_for_backward(log_prob.to(logits.dtype))
        return log_prob

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> Tensor:
        (log_prob,) = context.saved_tensors
        return (upstream - widen(log_prob).exp() * upstream.sum(-1, keepdim=True)).to(log_prob.dtype)


@reference("torch_npu.npu_cross_entropy_loss", intermediates="float32")
def npu_cross_entropy_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    lse_square_scale_for_zloss: float = 0.0,
    return_zloss: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Cross entropy and the log probabilities.

    Modes: mean, sum and none; class weights; ignore_index; label smoothing; gradients.

    Refuses: the z-loss.
    """
    refuse(lse_square_scale_for_zloss=lse_square_scale_for_zloss != 0, return_zloss=return_zloss)
    require_dtype(FLOATS, input=input)
    require_dtype(INDICES, target=target)
    require_dtype([torch.float32], weight=weight)
    require_rank(2, 2, input=input)
    rows, classes = input.shape
    require(0 < rows <= 200_000 and classes, "input must have 1 to 200000 rows and at least one class")
    require_shape([rows], target=target)
    require_shape([classes], weight=weight)
    require_choice("reduction", reduction, ["mean", "sum", "none"])
    require(0 <= label_smoothing < 1, "label_smoothing must lie in [0, 1)")
    ignored = target == ignore_index
    target = target.long().masked_fill(ignored, 0)
    require_within("target", target, 0, classes)

    log_prob = _LogProbabilities.apply(input)
    class_weight = torch.ones(classes) if weight is None else weight.detach()
    row_weight = class_weight[target].masked_fill(ignored, 0)
    loss = -log_prob.gather(1, target.unsqueeze(1)).squeeze(1) * row_weight
    if label_smoothing:
        spread = -(log_prob * class_weight).mean(-1).masked_fill(ignored, 0)
        loss = (1 - label_smoothing) * loss + label_smoothing * spread
    if reduction != "none":
        loss = loss.sum(0, keepdim=True) / (row_weight.sum() if reduction == "mean" else 1)
    z_loss = unrequested(input.new_zeros(0)), unrequested(input.new_zeros(0))
    return loss.to(input.dtype), log_prob.detach().to(input.dtype), *z_loss


@reference("torch_npu.npu_top_k_top_p", intermediates="float32")
def npu_top_k_top_p(logits: Tensor, p: Tensor | None = None, k: Tensor | None = None) -> Tensor:
    """Sets to -inf the logits outside the top k, and then those outside the top p.

    Modes: k, p or both.

    Refuses: NaNs, whose rank is not defined.
    """
    refuse(NaNs=bool(logits.isnan().any()))
    require_dtype(FLOATS, logits=logits)
    require_dtype([logits.dtype], p=p)
    require_dtype([torch.int32], k=k)
    require_rank(2, 2, logits=logits)
    refuse_empty(logits=logits)
    require_shape(logits.shape[:1], p=p, k=k)
    require(p is not None or k is not None, "at least one of p and k must be given")
    if k is not None:
        require_within("k", k, 1, min(1024, logits.shape[1]) + 1)
        logits = logits.masked_fill(sampling.outside_top_k(logits, k), -math.inf)
    if p is not None:
        require(((p >= 0) & (p <= 1)).all(), "p must lie in [0, 1]")
        # Sorting the logits, which are exact, leaves no doubt about the order of nearly equal probabilities.
        ordered, order = logits.sort(dim=-1, stable=True)
        dropped = widen(ordered).softmax(-1).cumsum(-1) <= 1 - widen(p).unsqueeze(-1)
        dropped = dropped & (torch.arange(logits.shape[1]) < logits.shape[1] - 1)
        logits = logits.scatter(-1, order, ordered.masked_fill(dropped, -math.inf))
    return logits

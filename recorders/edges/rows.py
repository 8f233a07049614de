"""Edge cases in which whole rows are special: masked out altogether, or logits that are sure of one class."""

import math
from collections.abc import Iterator

import torch

from goldenstore.recorders.edges.operands import widened
from goldenstore.recorders.edges.soundness import adds_no_nan, is_decidable
from goldenstore.recorders.edges.values import floats_of, is_elementwise
from goldenstore.recorders.edges.variants import Labelled, Parent, Variant

_MASKING_BIAS = -9000
"""An additive mask hides an element with a value below this, such as -10000 or -inf."""


def masked_edges(parent: Parent, base: Variant) -> Iterator[Labelled]:
    """Yields variants in which the last row of a mask hides everything, unless the result is then NaN.

    Nothing says whether a boolean mask hides what is true or what is false, so both are tried.
    """
    for number in parent.free:
        operand, mask = parent.operands[number], base.tensors[number]
        if operand.dirty or mask.ndim == 0 or mask.numel() == 0:
            continue
        rows: dict[str, bool | float] = {"true-row": True, "false-row": False} if mask.dtype == torch.bool else {}
        if operand.floating and operand.patterned and operand.quantiles[0] < _MASKING_BIAS < operand.quantiles[-1]:
            rows = {"masked-row": float(operand.quantiles[0])}
        for name, value in rows.items():
            edited = mask.clone(memory_format=torch.contiguous_format)
            edited.view(-1, mask.shape[-1])[-1] = value
            variant = base.with_tensors({number: edited})
            if not torch.equal(edited, mask) and adds_no_nan(parent, base, variant) and is_decidable(parent, variant):
                yield f"{operand.name}={name}", variant


def confident_edges(parent: Parent, base: Variant) -> Iterator[Labelled]:
    """Yields logits whose softmax is about 0.999 for one class, which is the target's if the call has targets.

    The loss and its gradient are then small differences from 1, which rounding a probability destroys.
    """
    number = next(iter(floats_of(parent, base)), None)
    if number is None or base.tensors[number].ndim == 0 or base.tensors[number].is_complex():
        return
    operand, logits = parent.operands[number], widened(base.tensors[number])
    if operand.patterned or is_elementwise(parent, base, number):
        return
    logits /= logits.abs().max().clamp(min=1)
    axis, classes = _targets(parent, base, logits) or (-1, logits.argmax(-1))
    count = logits.shape[axis]
    logits.scatter_(axis, classes.long().clamp(0, count - 1).unsqueeze(axis), 7 + math.log(count))
    variant = base.with_tensors({number: operand.narrowed(logits)})
    if adds_no_nan(parent, base, variant) and is_decidable(parent, variant):
        yield f"{operand.name}=confident", variant


def _targets(parent: Parent, base: Variant, logits: torch.Tensor) -> tuple[int, torch.Tensor] | None:
    """The axis of the classes, and the integer operand that has the logits' shape without that axis."""
    for number in parent.indices:
        for axis in reversed(range(logits.ndim)):
            if base.tensors[number].shape == logits.select(axis, 0).shape:
                return axis, base.tensors[number]
    return None

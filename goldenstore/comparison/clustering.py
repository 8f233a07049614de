"""Says where in an output the wrong elements lie, which is what gives away a tail block or a bad tile."""

import math

import torch

from goldenstore.comparison import Context, permitted_error
from goldenstore.comparison.named.scan import agree, wide
from goldenstore.execution.tensors import load
from goldenstore.expectation import Budget, Exact, Value
from goldenstore.result import Finding

_MOST_ELEMENTS = 1 << 24
_BLOCK = 1 << 18


def locate(finding: Finding, actual: torch.Tensor, value: Value, context: Context) -> None:
    """Adds the figure `where` to a finding whose mismatches all lie in a part of the output."""
    elementwise = isinstance(value.rule, Budget | Exact) and value.rule.any_order is None
    counted = finding.problem in ("mismatch", "non-finite") and 1 < finding.mismatches < actual.numel()
    if not (elementwise and counted) or actual.numel() > _MOST_ELEMENTS or value.dtype.startswith("float4"):
        return
    tensors = (actual.detach(), load(value.expected, context.blobs), permitted_error(value, context))
    wrong = torch.cat(
        [
            ~(((wide(ours) - wide(theirs)).abs() <= permitted) | agree(wide(ours), wide(theirs)) | permitted.isinf())
            for ours, theirs, permitted in zip(*(tensor.reshape(-1).split(_BLOCK) for tensor in tensors), strict=True)
        ]
    )
    # Another count means that the standard went by something else than this distance.
    if int(wrong.count_nonzero()) == finding.mismatches and (where := _region(wrong.view(actual.shape))):
        finding.figures["where"] = where


def _region(wrong: torch.Tensor) -> str | None:
    """The smallest box that holds them, or the tail of the flat tensor if that is smaller."""
    spans = []
    for axis, size in enumerate(wrong.shape):
        hit = wrong.movedim(axis, 0).reshape(size, -1).any(dim=1).nonzero()
        spans.append(range(int(hit[0]), int(hit[-1]) + 1))
    boxed = math.prod(map(len, spans))
    tail = wrong.numel() - int(wrong.view(-1).byte().argmax())
    if min(boxed, tail) > wrong.numel() // 2:
        return None
    if tail < boxed:
        return f"the last {tail:,} elements"
    parts = (
        ":" if len(span) == size else str(span.start) if len(span) == 1 else f"{span.start}:{span.stop}"
        for span, size in zip(spans, wrong.shape, strict=True)
    )
    return f"[{', '.join(parts)}]"

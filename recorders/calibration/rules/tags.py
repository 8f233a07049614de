"""Tags for cases whose pass proves little, and for those that the CPU itself gets wrong."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from goldenstore.model.expectation import Budget, Value
from goldenstore.recorders.calibration.estimate import sample
from goldenstore.recorders.calibration.rules.envelope import Envelope
from goldenstore.verdict import Context
from goldenstore.verdict.calibrated.standard import CalibratedStandard
from goldenstore.verdict.floats import tolerances, widen

INACCURATE_TAG = "cpu-inaccurate"
UNSPECIFIED_TAG = "weak-unspecified"

_SAMPLE = 1024


def tags_for(value: Value, envelope: Envelope, own: Tensor, inputs: Sequence[Tensor], context: Context) -> list[str]:
    def passes(candidate: Tensor) -> bool:
        return CalibratedStandard().judge(candidate, value, context).problem is None

    if own.numel() == 0:
        return []
    tags = [] if passes(own) else [INACCURATE_TAG]
    if envelope.unspecified is not None and envelope.unspecified.all() and value.rule.alternatives is None:
        return [*tags, UNSPECIFIED_TAG]
    if str(own.dtype).startswith("torch.float4"):
        return tags
    expected = widen(sample(envelope.expected, _SAMPLE))
    room = torch.zeros(expected.shape, dtype=torch.float64)
    if envelope.permitted is not None:
        room = tolerances(sample(envelope.permitted[..., 0] if own.is_complex() else envelope.permitted, _SAMPLE))
    elif envelope.low is not None and envelope.high is not None:
        room = widen(sample(envelope.high, _SAMPLE)) - widen(sample(envelope.low, _SAMPLE))
    if isinstance(value.rule, Budget) and _is_mostly_noise(expected, room):
        tags.append("weak-ill-conditioned")
    if envelope.unspecified is not None:
        room = room.masked_fill(sample(envelope.unspecified, _SAMPLE), torch.inf)

    def comes_near(candidate: Tensor | float) -> bool:
        """Rules out nearly every candidate without a pass over the whole output."""
        return not bool(((candidate - expected).abs() > 2 * room).any())

    if comes_near(0.0) and passes(torch.zeros(own.shape, dtype=own.dtype)):
        tags.append("weak-zeros")
    alike = [x.detach() for x in inputs if x.shape == own.shape and x.dtype == own.dtype]
    if any(comes_near(widen(sample(x, _SAMPLE))) and passes(x) for x in alike):
        tags.append("weak-unchanged")
    return tags


def _is_mostly_noise(expected: Tensor, room: Tensor) -> bool:
    """Most elements could be out by their whole size."""
    sizes, rooms = expected.abs().numpy(), room.numpy()
    judged = ((rooms > 0) | (sizes != 0)) & np.isfinite(sizes)
    return bool(np.count_nonzero((rooms > sizes) & judged) > np.count_nonzero(judged) * 0.75)

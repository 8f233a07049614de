"""The budget of a linear layer that the port has quantised: the error that its scheme explains."""

import math

import torch
from msgspec.structs import replace
from torch import Tensor

from goldenstore.execution.tensors import load, store
from goldenstore.model.case import Blob
from goldenstore.model.expectation import Budget, Value
from goldenstore.modules.replaying.module_map import Scheme
from goldenstore.verdict import Context, permitted_error

_RMS_LIMIT, _ELEMENT_LIMIT = 2.0, 8.0
"""A port's RMS error, and its error in any one element, may be this many times what the scheme explains."""


def with_scheme(value: Value, x: Tensor, channels: Tensor, scheme: Scheme, blobs: list[Blob]) -> tuple[Value, float]:
    """The expectation of a linear layer's output under a scheme, and the relative RMS error that the scheme explains.

    Rounding to a grid errs by its step over the root of 12. The weights' errors are summed over the input `x`, and the
    input's over the weights, which `channels` describes (see `Weight.channels`).
    """
    (largest, norms), x = channels.double(), x.double()
    variance = (x.norm(dim=-1, keepdim=True) * largest / _levels(scheme.weight_bits)).square() / 12
    if scheme.activation_bits < 16:
        variance += (x.abs().amax(-1, keepdim=True) * norms / _levels(scheme.activation_bits)).square() / 12
    # A 16-bit scale is rounded too, so the ordinary tolerance counts twice.
    permitted = _ELEMENT_LIMIT * variance.sqrt() + 2 * permitted_error(value, Context(blobs)).nan_to_num(0.0, 0.0)
    limit = _RMS_LIMIT / _ELEMENT_LIMIT * (1 + 2 * max(variance.numel(), 1) ** -0.5)
    rule = Budget(store(permitted.clamp_min(1e-37).bfloat16(), blobs), variance.numel(), limit, limit, shared=True)
    size = float(load(value.expected, blobs).double().norm())
    return replace(value, rule=rule), math.sqrt(float(variance.sum())) / size if size else 0.0


def _levels(bits: int) -> int:
    return (1 << bits - 1) - 1


def relative_error(actual: Tensor, expected: Tensor) -> float | None:
    """The RMS error as a share of the RMS value, over the elements that should be finite."""
    actual, expected = actual.double(), expected.double()
    finite = expected.isfinite()
    size, error = (float(torch.where(finite, x, 0.0).norm()) for x in (expected, actual - expected))
    return error / size if size and math.isfinite(error) else None

"""The pass rule of torch_npu's own tests, `TestCase.assertRtolEqual(expected, actual)`."""

import numpy as np
import torch

from goldenstore.execution.tensors import dtype_name
from goldenstore.model.result import Finding
from goldenstore.verdict.standards.scan import blocks, equal_values, forgive, no_rule, scan

_COUNTED = ("float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16")


def rtol_equal(actual: torch.Tensor, expected: torch.Tensor, prec: float = 1e-4, prec16: float = 1e-3) -> Finding:
    """Compares two tensors of the output's dtype. `prec16` is for float16 and bfloat16, and `prec` for the rest."""
    if actual.dtype == torch.bool:
        return equal_values(actual, expected)
    if actual.dtype == torch.bfloat16:
        # Tests pass the CPU's result first, which makes the tolerance relative to the device's.
        return scan(
            actual,
            expected,
            lambda ours, theirs: (torch.isclose(theirs, ours, prec16, prec16), prec16 * (1 + ours.float().abs())),
        )
    if dtype_name(actual.dtype) not in _COUNTED:
        return no_rule(actual)
    if actual.dtype == torch.float16:
        return _count_misses(actual, expected, prec16, 6e-8)
    return _count_misses(actual, expected, prec, 1e-9)


def _count_misses(actual: torch.Tensor, expected: torch.Tensor, tolerance: float, guard: float) -> Finding:
    """Fails only if too many elements miss the absolute tolerance and too many miss the relative one.

    `tolerance` serves as both, and also as the share of the elements that may miss.
    """
    if actual.is_floating_point():
        if any(not torch.equal(ours.isnan(), theirs.isnan()) for ours, theirs in blocks(actual, expected)):
            return scan(actual, expected, lambda ours, theirs: (ours.isnan() == theirs.isnan(), 0), "nan-places")
        if actual.ndim == 0 and actual.isnan():
            return Finding("", "lone-nan", 1, 1)
    relative_misses = 0

    def test(ours: torch.Tensor, theirs: torch.Tensor) -> tuple[torch.Tensor, float]:
        nonlocal relative_misses
        # The original uses NumPy in the tensors' own dtype, so integers wrap around and a float16 quotient is rounded
        # before it is compared.
        device, host = ours.numpy(), theirs.numpy()
        with np.errstate(all="ignore"):
            error = device - host
            # The mask spells out how uint16 wraps, for a reproduction that has no NumPy and computes in int64.
            error = error & 0xFFFF if dtype_name(actual.dtype) == "uint16" else np.abs(error)
            error[np.isnan(host)] = 0
            relative = error / (np.maximum(np.abs(device), np.abs(host)) + guard)
            relative_misses += error.size - int(np.count_nonzero(relative <= tolerance))
            return torch.from_numpy(error <= tolerance), tolerance

    finding = scan(actual, expected, test, "counted")
    allowed = actual.numel() * tolerance
    if finding.mismatches <= allowed or relative_misses <= allowed:
        return forgive(finding)
    finding.figures = {"relative_misses": relative_misses, "tolerance": tolerance, "allowed": int(allowed)}
    return finding

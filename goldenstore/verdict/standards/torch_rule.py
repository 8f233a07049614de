"""The pass rule of `torch.testing.assert_close`, with its default tolerances or with the user's."""

import torch

from goldenstore.model.result import Finding
from goldenstore.verdict.floats import agree, widen
from goldenstore.verdict.standards.scan import scan

_DEFAULTS = {
    torch.float16: (1e-3, 1e-5),
    torch.complex32: (1e-3, 1e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
    torch.float32: (1.3e-6, 1e-5),
    torch.complex64: (1.3e-6, 1e-5),
    torch.float64: (1e-7, 1e-7),
    torch.complex128: (1e-7, 1e-7),
}


def assert_close(actual: torch.Tensor, expected: torch.Tensor) -> Finding:
    """Applies the default tolerances, computing in the dtype that both tensors have. A NaN never passes."""
    if actual.dtype not in _DEFAULTS:
        return scan(actual, expected, lambda ours, theirs: (ours == theirs, 0))
    rtol, atol = _DEFAULTS[actual.dtype]

    def test(ours: torch.Tensor, theirs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        if ours.dtype == torch.complex32:
            ours, theirs = ours.to(torch.complex64), theirs.to(torch.complex64)
        return torch.isclose(ours, theirs, rtol, atol), atol + rtol * theirs.abs()

    return scan(actual, expected, test)


def within_tolerance(actual: torch.Tensor, expected: torch.Tensor, rtol: float, atol: float) -> Finding:
    """Applies the given tolerances, computing in float64. Both tensors have the same dtype, and a NaN equals a NaN."""

    def test(ours: torch.Tensor, theirs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | float]:
        if ours.dtype == torch.bool:
            return ours == theirs, 0
        error = (widen(ours) - widen(theirs)).abs()
        if ours.element_size() == 8 and not (ours.is_floating_point() or ours.is_complex()):
            # float64 cannot tell neighbouring 64-bit integers apart.
            error = torch.where(error < 2**52, (ours.view(torch.int64) - theirs.view(torch.int64)).abs(), error)
        permitted = atol + rtol * widen(theirs).abs()
        return ((error <= permitted) & error.isfinite()) | agree(ours, theirs), permitted

    return scan(actual, expected, test)

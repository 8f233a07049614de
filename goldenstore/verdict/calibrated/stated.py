"""Judges an output of an imported test by that test's own expected values and tolerances."""

from collections.abc import Sequence

import torch

from goldenstore.execution.tensors import load
from goldenstore.model.case import Blob
from goldenstore.model.expectation import Stated
from goldenstore.model.result import Finding
from goldenstore.verdict.standards.torch_npu_rule import rtol_equal
from goldenstore.verdict.standards.torch_rule import within_tolerance


def judge_stated(actual: torch.Tensor, stated: Stated, blobs: Sequence[Blob], name: str = "") -> Finding:
    """Applies torch_npu's `assertRtolEqual` or, if the test gave an `atol`, the inequality of `torch.allclose`."""
    expected = load(stated.expected, blobs)
    if expected.numel() != actual.numel():
        return Finding(
            name, "shape", figures={"actual": str(list(actual.shape)), "expected": str(list(expected.shape))}
        )
    # The test may have converted or reshaped the device's result before comparing it, so do the same.
    actual = actual.detach().resolve_conj().resolve_neg().to(expected.dtype).reshape(expected.shape)
    if stated.atol is None:
        given = {key: x for key, x in (("prec", stated.prec), ("prec16", stated.prec16)) if x is not None}
        finding = rtol_equal(actual, expected, **given)
    elif stated.relative_to_actual:
        finding = within_tolerance(expected, actual, stated.rtol, stated.atol)
        if worst := finding.worst:
            worst.actual, worst.expected = worst.expected, worst.actual
    else:
        finding = within_tolerance(actual, expected, stated.rtol, stated.atol)
    finding.name = name
    return finding

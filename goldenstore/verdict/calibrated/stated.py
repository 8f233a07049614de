"""Holds an output to what the test that it came from expected, by that test's own rule."""

from collections.abc import Sequence

import torch

from goldenstore.execution.tensors import load
from goldenstore.model.case import Blob
from goldenstore.model.expectation import Stated
from goldenstore.model.result import Finding
from goldenstore.verdict.standards.torch_npu_rule import rtol_equal
from goldenstore.verdict.standards.torch_rule import within_tolerance


def judge_stated(actual: torch.Tensor, stated: Stated, blobs: Sequence[Blob], name: str = "") -> Finding:
    expected = load(stated.expected, blobs)
    if expected.numel() != actual.numel():
        return Finding(
            name, "shape", figures={"actual": str(list(actual.shape)), "expected": str(list(expected.shape))}
        )
    # A test that compares in another dtype or shape has converted the device's result on the way.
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

"""The pass rules of Ascend's msprobe: its pre-check (`acc_check`) and its dual benchmark (`api_precision_compare`)."""

import math
from collections.abc import Mapping

import numpy as np
import torch

from goldenstore.model.result import Finding
from goldenstore.verdict.floats import widen
from goldenstore.verdict.standards.ascend_rule import LEVELS, check_ratios
from goldenstore.verdict.standards.baseline import measure, msprobe_split
from goldenstore.verdict.standards.scan import blocks, equal_values, forgive, no_rule, scan, within_one

_QUANTISERS = ("npu_rms_norm_dynamic_quant", "npu_dynamic_quant", "npu_quant_lightning_indexer")
_LEVELS = {
    **dict.fromkeys(
        ["embedding", "scatter_", "scatter_add_", "npu_fusion_attention", "npu_fusion_attention_grad"], LEVELS[1]
    ),
    **dict.fromkeys(["addmm", "matmul", "mm", "sum", "layer_norm", "GELU", "index", "one_hot", "nonzero"], LEVELS[2]),
    **dict.fromkeys(
        ["npu_rms_norm", "npu_rms_norm_backward", "npu_cross_entropy_loss", "npu_cross_entropy_loss_backward"],
        LEVELS[2],
    ),
}


def pre_check(actual: torch.Tensor, expected: torch.Tensor, api: str = "") -> Finding:
    """Compares with the high-precision reference. A warning counts as a failure, as in msprobe's own summary."""
    if actual.is_complex():
        return no_rule(actual)
    if not actual.is_floating_point():
        return (within_one if api in _QUANTISERS else equal_values)(actual, expected.to(actual.dtype))
    half = actual.element_size() <= 2
    working = torch.float32 if half else torch.float64
    if problem := _direction_problem(actual, expected):
        return problem
    if all((ours.to(working) - theirs.to(working)).abs().max() < 0.001 for ours, theirs in blocks(actual, expected)):
        return Finding("", elements=actual.numel())
    guard = 2**-8 if actual.dtype == torch.bfloat16 else torch.finfo(working).eps

    def share_within(bound: float, problem: str) -> Finding:
        def test(ours: torch.Tensor, theirs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            scale = theirs.to(working).abs() + guard
            return (ours.to(working) - theirs.to(working)).abs() / scale < bound, bound * scale

        finding = scan(actual, expected, test, problem)
        finding.figures = {"bound": bound}
        return forgive(finding) if (finding.elements - finding.mismatches) / finding.elements > 1 - bound else finding

    finding = share_within(0.01 if half else 0.001, "msprobe-error")
    return finding if finding.problem else share_within(0.001 if half else 0.0001, "msprobe-warning")


def dropout_check(actual: torch.Tensor, expected_zeros: float) -> Finding:
    """msprobe checks only that dropout's share of zeros is within 0.1 of the expected share."""
    elements = actual.numel()
    gap = abs(int((actual == 0).sum()) - expected_zeros) / max(elements, 1)
    if elements < 100 or gap < 0.1:
        return Finding("", elements=elements)
    return Finding("", "zeros-share", elements=elements, figures={"gap": gap})


def _direction_problem(actual: torch.Tensor, expected: torch.Tensor) -> Finding | None:
    """msprobe's cosine similarity test. An output of one element passes it, and so does a cosine that is NaN."""
    if actual.numel() <= 1:
        return None
    peaks = np.max([[float(widen(side).abs().max()) for side in pair] for pair in blocks(actual, expected)], axis=0)
    zero = peaks <= np.finfo(np.float64).eps
    if zero.any():
        side = "actual" if zero[0] else "expected"
        return None if zero.all() else Finding("", "one-side-zero", elements=actual.numel(), figures={"side": side})
    products = torch.zeros(2, 2, dtype=torch.float64)
    for ours, theirs in blocks(actual, expected):
        both = torch.stack([widen(ours) / float(peaks[0]), widen(theirs) / float(peaks[1])])
        products += both @ both.T
    cosine = float(products[0, 1]) / math.sqrt(products[0, 0] * products[1, 1])
    return Finding("", "cosine", elements=actual.numel(), figures={"cosine": cosine}) if cosine <= 0.99 else None


def dual_benchmark(
    actual: torch.Tensor, expected: torch.Tensor, baseline: Mapping[str, float], api: str = ""
) -> Finding:
    """Non-finite elements are left out of every figure, so an output that is all NaN passes."""
    if not (actual.is_floating_point() or actual.is_complex()):
        return equal_values(actual, expected.to(actual.dtype))
    (errors,) = measure(actual, expected, msprobe_split(actual.dtype))
    ours = errors.figures
    theirs = {name: baseline.get(f"msprobe_{name}", 0) for name in ours}
    for figures in (ours, theirs):
        figures["small"] /= max(errors.small, 1)
    floor = {torch.float16: 2**-11, torch.bfloat16: 2**-8}.get(actual.dtype, 2**-14)
    level = _LEVELS.get(api, LEVELS[0])
    return check_ratios(actual.numel(), ours, {name: max(figure, floor) for name, figure in theirs.items()}, level)

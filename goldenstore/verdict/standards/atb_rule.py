"""The old and the new pass rule of ATB's CSV tester.

Like the tester, these compute in the output's own dtype, so integer differences can wrap around.
"""

import torch

from goldenstore.execution.tensors import dtype_name
from goldenstore.model.result import Finding
from goldenstore.verdict.standards.atb_classes import OperatorClass
from goldenstore.verdict.standards.scan import forgive, no_rule, scan

# Each dtype's tolerance, with None for "off by one", and the percentage of elements that must meet it.
_OLD: dict[str, tuple[float | None, float]] = {
    **dict.fromkeys(["float32", "float64", "int32", "int64", "uint32", "uint64"], (1e-4, 99.99)),
    **dict.fromkeys(["int8", "int16", "uint16"], (None, 99.9)),
    "uint8": (None, 99),
    "float16": (1e-3, 99.9),
    "bfloat16": (4e-3, 99.6),
    "bool": (1e-4, 100),
}
_SIGNED = {"uint16": torch.int16, "uint32": torch.int32, "uint64": torch.int64}


def atb_old(actual: torch.Tensor, expected: torch.Tensor) -> Finding:
    """The old rule: a fixed percentage of the elements must be within tolerance. Both tensors have the same dtype."""
    if dtype_name(actual.dtype) not in _OLD:
        return no_rule(actual)
    tolerance, required = _OLD[dtype_name(actual.dtype)]

    def test(ours: torch.Tensor, theirs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | float]:
        if ours.dtype == torch.uint8:  # The tester's own subtraction wraps here, and fails equal elements.
            ours, theirs = ours.short(), theirs.short()
        ours, theirs = _as_the_tester_sees(ours), _as_the_tester_sees(theirs)
        permitted = 1 if tolerance is None else tolerance + tolerance * theirs.abs()
        return (ours - theirs).abs() - permitted <= 0, permitted

    finding = scan(actual, expected, test, "share")
    if not finding.mismatches:
        return finding
    good = (finding.elements - finding.mismatches) / finding.elements * 100
    # The tester cuts the percentage to five characters before it rounds.
    percentage = round(float(str(good)[:5]), 2)
    finding.figures = {"percentage": percentage, "required": required}
    return finding if percentage < required else forgive(finding)


def atb_new(
    actual: torch.Tensor, expected: torch.Tensor, kind: OperatorClass = "COMPUTE_FLOAT", length: int = 0
) -> Finding:
    """The new rule: every element must be within the threshold of the operation's class.

    Both tensors have the output's dtype. `length` is the inner dimension of a matrix product, which raises the
    threshold.
    """
    if actual.is_complex():
        return no_rule(actual)
    threshold = _threshold(kind, actual.dtype, length)
    widened = actual.dtype in (torch.float16, torch.bfloat16) and kind in ("COMPUTE_FLOAT", "VECTOR_FUSION")

    def test(ours: torch.Tensor, theirs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | float]:
        if "float8" in dtype_name(ours.dtype):
            return (ours.view(torch.int8) - theirs.view(torch.int8)).abs() <= 1, 0
        if widened:
            ours, theirs = ours.float(), theirs.float()
        ours, theirs = _as_the_tester_sees(ours), _as_the_tester_sees(theirs)
        permitted = 1 if threshold == 1 else threshold * theirs.abs().clamp(min=1)
        return (ours - theirs).abs() - permitted <= 0, permitted

    finding = scan(actual, expected, test)
    finding.figures = {"class": kind}
    return finding


def _threshold(kind: OperatorClass, dtype: torch.dtype, length: int) -> float:
    if kind == "VECTOR_FUSION":
        return {torch.float16: 2**-9, torch.bfloat16: 2**-7, torch.float32: 2**-12}.get(dtype, 0)
    if kind == "COMPUTE_QUANT" and dtype == torch.int8:
        return 1
    if kind not in ("COMPUTE_FLOAT", "COMPUTE_QUANT"):
        return 0
    doublings = (length >= 2048) + (length >= 16384 and dtype == torch.float32)
    return {torch.float16: 2**-8, torch.bfloat16: 2**-7, torch.float32: 2**-11}.get(dtype, 0) * 2**doublings


def _as_the_tester_sees(block: torch.Tensor) -> torch.Tensor:
    """The tester replaces NaN and infinity with zero, and reads unsigned integers of over 8 bits as signed."""
    if block.is_floating_point():
        return block.nan_to_num(0, 0, 0)
    return block.long() if block.dtype == torch.bool else block.view(_SIGNED.get(dtype_name(block.dtype), block.dtype))

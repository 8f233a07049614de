"""Diagnoses a failure by the values that the wrong elements hold: unwritten memory, NaN, a limit or zero."""

import numpy as np
import torch

from goldenstore.execution.placement import DIRTY_BYTE
from goldenstore.execution.tensors import as_integers
from goldenstore.model.case import Layout
from goldenstore.model.result import Diagnosis
from goldenstore.verdict.diagnosis.evidence import Evidence
from goldenstore.verdict.diagnosis.places import wrong_part


def gap_read(evidence: Evidence) -> Diagnosis | None:
    """Detects NaN that may have come from between the elements of a strided input.

    Those gaps hold the same bits as unwritten memory, and arithmetic hands a NaN's bits on, so the output alone cannot
    tell the two apart. Where the NaN also lies as unwritten memory would, both causes are named.
    """
    faults = evidence.faults
    gained = np.isnan(faults.actual) & np.isfinite(faults.expected)
    if not evidence.floating or not gained.any():
        return None
    name = next((name for name, tensor in evidence.inputs.items() if _has_nan_in_gaps(tensor)), None)
    if name is None:
        return None
    text = f"NaN was read from the gaps between the elements of {name}, as when its strides or offset are ignored"
    if _is_dirty(evidence) and (wrong_part(evidence) or evidence.count == evidence.wrong.size):
        return Diagnosis("gap-read", f"either {text}, or these elements were left unwritten")
    return Diagnosis("gap-read", text)


def _has_nan_in_gaps(tensor: torch.Tensor) -> bool:
    """Whether a tensor without NaN has some in the memory from its buffer's start to its own last element."""
    extent = Layout(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())).extent
    return bool(tensor.as_strided([extent], [1], 0).isnan().any()) and not tensor.isnan().any()


def saturation(evidence: Evidence) -> Diagnosis | None:
    """Detects values that stop at the end of some dtype's range, where larger ones are expected."""
    faults = evidence.faults
    if not evidence.count or evidence.dtype.is_complex or evidence.dtype == torch.bool:
        return None
    is_beyond = np.abs(faults.expected) > np.abs(faults.actual)
    is_beyond &= np.sign(faults.expected) == np.sign(faults.actual)
    for dtype in (evidence.dtype, torch.float16 if evidence.floating else torch.int32):
        limits = torch.finfo(dtype) if evidence.floating else torch.iinfo(dtype)
        # A wider output holds the limit exactly, but bfloat16 rounds that of float16.
        ends = torch.tensor([limits.min, limits.max], dtype=torch.float64)
        ends = ends.to(evidence.dtype).double() if evidence.dtype == torch.bfloat16 else ends
        if np.mean(np.isin(faults.actual, ends.numpy()) & is_beyond) >= 0.9:
            name, largest = str(dtype).removeprefix("torch."), np.abs(faults.expected[is_beyond]).max()
            text = f"values saturate at the limit of {name}, {limits.max:,.10g}, where up to {largest:.3g} is expected"
            return Diagnosis("saturation", text)
    return None


def unwritten(evidence: Evidence) -> Diagnosis | None:
    """Detects elements that the kernel never wrote, which still hold the bytes that replay filled the memory with."""
    if not evidence.count or evidence.dtype == torch.bool or not _is_dirty(evidence):
        return None
    part = wrong_part(evidence)
    # The fill pattern, all bits set, is also -1, 255 and the bfloat16 NaN of torch's CPU kernels, so a few such
    # elements prove nothing.
    ambiguous = evidence.dtype == torch.bfloat16 or not evidence.inexact
    if ambiguous and evidence.count < 8:
        return None
    if part:
        return Diagnosis("unwritten", f"{part.text} was never written")
    if evidence.dtype == torch.bfloat16:
        return None
    whole = evidence.count == evidence.wrong.size
    return Diagnosis("unwritten", "the output was never written" if whole else "the wrong elements were never written")


def _is_dirty(evidence: Evidence) -> bool:
    bits = as_integers(evidence.actual).numpy()[evidence.faults.places]
    return bool((bits.view(np.uint8) == DIRTY_BYTE).all())


def non_finite(evidence: Evidence) -> Diagnosis | None:
    """Detects NaN or infinity where a finite value is expected, or the reverse."""
    faults = evidence.faults
    gained, lost = ~np.isfinite(faults.actual), ~np.isfinite(faults.expected)
    if not evidence.count or np.mean(gained | lost) < 0.5:
        return None
    if lost.sum() > gained.sum() or (gained & lost).any():
        text = "a NaN or an infinity that belongs in the output is lost or changed"
    elif evidence.dtype == torch.bfloat16 and _is_dirty(evidence):
        text = "NaN stands for finite values: an intermediate overflows, or the elements were never written"
    elif np.isnan(faults.actual).any():
        text = "NaN stands for finite values, as after inf/inf, inf-inf or 0*inf in an intermediate"
    else:
        text = "infinity stands for finite values, as when an intermediate leaves its dtype's range"
    return Diagnosis("non-finite", text)


def flushed(evidence: Evidence) -> Diagnosis | None:
    """Detects small values that are flushed to zero while the larger ones are right."""
    faults, numbers = evidence.faults, evidence.numbers
    if not evidence.floating or evidence.count < 2 or np.mean(faults.actual == 0) < 0.98:
        return None
    largest = float(np.abs(faults.expected[faults.actual == 0]).max())
    if largest <= 2 * torch.finfo(evidence.dtype).tiny:
        return Diagnosis("flushed", "subnormal values are flushed to zero")
    kept = np.abs(numbers.expected[numbers.actual != 0])
    if len(kept) and kept.min() > 0.8 * largest and largest < 0.01:
        return Diagnosis("flushed", f"values below about {largest:.2g} are flushed to zero")
    return None


def zeros(evidence: Evidence) -> Diagnosis | None:
    """Detects an output that is all zeros."""
    if evidence.count < 4 or evidence.rows.actual.any() or evidence.faults.actual.any():
        return None
    return Diagnosis("zeros", "the output is all zeros: it was never written, or the whole signal was lost")

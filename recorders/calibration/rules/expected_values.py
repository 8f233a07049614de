"""Chooses the form in which an output's expected values are stored, to take as few bytes as the verdict allows."""

import numpy as np
import torch
from torch import Tensor

from goldenstore.execution.tensors import as_integers, to_blob
from goldenstore.recorders.calibration.estimate import sample
from goldenstore.recorders.calibration.precision import part_dtype
from goldenstore.verdict.elements import BLOCK, real_elements
from goldenstore.verdict.floats import tolerances

# A smaller output saves too little, and is more often read by a person.
_FEWEST_SHORTENED = 1 << 16
# Whole bytes are dropped, since a byte plane of zeros costs neither space nor time. That leaves the output's own bits
# and a remainder of 5 more, or 8 for bfloat16.
_DROPPED_BITS = {torch.float16: 8, torch.bfloat16: 8, torch.float32: 24}
_MOST_OF_TOLERANCE = 1 / 32


def stored_form(expected: Tensor, permitted: Tensor | None, dtype: torch.dtype) -> Tensor:
    """The values in the output's own dtype if that holds them exactly, and otherwise with a short remainder."""
    if expected.dtype == dtype:
        return expected
    if all(_fits(part, dtype) for part in (sample(expected, 64), expected)):
        return expected.to(dtype)
    if permitted is None or expected.numel() < _FEWEST_SHORTENED or part_dtype(dtype) not in _DROPPED_BITS:
        return expected
    shortened = expected.resolve_conj().clone(memory_format=torch.contiguous_format)
    for values, top_bits in zip(real_elements(shortened).split(BLOCK), permitted.reshape(-1).split(BLOCK), strict=True):
        _shorten(values, top_bits, part_dtype(dtype))
    return shortened


def _fits(values: Tensor, dtype: torch.dtype) -> bool:
    return bool(((values.to(dtype).to(values.dtype) == values) | values.isnan()).all())


def _shorten(values: Tensor, top_bits: Tensor, dtype: torch.dtype) -> None:
    """Rounds the values' last bits away, in place.

    No value then rounds to `dtype` otherwise than before, so a standard that compares with the rounded reference sees
    no change. One that would move by more than a trifle of its tolerance keeps all its bits.
    """
    bits, step = as_integers(values), 1 << _DROPPED_BITS[dtype]
    short = (bits + step // 2).bitwise_and_(-step)
    # A value that lands on a tie of `dtype` may round the other way from there. It takes its other neighbour.
    crossing = np.flatnonzero(to_blob(short.view(values.dtype).to(dtype)) != to_blob(values.to(dtype)))
    short.numpy()[crossing] += np.sign(bits.numpy()[crossing] - short.numpy()[crossing]) * step
    moved = (short.view(values.dtype) - values).abs_()
    room = top_bits.float() if top_bits.dtype == torch.bfloat16 else tolerances(top_bits)
    kept = np.flatnonzero(~(moved.div_(_MOST_OF_TOLERANCE).numpy() <= room.numpy()))
    short.numpy()[kept] = bits.numpy()[kept]
    bits.copy_(short)

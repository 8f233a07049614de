"""Diagnoses a failure by where the wrong elements lie, which reveals a mishandled tail block, tile or border."""

import math

import numpy as np

from goldenstore.model.result import Diagnosis
from goldenstore.verdict.diagnosis.evidence import Evidence, spaced

TAIL = "the tail of"

_BLOCKS = tuple(2**power for power in range(2, 17))
_FEWEST_ELEMENTS = 16


def region(evidence: Evidence) -> str | None:
    """Names the smallest box that holds the wrong elements, or the tail of the flat tensor if that is smaller.

    None if either would cover more than half of the output.
    """
    box, size = _box(evidence), evidence.wrong.size
    boxed, tail = math.prod(map(len, box)), size - int(evidence.wrong.argmax())
    if min(boxed, tail) > size // 2:
        return None
    return f"the last {tail:,} elements" if tail < boxed else _index(box, evidence.shape)


def confined(evidence: Evidence) -> Diagnosis | None:
    """Detects errors that are confined to one part of the output, while the rest is well within its tolerance."""
    part = wrong_part(evidence)
    if part is None:
        return None
    faults = evidence.faults
    holds = ""
    if (faults.actual == 0).all():
        holds = "; it holds zeros"
    elif np.isnan(faults.actual).all():
        holds = "; it holds NaN"
    elif evidence.count > 1:
        for name, tensor in reversed(evidence.inputs.items()):
            if (given := evidence.aligned(tensor, faults.places)) is not None and (given == faults.actual).all():
                holds = f"; it holds {name} unchanged"
    # A few NaNs or zeros, or errors at the largest value, probably depend on the data and not on the position.
    extreme = np.abs(faults.expected).min() >= np.abs(evidence.numbers.expected).max(initial=0)
    by_value = extreme or not np.isfinite(faults.errors).all() or (faults.actual == 0).all()
    if by_value and part.kind in ("one-element", "one-block") and evidence.count < _FEWEST_ELEMENTS:
        return None
    name, bracket, detail = part.text.partition(" (")
    return Diagnosis(part.kind, f"only {name} is wrong{bracket}{detail}{holds}")


def wrong_part(evidence: Evidence) -> Diagnosis | None:
    """The part of the output that the wrong elements fill, if there is one. Its text is a noun phrase."""
    count, shape, size = evidence.count, evidence.shape, evidence.wrong.size
    if not 0 < count < size or not _stands_out(evidence):
        return None
    box = _box(evidence)
    cut = [axis for axis, span in enumerate(box) if len(span) < shape[axis]]
    if len(cut) == 1 and size > 4:
        (axis,) = cut
        span, length = box[axis], shape[axis]
        across = size // length
        # One slice at the end of an outer axis is more often a loop bound than a block.
        if (len(span) > 1 or axis == len(shape) - 1) and (tail := _tail(span.start, length, count / across)):
            return Diagnosis("tail", f"{TAIL} axis {axis} ({tail})")
        if len(span) == 1 and across > 1 and count >= across / 2:
            return Diagnosis("one-slice", _slice(axis, span.start, shape))
    if tail := _tail(int(evidence.wrong.argmax()), size, count):
        return Diagnosis("tail", f"{TAIL} the flattened output ({tail})")
    if count == 1 and size >= _FEWEST_ELEMENTS:
        return Diagnosis("one-element", f"the element {_index(box, shape)}")
    boxed = math.prod(map(len, box))
    if count >= max(0.9 * boxed, 4) and boxed <= size / 2:
        return Diagnosis("one-block", f"the block {_index(box, shape)}")
    return None


def border(evidence: Evidence) -> Diagnosis | None:
    """Detects errors only at the edges of the last two axes, as when a convolution is padded wrongly."""
    if len(evidence.shape) < 2 or evidence.count < _FEWEST_ELEMENTS or not _stands_out(evidence):
        return None
    for depth in (1, 2, 3):
        inside = evidence.wrong[..., depth:-depth, depth:-depth]
        if (
            min(inside.shape[-2:]) > 1
            and not inside.any()
            and evidence.count >= (evidence.wrong.size - inside.size) / 4
        ):
            text = f"only a border {depth} deep around the last two axes is wrong, as it is with the wrong padding"
            return Diagnosis("border", text)
    return None


def _stands_out(evidence: Evidence) -> bool:
    """Whether the wrong elements are far worse than the rest, and not just the peak of errors that are everywhere."""
    shares = evidence.shares.reshape(-1)
    places = spaced(len(shares), 4096)
    right = places[shares[places] <= 1]
    if np.count_nonzero(evidence.at(right).expected) <= len(right) / 20:
        # A kernel gets zeros right even by doing nothing.
        return False
    usual = float(np.quantile(shares[right], 0.9))
    return bool(np.median(shares[evidence.faults.places]) > max(8 * usual, 2))


def _box(evidence: Evidence) -> list[range]:
    """For each axis, the range of indices that holds all the wrong elements."""
    axes = range(len(evidence.shape))
    hits = (np.flatnonzero(evidence.wrong.any(axis=tuple(x for x in axes if x != axis))) for axis in axes)
    return [range(int(hit[0]), int(hit[-1]) + 1) for hit in hits]


def _tail(first: int, length: int, wrong: float) -> str | None:
    """Describes what whole blocks leave of `length`, if the `wrong` elements from `first` on fill most of that."""
    blocks = [block for block in _BLOCKS if 0 < length - length % block <= first]
    left = length % blocks[0] if blocks else 0
    if not left or wrong < 0.6 * left:
        return None
    return f"the last {left:,} of {length:,}{past_blocks(length, left)}"


def past_blocks(length: int, left: int) -> str:
    """A clause that names the block sizes which leave a remainder of `left` in `length`. Empty if none does."""
    sizes = [f"{block:,}" for block in _BLOCKS if block < length and length % block == left]
    if len(sizes) > 4:
        return f", past the last whole block of a power of two from {sizes[0]} to {sizes[-1]}"
    listed = " or ".join(filter(None, [", ".join(sizes[:-1]), *sizes[-1:]]))
    return listed and f", past the last whole block of {listed}"


def _slice(axis: int, index: int, shape: tuple[int, ...]) -> str:
    position = "the last" if index == shape[axis] - 1 else "one"
    if len(shape) == 2:
        noun = ("row", "column")[axis]
    else:
        nouns = {
            0: "batch entry",
            len(shape) - 1: "column",
            len(shape) - 2: "row" if len(shape) == 3 else "row or head",
        }
        noun = nouns.get(axis, "head or channel")
    return f"{position} {noun} (index {index} of axis {axis})"


def _index(box: list[range], shape: tuple[int, ...]) -> str:
    parts = (
        str(span.start) if len(span) == 1 < size else ":" if len(span) == size else f"{span.start}:{span.stop}"
        for span, size in zip(box, shape, strict=True)
    )
    return f"[{', '.join(parts)}]"

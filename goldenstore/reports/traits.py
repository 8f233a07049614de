"""Lists the traits that may explain why some of an operator's cases fail, such as dtypes, sizes, layouts and modules.

Traits come from the results alone, so that a saved report can be grouped without its bundles.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from goldenstore.model.dtypes import is_floating
from goldenstore.model.result import InputTensor, Result

_MOST_INPUTS = 6
_MOST_RANK = 6
_BLOCKS = (16, 8, 32, 64, 128, 256, 4, 2)

Column = np.ndarray[Any, np.dtype[Any]]


class Trait(NamedTuple):
    """One property, such as "a last dimension over 1,024", and the cases that have it."""

    text: str
    """The property in words that can follow "cases with", or else the name of a dtype."""
    cases: int
    """A bit set: bit `n` is set if case `n` has the trait."""
    cost: float
    """The evidence needed to accept the trait as an explanation. Common causes of bugs need less."""
    is_dtype: bool = False
    subject: str = ""
    """The start of the text, which is said only once when two traits of a condition share it."""


def dtype_of(result: Result) -> str:
    """The dtype that a case is listed under: that of its first floating input, or else of its first input."""
    dtypes = [tensor.dtype for tensor in result.input_tensors]
    return next(filter(is_floating, dtypes), dtypes[0] if dtypes else "")


def bits(flags: Column) -> int:
    """Packs an array of booleans into an integer, with element `n` as bit `n`."""
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def traits(results: Sequence[Result]) -> list[Trait]:
    """The traits that some of the results have and others lack. Of those that pick the same cases, the cheapest is
    kept.
    """
    inputs = [result.input_tensors[:_MOST_INPUTS] for result in results]
    found: dict[int, Trait] = {}
    everything = itertools.chain(
        _of_dtypes(results), _of_sizes(inputs), _of_magnitudes(inputs), _of_labels(results, inputs)
    )
    for trait in sorted(everything, key=lambda trait: trait.cost):
        found.setdefault(trait.cases, trait)
    return [trait for cases, trait in found.items() if 0 < cases.bit_count() < len(results)]


def _layouts(tensor: InputTensor) -> list[str]:
    """The ways in which a tensor's layout is unusual."""
    layouts = {
        "non-contiguous": tensor.strides is not None,
        "broadcast": 0 in (tensor.strides or ()),
        "offset": tensor.offset != 0,
        f"format-{tensor.format}": tensor.format is not None,
    }
    return [name for name, holds in layouts.items() if holds]


def _of_dtypes(results: Sequence[Result]) -> Iterator[Trait]:
    column = np.array([dtype_of(result) for result in results])
    each = {str(dtype): bits(column == dtype) for dtype in np.unique(column)[:32] if dtype}
    for dtype, cases in each.items():
        yield Trait(dtype, cases, 0.5, is_dtype=True)
    for first, second in itertools.combinations(each, 2):
        cost = 1.0 if (first, second) == ("bfloat16", "float16") else 3.0
        yield Trait(f"{first} or {second}", each[first] | each[second], cost, is_dtype=True)


def _of_sizes(inputs: Sequence[Sequence[InputTensor]]) -> Iterator[Trait]:
    lasts: list[Column] = []
    for number in range(max(map(len, inputs), default=0)):
        shapes = [own[number].shape if number < len(own) else None for own in inputs]
        ranks = np.array([-1 if shape is None else len(shape) for shape in shapes])
        of, later = f" in input.{number}", number / 10
        for rank in np.unique(ranks[ranks >= 0]):
            yield Trait(f"{rank} dimensions{of}", bits(ranks == rank), 3 + later)
        for depth in range(1, min(int(ranks.max()), _MOST_RANK) + 1):
            sizes = np.array([shape[-depth] if shape and depth <= len(shape) else -1 for shape in shapes])
            if depth == 1:
                lasts.append(sizes)
            else:
                name = "a second-last dimension" if depth == 2 else f"a dimension -{depth}"
                yield from _of_size(sizes, name + of, later + depth / 4)
        counts = np.array([-1 if shape is None else np.prod(shape, dtype=float) for shape in shapes])
        yield Trait(f"an empty input.{number}", bits(counts == 0), 1.5 + later)
        yield from _of_size(counts, f"an element count{of}", later + 1)
    alike = all(((sizes == lasts[0]) | (sizes < 0)).all() for sizes in lasts)
    for number, sizes in enumerate(lasts[:1] if alike else lasts):
        yield from _of_size(sizes, "a last dimension" + f" in input.{number}" * (not alike), number / 10)


def _of_size(sizes: Column, name: str, extra: float) -> Iterator[Trait]:
    def trait(predicate: str, flags: Column, cost: float) -> Trait:
        return Trait(f"{name} {predicate}", bits(flags & (sizes >= 0)), cost + extra, subject=name)

    for place, block in enumerate(_BLOCKS):
        cost = 1 if block == 16 else 2 + place / 10
        yield trait(f"that is no multiple of {block}", sizes % block != 0, cost)
        yield trait(f"that is a multiple of {block}", sizes % block == 0, cost + 2.5)
    yield trait("of 1", sizes == 1, 2)
    # A kernel's size limit is most likely a power of two. Of the powers that split the cases in the same way, the costs
    # favour the one nearest to the failing sizes.
    for power in range(int(sizes.max(initial=0)).bit_length() + 1):
        yield trait(f"over {2**power:,}", sizes > 2**power, 3.5 - power / 100)
        yield trait(f"under {2**power:,}", sizes < 2**power, 4 + power / 100)


def _of_magnitudes(inputs: Sequence[Sequence[InputTensor]]) -> Iterator[Trait]:
    """Whether an input's largest value is over or under each power of ten that tells some of the cases apart."""
    for number in range(max(map(len, inputs), default=0)):
        # An input that was not measured, or is all zeros, has none of these traits.
        largest = np.array([(own[number].magnitude if number < len(own) else None) or np.nan for own in inputs])
        for power in np.unique(np.floor(np.log10(largest[np.isfinite(largest)])).clip(-300, 300)):
            low, high, cost = 10.0**power, 10.0 ** (power + 1), 2 + number / 10
            yield Trait(f"a magnitude of {low:g} or more in input.{number}", bits(largest >= low), cost)
            yield Trait(f"a magnitude under {high:g} in input.{number}", bits(largest < high), cost + 0.05)


def _of_labels(results: Sequence[Result], inputs: Sequence[Sequence[InputTensor]]) -> Iterator[Trait]:
    holders: dict[tuple[str, float], list[int]] = defaultdict(list)
    for position, (result, own) in enumerate(zip(results, inputs, strict=True)):
        for label in _labels(result, own):
            holders[label].append(position)
    # Only the commonest labels are kept, since a rare one cannot explain a group in a large run.
    for (text, cost), positions in sorted(holders.items(), key=lambda item: -len(item[1]))[:500]:
        flags = np.zeros(len(results), bool)
        flags[positions] = True
        yield Trait(text, bits(flags), cost)


def _labels(result: Result, inputs: Sequence[InputTensor]) -> Iterator[tuple[str, float]]:
    for number, one in enumerate(inputs):
        if number:
            yield f"{one.dtype} input.{number}", 2.5
        for layout in _layouts(one):
            article = "an" if layout == "offset" else "a"
            yield f"{article} {layout} input", 1.2
            yield f"{article} {layout} input.{number}", 1.5
    for parameters in re.findall(r"\[(.*?)\](?=/|$)", result.id):
        for parameter in re.split(r",(?=[^\[\](),=]+=)", parameters):
            yield parameter, 2.2
    yield f"the name {result.id.partition('[')[0]}", 4.5
    if result.module:
        yield f"the module {result.module}", 1.0
    if result.step:
        yield "a step after the first", 2.0
    for tag in result.tags:
        yield f"the tag {tag}", 0.4 if tag == "cpu-inaccurate" else 3.0

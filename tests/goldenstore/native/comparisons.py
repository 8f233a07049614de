"""Seeded calls of the native passes, with what the NumPy statement of each gives."""

from typing import NamedTuple

import numpy as np
import pytest
import torch

from goldenstore.native import KINDS
from goldenstore.verdict.calibrated.error_ratios import Terms, plain_tally

NAMES = list(KINDS)
WIDTHS = dict(zip(NAMES, (2, 2, 4, 8, 2), strict=True))
LARGEST = {name: torch.finfo(getattr(torch, name)).max for name in NAMES[:4]}


class Comparison(NamedTuple):
    """The arguments of `Passes.tally`."""

    actual: tuple
    expected: tuple
    permitted: tuple
    count: int
    skipped: bytes | None
    widen: float
    largest: float
    saturates: bool
    row_length: int
    column: int


def encoded(values, kind):
    with np.errstate(all="ignore"):
        if kind == "bfloat16":
            return (values.astype("<f4").view("<u4") >> 16).astype("<u2")
        return (values.view("<u8") >> 48).astype("<u2") if kind == "top-of-float64" else values.astype(kind)


def decoded(numbers, count, precision):
    data, kind, in_planes, first = numbers
    name, flat = NAMES[kind], np.frombuffer(data, np.uint8)
    flat = flat[: len(flat) // WIDTHS[name] * WIDTHS[name]]
    flat = flat.reshape(WIDTHS[name], -1).T.flatten() if in_planes else flat
    if name == "bfloat16":
        values = (flat.view("<u2").astype("<u4") << 16).view("<f4")
    else:
        values = (flat.view("<u2").astype("<u8") << 48).view("<f8") if name == "top-of-float64" else flat.view(name)
    with np.errstate(all="ignore"):
        return values[first : first + count].astype(precision)


def drawn_comparison(seed):
    """Mostly an output that is near its expected values, with some of everything that makes the rule branch."""
    draw = np.random.default_rng(seed)
    count = int(draw.choice([1, 7, 8, 9, 511, 512, 513, draw.integers(1, 3000)]))
    kinds = draw.choice(NAMES[:4]), draw.choice(NAMES[:4]), draw.choice(["bfloat16", "top-of-float64"])
    largest = LARGEST[kinds[0]]
    expected = draw.standard_normal(count) * draw.choice([1, 1e-6, 1e3])
    permitted = np.abs(expected) * 0.1 + 1e-6
    actual = expected + permitted * draw.uniform(-0.5, 0.5, count)
    # Each row is an actual value, an expected one and a tolerance. These are right, at least on a chip that saturates.
    special = [(np.inf, np.inf, 0), (np.nan, np.nan, 1), (1, 1, 0), (0.0, -0.0, 0)]
    special += [(np.inf, 0.98 * largest, 0.1 * largest)]
    special += [(-largest, -np.inf, 0), (3, np.nan, 0)] * (draw.random() < 0.5)
    special += [(np.nan, 1, 1), (np.inf, -np.inf, 1), (2, 1, 0), (-np.inf, 5, 1), (3, 1, 1.5)] * (draw.random() < 0.3)
    for place in draw.integers(0, count, draw.choice([0, 1, 20])):
        actual[place], expected[place], permitted[place] = special[draw.integers(len(special))]

    def stored(values, kind):
        first, in_planes = int(draw.integers(0, 40)), bool(draw.random() < 0.5)
        elements = encoded(np.concatenate([np.ones(first), values, np.ones(draw.integers(0, 3))]), kind)
        data = elements.view(np.uint8).reshape(len(elements), -1)
        data = draw.integers(0, 256, data.shape, np.uint8) if seed % 10 == 0 else data
        return (data.T if in_planes else data).tobytes(), KINDS[kind], in_planes, first

    skipped = (draw.random(count) < 0.2).tobytes() if draw.random() < 0.3 else None
    row_length = int(draw.choice([0, 0, 1, 5, 128, 700]))
    return Comparison(
        *map(stored, (actual, expected, permitted), kinds),
        count,
        skipped,
        float(draw.choice([1, 1, 0.3, 2.5])),
        largest,
        bool(draw.random() < 0.5),
        row_length,
        int(draw.integers(row_length or 1)),
    )


def assert_is_plain_tally(found, call):
    """`found` is what `Passes.tally` gave for the comparison `call`."""
    precision = np.float64 if any(numbers[1] >= KINDS["float64"] for numbers in call[:3]) else np.float32
    skipped = None if call.skipped is None else np.frombuffer(call.skipped, np.uint8)[: call.count] != 0
    arrays = (decoded(numbers, call.count, precision) for numbers in call[:3])
    plain = plain_tally(*arrays, skipped, Terms(*call[5:9]), call.column)
    assert tuple(found[:4]) == plain[:4]
    if not plain.mismatches:
        assert found[4:7] == pytest.approx(plain[4:7], rel=1e-5, abs=1e-6 * call.count)
        if call.row_length:
            sums, scale = np.frombuffer(found[7]).reshape(-1, 3), np.abs(plain.row_sums).max(1, keepdims=True)
            assert sums.shape == plain.row_sums.shape and (np.abs(sums - plain.row_sums) <= 1e-9 * scale).all()
    return plain

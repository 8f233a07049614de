"""Concat and Split, which join two tensors along an axis and cut one into parts."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references.atb.operation import AcceptedCall, Drawing, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import A5, CHIPS, F32, HALVES, I8, I16, I32, I64
from goldenstore.recorders.references.atb.rules.shapes import ANY, Axes


class Concat(Operation):
    chips = CHIPS

    def rules(self, c: Rules) -> None:
        x = c.input("x", [*HALVES, F32, I8, I16, I32, I64] if c.chip == A5 else HALVES, [Axes()])
        axis = c.integer("concatDim", 0, range(-x.rank, x.rank)) % x.rank
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        c.statuses(rank="TENSOR_DIM")
        y = c.input("y", x.dtype, [*before, ANY, *after])
        c.output("z", x.dtype, [*before, x.shape[axis] + y.shape[axis], *after], accepts="same size")

    def reference(self, call: AcceptedCall, x: Tensor, y: Tensor) -> Tensor:
        return torch.cat([x, y], call["concatDim"])


class Split(Operation):
    chips = CHIPS

    def rules(self, c: Rules) -> None:
        count = c.integer("splitNum", 2, [2, 3])
        x = c.input("x", [*HALVES, I64] if count == 2 else HALVES, [Axes()])
        given_axis = c.integer("splitDim", 0, range(-x.rank, x.rank))
        axis = given_axis % x.rank
        length = x.shape[axis]

        def uneven(drawing: Drawing) -> list[int]:
            if given_axis < 0 or length < count or (length % count == 0 and drawing.random() < 0.7):
                return []
            cuts = [0, *sorted(drawing.sample(range(1, length), count - 1)), length]
            return [end - start for start, end in itertools.pairwise(cuts)]

        if sizes := c.integers("splitSizes", [], low=1, draw=uneven):
            c.require(given_axis >= 0, "splitDim must not be negative with splitSizes", "INVALID_PARAM")
            adds_up = len(sizes) == count and sum(sizes) == length
            c.require(adds_up, f"splitSizes must be {count} sizes that sum to {length}", "INVALID_PARAM")
        else:
            c.require(length % count == 0, f"the axis of size {length} must be divisible by splitNum, {count}")
        for number, size in enumerate(sizes or [length // count] * count):
            c.output(f"part{number}", x.dtype, [*x.shape[:axis], size, *x.shape[axis + 1 :]], accepts="same size")

    def reference(self, call: AcceptedCall, x: Tensor) -> Sequence[Tensor]:
        axis = call["splitDim"]
        return x.split([part.shape[axis] for part in call.outputs.values()], axis)

"""Gather, which picks whole slices along one axis, batch by batch, as TensorFlow's `gather` does."""

import math

import torch
from torch import Tensor

from goldenstore.recorders.references.atb.operation import AcceptedCall, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import B310, BF16, CHIPS, F16, F32, I32, I64
from goldenstore.recorders.references.atb.rules.shapes import Axes


class Gather(Operation):
    chips = CHIPS
    repairs = ("dtype", "shape")

    def rules(self, c: Rules) -> None:
        axis = c.integer("axis", 0, low=0, draw=range(4))
        batch_axes = c.integer("batchDims", 0, range(axis + 1))
        x = c.input("x", F16 if c.chip == B310 else [F16, F32, BF16, I32, I64], [Axes()])
        c.require(axis < x.rank, f"axis must be below x's rank, {x.rank}", "INVALID_PARAM")
        indices = c.input("indices", [I64, I32], [*x.shape[:batch_axes], Axes(0)], legal=(0, x.shape[axis]))
        c.output("y", x.dtype, [*x.shape[:axis], *indices.shape[batch_axes:], *x.shape[axis + 1 :]])

    def reference(self, call: AcceptedCall, x: Tensor, indices: Tensor) -> Tensor:
        axis, batches = call["axis"], math.prod(x.shape[: call["batchDims"]])
        x = x.reshape(batches, -1, x.shape[axis], math.prod(x.shape[axis + 1 :]))
        picks = indices.long().reshape(batches, 1, -1, 1).expand(-1, x.shape[1], -1, x.shape[3])
        return torch.gather(x, 2, picks).reshape(call.outputs["y"].shape)

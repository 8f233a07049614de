"""Operations that write into their first input and have no output: SetValue and ScatterElementsV2."""

import numpy as np
import torch
from torch import Tensor

from goldenstore.recorders.references.atb.operation import (
    REQUIRED,
    AcceptedCall,
    Data,
    Drawing,
    Inputs,
    Operation,
    Rules,
)
from goldenstore.recorders.references.atb.rules.row import A2, BF16, F16, F32, I8, I32, I64, U8
from goldenstore.recorders.references.atb.rules.shapes import Axes, Size


class SetValue(Operation):
    repairs = ("dtype", "shape")

    def rules(self, c: Rules) -> None:
        dst = c.input("dst", [F16, F32, BF16, I32, I64], [Axes(2)])

        def draw_starts(drawing: Drawing) -> list[int]:
            cut = (0, drawing.randrange(1, dst.rank))
            return [drawing.randrange(size) if axis in cut else 0 for axis, size in enumerate(dst.shape)]

        def draw_ends(drawing: Drawing) -> list[int]:
            pairs = zip(starts, dst.shape, strict=True)
            return [drawing.randint(min(start + 1, size), size) if start else size for start, size in pairs]

        starts = c.integers("starts", REQUIRED, dst.rank, low=0, draw=draw_starts)
        ends = c.integers("ends", REQUIRED, dst.rank, draw=draw_ends)
        c.integers("strides", REQUIRED, dst.rank, low=1, high=1)
        inside = all(start < end <= size for start, end, size in zip(starts, ends, dst.shape, strict=True))
        c.require(inside, "the window must lie within dst and not be empty", "INVALID_PARAM")
        c.statuses(size="PARAM")
        src = c.input("src", dst.dtype, [end - start for start, end in zip(starts, ends, strict=True)])
        narrower = sum(part != whole for part, whole in zip(src.shape[1:], dst.shape[1:], strict=True))
        c.require(narrower == 1, "src and dst must differ on exactly one axis besides the first")
        c.changes(dst)

    def reference(self, call: AcceptedCall, dst: Tensor, src: Tensor) -> Tensor:
        dst = dst.clone()
        dst[tuple(map(slice, call["starts"], call["ends"]))] = src
        return dst


class ScatterElementsV2(Operation):
    chips = (A2,)
    repairs = ("dtype", "shape")

    def rules(self, c: Rules) -> None:
        c.integer("axis", -1, [-1], repair=-1)
        c.integer("reduction", 0, [0, 1])
        c.statuses(rank="TENSOR_DIM")
        x = c.input("x", [F16, F32, BF16, I8, U8, I32], [Axes()], firm=True, bounds=(0, 20))
        within = [Size(high=size) if axis in (0, x.rank - 1) else size for axis, size in enumerate(x.shape)]
        indices = c.input("indices", [I32, I64], within, legal=(0, x.shape[-1]))
        c.input("updates", x.dtype, indices.shape, bounds=(0, 20))
        c.changes(x)

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        if call["reduction"]:
            return {}
        # Which of two writes to one place wins is not defined.
        *leading, count = call.inputs["indices"].shape
        order = data.rng.random((*leading, call.inputs["x"].shape[-1]), dtype=np.float32).argsort()
        return {"indices": order[..., :count]}

    def reference(self, call: AcceptedCall, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        if not call["reduction"]:
            return x.scatter(-1, indices.long(), updates)
        wide = torch.float32 if x.is_floating_point() else x.dtype
        return x.to(wide).scatter_add(-1, indices.long(), updates.to(wide))

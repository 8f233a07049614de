"""Operations whose elements are picked by a mask or an index: Fill, Where, Onehot and Nonzero."""

import torch
from torch import Tensor
from torch.nn import functional

from goldenstore.execution.tensors import torch_dtype
from goldenstore.recorders.references.atb.operation import AcceptedCall, Data, Inputs, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import A1, A2, A5, BOOL, CHIPS, F16, HALVES, I8, I32, I64, P310
from goldenstore.recorders.references.atb.rules.shapes import MAX_RANK, Axes, broadcast, broadcast_to, broadcasts_with


class Fill(Operation):
    chips = CHIPS

    def rules(self, c: Rules) -> None:
        masked = c.flag("withMask", True, draw=[True, True, False])
        c.since("9.1", on=A5)
        c.numbers("value", [], range(1, 2), draw=[[0], [1], [-10000], [2.5], [-7]])
        c.statuses(rank="TENSOR_DIM")
        if masked:
            x = c.input("x", [*HALVES, I32], [Axes()])
            c.input("mask", [BOOL, I8], broadcast_to(x.shape), legal=(0, 2))
            c.output("y", x.dtype, x.shape)
        else:
            c.output("y", F16, c.integers("outDim", [], range(1, MAX_RANK + 1), low=1))

    def reference(self, call: AcceptedCall, x: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        y = call.outputs["y"]
        value = torch.tensor(float(call["value"][0])).to(torch_dtype(y.dtype))
        return value.expand(y.shape) if x is None or mask is None else torch.where(mask != 0, value, x)


class Where(Operation):
    repairs = ("dtype", "shape")

    def rules(self, c: Rules) -> None:
        c.statuses(rank="TENSOR_DIM")
        x = c.input("x", F16, [Axes()], index=1)
        y = c.input("y", F16, broadcasts_with(x.shape), index=2)
        shared = [min(pair) for pair in zip(x.shape[::-1], y.shape[::-1], strict=False)][::-1]
        c.input("condition", I8, broadcast_to(shared), legal=(0, 2))
        c.statuses()
        c.output("z", F16, broadcast(x.shape, y.shape))

    def reference(self, call: AcceptedCall, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return torch.where(condition != 0, x, y)


class Onehot(Operation):
    chips = (A2, P310, A1)
    repairs = ("dtype", "shape")

    def rules(self, c: Rules) -> None:
        # ATB's own reference always puts the new axis last, so its tester can only judge that.
        axis = c.integer("axis", 0, low=-1, draw=[-1])
        c.after_creation()
        depth = c.integer("depth", 0, low=1, draw=[1, 2, 7, 16, 33])
        c.statuses(rank="TENSOR_SIZE", size="TENSOR_SIZE")
        x = c.input("x", [I64, I32], [Axes(1, MAX_RANK - 1)], legal=(0, depth))
        c.require(axis <= x.rank, f"axis must be at most {x.rank}", "INVALID_PARAM")
        c.input("one", x.dtype, [1], legal=(1, 2), fill="one")
        c.input("zero", x.dtype, [1], legal=(0, 1), fill="zero")
        axis %= x.rank + 1
        c.output("y", x.dtype, [*x.shape[:axis], depth, *x.shape[axis:]])

    def reference(self, call: AcceptedCall, x: Tensor, one: Tensor, zero: Tensor) -> Tensor:
        return torch.where(x.unsqueeze(-1) == torch.arange(call["depth"]), one, zero).movedim(-1, call["axis"])


class Nonzero(Operation):
    chips = (A2,)

    def rules(self, c: Rules) -> None:
        x = c.input("x", I64, [Axes()], bounds=(0, 2))
        c.output("coordinates", I64, [x.rank, x.numel])
        c.output("count", I64, [1])

    def has_structured_inputs(self, call: AcceptedCall) -> bool:
        return False

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        x = call.inputs["x"]
        return {"x": data.uniform(x, 0, 2)} if x.fill == "customize" else {}

    def reference(self, call: AcceptedCall, x: Tensor) -> tuple[Tensor, Tensor]:
        found = x.nonzero().T
        return functional.pad(found, (0, x.numel() - found.shape[1])), torch.tensor([found.shape[1]])

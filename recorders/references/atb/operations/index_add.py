"""IndexAdd: slices are added in place, at the positions that a list names."""

from torch import Tensor

from goldenstore.recorders.references.atb.operation import REQUIRED, AcceptedCall, Data, Inputs, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import A1, A2, HALVES, I32, P310
from goldenstore.recorders.references.atb.rules.shapes import ANY, Axes, Size

SCALED, VALID_PREFIX = 1, 2


class IndexAdd(Operation):
    chips = (A2, P310, A1)
    repairs = ("dtype", "shape")

    def rules(self, c: Rules) -> None:
        prefix = c.integer("indexType", REQUIRED, [SCALED, VALID_PREFIX]) == VALID_PREFIX
        if prefix:
            c.only_on(A2, what="indexType 2")
        c.statuses(rank="TENSOR_SIZE")
        var = c.input("var", HALVES, [ANY, Size(high=8192)] if prefix else [Axes()])
        axis = c.integer("axis", 0, [0] if prefix else range(-var.rank, var.rank)) % var.rank
        (count,) = c.input("indices", I32, [ANY], legal=(0, var.shape[axis])).shape
        c.input("updates", var.dtype, [*var.shape[:axis], count, *var.shape[axis + 1 :]])
        if prefix:
            c.input("valid", I32, [1], legal=(count // 2, count + 1))
        else:
            c.input("alpha", var.dtype, [1])
        c.statuses()
        c.output("y", var.dtype, var.shape, inplace=var)

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        size, count = call.inputs["var"].shape[call["axis"]], call.inputs["indices"].numel
        distinct = call["indexType"] == SCALED and count <= size
        return {"indices": data.rng.choice(size, count, replace=not distinct)}

    def reference(
        self,
        call: AcceptedCall,
        var: Tensor,
        indices: Tensor,
        updates: Tensor,
        alpha: Tensor | None = None,
        valid: Tensor | None = None,
    ) -> Tensor:
        if valid is not None:
            indices, updates = indices[: int(valid)], updates[: int(valid)]
        added = updates.float() if alpha is None else updates.float() * alpha.float()
        return var.float().index_add(call["axis"], indices.long(), added)

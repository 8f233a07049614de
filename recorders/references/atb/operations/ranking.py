"""Operations that keep the largest values: Sort and GroupTopk."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references.atb.operation import REQUIRED, AcceptedCall, Data, Inputs, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import A2, A5, CHIPS, F32, HALVES, I32
from goldenstore.recorders.references.atb.rules.shapes import ANY, Axes, Size

_MOST_EXPERTS = 1024


class Sort(Operation):
    chips = CHIPS

    def rules(self, c: Rules) -> None:
        x = c.input("x", [*HALVES, F32] if c.chip in (A2, A5) else HALVES, [Axes()], bounds=(-100, 100))
        (count,) = c.integers("num", REQUIRED, 1, low=1, high=x.shape[-1])
        c.output("values", x.dtype, [*x.shape[:-1], count])
        c.output("indices", I32, [*x.shape[:-1], count])

    def reference(self, call: AcceptedCall, x: Tensor) -> Sequence[Tensor]:
        return x.topk(call["num"][0])


class GroupTopk(Operation):
    chips = (A2,)
    repairs = ("dtype", "shape")

    def rules(self, c: Rules) -> None:
        groups = c.integer("groupNum", 1, low=1, draw=[1, 2, 3, 4, 8, 16, 33])
        c.integer("k", 0, range(1, groups + 1))
        summed = c.integer("groupMultiFlag", 0, [0, 1])
        best = c.integer("n", 1, low=1, draw=[1, 2, 2, 4]) if summed else 1
        c.keep(best=best)
        scores = c.input(
            "scores",
            HALVES,
            [ANY, Size(high=_MOST_EXPERTS, draw=[groups * size for size in (1, 2, 5, 8, 17, 32)])],
            firm=True,
            bounds=(0, 1),
        )
        experts = scores.shape[1]
        c.require(experts % groups == 0, f"groupNum must divide the {experts} experts", "INVALID_PARAM")
        c.require(best <= experts // groups, "n must be at most the size of a group", "INVALID_PARAM")
        c.input("numbers", I32, [_MOST_EXPERTS])
        c.output("y", scores.dtype, scores.shape, inplace=scores)

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        return {"numbers": torch.arange(_MOST_EXPERTS)}

    def reference(self, call: AcceptedCall, scores: Tensor, numbers: Tensor) -> Tensor:
        groups = scores.unflatten(1, (call["groupNum"], -1))
        merits = groups.float().topk(call["best"]).values.sum(-1)
        losers = merits.sort(dim=-1, descending=True, stable=True).indices[:, call["k"] :]
        dropped = torch.zeros(merits.shape, dtype=torch.bool).scatter(1, losers, True)
        return groups.masked_fill(dropped.unsqueeze(-1), 0).flatten(1)

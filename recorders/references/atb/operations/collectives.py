"""The collectives that only move or reduce data: AllGather, AllReduce, ReduceScatter, Broadcast and AllToAll."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references.atb.collective import Collective, group_rules
from goldenstore.recorders.references.atb.operation import AcceptedCall, Operand, Rules
from goldenstore.recorders.references.atb.rules.row import (
    A1,
    A2,
    A3,
    A5,
    BF16,
    CHIPS,
    F16,
    F32,
    HALVES,
    I8,
    I16,
    I32,
    I64,
    P310,
)
from goldenstore.recorders.references.atb.rules.shapes import ANY, MAX_RANK, Axes, OneOf, Size

_DTYPES = (F16, F32, BF16, I8, I16, I32, I64)
_REDUCTIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "sum": torch.add,
    "prod": torch.mul,
    "max": torch.maximum,
    "min": torch.minimum,
}


def _reduction(c: Rules, key: str, backend: str) -> str:
    multiplies = backend == "hccl" and c.chip != A5
    return c.text(key, "sum", [name for name in _REDUCTIONS if name != "prod" or multiplies])


def _require_reducible(c: Rules, x: Operand, reduction: str, backend: str) -> None:
    lacking: Sequence[str] = ()
    if backend == "lccl":
        lacking = [I64]
    elif c.chip == A1 or (c.chip == A2 and reduction == "prod"):
        lacking = [I16, BF16]
    elif c.chip == P310:
        lacking = [I64] if reduction == "sum" else [I64, I16]
    c.require(x.dtype not in lacking, f"{backend} has no {reduction} of {x.dtype} on {c.soc}", "INVALID_TENSOR_DTYPE")


def _reduced(tensors: Sequence[Tensor], reduction: str) -> Tensor:
    # The reduction stays in the tensors' own dtype, since a ring of ranks rounds the partial result each time that it
    # is passed on.
    if reduction == "sum" and len(tensors) > 2 and tensors[0].is_floating_point():
        # A ring may start at any rank. Summing the positive and negative values separately gives the largest partial
        # sums that any order can have, so the tolerance covers them all.
        gains = functools.reduce(torch.add, [x.clamp(min=0) for x in tensors])
        return gains + functools.reduce(torch.add, [x.clamp(max=0) for x in tensors])
    return functools.reduce(_REDUCTIONS[reduction], tensors)


class AllGather(Collective):
    chips = CHIPS

    def rules(self, c: Rules) -> None:
        ranks, _ = group_rules(c)
        c.statuses(rank="TENSOR_DIM")
        x = c.input("x", _DTYPES, [Axes(1, MAX_RANK - 1)], bounds=(-100, 100))
        c.output("y", x.dtype, [ranks, *x.shape])

    def reference(self, call: AcceptedCall, x: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(x))


class AllReduce(Collective):
    chips = CHIPS

    def rules(self, c: Rules) -> None:
        _, backend = group_rules(c)
        reduction = _reduction(c, "allReduceType", backend)
        quantised = c.integer("quantType", 0, [0, 1, 2] if (backend, reduction) == ("lccl", "sum") else [0])
        if quantised:
            c.integer("outDataType", -1, [1])
            x = c.input("x", I8, [Axes(0), Size(multiple=16, high=2**22 if quantised == 2 else None)], bounds=(-50, 50))
            c.input("scale", F16, [1] if quantised == 1 else OneOf([x.shape[-1]], [1, x.shape[-1]]), shared=True)
            c.input("offset", F16, [1], shared=True)
        else:
            x = c.input("x", _DTYPES, [Axes()], bounds=(-5, 5))
            _require_reducible(c, x, reduction, backend)
        c.statuses(rank="TENSOR_DIM")
        c.output("y", F16 if quantised else x.dtype, x.shape)

    def reference(
        self, call: AcceptedCall, x: Sequence[Tensor], scale: Sequence[Tensor] = (), offset: Sequence[Tensor] = ()
    ) -> Tensor:
        if not scale:
            return _reduced(x, call["allReduceType"])
        total = _reduced([tensor.int() for tensor in x], "sum")
        return (total.float() + len(x) * offset[0].float()) * scale[0].float().flatten()


class ReduceScatter(Collective):
    chips = (A2, A1, A5)
    repairs = ("shape",)

    def rules(self, c: Rules) -> None:
        ranks, backend = group_rules(c, "lccl")
        reduction = _reduction(c, "reduceType", backend)
        c.statuses(rank="TENSOR_DIM")
        x = c.input("x", _DTYPES[:-1], [Size(multiple=ranks), Axes(0)], bounds=(-5, 5))
        _require_reducible(c, x, reduction, backend)
        c.output("y", x.dtype, [x.shape[0] // ranks, *x.shape[1:]])

    def reference(self, call: AcceptedCall, x: Sequence[Tensor]) -> Tensor:
        return _reduced([tensor.chunk(len(x))[call["rank"]] for tensor in x], call["reduceType"])


class Broadcast(Collective):
    chips = (A2, A1)

    def rules(self, c: Rules) -> None:
        group_rules(c)
        c.changes(c.input("x", _DTYPES, [Axes()], bounds=(-100, 100)))

    def reference(self, call: AcceptedCall, x: Sequence[Tensor]) -> Tensor:
        return x[call["rankRoot"]]


class AllToAll(Collective):
    chips = (A2,)

    def rules(self, c: Rules) -> None:
        ranks, backend = group_rules(c)
        c.require(backend == "hccl" or ranks % 2 == 0, "lccl needs an even rankSize")
        layouts = [False] if backend == "hccl" else [False, True] if c.soc == A3 else [True]
        if c.flag("transpose", False, layouts):
            x = c.input("x", [*HALVES, I8], [ANY, Size(multiple=ranks, high=23040 * ranks - 1)], bounds=(-100, 100))
            c.require(x.nbytes <= 190 * 2**20, "a transposed exchange must be at most 190 MiB")
            c.output("y", x.dtype, [x.shape[0] * ranks, x.shape[1] // ranks])
        else:
            x = c.input("x", _DTYPES, [Axes()], bounds=(-100, 100))
            c.require(x.numel % ranks == 0, "the number of elements must be divisible by rankSize")
            c.statuses(rank="TENSOR_DIM")
            c.output("y", x.dtype, x.shape)

    def reference(self, call: AcceptedCall, x: Sequence[Tensor]) -> Tensor:
        sources = x if call["transpose"] else [tensor.flatten() for tensor in x]
        parts = [source.chunk(len(x), dim=-1)[call["rank"]] for source in sources]
        return torch.cat(parts).reshape(call.outputs["y"].shape)

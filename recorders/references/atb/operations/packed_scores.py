"""Training operations on attention scores that are packed flat, one square for each head of each sequence."""

import torch
from torch import Tensor

from goldenstore.recorders.references.atb.operation import REQUIRED, AcceptedCall, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import A2, F16


def _score_count(c: Rules) -> int:
    heads = c.integer("headNum", 0, low=1)
    return heads * sum(length**2 for length in c.integers("qSeqLen", [], range(1, 33), low=1, high=4096))


def _rows(call: AcceptedCall, packed: Tensor) -> list[Tensor]:
    lengths = call["qSeqLen"]
    parts = packed.float().split([call["headNum"] * length**2 for length in lengths])
    return [part.reshape(-1, length) for part, length in zip(parts, lengths, strict=True)]


class FastSoftMax(Operation):
    chips = (A2,)
    repairs = ("shape",)

    def rules(self, c: Rules) -> None:
        c.statuses(size="TENSOR_SIZE")
        x = c.input("x", F16, [_score_count(c)], bounds=(-5, 5))
        c.statuses(rank="TENSOR_DIM", size="TENSOR_SIZE")
        c.output("y", F16, x.shape)

    def reference(self, call: AcceptedCall, x: Tensor) -> Tensor:
        return torch.cat([rows.softmax(-1).flatten() for rows in _rows(call, x)])


class FastSoftMaxGrad(Operation):
    chips = (A2,)
    repairs = ("shape",)
    float32_chips = (A2,)

    def rules(self, c: Rules) -> None:
        y = c.input("y", F16, [_score_count(c)], bounds=(0, 1))
        c.input("dy", F16, y.shape)
        c.statuses(rank="TENSOR_DIM", size="TENSOR_SIZE")
        c.output("dx", F16, y.shape)

    def reference(self, call: AcceptedCall, y: Tensor, dy: Tensor) -> Tensor:
        pairs = zip(_rows(call, y), _rows(call, dy), strict=True)
        return torch.cat([(y * (dy - (y * dy).sum(-1, keepdim=True))).flatten() for y, dy in pairs])


class GenAttentionMask(Operation):
    chips = (A2,)
    repairs = ("shape",)

    def rules(self, c: Rules) -> None:
        heads = c.integer("headNum", 1, low=1)
        lengths = c.integers("seqLen", REQUIRED, range(1, 33), low=1)
        side = c.choose(
            range(max(lengths), max(lengths) + 2**31),
            lambda inputs: inputs[0].shape[2],
            draw=range(max(lengths), max(lengths) + 17),
        )
        c.statuses(rank="TENSOR_DIM")
        c.input("x", F16, [len(lengths), 1, side, side])
        c.output("y", F16, [heads * sum(length**2 for length in lengths)])

    def reference(self, call: AcceptedCall, x: Tensor) -> Tensor:
        corners = [mask[0, :length, :length] for mask, length in zip(x, call["seqLen"], strict=True)]
        return torch.cat([corner.flatten().repeat(call["headNum"]) for corner in corners])

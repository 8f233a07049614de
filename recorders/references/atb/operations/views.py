"""Operations that copy a view of their input: Slice, AsStrided, Transpose and Repeat."""

import torch
from torch import Tensor

from goldenstore.recorders.references.atb.operation import REQUIRED, AcceptedCall, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import (
    A2,
    A5,
    BF16,
    BOOL,
    CHIPS,
    F16,
    F32,
    HALVES,
    I8,
    I32,
    I64,
    P310,
)
from goldenstore.recorders.references.atb.rules.shapes import MAX_RANK, Axes, Size

_RANKS = range(1, MAX_RANK + 1)


class Slice(Operation):
    chips = CHIPS
    repairs = ("shape",)

    def rules(self, c: Rules) -> None:
        c.after_creation()
        offsets = c.integers(
            "offsets", REQUIRED, _RANKS, draw=lambda d: d.choices([0, 0, 1, 3, 16, -1, -5], k=d.rank(_RANKS))
        )
        sizes = c.integers(
            "size",
            REQUIRED,
            len(offsets),
            low=-1,
            draw=lambda d: [d.choice([-1, d.randint(1, -offset) if offset < 0 else d.size(17)]) for offset in offsets],
        )
        c.require(0 not in sizes, "no size may be 0", "INVALID_PARAM")
        window = list(zip(offsets, sizes, strict=True))
        c.require(
            all(offset >= 0 or offset + size <= 0 for offset, size in window),
            "the window must end within the axis",
            "INVALID_PARAM",
        )
        c.statuses(rank="PARAM", size="PARAM")
        least = [Size(low=-offset if offset < 0 else offset + max(size, 1)) for offset, size in window]
        x = c.input("x", [F16, F32, BF16, I8, BOOL, I32], least)
        starts = [offset % length for offset, length in zip(offsets, x.shape, strict=True)]
        c.keep(starts=starts)
        c.statuses(rank="TENSOR_DIM")
        shape = [
            length - start if size == -1 else size for length, start, size in zip(x.shape, starts, sizes, strict=True)
        ]
        c.output("y", x.dtype, shape)

    def reference(self, call: AcceptedCall, x: Tensor) -> Tensor:
        window = zip(call["starts"], call.outputs["y"].shape, strict=True)
        return x[tuple(slice(start, start + size) for start, size in window)]


class AsStrided(Operation):
    def rules(self, c: Rules) -> None:
        c.after_creation()
        sizes = c.integers("size", REQUIRED, _RANKS, low=1, draw=lambda d: [d.size(17) for _ in range(d.randint(1, 4))])
        strides = c.integers("stride", REQUIRED, len(sizes), low=0)
        (offset,) = c.integers("offset", REQUIRED, 1, low=0)
        x = c.input("x", [F16, I64], [Axes()])
        last = offset + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
        c.require(last < x.numel, f"the view reaches element {last} of {x.numel}", "INVALID_PARAM")
        c.statuses(rank="TENSOR_SIZE")
        c.output("y", x.dtype, sizes)

    def reference(self, call: AcceptedCall, x: Tensor) -> Tensor:
        positions = torch.tensor(call["offset"][0])
        for size, stride in zip(call["size"], call["stride"], strict=True):
            positions = positions.unsqueeze(-1) + torch.arange(size) * stride
        return x.flatten()[positions]


class Transpose(Operation):
    chips = CHIPS

    def rules(self, c: Rules) -> None:
        x = c.input("x", [F16, BF16, I8, I32, I64], [Axes()])
        if x.dtype in (I8, I32):
            c.kernel_only_on(A2, P310, A5, what=f"transposing {x.dtype}")
        order = c.integers("perm", REQUIRED, x.rank, low=0, draw=lambda d: d.sample(range(x.rank), x.rank))
        c.require(sorted(order) == list(range(x.rank)), "perm must name each axis once", "INVALID_PARAM")
        c.output("y", x.dtype, [x.shape[axis] for axis in order], accepts="same size")

    def reference(self, call: AcceptedCall, x: Tensor) -> Tensor:
        return x.permute(call["perm"])


class Repeat(Operation):
    chips = CHIPS

    def rules(self, c: Rules) -> None:
        c.since("9.1", on=A5)
        multiples = c.integers(
            "multiples", REQUIRED, _RANKS, low=1, draw=lambda d: d.choices([1, 1, 1, 2, 3, 5], k=d.rank(_RANKS))
        )
        c.statuses(rank="TENSOR_DIM")
        x = c.input("x", HALVES, [Axes(1, len(multiples))])
        # Each repeated axis takes a second one inside the kernel. ATB counts them with both lists aligned at the front.
        repeated = sum(multiple > 1 and size > 1 for multiple, size in zip(multiples, x.shape, strict=False))
        c.require(len(multiples) + repeated <= MAX_RANK, "the rank plus the number of repeated axes must be at most 8")
        sizes = [1] * (len(multiples) - x.rank) + list(x.shape)
        c.output("y", x.dtype, [size * multiple for size, multiple in zip(sizes, multiples, strict=True)])

    def reference(self, call: AcceptedCall, x: Tensor) -> Tensor:
        return x.repeat(call["multiples"])

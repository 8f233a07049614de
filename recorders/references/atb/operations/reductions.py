"""Operations along axes: Reduce, Cumsum and Softmax."""

import itertools

from torch import Tensor

from goldenstore.recorders.references.atb.operation import REQUIRED, AcceptedCall, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import BF16, CHIPS, F16, F32, HALVES, I32
from goldenstore.recorders.references.atb.rules.shapes import Axes

MAX, MIN, SUM = 1, 2, 3


class Reduce(Operation):
    chips = CHIPS

    def rules(self, c: Rules) -> None:
        c.after_creation()
        kind = c.integer("reduceType", REQUIRED, [MAX, MIN, SUM])
        x = c.input("x", HALVES if kind == SUM else [I32, BF16], [Axes()], bounds=None if kind == SUM else (-999, 999))
        axes = c.integers(
            "axis",
            REQUIRED,
            range(1, x.rank + 1),
            low=0,
            high=x.rank - 1,
            draw=lambda d: sorted(d.sample(range(x.rank), d.randint(1, max(x.rank - 1, 1)))),
        )
        c.kernel_needs(len(set(axes)) == len(axes), "axis must not name an axis twice", "RT_FAIL")
        kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
        c.output("y", x.dtype, kept or [1], accepts="same size")

    def reference(self, call: AcceptedCall, x: Tensor) -> Tensor:
        axes, kind = sorted(set(call["axis"])), call["reduceType"]
        y = x.float().sum(axes) if kind == SUM else x.amax(axes) if kind == MAX else x.amin(axes)
        return y.reshape(call.outputs["y"].shape)


class Cumsum(Operation):
    def rules(self, c: Rules) -> None:
        c.flag("exclusive", False, [False])
        c.flag("reverse", False, [False])
        (axis,) = c.integers("axes", REQUIRED, 1, draw=[[0], [1], [2], [3]])
        x = c.input("x", HALVES, [Axes()])
        c.require(0 <= axis < x.rank, f"axes must name one of the {x.rank} axes, from 0", "INVALID_PARAM")
        c.output("y", x.dtype, x.shape, accepts="same size")

    def reference(self, call: AcceptedCall, x: Tensor) -> Tensor:
        return x.float().cumsum(call["axes"][0])


class Softmax(Operation):
    chips = CHIPS

    def rules(self, c: Rules) -> None:
        x = c.input("x", [F16, F32, BF16], [Axes()], bounds=(-5, 5))
        runs = [list(range(start, end)) for start, end in itertools.combinations(range(x.rank + 1), 2)]
        axes = c.integers("axes", REQUIRED, range(1, x.rank + 1), low=-1, high=x.rank - 1, draw=[*runs, [-1]])
        c.require(axes == [-1] or axes in runs, "axes must be consecutive and ascending", "INVALID_PARAM")
        c.output("y", x.dtype, x.shape, accepts="same size")

    def reference(self, call: AcceptedCall, x: Tensor) -> Tensor:
        first, last = call["axes"][0], call["axes"][-1]
        return x.float().flatten(first, last).softmax(first).reshape(x.shape)

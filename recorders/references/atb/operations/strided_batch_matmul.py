"""StridedBatchMatmul: products of matrices of uneven sizes, addressed by strides in flat buffers."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from goldenstore.errors import Unsupported
from goldenstore.recorders.references.atb.operation import REQUIRED, AcceptedCall, Drawing, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import A2, F16
from goldenstore.recorders.references.atb.rules.shapes import Axes
from goldenstore.recorders.references.maths import widen


class _Matrices(NamedTuple):
    """Where one batch of one operand lies: a matrix for each head."""

    start: int
    shape: tuple[int, int, int]
    strides: tuple[int, int, int]

    @property
    def end(self) -> int:
        return self.start + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)) + 1

    def positions(self) -> Tensor:
        return torch.arange(self.start, self.end).as_strided(self.shape, self.strides)


class StridedBatchMatmul(Operation):
    chips = (A2,)
    repairs = ("shape",)

    def rules(self, c: Rules) -> None:
        trans_a, trans_b = c.flag("transA", False), c.flag("transB", False)
        c.after_creation()
        batch = c.integer("batch", 1, low=1, draw=range(1, 5))
        heads = c.integer("headNum", 1, low=1, draw=(1, 2, 3, 8))

        def sizes(drawing: Drawing) -> list[int]:
            return drawing.choices((1, 7, 16, 17, 32, 48), k=batch)

        m, n, k = (c.integers(key, REQUIRED, batch, low=1, draw=sizes) for key in "mnk")
        a = _layout(c, "A", heads, *((k, m) if trans_a else (m, k)))
        b = _layout(c, "B", heads, *((n, k) if trans_b else (k, n)))
        product = _layout(c, "C", heads, m, n)
        for slot, (name, layout) in enumerate((("a", a), ("b", b))):
            _buffer(c, slot, name, layout)
        size = heads * sum(rows * columns for rows, columns in zip(m, n, strict=True))
        c.require(all(part.end <= size for part in product), f"ldc and strideC reach past the output's {size} elements")
        c.output("y", F16, [size])
        c.keep(layouts=(a, b, product))

    def reference(self, call: AcceptedCall, a: Tensor, b: Tensor) -> Tensor:
        products = []
        for in_a, in_b, _ in zip(*call["layouts"], strict=True):
            left, right = widen(a.flatten()[in_a.positions()]), widen(b.flatten()[in_b.positions()])
            products.append(((left.mT if call["transA"] else left) @ (right.mT if call["transB"] else right)).flatten())
        # The output is exactly as large as the products, so they leave a gap only if they overlap.
        positions, order = torch.cat([part.positions().flatten() for part in call["layouts"][2]]).sort()
        if bool((positions.diff() == 0).any()):
            raise Unsupported("StridedBatchMatmul has no defined result when ldc and strideC make products overlap")
        return torch.cat(products)[order]


def _layout(c: Rules, operand: str, heads: int, rows: Sequence[int], columns: Sequence[int]) -> list[_Matrices]:
    """States an operand's row and head strides, and returns where each batch lies in its buffer."""
    side_by_side = [heads * width for width in columns]
    leading = c.integers(f"ld{operand.lower()}", REQUIRED, len(rows), low=1, draw=[columns, side_by_side])
    dense = list(columns) if leading == side_by_side else [h * w for h, w in zip(rows, columns, strict=True)]
    head_strides = c.integers(f"stride{operand}", REQUIRED, len(rows), low=0, draw=[dense])
    layout, start = [], 0
    for height, width, row_stride, head_stride in zip(rows, columns, leading, head_strides, strict=True):
        layout.append(_Matrices(start, (heads, height, width), (head_stride, row_stride, 1)))
        start += heads * height * width
    return layout


def _buffer(c: Rules, slot: int, name: str, layout: Sequence[_Matrices]) -> None:
    """States an input that may have any shape, as long as it has room for every matrix of `layout`."""
    needed, rows = max(part.end for part in layout), sum(part.shape[1] for part in layout)
    roomy = c.choose([False] * 7 + [True], lambda inputs: inputs[slot].numel >= needed)
    buffer = c.input(name, F16, [Axes()] if roomy else [rows, -(-needed // rows)])
    c.require(buffer.numel >= needed, f"{name} must hold {needed} elements")

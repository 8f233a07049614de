"""LinearSparse: the int8 Linear of the 310P. A row declares the weight as it is before compression."""

from torch import Tensor

from goldenstore.recorders.references.atb.operation import AcceptedCall, Data, Inputs, Operation, Rules
from goldenstore.recorders.references.atb.operations.linear import dequantised_product, drawn_scale
from goldenstore.recorders.references.atb.rules.row import F16, I8, I32, I64, ND, NZ, P310
from goldenstore.recorders.references.atb.rules.shapes import Axes, OneOf, Size


class LinearSparse(Operation):
    chips = (P310,)
    repairs = ("dtype", "format", "shape")

    def rules(self, c: Rules) -> None:
        c.flag("transposeA", False, [False])
        c.flag("transposeB", True, [True])
        c.integer("tilingK", 8, [8])
        c.integer("tilingN", 8, [8])
        c.statuses(rank="TENSOR_DIM")
        # Generated sizes stay within those that the weight compressor is documented to support.
        x = c.input("x", I8, [Axes(1, 2, Size(draw=(1, 2, 7, 16))), Size(draw=range(320, 640, 64))], bounds=(-5, 5))
        n = c.input("weight", I8, [Size(draw=(128, 192, 256)), x.shape[-1]], [ND, NZ], bounds=(-5, 5)).shape[0]
        c.input("bias", I32, OneOf([n], [1, n]), bounds=(-10, 10))
        c.input("scale", I64, OneOf([n], [1, n]), bounds=(-2, 2))
        c.input("compress_index", I8, [Size(draw=[1])])
        c.output("y", F16, [*x.shape[:-1], n])

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        return {"scale": drawn_scale(call.inputs["scale"], data)}

    def reference(
        self, call: AcceptedCall, x: Tensor, weight: Tensor, bias: Tensor, scale: Tensor, compress_index: Tensor
    ) -> Tensor:
        return dequantised_product(x, weight.mT, bias, scale)

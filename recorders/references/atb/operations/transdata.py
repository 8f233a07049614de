"""Transdata, which converts a tensor into or out of the NZ layout. The tiles are explicit axes of the NZ tensor."""

from torch import Tensor

from goldenstore.recorders.references.atb.operation import AcceptedCall, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import B310, F16, HALVES, I8, NZ
from goldenstore.recorders.references.atb.rules.shapes import ANY, Axes, Size, round_up
from goldenstore.recorders.references.atb.tiling import from_nz, to_nz

NZ_TO_ND, ND_TO_NZ = 1, 2


class Transdata(Operation):
    repairs = ("dtype", "format", "shape")

    def rules(self, c: Rules) -> None:
        c.after_creation()
        c.statuses(rank="TENSOR_DIM")
        if c.integer("transdataType", 0, [NZ_TO_ND, ND_TO_NZ]) == ND_TO_NZ:
            x = c.input("x", F16 if c.chip == B310 else [*HALVES, I8], [Axes(2, 3)], bounds=(-100, 100))
            batch, rows, columns = (1, *x.shape)[-3:]
            strip = 32 if x.dtype == I8 else 16
            c.output("y", x.dtype, [batch, round_up(columns, strip) // strip, round_up(rows, 16), strip], NZ)
            return
        x = c.input("x", HALVES, [ANY, ANY, Size(multiple=16), 16], NZ)
        padded = [x.shape[2], x.shape[1] * 16]
        crops = c.integers(
            "outCrops", [0, 0], 2, low=1, draw=lambda d: [size - d.randrange(16) for size in padded], repair=padded
        )
        in_last_tile = [round_up(crop, 16) for crop in crops] == padded
        c.require(in_last_tile, f"outCrops must end in the last tiles of {padded}", "INVALID_PARAM")
        c.output("y", x.dtype, [x.shape[0], *crops])

    def reference(self, call: AcceptedCall, x: Tensor) -> Tensor:
        shape = call.outputs["y"].shape
        if call["transdataType"] == NZ_TO_ND:
            return from_nz(x, *shape[1:])
        return to_nz(x.reshape(-1, *x.shape[-2:]), shape[-1])

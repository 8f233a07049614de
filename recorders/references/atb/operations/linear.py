"""Linear: a matrix product, with a bias, an accumulator or int8 dequantisation."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from goldenstore.recorders.references.atb.operation import AcceptedCall, Data, Inputs, Operand, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import (
    A1,
    A2,
    A5,
    B310,
    CHIPS,
    DTYPE_NUMBERS,
    F32,
    HALVES,
    I8,
    I32,
    I64,
    ND,
    NZ,
)
from goldenstore.recorders.references.atb.rules.shapes import ANY, Axes, OneOf, Pattern, Size
from goldenstore.recorders.references.atb.tiling import from_nz
from goldenstore.recorders.references.maths import quantisation, widen

PER_TOKEN = 2
_EITHER = (False, True)


class Linear(Operation):
    chips = CHIPS
    repairs = ("dtype", "format", "shape")
    float32_chips = (A2,)

    def rules(self, c: Rules) -> None:
        self._parameters(c)
        int8, einsum, per_token = c.call["int8"], c.call["matmulType"], c.call["per_token"]
        has_bias, accumulates = c.call["hasBias"], c.call["enAccum"]

        tiles_allowed = not (accumulates or per_token)
        tiled = c.choose([False, False, tiles_allowed], lambda inputs: inputs[1].rank == 4)
        depth = Size(multiple=(32 if int8 and c.call["transposeB"] else 16) if tiled else 1)
        matrix = [depth, ANY] if c.call["transposeA"] else [ANY, depth]
        # Float32 goes to a kernel of its own, made for the gate of a mixture of experts.
        gate = c.chip == A2 and c.call["transposeB"] and not c.call["transposeA"]
        takes_float32 = gate and not (has_bias or accumulates or einsum or tiled) and c.next_rank(2, 3) == 2
        dtypes = [I8] if int8 else [*HALVES, *[F32] * takes_float32]
        x = c.input("x", dtypes, [ANY, *matrix] if einsum else [Axes(0, 1), *matrix], bounds=_bounds(c))
        weight, batches, n = self._weight(c, x, tiled, [ND, NZ] if tiles_allowed and x.dtype != F32 else [ND])

        rows = x.shape[-1 if c.call["transposeA"] else -2]
        shape = [*x.shape[:-2], rows, n]
        per_column = OneOf([batches, n], *[[n]] * (batches == 1))
        if has_bias:
            wide = [F32] * (c.chip in (A2, A5) and weight.format == ND)
            c.input("bias", I32 if int8 else [x.dtype, *wide], per_column, bounds=(-1000, 1000) if int8 else None)
        if per_token:
            c.input("scale", F32, [n], bounds=(-2, 2))
            c.input("token_scale", F32, [rows], bounds=(-2, 2))
        elif int8:
            packed = c.call["outDataType"] == 1 and c.chip != A1
            c.input("scale", I64 if packed else F32, per_column, bounds=(-2, 2))
        if accumulates:
            c.output("y", F32, shape, inplace=c.input("accumulator", F32, shape))
        else:
            c.output("y", DTYPE_NUMBERS[c.call["outDataType"]] if int8 else x.dtype, shape)

    def _parameters(self, c: Rules) -> None:
        recent = c.chip in (A2, A5)
        einsum = c.integer("matmulType", 0, [0, 1] if recent else [0], draw=[0, 0, 0, 0, 0, 1])
        out_types = [-1] if einsum else [-1, 1, 27] if recent else [-1, 1]
        int8 = c.integer("outDataType", -1, out_types, draw=[-1, -1, -1, 1, 27]) != -1
        modes = [0, 1, PER_TOKEN] if recent else [0, 1]
        per_token = c.integer("quantMode", 0, modes if int8 or einsum else [0], draw=None if int8 else [0]) == PER_TOKEN
        may_accumulate = c.chip == A2 and not (int8 or einsum)
        accumulates = c.flag("enAccum", False, _EITHER if may_accumulate else [False], draw=[False, False, False, True])
        early_int8 = int8 and not recent
        c.flag("transposeA", False, [False] if einsum or early_int8 or c.chip == B310 else _EITHER)
        c.flag("transposeB", True, [True] if early_int8 else _EITHER)
        biases = [True] if early_int8 and c.chip != B310 else _EITHER
        c.flag("hasBias", True, [False] if einsum or accumulates or per_token else biases)
        if int8 or einsum:
            c.since("9.1", on=A5)
        c.keep(int8=int8, per_token=int8 and per_token)

    def _weight(self, c: Rules, x: Operand, tiled: bool, formats: Sequence[str]) -> tuple[Operand, int, int]:
        """States the weight, and returns it with the number of matrices that it holds and their output width."""
        einsum, transposed = c.call["matmulType"], c.call["transposeB"]
        k = x.shape[-2 if c.call["transposeA"] else -1]
        batches = x.shape[1] if einsum else x.shape[0] if x.rank == 3 else 1
        # The 950 has no batched form with a bias or with a scale for each channel.
        one_matrix = c.chip == A5 and (c.call["hasBias"] or (c.call["int8"] and not c.call["per_token"]))
        may_share = batches == 1 or not c.call["transposeA"]
        counts = [batches] * (batches == 1 or not one_matrix) + [1] * may_share
        c.require(counts, f"on {c.soc}, this mode takes no transposed batch of x", "INVALID_TENSOR_DIM_NUM")
        if tiled:
            tile = 32 if c.call["int8"] else 16
            tiles: Pattern = [k // tile, Size(multiple=16), tile] if transposed else [Size(draw=(1, 2, 3, 5)), k, tile]
            weight = c.input("weight", x.dtype, [Size(one_of=counts), *tiles], NZ, bounds=_bounds(c))
            return weight, weight.shape[0], weight.shape[2] if transposed else weight.shape[1] * tile
        matrix: Pattern = [ANY, k] if transposed else [k, ANY]
        stacked = x.rank == 3 and batches in counts and not (one_matrix and not c.call["int8"])
        flat = may_share and not einsum and not (c.call["per_token"] and x.rank == 3)
        c.require(stacked or flat, f"no weight suits this x on {c.soc}", "INVALID_TENSOR_DIM_NUM")
        shapes = OneOf(*[matrix] * flat, *[[batches, *matrix]] * stacked)
        weight = c.input("weight", x.dtype, shapes, ND if einsum else formats, bounds=_bounds(c))
        return weight, batches if weight.rank == 3 else 1, weight.shape[-2 if transposed else -1]

    def has_structured_inputs(self, call: AcceptedCall) -> bool:
        return bool(call["int8"])

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        return {"scale": drawn_scale(call.inputs["scale"], data)} if call["int8"] else {}

    def reference(
        self,
        call: AcceptedCall,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        scale: Tensor | None = None,
        token_scale: Tensor | None = None,
        accumulator: Tensor | None = None,
    ) -> Tensor:
        if weight.dim() == 4:
            weight = from_nz(weight).squeeze(0)
        x = x.mT if call["transposeA"] else x
        weight = weight.mT if call["transposeB"] else weight
        if scale is not None:
            y = dequantised_product(x, weight, bias, scale)
            return y if token_scale is None else y * token_scale.unsqueeze(-1)
        if call["matmulType"]:
            return (widen(x).transpose(0, 1) @ widen(weight)).transpose(0, 1)
        y = widen(x) @ widen(weight)
        if bias is not None:
            # A 16-bit bias is added by a second kernel, which reads the product in that dtype.
            return widen(y.to(bias.dtype)) + widen(_over_rows(bias))
        return y if accumulator is None else accumulator + y


def _bounds(c: Rules) -> tuple[int, int] | None:
    """Returns the range of int8 operands: large enough to matter beside the bias, yet safe for a float16 output."""
    return (-16, 16) if c.call["int8"] else None


def dequantised_product(x: Tensor, weight: Tensor, bias: Tensor | None, scale: Tensor) -> Tensor:
    product = quantisation.integer_matmul(x, weight)
    if bias is not None:
        product = product + _over_rows(bias)
    return widen(product) * _over_rows(scale_values(scale))


def scale_values(scale: Tensor) -> Tensor:
    """Returns a dequantisation scale as floats, unpacking it if it is a 64-bit quantisation parameter."""
    return scale if scale.is_floating_point() else quantisation.unpack_scale(scale)


def drawn_scale(operand: Operand, data: Data) -> Tensor:
    """Scales from the declared range, cut to the bits that the hardware reads, and packed if the operand is 64-bit."""
    bits = data.declared(replace(operand, dtype=F32)).view(torch.int32) & -(2**13)
    return bits.long() & 0xFFFFFFFF if operand.dtype == I64 else bits.view(torch.float32)


def _over_rows(per_column: Tensor) -> Tensor:
    """Gives a batch of biases or scales an axis that broadcasts over the rows of each product."""
    return per_column.unsqueeze(1) if per_column.dim() == 2 and len(per_column) > 1 else per_column

"""LinearParallel: a matrix product on each rank, with a collective before it, after it, or both."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from goldenstore.errors import Unsupported
from goldenstore.execution.tensors import torch_dtype
from goldenstore.recorders.references.atb.collective import Collective, group_rules
from goldenstore.recorders.references.atb.operation import AcceptedCall, Data, Inputs, Operand, Rules
from goldenstore.recorders.references.atb.operations.linear import drawn_scale, scale_values
from goldenstore.recorders.references.atb.rules.row import (
    A1,
    A2,
    BF16,
    DTYPE_NUMBERS,
    F16,
    F32,
    HALVES,
    I8,
    I32,
    I64,
    ND,
    NZ,
    P310,
)
from goldenstore.recorders.references.atb.rules.shapes import ANY, Axes, OneOf, Size
from goldenstore.recorders.references.atb.tiling import from_nz
from goldenstore.recorders.references.maths import quantisation

ALL_REDUCE, REDUCE_SCATTER, ALL_GATHER, LOCAL, GATHER_AND_SCATTER, EXPERTS_IN, EXPERTS_OUT = range(7)
UNQUANTISED, PER_TENSOR, PER_CHANNEL, PER_GROUP, PER_TOKEN = range(-1, 4)

PerRank = Sequence[Tensor]


class LinearParallel(Collective):
    chips = (A2, P310, A1)
    repairs = ("dtype", "shape")

    def rules(self, c: Rules) -> None:
        ranks, backend = group_rules(
            c,
            backends=["hccl", "lccl", "lcoc", "mc2"] if c.chip == A2 else ["hccl"],
            draw=["hccl", "lccl", *["lcoc"] * 6],
        )
        kind, quant = _mode(c, ranks, backend)
        c.statuses(rank="TENSOR_DIM")
        experts = kind >= EXPERTS_IN
        gathered, scattered = _group_sizes(c, kind, ranks)
        integer = quant != UNQUANTISED and (
            experts or c.choose([False, quant != PER_GROUP], lambda inputs: inputs[0].dtype == I8)
        )
        result = c.integer("outDataType", -1, [1, 27] if integer else [-1, 1, 27], draw=None if integer else [-1])
        inner = Size(256, 65534) if backend == "mc2" else Size(draw=[16, 32, 33, 64, 96, 128, 257])
        rows = Size(draw=[scattered * size for size in (1, 2, 3, 8, 17)])
        x = c.input(
            "x",
            I8 if integer else HALVES,
            [rows, Axes(0, int(backend != "mc2"), Size(draw=[1, 2, 4])), inner],
            bounds=(-5, 5) if integer else (-1, 1),
        )
        n = _weight(c, x, quant, backend, experts)
        dtype = DTYPE_NUMBERS[result] if integer else x.dtype
        if quant != UNQUANTISED:
            _scales(c, x, n, quant, dtype, has_bias=not experts)
        if c.flag("hasResidual", False, [False] if backend == "mc2" else [False, True]):
            c.input("residual", dtype, OneOf([n], [1, n]), shared=True)
        if quant == PER_TOKEN:
            c.input("token_scale", F32, [x.numel // x.shape[-1]], bounds=(0.5, 2))
        shape = [x.shape[0] * gathered, *x.shape[1:-1], n]
        if experts:
            shape[0] = _expert_tables(c, ranks)
        axis = int(kind == REDUCE_SCATTER and x.rank == 3 and shape[0] == 1)
        c.require(shape[axis] % scattered == 0, f"the {shape[axis]} rows must divide among {scattered} ranks")
        shape[axis] //= scattered
        c.keep(kind=kind, gathered=gathered, scattered=scattered, scatter_axis=axis)
        c.output("y", dtype, shape)
        if c.call.values.get("keepIntermediate"):
            c.output("gathered_x", x.dtype, [x.shape[0] * ranks, *x.shape[1:]])

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        scale = call.inputs.get("scale")
        if scale is None or scale.dtype != I64:
            return {}
        # The scale is kept small, so that a product with a long inner dimension stays finite.
        return {"scale": drawn_scale(replace(scale, legal=(1 / 64, 2 / 64)), data)}

    def reference(
        self, call: AcceptedCall, x: PerRank, residual: PerRank | None = None, **operands: PerRank | None
    ) -> list[Tensor]:
        kind, rank, ranks = call["kind"], call["rank"], range(len(x))
        if kind >= EXPERTS_IN:
            raise Unsupported("LinearParallel's mixture-of-experts types have no reference")
        # Ranks form a grid: x is gathered along one direction of it, and products are summed along the other.
        gathered, scattered = call["gathered"], call["scattered"] if kind != ALL_REDUCE else len(x)

        def place(member: int) -> tuple[int, int]:
            if call.values.get("twoDimTPInfo.innerDimIsAg", True):
                return member // gathered, member % gathered
            return member % scattered, member // scattered

        def gather(member: int) -> Tensor:
            return torch.cat([x[other] for other in ranks if place(other)[0] == place(member)[0]])

        def product(member: int) -> Tensor:
            own = {name: tensors[member] for name, tensors in operands.items() if tensors}
            return _product(call, gather(member), **own)

        summed = [rank] if kind == LOCAL else [other for other in ranks if place(other)[1] == place(rank)[1]]
        # Products and partial sums are rounded before they are sent.
        y = functools.reduce(torch.add, map(product, summed))
        if call["scattered"] > 1:
            y = y.chunk(scattered, call["scatter_axis"])[place(rank)[0]]
        if residual:
            y = y + residual[rank].flatten()
        return [y, gather(rank)] if "gathered_x" in call.outputs else [y]


def _mode(c: Rules, ranks: int, backend: str) -> tuple[int, int]:
    """States the mode parameters, and returns the kind of collective and the kind of quantisation."""
    if backend == "mc2":
        c.integer("commMode", 0, [1])
        return c.integer("type", ALL_REDUCE, [REDUCE_SCATTER]), c.integer("quantType", UNQUANTISED, [UNQUANTISED])
    if backend != "lcoc":
        return ALL_REDUCE, UNQUANTISED
    c.require(ranks & (ranks - 1) == 0, "lcoc needs a power of two as rankSize")
    kind = c.integer("type", ALL_REDUCE, range(7), draw=range(EXPERTS_IN))
    kinds = [UNQUANTISED, PER_CHANNEL, PER_TOKEN] if kind >= EXPERTS_IN else range(-1, 4 if kind == ALL_REDUCE else 3)
    quant = c.integer("quantType", UNQUANTISED, kinds, draw=[-1] if kind == GATHER_AND_SCATTER else [-1, -1, 0, 1, 2])
    c.flag("keepIntermediate", False, [False, True] if (kind, quant) == (ALL_GATHER, UNQUANTISED) else [False])
    return kind, UNQUANTISED if kind == GATHER_AND_SCATTER else quant


def _group_sizes(c: Rules, kind: int, ranks: int) -> tuple[int, int]:
    """Over how many ranks x is gathered, and among how many the sum is scattered."""
    if kind != GATHER_AND_SCATTER:
        return ranks if kind == ALL_GATHER else 1, ranks if kind == REDUCE_SCATTER else 1
    c.after_creation()
    gathered = c.integer("twoDimTPInfo.agDim", 0, [size for size in (1, 2, 4, 8, 16) if ranks % size == 0])
    c.integer("twoDimTPInfo.innerDimIsAg", 1, [0, 1])
    return gathered, c.integer("twoDimTPInfo.rsDim", 0, [ranks // gathered])


def _weight(c: Rules, x: Operand, quant: int, backend: str, experts: bool) -> int:
    """States the weight, and returns the number of output columns."""
    transposed, k = c.flag("transWeight", True), x.shape[-1]
    dtype = x.dtype if quant == UNQUANTISED else I8
    tiles = dtype == x.dtype and (backend == "lcoc" or dtype != BF16) and not c.call.values.get("keepIntermediate")
    layout = c.choose([ND, NZ] if tiles else [ND], lambda inputs: inputs[1].format, draw=[ND, ND, NZ][: 2 + tiles])
    strip = 32 if dtype == I8 else 16
    bounds = (-5, 5) if dtype == I8 else (-1, 1)
    if layout == NZ and k % (strip if transposed else 16) == 0 and c.next_rank(2, 4) == 4:
        pattern: list[int | Size] = [1, k // strip, Size(multiple=16), strip] if transposed else [1, ANY, k, strip]
        weight = c.input("weight", dtype, pattern, NZ, bounds=bounds)
        return weight.shape[2] if transposed else weight.shape[1] * strip
    batch = Axes(0, int(layout == ND and backend != "mc2"), ANY if experts else Size(high=1))
    weight = c.input("weight", dtype, [batch, ANY, k] if transposed else [batch, k, ANY], layout, bounds=bounds)
    return weight.shape[-2 if transposed else -1]


def _scales(c: Rules, x: Operand, n: int, quant: int, result: str, has_bias: bool) -> None:
    k = x.shape[-1]
    group = c.integer("quantGroupSize", 0, low=int(quant == PER_GROUP), draw=[16, 32] if quant == PER_GROUP else [0])
    width = 1 if quant == PER_TENSOR else n
    shape = OneOf([-(-k // group), n]) if quant == PER_GROUP else OneOf([width], [1, width])
    if not has_bias:
        c.input("scale", [I64, F32], [Axes(0, 1), n])
        return
    c.input("bias", I32 if x.dtype == I8 else x.dtype, shape, optional=True, bounds=(-10, 10))
    dtypes = [x.dtype] if x.dtype != I8 else [I64] if result == F16 else [I64, F32]
    c.input("scale", dtypes, shape, bounds=(0.01, 0.05))


def _expert_tables(c: Rules, ranks: int) -> int:
    """States the two tables of the mixture-of-experts types, and returns the number of output rows."""
    local = c.integer("moeInfo.localExpertNums", 1, range(1, 17))
    groups = c.integer("moeInfo.epSize", 1, low=1)
    c.require(
        groups * c.integer("moeInfo.tpSize", 1) == ranks,
        "epSize times tpSize must be rankSize",
        "C:ERROR_INVALID_PARAM",
    )
    c.input("tokens_per_expert", I32, [groups, groups * local])
    return c.input("capacity", I32, [Size(high=204800)]).shape[0]


def _product(
    call: AcceptedCall,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    token_scale: Tensor | None = None,
) -> Tensor:
    """Returns one rank's matrix product, rounded to the output's dtype."""
    weight = from_nz(weight[0]) if weight.dim() == 4 else weight.reshape(weight.shape[-2:])
    weight = weight.T if call["transWeight"] else weight
    if scale is None:
        y = x.float() @ weight.float()
    elif x.dtype == torch.int8:
        y = quantisation.dequantise(quantisation.integer_matmul(x, weight), scale_values(scale), bias)
    else:
        if call["quantType"] == PER_GROUP:
            groups = torch.arange(len(weight)) // call["quantGroupSize"]
            scale, bias = scale[groups], None if bias is None else bias[groups]
        y = x.float() @ quantisation.dequantise(weight, scale, bias).to(x.dtype).float()
    if token_scale is not None:
        y = y * token_scale.reshape(*x.shape[:-1], 1)
    return y.to(torch_dtype(call.outputs["y"].dtype))

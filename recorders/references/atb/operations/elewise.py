"""Elewise: casts, arithmetic, comparisons and quantisation, element by element."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from goldenstore.execution.tensors import torch_dtype
from goldenstore.recorders.references.atb.operation import REQUIRED, AcceptedCall, Data, Inputs, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import (
    A2,
    A5,
    B310,
    BF16,
    CHIPS,
    DTYPE_NUMBERS,
    F16,
    F32,
    HALVES,
    I8,
    I32,
    I64,
    P310,
)
from goldenstore.recorders.references.atb.rules.shapes import Axes, OneOf, Size, broadcast, broadcasts_with
from goldenstore.recorders.references.maths import quantisation, widen

CAST, MULS, COS, SIN, NEG, QUANT, NOT, ADD, MUL, DIV = range(1, 11)
AND, OR, LESS, GREATER, SUB, EQUAL, CHANNEL_QUANT, CHANNEL_DEQUANT, DYNAMIC_QUANT, TANH = range(11, 21)

_NOT_ON_ASCEND950 = (NEG, AND, OR, EQUAL, CHANNEL_DEQUANT, TANH)
_FIRST_ON_ASCEND950 = (CAST, MULS, ADD, DIV, GREATER, CHANNEL_QUANT)
_FLOATS = (F16, BF16, F32)
_UNARY: dict[int, tuple[Sequence[str], Callable[[Tensor], Tensor]]] = {
    COS: (_FLOATS, torch.cos),
    SIN: (_FLOATS, torch.sin),
    NEG: (HALVES, torch.neg),
    NOT: ([I8], torch.logical_not),
    TANH: (HALVES, torch.tanh),
}
_BINARY: dict[int, tuple[Sequence[str], Callable[[Tensor, Tensor], Tensor]]] = {
    ADD: ((*_FLOATS, I32, I64), torch.add),
    MUL: (HALVES, torch.mul),
    DIV: (_FLOATS, torch.div),
    AND: ([I8], torch.logical_and),
    OR: ([I8], torch.logical_or),
    LESS: ((*_FLOATS, I64), torch.lt),
    GREATER: ((*_FLOATS, I64), torch.gt),
    SUB: ((*HALVES, I64), torch.sub),
    EQUAL: (_FLOATS, torch.eq),
}
_CASTS_TO = {F32: HALVES, F16: [F32], BF16: [F32], I64: [I32], I32: [I64]}
_FLOAT8_NUMBERS = (34, 35, 36)
_LARGEST_F16 = 65504


class Elewise(Operation):
    chips = CHIPS
    repairs = ("dtype", "shape")

    def rules(self, c: Rules) -> None:
        kinds = [kind for kind in range(1, 21) if c.chip != A5 or kind not in _NOT_ON_ASCEND950]
        kind = c.integer("elewiseType", REQUIRED, kinds)
        if kind not in _FIRST_ON_ASCEND950:
            c.since("9.1", on=A5)
        c.statuses(rank="TENSOR_DIM")
        if kind == CAST:
            _cast_rules(c)
        elif kind in (QUANT, DYNAMIC_QUANT):
            _quantisation_rules(c, dynamic=kind == DYNAMIC_QUANT)
        elif kind in (CHANNEL_QUANT, CHANNEL_DEQUANT):
            _per_channel_rules(c, inverse=kind == CHANNEL_DEQUANT)
        elif kind in _BINARY:
            _binary_rules(c, kind)
        else:
            if kind == MULS:
                c.number("mulsParam.varAttr", 0.0, draw=[0.3, -1.5, 2.0, 0.0883883])
            dtypes = _UNARY[kind][0] if kind in _UNARY else [F16] if c.chip == B310 else _FLOATS
            x = c.input("x", dtypes, [Axes()], firm=kind in (MULS, COS, SIN, TANH))
            c.output("z", x.dtype, x.shape, accepts="same size")

    def has_structured_inputs(self, call: AcceptedCall) -> bool:
        return False

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        kind, x = call["elewiseType"], call.inputs["x"]
        if kind in (NOT, AND, OR):
            drawn = [tensor for tensor in call.inputs.values() if tensor.fill not in ("zero", "one")]
            return {tensor.name: data.uniform(tensor, 0, 2) for tensor in drawn}
        if kind in (LESS, GREATER, EQUAL) and x.shape == call.inputs["y"].shape:
            # Random operands are hardly ever equal, so some elements are copied to test that outcome.
            copied = torch.from_numpy(data.rng.random(x.shape, dtype=np.float32) < 0.3)
            return {"y": torch.where(copied, data.declared(x), data.declared(call.inputs["y"]))}
        if kind == CHANNEL_QUANT:
            scale = data.declared(call.inputs["scale"])
            return {"scale": scale.masked_fill(scale == 0, 1)}
        return {}

    def reference(
        self,
        call: AcceptedCall,
        x: Tensor,
        y: Tensor | None = None,
        scale: Tensor | None = None,
        offset: Tensor | None = None,
    ) -> Tensor | Sequence[Tensor]:
        kind = call["elewiseType"]
        x = widen(x) if x.is_floating_point() else x
        if y is not None:
            z = _BINARY[kind][1](x, y.to(x.dtype))
            return z.clamp(-_LARGEST_F16, _LARGEST_F16) if call["saturates"] else z
        if scale is not None:
            scale, offset = (t.reshape(()) if t is not None and t.numel() == 1 else t for t in (scale, offset))
            assert scale is not None
            if kind == CHANNEL_QUANT and call["rounds_scale"]:
                return quantisation.quantise(x, scale.reciprocal(), offset, divide=False)
            if kind == CHANNEL_QUANT:
                return quantisation.quantise(x, scale, offset)
            dequantised = quantisation.dequantise(x, scale, None if offset is None else -offset.int())
            return dequantised.clamp(-_LARGEST_F16, _LARGEST_F16)
        if kind in (QUANT, DYNAMIC_QUANT):
            return _quantised(call, x)
        if kind == MULS:
            return x * call["mulsParam.varAttr"]
        return x if kind == CAST else _UNARY[kind][1](x)


def _cast_rules(c: Rules) -> None:
    c.after_creation()
    number = c.integer(
        "outTensorType", -1, [0, 1, -1] if c.chip == P310 else [0, 1, 3, 9, 27, -1], draw=[0, 1, 3, 9, 27]
    )
    target = DTYPE_NUMBERS.get(number)
    if c.chip == B310:
        c.require(target != F16, "Ascend310B casts from float16 only", "INVALID_TENSOR_INI_MATCH")
        x = c.input("x", F16, [Axes()])
    else:
        x = c.input("x", _CASTS_TO[target] if target else [F16, F32], [Axes()], bounds=(-1000, 1000))
    c.output("z", target or (F16 if x.dtype == F32 else F32), x.shape, accepts="same size")


def _binary_rules(c: Rules, kind: int) -> None:
    dtypes = [F16] if c.chip == B310 and kind in (ADD, MUL) else _BINARY[kind][0]
    c.keep(saturates=kind == MUL and c.chip not in (A2, A5))
    logical = kind in (AND, OR)
    x = c.input("x", dtypes, [Axes()], firm=not logical and kind != MUL, bounds=(0, 2) if logical else None)
    y = c.input("y", x.dtype, broadcasts_with(x.shape), bounds=(0, 2) if logical else (1, 2) if kind == DIV else None)
    dtype = I8 if kind in (LESS, GREATER, EQUAL) else x.dtype
    c.output("z", dtype, broadcast(x.shape, y.shape), accepts="same size")


def _quantisation_rules(c: Rules, dynamic: bool) -> None:
    number = c.integer("outTensorType", -1)
    dtype = DTYPE_NUMBERS[number] if number in _FLOAT8_NUMBERS else I8
    if dtype != I8 and (dynamic or c.chip == A5):
        c.only_on(A5, what=f"quantising to {dtype}")
    if dynamic:
        c.flag("quantParam.asymmetric", False, [False])
        c.kernel_only_on(A2, P310, A5, what="elewiseType 19")
        c.statuses()
        source = c.choose(HALVES, lambda inputs: inputs[0].dtype)
        longest = (26624 if source == F16 else 7552) if c.chip == A2 else 4096 if source == F16 else None
        row = Size(high=longest, multiple=32 if c.chip == P310 else 1)
        x = c.input("x", source, [Axes(), row], bounds=(-5, 10))
        c.output("z", dtype, x.shape)
        c.output("scale", F32, x.shape[:-1], accepts="same size")
        return
    c.only_on(A2, A5, what="elewiseType 6")
    c.number("quantParam.inputScale", 1.0, draw=[1.0, 0.37, 25.0, 90.0])
    c.integer("quantParam.inputOffset", 0, draw=[0, 3, -7])
    # On an Ascend950, ATB hands the scale to aclnn as a tensor of x's dtype.
    c.keep(rounds_scale=c.chip == A5)
    dtype = dtype if c.chip == A5 else I8
    x = c.input("x", F16 if dtype == I8 else HALVES, [Axes(0), Size(multiple=1 if c.chip == A5 else 32)])
    c.output("z", dtype, x.shape)


def _per_channel_rules(c: Rules, inverse: bool) -> None:
    if inverse:
        c.only_on(A2, what="elewiseType 18")
    x = c.input("x", I8 if inverse else HALVES, [Axes()], bounds=(-128, 127))
    channels = OneOf(*(x.shape[start:] for start in reversed(range(x.rank))), [Axes(each=Size(high=1))])
    scale = c.input("scale", F16 if inverse else x.dtype, channels, bounds=(0.5, 2))
    c.input("offset", I8, scale.shape, optional=True, bounds=(-10, 10))
    # On an Ascend950, ATB stores the scale's reciprocal in the scale's dtype, and then multiplies by that.
    c.keep(rounds_scale=c.chip == A5)
    # The kernel takes one scale for the whole tensor as if the tensor were a single row.
    row = x.numel if scale.numel == 1 else scale.numel
    c.kernel_needs(c.chip in (A2, A5) or row % 32 == 0, f"on {c.soc}, the channels must be a multiple of 32 values")
    c.output("z", F16 if inverse else I8, x.shape)


def _quantised(call: AcceptedCall, x: Tensor) -> Tensor | Sequence[Tensor]:
    dtype = torch_dtype(call.outputs["z"].dtype)
    if call["elewiseType"] == QUANT:
        factor = call["quantParam.inputScale"]
        if call["rounds_scale"]:
            factor = torch.tensor(factor, dtype=torch_dtype(call.inputs["x"].dtype), device="cpu").item()
        scaled = x * factor + call["quantParam.inputOffset"]
        if dtype == torch.int8:
            return quantisation.saturate(scaled)
        return scaled.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max)
    if dtype == torch.int8:
        return quantisation.dynamic_quantise(x, via_float16=True)
    largest = torch.finfo(dtype).max
    scale = x.abs().amax(-1, keepdim=True) / largest
    return (x / scale).clamp(-largest, largest), scale.squeeze(-1)

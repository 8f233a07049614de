"""Rotary position embedding: Rope, RopeQConcat, RopeGrad, and the tables that DynamicNTK makes for them."""

import math

import torch
from torch import Tensor

from goldenstore.recorders.references.atb.operation import (
    REQUIRED,
    AcceptedCall,
    Data,
    Drawing,
    Inputs,
    Operation,
    Rules,
)
from goldenstore.recorders.references.atb.rules.row import A2, A5, CHIPS, DTYPE_NUMBERS, F16, F32, HALVES, I32, P310
from goldenstore.recorders.references.atb.rules.shapes import ANY, OneOf, Size, divisors
from goldenstore.recorders.references.maths import rotary, widen

_FEW = Size(draw=(1, 2, 3, 4, 7, 17))


class Rope(Operation):
    chips = CHIPS
    repairs = ("dtype", "shape")
    float32_chips = (A2,)

    def rules(self, c: Rules) -> None:
        if c.chip != A5:
            c.after_creation()
        by_position = c.integer("cosFormat", 0, [0] if c.chip == A5 else [0, 1])
        c.statuses(rank="TENSOR_DIM")
        flat = [ANY, Size(draw=(16, 32, 48, 64, 128, 192, 256, 512))]
        by_head = [_FEW, _FEW, Size(draw=(1, 2, 4, 6)), Size(draw=(16, 32, 64, 128))]
        # ATB's tester would replace the declared shapes of a q that is left to `customize`.
        q = c.input("q", HALVES, OneOf(flat, by_head), fill="random")
        tokens, hidden = math.prod(q.shape[: q.rank // 2]), math.prod(q.shape[q.rank // 2 :])
        # A row can fix its lengths only to one constant, so generated sequences are equally long.
        even = c.choose(divisors(tokens)[:3], lambda _: 1)
        count, length = Size(high=tokens, draw=[even]), tokens // even
        (sequences,) = c.input("lengths", I32, [count], index=4, bounds=(length, length), fill="random").shape

        low, high = (2, 1024) if c.chip == A5 else (16, 4096)
        sizes = [size for size in divisors(hidden, 2) if low <= size <= high]
        c.require(sizes, f"q's heads must have an even size from {low} to {high}")
        usual = q.shape[3:] or divisors(hidden, 16)
        coefficients = sorted({2, *[4] * any(size % 4 == 0 for size in sizes), *sizes})
        parts = c.integer("rotaryCoeff", 4, coefficients, draw=[2, 2, 4, *usual[-2:]])
        head = Size(one_of=[size for size in sizes if size % parts == 0] if parts <= 4 else [parts], draw=usual)
        rows = Size(-(-tokens // sequences), draw=(tokens, tokens + 3)) if by_position else tokens
        dtypes = [q.dtype, *[F32] * (q.dtype == F16 and c.chip != A5)]
        fill = "random" if parts <= 4 else "customize"
        cos = c.input("cos", dtypes, [rows, head], index=2, bounds=(-1, 1), fill=fill)
        c.input("sin", cos.dtype, cos.shape, index=3, bounds=(-1, 1), fill=fill)

        size = cos.shape[1]
        heads = divisors(hidden // size)
        shape: list[int | Size] = [tokens, Size(one_of=[count * size for count in heads])]
        if c.choose([q.rank] * 7 + [2, 4], lambda inputs: inputs[1].rank) == 4:
            shape = [*(q.shape[:2] if q.rank == 4 else (1, tokens)), Size(one_of=heads), size]
        k = c.input("k", q.dtype, shape, fill="random")
        if c.chip == A5:
            c.kernel_needs(k.rank == q.rank, "on Ascend950, q and k must have the same number of axes")
        else:
            is_aligned = hidden % 16 == k.numel // tokens % 16 == 0
            c.kernel_needs(is_aligned, "a token of q and of k must each be a multiple of 16 values", "RT_FAIL")
        c.output("q_rotated", q.dtype, q.shape)
        c.output("k_rotated", q.dtype, k.shape)
        c.keep(tokens=tokens)

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        rows, size = call.inputs["cos"].shape
        made: dict[str, object] = {"lengths": data.lengths(call["tokens"], call.inputs["lengths"].numel, high=rows)}
        if call["rotaryCoeff"] == size:
            # Both elements of a pair turn by the same angle, and the kernel relies on it.
            for name in ("cos", "sin"):
                made[name] = rotary.per_element(data.declared(call.inputs[name])[:, ::2], interleaved=True)
        return made

    def reference(
        self, call: AcceptedCall, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, lengths: Tensor
    ) -> list[Tensor]:
        if call["cosFormat"]:
            positions = _positions(lengths)
            cos, sin = cos[positions], sin[positions]
        blocks = (call["rotaryCoeff"] // 2, 2 * cos.shape[1] // call["rotaryCoeff"])
        cos, sin = cos.reshape(-1, 1, *blocks), sin.reshape(-1, 1, *blocks)
        return [_turned(x.reshape(len(cos), -1, *blocks), cos, sin).reshape(x.shape) for x in (q, k)]


class RopeQConcat(Operation):
    chips = (A2,)
    repairs = ("dtype", "shape")
    float32_chips = (A2,)

    def rules(self, c: Rules) -> None:
        c.statuses(rank="TENSOR_DIM")
        cos = c.input("cos", HALVES, [_FEW, Size(16, 64, 16)], index=1, bounds=(-1, 1))
        c.input("sin", cos.dtype, cos.shape, index=2, bounds=(-1, 1))
        tokens, size = cos.shape
        # One head of each must fit the vector unit's buffer, together with its temporaries.
        longest = (196352 - 26 * size - 1) // 2
        _, heads, tail = c.input("tail", cos.dtype, [tokens, _FEW, Size(16, longest, 16)], index=3).shape
        c.input("q", cos.dtype, [tokens, heads * size])
        c.output("y", cos.dtype, [tokens, heads, size + tail])

    def reference(self, call: AcceptedCall, q: Tensor, cos: Tensor, sin: Tensor, tail: Tensor) -> Tensor:
        rotated = rotary.embed(q.reshape(*tail.shape[:2], -1), cos.unsqueeze(1), sin.unsqueeze(1))
        return torch.cat((rotated.to(tail.dtype), tail), dim=-1)


class RopeGrad(Operation):
    """Despite its name this is not the derivative of Rope: the halves of the gradient are not exchanged."""

    chips = (A2,)
    repairs = ("shape",)
    float32_chips = (A2,)

    def rules(self, c: Rules) -> None:
        def few_lengths(drawing: Drawing) -> list[int]:
            return drawing.choices(_FEW.draw, k=drawing.randint(1, 5))

        lengths = c.integers("qSeqLen", REQUIRED, range(1, 100001), low=1, draw=few_lengths)
        c.statuses(rank="TENSOR_DIM")
        dq = c.input("dq", F16, [sum(lengths), Size(multiple=128, draw=(128, 256, 640))])
        c.input("dk", F16, dq.shape)
        cos = c.input("cos", F16, [Size(max(lengths)), 128], bounds=(-1, 1))
        c.input("sin", F16, cos.shape, bounds=(-1, 1))
        c.output("q_grad", F16, dq.shape)
        c.output("k_grad", F16, dq.shape)

    def reference(self, call: AcceptedCall, dq: Tensor, dk: Tensor, cos: Tensor, sin: Tensor) -> list[Tensor]:
        positions = _positions(torch.tensor(call["qSeqLen"]))
        factor = (widen(cos[positions]) - rotary.rotate_half(widen(sin[positions]))).to(cos.dtype).unsqueeze(1)
        return [(widen(x).unflatten(1, (-1, 128)) * widen(factor)).flatten(1) for x in (dq, dk)]


class DynamicNTK(Operation):
    chips = (A2, P310)
    repairs = ("dtype", "format", "shape")

    def rules(self, c: Rules) -> None:
        dtype = DTYPE_NUMBERS[c.integer("outputType", -1, [1, 27] if c.chip == A2 else [1])]
        (tokens,) = c.input("positions", I32, [Size(high=256000)], bounds=(0, 1024)).shape
        half_head = Size(16, 1024, 16, draw=(16, 32, 48, 64, 128))
        sequences, half = c.input("frequencies", F32, [Size(high=min(16, tokens)), half_head], legal=(0, 1)).shape
        c.input("lengths", I32, [sequences], legal=(1, tokens + 1))
        c.output("sin", dtype, [tokens, 2 * half])
        c.output("cos", dtype, [tokens, 2 * half])

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        lengths = data.lengths(call.inputs["positions"].numel, call.inputs["lengths"].numel)
        return {"lengths": lengths, "positions": data.uniform(call.inputs["positions"], 0, max(*lengths, 64))}

    def reference(self, call: AcceptedCall, positions: Tensor, frequencies: Tensor, lengths: Tensor) -> list[Tensor]:
        angles = widen(positions).unsqueeze(1) * frequencies.repeat_interleave(lengths.long(), dim=0)
        return [rotary.per_element(angles.sin()), rotary.per_element(angles.cos())]


def _positions(lengths: Tensor) -> Tensor:
    """Each token's position within its sequence."""
    lengths = lengths.long()
    return torch.arange(int(lengths.sum())) - (lengths.cumsum(0) - lengths).repeat_interleave(lengths)


def _turned(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """With float16 tables the kernel works in float16, and so rounds both products before it adds them."""
    working = torch.float16 if cos.dtype == torch.float16 else torch.float32
    x = widen(x)
    return widen((x * widen(cos)).to(working)) + widen((rotary.rotate_half(x) * widen(sin)).to(working))

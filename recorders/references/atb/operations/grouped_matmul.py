"""The grouped matrix products of mixture-of-experts layers."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from goldenstore.recorders.references.atb.operation import AcceptedCall, Data, Inputs, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import A2, DTYPE_NUMBERS, F32, HALVES, I8, I32, I64, ND, NZ
from goldenstore.recorders.references.atb.rules.shapes import ANY, OneOf, Pattern, Size
from goldenstore.recorders.references.maths import quantisation, widen

UP, DOWN = 0, 1


class GroupedMatmulInplaceAdd(Operation):
    chips = (A2,)
    repairs = ("dtype", "shape")

    def rules(self, c: Rules) -> None:
        transposed = c.flag("transposeA", False)
        c.flag("transposeB", False, [False])
        c.statuses(rank="TENSOR_DIM")
        side = Size(high=65535, draw=(1, 3, 10, 16, 17, 33, 64))
        x = c.input("x", HALVES, [ANY, side] if transposed else [side, ANY])
        m, k = reversed(x.shape) if transposed else x.shape
        n = c.input("weight", x.dtype, [k, side]).shape[1]
        (groups,) = c.input("ends", I64, [Size(high=128, draw=(1, 2, 3, 8, 17, 128))], legal=(0, k + 1)).shape
        accumulator = c.input("accumulator", F32, OneOf([m, groups * n], [groups * m, n]))
        c.output("y", F32, accumulator.shape, inplace=accumulator)

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        return {"ends": np.cumsum(data.lengths(call.inputs["weight"].shape[0], call.inputs["ends"].numel, low=0))}

    def reference(self, call: AcceptedCall, x: Tensor, weight: Tensor, ends: Tensor, accumulator: Tensor) -> Tensor:
        x, weight = widen(x.mT if call["transposeA"] else x), widen(weight)
        products = [x[:, start:end] @ weight[start:end] for start, end in pairwise([0, *ends.tolist()])]
        return accumulator + torch.stack(products).reshape(accumulator.shape)


class GroupedMatmulWithRouting(Operation):
    chips = (A2,)
    repairs = ("dtype", "format", "shape")
    float32_chips = (A2,)

    def rules(self, c: Rules) -> None:
        down = c.integer("groupedMatmulType", UP, [UP, DOWN]) == DOWN
        top_k = c.integer("topK", 0, range(2, 11))
        transposed = c.flag("transposeB", True)
        out_type = c.integer("outDataType", -1, [-1, 1, 27], draw=[-1, -1, 1, 27])
        int8 = out_type != -1
        narrow, wide = (Size(32, high, 32, draw=(32, 32, 64, 96)) for high in (256, 5120))
        step = top_k if down else 1
        rows = Size(128 * step, 512 * step, step, draw=[tokens * step for tokens in (128, 129, 143, 160)])
        x = c.input("x", I8 if int8 else HALVES, [rows, narrow if down else wide])
        tokens, columns = x.shape[0] // step, wide if down else narrow
        matrix: Pattern = [columns, x.shape[1]] if transposed else [x.shape[1], columns]
        weight = c.input("weight", x.dtype, [Size(128, 256, draw=(128, 129, 160)), *matrix], [ND, NZ] if int8 else ND)
        experts, n = weight.shape[0], weight.shape[1 if transposed else 2]
        c.input("expert_ends", I32, [experts], legal=(0, tokens * top_k + 1))
        c.input("token_numbers", I32, [tokens * top_k], legal=(0, tokens))
        if int8:
            c.input("weight_scale", F32, [experts, n], bounds=(-0.1, 0.1))
            c.input("token_scale", F32, [x.shape[0]], bounds=(-0.1, 0.1))
        c.output("y", DTYPE_NUMBERS[out_type] if int8 else x.dtype, [tokens if down else tokens * top_k, n])

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        experts, tokens = call.inputs["expert_ends"].numel, call.inputs["token_numbers"].numel // call["topK"]
        picked = data.rng.random((tokens, experts)).argsort(axis=1) < call["topK"]
        return {"expert_ends": picked.sum(axis=0).cumsum(), "token_numbers": picked.T.nonzero()[1]}

    def reference(
        self,
        call: AcceptedCall,
        x: Tensor,
        weight: Tensor,
        expert_ends: Tensor,
        token_numbers: Tensor,
        weight_scale: Tensor | None = None,
        token_scale: Tensor | None = None,
    ) -> Tensor:
        down, tokens, output = call["groupedMatmulType"] == DOWN, token_numbers.long(), call.outputs["y"]
        sources = torch.arange(len(tokens)) if down else tokens
        counts = expert_ends.long().diff(prepend=torch.zeros(1, dtype=torch.int64))
        pairs = zip(x[sources].split(counts.tolist()), weight.mT if call["transposeB"] else weight, strict=True)
        if weight_scale is None or token_scale is None:
            y = torch.cat([widen(rows) @ widen(expert) for rows, expert in pairs])
        else:
            y = widen(torch.cat([quantisation.integer_matmul(rows, expert) for rows, expert in pairs]))
            y = y * weight_scale.repeat_interleave(counts, dim=0) * token_scale[sources].unsqueeze(1)
        return y.new_zeros(output.shape).index_add(0, tokens, y) if down else y

"""RmsNorm in its plain, residual and quantised forms, and its gradient."""

import torch
from torch import Tensor

from goldenstore.recorders.references.atb.operation import AcceptedCall, Data, Inputs, Operation, Rules
from goldenstore.recorders.references.atb.operations import _norms as shared
from goldenstore.recorders.references.atb.operations._norms import INT8, NORM, POST_NORM, PRE_NORM, SECTIONS, WIDTHS
from goldenstore.recorders.references.atb.rules.row import A1, A2, A5, B310, CHIPS, F16, F32, HALVES, I8, P310
from goldenstore.recorders.references.atb.rules.shapes import Axes, OneOf, Size
from goldenstore.recorders.references.maths import norms, widen
from goldenstore.recorders.references.maths.rounding import rounded_to


class RmsNorm(Operation):
    chips = CHIPS
    repairs = ("dtype", "shape")
    float32_chips = (A2,)

    def rules(self, c: Rules) -> None:
        kinds = {A1: [NORM], B310: [NORM], A5: [NORM, PRE_NORM]}.get(c.chip, [NORM, PRE_NORM, POST_NORM])
        kind = c.integer("layerType", 0, kinds, draw=[NORM, *kinds])
        section = SECTIONS[kind]
        unquantised = (kind == POST_NORM and c.chip != A2) or (kind == PRE_NORM and c.chip == A5)
        int8 = c.integer(f"{section}.quantType", 0, [0] if unquantised else [0, INT8]) == INT8
        shared.state_parameters(c, section)
        c.statuses(rank="TENSOR_DIM")
        c.keep(rstd=False, gemma=False, fast=False)
        if kind == NORM:
            self._plain(c, int8)
        else:
            self._residual(c, kind, int8)

    def _plain(self, c: Rules, int8: bool) -> None:
        c.number("normParam.layerNormEps", 1e-5, positive=True)
        most = int(not (int8 and c.chip == A5))
        dynamic = c.integer("normParam.dynamicQuantType", 0, range(most + 1), draw=[0, most * int8]) and int8
        c.after_creation()
        # Quantisation and these three options exclude one another.
        gemma = c.integer("normParam.modelType", 0, [0] if int8 else [0, 1], draw=[0, 0, 0, 1])
        fast = c.integer("normParam.precisionMode", 0, [0] if int8 or gemma else [0, 1], draw=[0, 0, 1])
        alone = c.chip == A2 and not (int8 or gemma or fast)
        rstd = c.flag("normParam.rstd", False, [False, True] if alone else [False])
        c.keep(rstd=rstd, gemma=gemma, fast=fast)
        if rstd:
            x = c.input("x", F32, [Axes(0), Size(multiple=8)])
            gamma = c.input("gamma", F32, OneOf(*(x.shape[-axes:] for axes in range(1, x.rank + 1))))
            c.output("y", F32, x.shape)
            c.output("rstd", F32, _reduced(x.shape, gamma.rank))
            return
        width = Size(high=shared.MAX_DYNAMIC_WIDTH if dynamic else None, multiple=16, draw=WIDTHS)
        x = c.input("x", F16 if fast or dynamic else HALVES, [Axes(int(dynamic)), width])
        gamma = c.input("gamma", x.dtype, shared.per_channel(x))
        if int8:
            c.since("9.1", on=A5)
            beta = c.input("beta", x.dtype, shared.per_channel(x) if dynamic else gamma.shape)
            c.kernel_needs(beta.shape == gamma.shape, "beta must have the shape of gamma", "RT_FAIL")
        if dynamic:
            c.kernel_only_on(A2, P310, what="dynamic quantisation")
            shared.whole_int8_blocks(c, x)
        if int8 and not dynamic:
            shared.quantisation_inputs(c, x)
        c.output("y", I8 if int8 else x.dtype, x.shape)
        if dynamic:
            c.output("row_scale", F32, x.shape[:-1])

    def _residual(self, c: Rules, kind: int, int8: bool) -> None:
        c.after_creation()
        has_bias = c.flag(f"{SECTIONS[kind]}.hasBias", False, [False] if int8 or c.chip == A5 else [False, True])
        post_int8 = int8 and kind == POST_NORM
        width = Size(multiple=32 if post_int8 else 16, draw=WIDTHS)
        x = c.input("x", F16 if int8 and kind == PRE_NORM else HALVES, [Axes(0), width])
        if has_bias:
            c.input("bias", x.dtype, shared.per_channel(x))
        c.input("residual", x.dtype, x.shape)
        gamma = c.input("gamma", x.dtype, shared.per_channel(x, max_rank=2 if post_int8 else 8))
        if int8 and kind == PRE_NORM:
            shared.whole_int8_blocks(c, x)
            c.input("beta", x.dtype, gamma.shape)
        if int8:
            shared.quantisation_inputs(c, x)
        c.output("y", I8 if int8 else x.dtype, x.shape)
        if kind == PRE_NORM or int8:
            c.output("next_residual", x.dtype, x.shape)

    def has_structured_inputs(self, call: AcceptedCall) -> bool:
        return "scale" in call.inputs

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        return shared.usable_scale(call, data)

    def reference(
        self,
        call: AcceptedCall,
        x: Tensor,
        gamma: Tensor,
        bias: Tensor | None = None,
        residual: Tensor | None = None,
        beta: Tensor | None = None,
        scale: Tensor | None = None,
        offset: Tensor | None = None,
    ) -> list[Tensor]:
        total = widen(x)
        if bias is not None:
            total = total + widen(bias).flatten()
        if residual is not None:
            total = total + widen(residual)
        if call["rstd"]:
            return list(norms.rms_norm(total, gamma, call["epsilon"], dims=gamma.dim()))
        gain = widen(gamma).flatten()
        gain = gain + 1 if call["gemma"] else gain
        normalised = norms.rms_norm(total, gain, call["epsilon"], rounds_to=x.dtype if call["fast"] else None).output
        y = normalised if beta is None else normalised + widen(beta).flatten()
        if "row_scale" in call.outputs:
            return list(shared.dynamically_quantised(y))
        if scale is not None and offset is not None:
            y = shared.quantised(y, scale, offset)
        if "next_residual" in call.outputs:
            return [y, total if call["layerType"] == PRE_NORM else normalised]
        return [y]


class RmsNormBackward(Operation):
    chips = (A2,)
    repairs = ("dtype", "shape")
    float32_chips = (A2,)

    def rules(self, c: Rules) -> None:
        dy = c.input("dy", [*HALVES, F32], [Axes()])
        c.input("x", dy.dtype, dy.shape)
        axes = c.choose([1] * dy.rank + [*range(1, dy.rank + 1)], lambda inputs: inputs[3].rank)
        # ATB's tester can derive rstd from x only over the last axis.
        c.input("rstd", F32, _reduced(dy.shape, axes), bounds=(0.5, 2), fill="customize" if axes == 1 else "random")
        gamma = c.input("gamma", dy.dtype, dy.shape[-axes:])
        c.output("dx", dy.dtype, dy.shape)
        c.output("dgamma", F32, gamma.shape)

    def has_structured_inputs(self, call: AcceptedCall) -> bool:
        return False

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        if call.inputs["rstd"].fill != "customize":
            return {}
        x = data.declared(call.inputs["x"])
        return {"x": x, "rstd": norms.rms_norm(x, torch.ones(()), 1e-6, dims=call.inputs["gamma"].rank).rstd}

    def reference(self, call: AcceptedCall, dy: Tensor, x: Tensor, rstd: Tensor, gamma: Tensor) -> list[Tensor]:
        upstream, normalised = rounded_to(dy.dtype, widen(dy) * widen(gamma)), widen(x) * rstd
        projection = (upstream * normalised).mean(tuple(range(-gamma.dim(), 0)), keepdim=True)
        terms = widen(dy) * rounded_to(dy.dtype, normalised)
        if dy.dtype == torch.float16:
            terms = rounded_to(torch.float16, terms)
        dgamma = terms.reshape(-1, *gamma.shape).sum(0)
        return [(upstream - normalised * projection) * rstd, dgamma]


def _reduced(shape: tuple[int, ...], axes: int) -> tuple[int, ...]:
    return shape[:-axes] + (1,) * axes

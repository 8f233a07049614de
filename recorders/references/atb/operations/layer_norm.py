"""LayerNorm in its plain, residual and quantised forms, and Cohere's variant with a weight for each head."""

from torch import Tensor

from goldenstore.recorders.references.atb.operation import AcceptedCall, Data, Inputs, Operation, Rules
from goldenstore.recorders.references.atb.operations import _norms as shared
from goldenstore.recorders.references.atb.operations._norms import INT8, NORM, POST_NORM, PRE_NORM, SECTIONS, WIDTHS
from goldenstore.recorders.references.atb.rules.row import A2, A5, CHIPS, F16, F32, HALVES, I8, P310
from goldenstore.recorders.references.atb.rules.shapes import Axes, Size
from goldenstore.recorders.references.maths import norms, widen


class LayerNorm(Operation):
    chips = CHIPS
    repairs = ("dtype", "shape")
    float32_chips = (A2,)

    def rules(self, c: Rules) -> None:
        kinds = [NORM] if c.chip == A5 else [NORM, PRE_NORM, POST_NORM]
        kind = c.integer("layerType", 0, kinds, draw=[NORM, *kinds])
        section = SECTIONS[kind]
        int8 = c.integer(f"{section}.quantType", 0, [0] if kind == PRE_NORM or c.chip == A5 else [0, INT8]) == INT8
        shared.state_parameters(c, section)
        dynamic = False
        if kind == NORM:
            dynamic = bool(c.integer("normParam.dynamicQuantType", 0, [0, 1], draw=[0, int(int8)])) and int8
        else:
            c.integer(f"{section}.opMode", 0, [0])
            zoom = c.number(f"{section}.zoomScaleValue", 1.0, draw=(1.0, 0.5, 1.75))
            # ATB accepts a zoom beside quantisation, and never hands it to that kernel.
            c.keep(zoom=1.0 if int8 else zoom)
        c.since("9.1", on=A5)
        if kind == NORM and not int8:
            self._over_trailing_axes(c)
            return

        width = Size(high=shared.MAX_DYNAMIC_WIDTH if dynamic else None, multiple=16, draw=WIDTHS)
        c.statuses(rank="TENSOR_SIZE", size="TENSOR_SIZE")
        x = c.input("x", F16 if dynamic or kind == POST_NORM else HALVES, [Axes(int(dynamic)), width])
        c.kernel_only_on(A2, P310, what="a residual or quantised LayerNorm")
        if int8:
            shared.whole_int8_blocks(c, x)
        if kind != NORM:
            c.input("residual", x.dtype, x.shape)
        c.input("beta", x.dtype, c.input("gamma", x.dtype, shared.per_channel(x, max_rank=2)).shape)
        if int8 and not dynamic:
            shared.quantisation_inputs(c, x)
        c.keep(axes=1)
        c.statuses(rank="TENSOR_DIM")
        c.output("y", I8 if kind == NORM else x.dtype, x.shape)
        if dynamic:
            c.output("row_scale", F32, x.shape[:-1])
        elif kind == PRE_NORM:
            c.output("next_residual", x.dtype, x.shape)
        elif kind == POST_NORM and int8:
            c.output("quantised", I8, x.shape)

    def _over_trailing_axes(self, c: Rules) -> None:
        x = c.input("x", [*HALVES, F32], [Axes()])
        first = c.integer("normParam.beginNormAxis", 0, range(-x.rank, x.rank))
        c.integer("normParam.beginParamsAxis", 0, draw=[first])
        gamma = c.input("gamma", x.dtype, x.shape[first:])
        c.input("beta", x.dtype, gamma.shape)
        c.keep(axes=gamma.rank)
        c.output("y", x.dtype, x.shape)

    def has_structured_inputs(self, call: AcceptedCall) -> bool:
        return "scale" in call.inputs

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        return shared.usable_scale(call, data)

    def is_float32(self, call: AcceptedCall) -> bool:
        # ATB does not publish the kernel of the plain form.
        return super().is_float32(call) and (call["layerType"] != NORM or call.outputs["y"].dtype == I8)

    def reference(
        self,
        call: AcceptedCall,
        x: Tensor,
        gamma: Tensor,
        beta: Tensor,
        residual: Tensor | None = None,
        scale: Tensor | None = None,
        offset: Tensor | None = None,
    ) -> list[Tensor]:
        total = widen(x) if residual is None else widen(x) + call["zoom"] * widen(residual)
        shape = x.shape[-call["axes"] :]
        y = norms.layer_norm(total, gamma.reshape(shape), beta.reshape(shape), call["epsilon"], dims=len(shape)).output
        if "row_scale" in call.outputs:
            return list(shared.dynamically_quantised(y.to(x.dtype)))
        if scale is not None and offset is not None:
            # The kernels divide by the scale, although the reference of ATB's tester multiplies.
            return [*[y] * (residual is not None), shared.quantised(y, scale, offset)]
        return [y, total] if "next_residual" in call.outputs else [y]


class CohereLayerNorm(Operation):
    chips = (A2,)
    repairs = ("dtype", "shape")
    float32_chips = (A2,)

    def rules(self, c: Rules) -> None:
        c.number("epsilon", 1e-5, low=shared.SMALLEST_EPSILON, positive=True, draw=(1e-5, 1e-6, 1e-2, 0.5))
        c.statuses(rank="TENSOR_DIM")
        x = c.input("x", HALVES, [Axes(2, 3), Size(multiple=4, draw=WIDTHS)])
        c.kernel_needs(x.shape[-1] % 32 == 0, "the last axis must be a multiple of 32")
        c.input("weight", x.dtype, x.shape[-2:])
        c.output("y", x.dtype, x.shape)

    def reference(self, call: AcceptedCall, x: Tensor, weight: Tensor) -> Tensor:
        return norms.layer_norm(x, weight, None, call["epsilon"]).output

"""Activation, and SwigluQuant, which quantises one of its kinds."""

from collections.abc import Callable

import torch
from torch import Tensor

from goldenstore.recorders.references.atb.operation import REQUIRED, AcceptedCall, Data, Inputs, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import A1, A2, A5, BF16, CHIPS, F16, F32, HALVES, I8, P310
from goldenstore.recorders.references.atb.rules.shapes import ANY, Axes, Size
from goldenstore.recorders.references.maths import activations, quantisation, widen

RELU, GELU, FAST_GELU, SWISH, LOG, SWIGLU, SWIGLU_BACKWARD, SIGMOID, FASTER_GELU = range(1, 10)

_DTYPES = {RELU: (F32, BF16), FAST_GELU: HALVES, SWISH: HALVES, SIGMOID: HALVES}


class Activation(Operation):
    chips = CHIPS
    repairs = ("dtype", "shape")
    float32_chips = (A2,)

    def rules(self, c: Rules) -> None:
        kind = c.integer("activationType", 0, [GELU, SWISH, SWIGLU, SIGMOID] if c.chip == A5 else range(1, 10))
        c.require(kind != SWIGLU_BACKWARD or c.chip != P310, "SwiGLU backward does not run on Ascend310P")
        if kind == SWIGLU_BACKWARD:
            c.kernel_only_on(A2, what="SwiGLU backward")
        c.integer("dim", -1, [-1])
        c.number("scale", 1.0, draw=[1.0, 0.5, 1.702] if kind == SWISH else None)
        is_exact = c.integer("geluMode", 0, draw=[0, 1] if kind == GELU else None)
        if kind in (FAST_GELU, FASTER_GELU, SWIGLU) or (kind == GELU and not is_exact):
            c.kernel_only_on(A2, P310, A1, A5, what=f"activationType {kind}")
        if kind != SWIGLU:
            c.since("9.1", on=A5)
        dtypes = (F16, F32) if (kind, c.chip) == (SWISH, A5) else _DTYPES.get(kind, (F16, BF16, F32))
        c.statuses(rank="TENSOR_DIM")
        if kind == SWIGLU:
            x = c.input("x", dtypes, [Axes(0), Size(multiple=32 if c.chip == P310 else 2)], firm=True)
            c.output("y", x.dtype, [*x.shape[:-1], x.shape[-1] // 2])
        elif kind == SWIGLU_BACKWARD:
            dy = c.input("dy", dtypes, [Axes()], firm=True)
            x = c.input("x", dy.dtype, [*dy.shape[:-1], 2 * dy.shape[-1]])
            c.output("dx", x.dtype, x.shape)
        else:
            x = c.input("x", dtypes, [Axes()], firm=True, bounds=(0.1, 100) if kind == LOG else None)
            c.output("y", x.dtype, x.shape)

    def is_float32(self, call: AcceptedCall) -> bool:
        # Faster GELU uses an approximate reciprocal and erf is a polynomial. The other kinds' kernels are not known.
        kind = call["activationType"]
        return super().is_float32(call) and (
            kind in (SWIGLU, SWIGLU_BACKWARD) or (kind == GELU and not call["geluMode"])
        )

    def reference(self, call: AcceptedCall, x: Tensor, dy: Tensor | None = None) -> Tensor:
        if dy is not None:
            gate, value = widen(x).chunk(2, dim=-1)
            opening = torch.sigmoid(gate)
            slope = opening * (1 + gate * (1 - opening))
            return torch.cat([widen(dy) * value * slope, widen(dy) * gate * opening], dim=-1)
        functions: dict[int, Callable[[Tensor], Tensor]] = {
            RELU: torch.relu,
            GELU: lambda x: activations.gelu(x, "none" if call["geluMode"] else "tanh"),
            FAST_GELU: activations.fast_gelu,
            FASTER_GELU: activations.fast_gelu,
            SWISH: lambda x: activations.swish(x, call["scale"]),
            LOG: torch.log,
            SWIGLU: activations.swiglu,
            SIGMOID: torch.sigmoid,
        }
        return functions[call["activationType"]](widen(x))


class SwigluQuant(Operation):
    chips = (A2, A5)
    float32_chips = (A2,)

    def rules(self, c: Rules) -> None:
        c.since("9.1", on=A5)
        c.integer("quantType", REQUIRED, [0])
        # A row, with the kernel's working copies, must fit the vector unit's 192 KiB.
        x = c.input("x", HALVES, [ANY, Size(high=10144 if c.chip == A5 else 15712, multiple=2)])
        c.statuses(rank="TENSOR_DIM")
        c.output("y", I8, [x.shape[0], x.shape[1] // 2])
        c.output("scale", F32, x.shape[:1])

    def has_structured_inputs(self, call: AcceptedCall) -> bool:
        return False

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        # Like ATB's generator, ignore the row's range: at its usual -100,100, a short row's scale underflows.
        x = call.inputs["x"]
        return {"x": data.uniform(x, -3, 3)} if x.fill == "customize" else {}

    def reference(self, call: AcceptedCall, x: Tensor) -> tuple[Tensor, Tensor]:
        return quantisation.dynamic_quantise(activations.swiglu(x))

"""How torch_npu names and stores the number formats that are narrower than 16 bits.

torch has no dtype for some of them, so torch_npu numbers them itself. A tensor of such a format is passed as bytes or
as 32-bit words, often with the format's number in an argument of its own, such as `x_dtype`.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from goldenstore.recorders.references.maths import microscaling, quantisation
from goldenstore.recorders.references.torch_npu.constraints import (
    DtypeArgument,
    chosen_dtype,
    refuse,
    refuse_unless,
    require,
    require_choice,
    require_dtype,
)

FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)

_E8M0_NUMBERS = (44, 293)  # The first is c10's, and the second torch_npu's.
_NUMBERED = {
    **dict.fromkeys([23, 291], torch.float8_e5m2),
    **dict.fromkeys([24, 292], torch.float8_e4m3fn),
    285: torch.quint4x2,
}
_FLOAT4 = {45: microscaling.E2M1, 296: microscaling.E2M1, 297: microscaling.E1M2}


def named_dtype(name: str, value: DtypeArgument, modelled: Sequence[torch.dtype]) -> torch.dtype:
    """Like `chosen_dtype`, for an argument that may also be a float8's or int4's number."""
    return chosen_dtype(name, _NUMBERED.get(value, value) if isinstance(value, int) else value, modelled)


def _float4_element(value: DtypeArgument) -> microscaling.Element | None:
    if isinstance(value, int):
        return _FLOAT4.get(value)
    return microscaling.E2M1 if str(value).endswith("float4_e2m1fn_x2") else None


def mx_element(name: str, value: DtypeArgument) -> microscaling.Element:
    """The format of MX elements that a dtype argument names."""
    require(value is not None, f"{name} must be given")
    if element := _float4_element(value):
        return element
    return microscaling.E4M3 if named_dtype(name, value, FLOAT8) == torch.float8_e4m3fn else microscaling.E5M2


def require_mx_options(element: microscaling.Element, round_mode: str, scale_alg: int | None, width: int) -> None:
    """The checks that all MX quantisers share. `width` is the last dimension of the values that are quantised."""
    refuse_unless("scale_alg", scale_alg, [None, 0, 1])
    require_choice("round_mode", round_mode, ["rint", "floor", "round"] if element.bits == 4 else ["rint"])
    require(element.bits == 8 or not scale_alg, "scale_alg 1 is for float8 alone")
    require(element.bits == 8 or width % 2 == 0, "float4 needs an even last dimension")


def is_mx_scale(scale: Tensor | None, stated: DtypeArgument = None) -> bool:
    """Whether a tensor holds E8M0 powers of two, by its own dtype or by the argument that states one for it."""
    if scale is None or scale.element_size() != 1:
        return False
    return stated in _E8M0_NUMBERS or any(str(dtype).endswith("e8m0fnu") for dtype in (stated, scale.dtype))


def is_transposed(x: Tensor, axis: int = -2) -> bool:
    """Whether `axis` and the next one are swapped in memory. This is how torch_npu tells."""
    return x.stride(axis + 1) == x.stride(axis) * x.shape[axis] and x.shape[axis] * x.shape[axis + 1] > 1


def is_dense(x: Tensor, axis: int = -2) -> bool:
    """Whether a tensor is contiguous, or would be with `axis` and the next one swapped."""
    return x.is_contiguous() or (x.dim() > 1 and x.transpose(axis, axis + 1).is_contiguous())


class Operand(NamedTuple):
    """A matrix, or a stack of them, with one value in each element however it was packed."""

    values: Tensor
    format: Literal["float", "float8", "float4", "int8", "int4"]
    transposed: bool
    """Whether it was stored column by column, without gaps. CANN copies any other layout into rows."""


def operand(name: str, x: Tensor, stated: DtypeArgument = None, *, quantised: bool = False) -> Operand:
    """Reads a matrix product's operand. `stated` is the argument that names its format, if there is one.

    An int32 holds eight int4 values. A float32 holds eight float4 values, if the caller knows that it is `quantised`.
    The values are packed along whichever of the last two dimensions has stride 1.
    """
    require(x.dim() > 1, f"{name} must have at least 2 dimensions")
    transposed = is_transposed(x) and is_dense(x)
    float4 = _float4_element(x.dtype if stated is None else stated)
    if quantised and x.dtype == torch.float32:
        float4 = microscaling.E2M1
    if float4 or x.dtype == torch.int32:
        refuse(**{f"gaps between the packed values of {name}": not is_dense(x)})
        require(not float4 or x.element_size() == 1 or x.dtype == torch.float32, f"{name} cannot hold float4 values")
        rows = x.mT if transposed else x
        values = microscaling.float4_values(rows, float4) if float4 else quantisation.unpack_int4(rows)
        return Operand(values.mT if transposed else values, "float4" if float4 else "int4", transposed)
    if stated is not None:
        x = x.view(named_dtype(f"the stated dtype of {name}", stated, FLOAT8 if x.dtype == torch.uint8 else [x.dtype]))
    require_dtype([torch.int8, torch.float16, torch.bfloat16, torch.float32, *FLOAT8], **{name: x})
    return Operand(x, "int8" if x.dtype == torch.int8 else "float8" if x.dtype in FLOAT8 else "float", transposed)

"""The reference of `npu_rotary_mul`, which applies rotary position embedding to one tensor."""

from torch import Tensor

from goldenstore.recorders.calibration import in_float32
from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths.rotary import embed
from goldenstore.recorders.references.torch_npu.constraints import (
    refuse_empty,
    require,
    require_dtype,
    require_shape,
)

_LONGEST_HEAD = 1024


@reference("torch_npu.npu_rotary_mul")
def npu_rotary_mul(
    input: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str = "half", rotate: Tensor | None = None
) -> Tensor:
    """Rotary embedding with `r1` as the cosine and `r2` as the sine. A `rotate` matrix replaces the mode's rotation.

    Modes: half and interleave; any broadcast of the tables; gradients.
    """
    if rotary_mode not in ("half", "interleave"):
        raise RuntimeError(f"The rotary_mode of npu_rotary_mul should be half or interleave, but got {rotary_mode}")
    if input.dim() not in (3, 4) or input.shape[-1] % 2 or not input.is_floating_point():
        raise RuntimeError("npu_rotary_mul takes a floating 3-D or 4-D input with an even last dimension")
    for table in (r1, r2):
        fits = table.dim() == input.dim() and all(
            size in (1, full) for size, full in zip(table.shape, input.shape, strict=True)
        )
        if not fits or table.shape[-1] != input.shape[-1]:
            raise RuntimeError("r1 and r2 must broadcast to the input's shape, and have its last dimension")
    require_shape(r1.shape, r2=r2)
    refuse_empty(input=input)
    require(input.shape[-1] <= _LONGEST_HEAD, f"the last dimension must be at most {_LONGEST_HEAD}")
    require_shape([input.shape[-1]] * 2, rotate=rotate)
    require_dtype([input.dtype], rotate=rotate)
    cos, sin = r1.to(input.dtype), r2.to(input.dtype)
    if rotate is not None:
        # Where this kernel rounds is not known, so it may round at every step.
        return input * cos + input @ rotate * sin
    with in_float32():
        return embed(input, cos, sin, interleaved=rotary_mode == "interleave").to(input.dtype)

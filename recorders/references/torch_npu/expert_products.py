"""One expert's product in a grouped matmul, for each pair of number formats, with the checks of its scales and bias."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from goldenstore.recorders.references.maths import widen
from goldenstore.recorders.references.torch_npu import products
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    HALVES,
    refuse,
    require,
    require_choice,
    require_dtype,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.number_formats import Operand


@dataclass
class Expert:
    """An expert's share of each argument. The optional ones have the names of `npu_grouped_matmul`'s parameters."""

    x: Operand
    weight: Operand
    is_mx: bool = False
    """Whether the scales are E8M0 powers of two."""
    bias: Tensor | None = None
    scale: Tensor | None = None
    offset: Tensor | None = None
    antiquant_scale: Tensor | None = None
    antiquant_offset: Tensor | None = None
    per_token_scale: Tensor | None = None
    """It has no dimensions if one scale serves all of the expert's rows."""

    @property
    def formats(self) -> tuple[str, str]:
        return self.x.format, self.weight.format

    def needs(self, name: str) -> Tensor:
        tensor: Tensor | None = getattr(self, name)
        require(tensor is not None, f"{' by '.join(self.formats)} needs {name}")
        assert tensor is not None
        return tensor

    def takes_only(self, *names: str) -> None:
        for name in ("bias", "scale", "offset", "antiquant_scale", "antiquant_offset", "per_token_scale"):
            require(name in names or getattr(self, name) is None, f"{' by '.join(self.formats)} takes no {name} here")


def expert_product(expert: Expert, dtype: torch.dtype) -> Tensor:
    """The product before it is rounded to `dtype`, the dtype of the operator's result."""
    require(expert.formats in _PRODUCTS, f"there is no product of {' by '.join(expert.formats)}")
    require(expert.x.values.shape[-1] == len(expert.weight.values), "x and weight must have the same inner dimension")
    require(expert.bias is None or expert.bias.dim() == 1, "bias must have a value for each channel")
    return _PRODUCTS[expert.formats](expert, dtype)


def _unquantised(expert: Expert, dtype: torch.dtype) -> Tensor:
    expert.takes_only("bias")
    require_dtype([dtype], x=expert.x.values, weight=expert.weight.values)
    require_dtype([dtype, torch.float32], bias=expert.bias)
    return products.linear(expert.x.values, expert.weight.values, expert.bias)


def _quantised_weight(expert: Expert, dtype: torch.dtype) -> Tensor:
    expert.takes_only("bias", "antiquant_scale", "antiquant_offset")
    weight, scale = expert.weight, expert.needs("antiquant_scale")
    require_choice("output_dtype", dtype, HALVES)
    require_dtype([dtype], x=expert.x.values)
    require_dtype([dtype] if dtype == torch.float16 else [dtype, torch.float32], bias=expert.bias)
    depth, columns = weight.values.shape
    require(scale.shape[-1:] == (columns,), "antiquant_scale must have a value for each channel")
    require(scale.dim() == 1 or weight.format in ("int4", "float4"), "only 4-bit weights take scales by group")
    require(scale.dim() == 1 or (len(scale) and depth % len(scale) == 0), "the groups must divide the inner dimension")
    require(expert.is_mx == (weight.format == "float4"), "float4 weights, and no others, need an E8M0 antiquant_scale")
    if weight.format in ("float8", "float4"):
        require(weight.transposed == (weight.format == "float8"), "float8 weights must be transposed, and float4 not")
    group = depth // len(scale) if scale.dim() == 2 else 0
    restored = products.dequantised_weight(weight.values, scale, expert.antiquant_offset, group, dtype)
    return products.linear(expert.x.values, restored, expert.bias)


def _int8(expert: Expert, dtype: torch.dtype) -> Tensor:
    require_choice("output_dtype", dtype, [torch.int8, torch.int32, *HALVES])
    scale = expert.scale
    if dtype == torch.int32:
        expert.takes_only("bias", "scale")
    else:
        expert.takes_only("bias", "scale", *(["per_token_scale"] if dtype in HALVES else []))
        scale = expert.needs("scale")
        floating = {torch.int8: [], torch.float16: [torch.float32], torch.bfloat16: [dtype, torch.float32]}[dtype]
        require_dtype([*floating, torch.int64] if expert.per_token_scale is None else floating, scale=scale)
        require_shape(expert.weight.values.shape[1:], scale=scale)
    is_applied_later = dtype in HALVES and scale is not None and scale.is_floating_point()
    require_dtype([torch.int32, torch.float32, dtype] if is_applied_later else [torch.int32], bias=expert.bias)
    x, weight = expert.x.values, expert.weight.values
    return products.scaled_product(x, weight, scale, expert.per_token_scale, expert.bias, dtype)


def _token_column(expert: Expert) -> Tensor:
    """The scales by token of an int4 product, which may be given as a vector or as a column."""
    scale, rows = expert.needs("per_token_scale"), len(expert.x.values)
    require_dtype([torch.float32], per_token_scale=scale)
    require(scale.shape in ((rows,), (rows, 1)), "per_token_scale must have a value for each row")
    return scale.reshape(rows, 1)


def _w4a8(expert: Expert, dtype: torch.dtype) -> Tensor:
    # Without a bias CANN takes other kernels, and with an antiquant_scale the call is the Ascend 950's.
    refuse(**{"int8 by int4 without a bias": expert.bias is None})
    refuse(**{"int8 by int4 with an antiquant_scale": expert.antiquant_scale})
    expert.takes_only("bias", "scale", "offset", "per_token_scale")
    x, weight, scale = expert.x.values, expert.weight.values, expert.needs("scale")
    require_choice("output_dtype", dtype, HALVES if expert.offset is None else [torch.float16])
    require(not expert.weight.transposed, "int8 by int4 takes no transposed weight")
    require(scale.dim() == 2, "int8 by int4 needs a scale with a dimension for its groups")
    require(len(weight) % 64 == 0 and len(weight) <= 18432, "K must be a multiple of 64, and at most 18432")
    refuse(**{"groups of other than 256 int4 weights": len(scale) != 1 and len(weight) != 256 * len(scale)})
    product = products.w4a8_product(x, weight, scale, expert.needs("bias"))
    if expert.offset is not None:
        require_dtype([torch.float32], offset=expert.offset)
        require_shape([1, weight.shape[1]], offset=expert.offset, scale=scale)
        require_shape([len(x), 1], per_token_scale=expert.per_token_scale)
        product = product + widen(x).sum(-1, keepdim=True) * expert.offset
    return product * _token_column(expert)


def _w4a4(expert: Expert, dtype: torch.dtype) -> Tensor:
    expert.takes_only("scale", "per_token_scale")
    require_choice("output_dtype", dtype, HALVES)
    refuse(**{"a transposed int4 weight under int4 activations": expert.weight.transposed})
    product = products.int4_product(expert.x.values, expert.weight.values, expert.needs("scale"))
    return product if expert.per_token_scale is None else product * _token_column(expert)


def _mx(expert: Expert, dtype: torch.dtype) -> Tensor:
    require(expert.is_mx, f"{' by '.join(expert.formats)} needs E8M0 scales")
    x, weight = expert.x.values, expert.weight.values
    if expert.formats == ("float8", "float4"):
        expert.takes_only("bias", "antiquant_scale", "per_token_scale")
        require(x.dtype == torch.float8_e4m3fn and dtype in HALVES, "MXFP4 weights need E4M3 and a 16-bit result")
        require(expert.weight.transposed, "MXFP8 by MXFP4 needs a transposed weight")
        require(len(weight) % 64 == 0, "MXFP8 by MXFP4 needs an inner dimension that is a multiple of 64")
        require_dtype([dtype], bias=expert.bias)
        scale = expert.needs("antiquant_scale")
    else:
        expert.takes_only("scale", "per_token_scale", *(["bias"] if expert.x.format == "float4" else []))
        require(expert.x.format == "float8" or len(weight) > 2, "In mxfp4, dim K should not be 2.")
        require_choice("output_dtype", dtype, FLOATS)
        require_dtype([torch.float32], bias=expert.bias)
        scale = expert.needs("scale")
    product = products.mx_product(x, weight, expert.needs("per_token_scale"), scale, expert.bias)
    products.require_stored_alike("the weight's scale", expert.weight, scale, 0)
    return product


def _float8(expert: Expert, dtype: torch.dtype) -> Tensor:
    if expert.is_mx:
        return _mx(expert, dtype)
    expert.takes_only("scale", "per_token_scale")
    require_choice("output_dtype", dtype, FLOATS)
    x, weight, scale = expert.x.values, expert.weight.values, expert.needs("scale")
    if scale.dim() == 2:
        products.require_stored_alike("scale", expert.weight, scale, 0)
        return products.block_product(x, weight, expert.needs("per_token_scale"), scale)
    require_dtype([torch.float32, torch.int64] if expert.per_token_scale is None else [torch.float32], scale=scale)
    require_dtype([torch.float32], per_token_scale=expert.per_token_scale)
    token_scale = expert.per_token_scale
    if token_scale is not None and token_scale.dim() == 0:
        scale, token_scale = scale * token_scale, None
    if token_scale is None and scale.numel() == 1 and scale.is_floating_point():
        scale = products.cut_to_19_bits(scale)
    return products.scaled_product(x, weight, scale, token_scale, None, dtype)


_PRODUCTS: dict[tuple[str, str], Callable[[Expert, torch.dtype], Tensor]] = {
    ("float", "float"): _unquantised,
    **{("float", weight): _quantised_weight for weight in ("int8", "int4", "float8", "float4")},
    ("int8", "int8"): _int8,
    ("int8", "int4"): _w4a8,
    ("int4", "int4"): _w4a4,
    ("float8", "float8"): _float8,
    ("float8", "float4"): _mx,
    ("float4", "float4"): _mx,
}

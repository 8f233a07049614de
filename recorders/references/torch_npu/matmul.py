"""References for matrix products of quantised operands, and for products fused with neighbouring operators."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import activations, quantisation, widen
from goldenstore.recorders.references.maths.rounding import in_float32_if
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    HALVES,
    DtypeArgument,
    chosen_dtype,
    refuse,
    require,
    require_choice,
    require_dtype,
    require_elements,
    require_like,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes
from goldenstore.recorders.references.torch_npu.mx_matmul import is_mx_scale, mx_product
from goldenstore.recorders.references.torch_npu.quantisation import npu_trans_quant_param


def int4_matrix(packed: Tensor) -> Tensor:
    """Unpacks an int4 matrix. Its values are packed along whichever of the last two dimensions has stride 1."""
    if packed.stride(-2) == 1 and packed.stride(-1) != 1:
        return quantisation.unpack_int4(packed.transpose(-1, -2)).transpose(-1, -2)
    return quantisation.unpack_int4(packed)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    require(bias is None or bias.shape[-1:] == weight.shape[-1:], "bias must have a value for each channel")
    product = widen(x) @ widen(weight)
    return product if bias is None else product + widen(bias)


def dequantised_weight(weight: Tensor, scale: Tensor, offset: Tensor | None, group: int, dtype: torch.dtype) -> Tensor:
    """Returns `(weight + offset) * scale`, rounded to `dtype` as it is before the matrix unit multiplies by it.

    If `group` is not 0, each row of the scale and offset applies to that many consecutive rows of the weight.
    """
    require_dtype([dtype], antiquant_scale=scale)
    require_like(scale, antiquant_offset=offset)
    if group:
        require_shape([-(-len(weight) // group), weight.shape[1]], antiquant_scale=scale, antiquant_offset=offset)
        rows = torch.arange(len(weight)) // group
        scale, offset = scale[rows], None if offset is None else offset[rows]
    else:
        require(scale.numel() in (1, weight.shape[1]), "antiquant_scale must have one value, or one per channel")
    shifted = widen(weight) if offset is None else widen(weight) + widen(offset)
    if dtype == torch.float16:
        # The float16 kernel also adds the offset in float16. The bfloat16 one widens first.
        shifted = shifted.half()
    return (widen(shifted) * widen(scale)).to(dtype)


def scaled_product(
    x: Tensor, weight: Tensor, scale: Tensor | None, token_scale: Tensor | None, bias: Tensor | None, dtype: torch.dtype
) -> Tensor:
    """An integer product, scaled unless `dtype` is int32. An integer bias comes before the scale, any other after."""
    require_dtype([torch.int32, *FLOATS], bias=bias)
    require(bias is None or bias.shape[-1:] == weight.shape[-1:], "bias must have a value for each channel")
    require_dtype([torch.float32], pertoken_scale=token_scale)
    product = quantisation.integer_matmul(x, weight)
    if bias is not None and not bias.is_floating_point():
        product, bias = product + bias, None
    if dtype == torch.int32:
        return product
    assert scale is not None
    require(scale.numel() in (1, weight.shape[-1]), "scale must have one value, or one per channel")
    scaled = widen(product) * widen(scale if scale.is_floating_point() else quantisation.unpack_scale(scale)).flatten()
    if token_scale is not None:
        require_shape(x.shape[-2:-1], pertoken_scale=token_scale)
        scaled = scaled * token_scale.unsqueeze(-1)
    if dtype == torch.int8:
        return scaled + _packed_offset(scale)
    return scaled if bias is None else scaled + widen(bias)


def _packed_offset(parameter: Tensor) -> Tensor:
    """Extracts the signed 9-bit offset from a parameter that `npu_trans_quant_param` packed."""
    require(not parameter.is_floating_point(), "an int8 result needs a scale from npu_trans_quant_param")
    return (((parameter.view(torch.int64).flatten() >> 37) & 0x1FF) ^ 0x100) - 0x100


def narrowed(x: Tensor, dtype: torch.dtype) -> Tensor:
    return quantisation.saturate(x) if dtype == torch.int8 else x.to(dtype)


@reference("torch_npu.npu_quant_matmul", intermediates="float32")
def npu_quant_matmul(
    x1: Tensor,
    x2: Tensor,
    scale: Tensor,
    *,
    offset: Tensor | None = None,
    pertoken_scale: Tensor | None = None,
    bias: Tensor | None = None,
    output_dtype: DtypeArgument = None,
    x1_dtype: DtypeArgument = None,
    x2_dtype: DtypeArgument = None,
    pertoken_scale_dtype: DtypeArgument = None,
    scale_dtype: DtypeArgument = None,
    group_sizes: Sequence[int] | None = None,
    y_scale: Tensor | None = None,
) -> Tensor:
    """A product of int8 or int4 matrices, scaled by tensor, channel and token.

    Modes: int8, int32, float16 and bfloat16 results; batches; integer and floating bias; packed scales; MXFP8 and
    MXFP4 matrices.

    Refuses: other float8 and float4 operands; int8 by int4; other scales by group or block; y_scale.
    """
    if is_mx_scale(scale, scale_dtype):
        refuse(offset=offset, y_scale=y_scale)
        require(output_dtype is not None, "MX operands need a floating output_dtype")
        product = mx_product(x1, x2, pertoken_scale, scale, bias, (x1_dtype, x2_dtype), group_sizes)
        return product.to(chosen_dtype("output_dtype", output_dtype, FLOATS))
    refuse(x1_dtype=x1_dtype, x2_dtype=x2_dtype, pertoken_scale_dtype=pertoken_scale_dtype, scale_dtype=scale_dtype)
    refuse(group_sizes=group_sizes, y_scale=y_scale)
    dtype = chosen_dtype("output_dtype", output_dtype, [torch.int8, torch.int32, *HALVES])
    require_dtype([torch.int8, torch.int32], x1=x1, x2=x2)
    refuse(**{"int8 by int4": x1.dtype != x2.dtype, "scales by group or block": scale.numel() != scale.shape[-1]})
    require_dtype([torch.float32, torch.bfloat16, torch.int64], scale=scale)
    require_rank(2, 6, x1=x1, x2=x2)
    require(offset is None or dtype == torch.int8, "offset needs an int8 result")
    if x1.dtype == torch.int32:
        x1, x2 = quantisation.unpack_int4(x1), int4_matrix(x2)
    if scale.dtype == torch.float32 and pertoken_scale is None and dtype in (torch.int8, torch.float16):
        # torch_npu packs such a scale, which cuts it to 19 bits.
        scale = npu_trans_quant_param(scale, offset)
    return narrowed(scaled_product(x1, x2, scale, pertoken_scale, bias, dtype), dtype)


@reference("torch_npu.npu_quant_matmul_reduce_sum")
def npu_quant_matmul_reduce_sum(
    x1: Tensor, x2: Tensor, *, x1_scale: Tensor | None = None, x2_scale: Tensor | None = None
) -> Tensor:
    """The sum over a batch of scaled int8 products."""
    require(x1_scale is not None and x2_scale is not None, "x1_scale and x2_scale must be given")
    assert x1_scale is not None and x2_scale is not None
    require_dtype([torch.int8], x1=x1, x2=x2)
    require_rank(3, 3, x1=x1, x2=x2)
    require(len(x1) == len(x2), "x1 and x2 must have the same batch")
    require_dtype([torch.float32], x1_scale=x1_scale)
    require_dtype([torch.bfloat16], x2_scale=x2_scale)
    require_shape(x1.shape[:2], x1_scale=x1_scale)
    require_shape(x2.shape[2:], x2_scale=x2_scale)
    products = widen(quantisation.integer_matmul(x1, x2)) * x1_scale.unsqueeze(-1) * widen(x2_scale)
    # The kernel adds each product to its bfloat16 result.
    return sum(products.bfloat16().unbind()[1:], start=products[0].bfloat16())


@reference("torch_npu.npu_weight_quant_batchmatmul", intermediates="float32")
def npu_weight_quant_batchmatmul(
    x: Tensor,
    weight: Tensor,
    antiquant_scale: Tensor,
    antiquant_offset: Tensor | None = None,
    quant_scale: Tensor | None = None,
    quant_offset: Tensor | None = None,
    bias: Tensor | None = None,
    antiquant_group_size: int = 0,
    inner_precise: int = 0,
    weight_dtype: DtypeArgument = None,
) -> Tensor:
    """A product of 16-bit activations and a quantised weight.

    Modes: int8 and int4 weights, scaled by tensor, channel or group; offsets; bias; int8 results.

    Refuses: batches; float8 and float4 weights; a packed antiquant_scale; inner_precise 1.
    """
    refuse(weight_dtype=weight_dtype, inner_precise=inner_precise != 0)
    refuse(**{"a packed antiquant_scale": not antiquant_scale.is_floating_point(), "batches": x.dim() > 2})
    require_dtype(HALVES, x=x)
    require_dtype([torch.int8, torch.int32], weight=weight)
    require_dtype([x.dtype], antiquant_scale=antiquant_scale, antiquant_offset=antiquant_offset)
    require_dtype([torch.float16 if x.dtype == torch.float16 else torch.float32], bias=bias)
    require_rank(2, 2, x=x, weight=weight)
    require(x.numel() and weight.numel(), "x and weight must not be empty")
    group = antiquant_group_size
    require(group == 0 or group in range(32, x.shape[1], 32), "a group must be a multiple of 32, and less than K")
    weight = weight if weight.dtype == torch.int8 else int4_matrix(weight)
    product = linear(x, dequantised_weight(weight, antiquant_scale, antiquant_offset, group, x.dtype), bias)
    if quant_scale is None:
        require(quant_offset is None, "quant_offset needs quant_scale")
        return product.to(x.dtype)
    packed = npu_trans_quant_param(quant_scale, quant_offset) if quant_scale.is_floating_point() else quant_scale
    return quantisation.quantise(product, quantisation.unpack_scale(packed), _packed_offset(packed), divide=False)


@reference("torch_npu.npu_transpose_batchmatmul", intermediates="float32")
def npu_transpose_batchmatmul(
    input: Tensor,
    weight: Tensor,
    *,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    perm_x1: Sequence[int] | None = None,
    perm_x2: Sequence[int] | None = None,
    perm_y: Sequence[int] | None = None,
    batch_split_factor: int | None = 1,
) -> Tensor:
    """A batched product whose result has the batch as its second dimension.

    Modes: permuted operands; batch_split_factor.

    Refuses: bias; scale, whose result is documented as int8 but allocated in the input's dtype.
    """
    refuse(bias=bias, scale=scale)
    require_dtype(FLOATS, input=input)
    require_dtype([input.dtype], weight=weight)
    require_rank(3, 3, input=input, weight=weight)
    left, right, split = list(perm_x1 or [0, 1, 2]), list(perm_x2 or [0, 1, 2]), batch_split_factor or 1
    require_choice("perm_x1", left, [[0, 1, 2], [1, 0, 2]])
    require_choice("perm_x2", right, [[0, 1, 2], [0, 2, 1]])
    require_choice("perm_y", list(perm_y or [1, 0, 2]), [[1, 0, 2]])
    require(weight.shape[1] % 16 == weight.shape[2] % 16 == 0, "K and N must be multiples of 16")
    require_elements(input=input, weight=weight)
    require(split > 0 and len(weight) % split == 0, "batch_split_factor must divide the batch")
    require(max(weight.shape) < 65536, "the batch, K and N must be less than 65536")
    product = torch.bmm(widen(input.permute(left)), widen(weight.permute(right))).transpose(0, 1)
    if split > 1:
        product = product.reshape(len(product), split, -1).transpose(0, 1)
    return product.to(input.dtype).contiguous()


@reference("torch_npu._npu_matmul_add_fp32", intermediates="float32")
def _npu_matmul_add_fp32(x: Tensor, weight: Tensor, C: Tensor) -> None:
    """Adds x.T @ weight to a float32 matrix in place, as when a weight's gradient is accumulated."""
    require_dtype(HALVES, x=x)
    require_dtype([x.dtype], weight=weight)
    require_dtype([torch.float32], C=C)
    require_rank(2, 2, x=x, weight=weight)
    require_shape([x.shape[1], weight.shape[1]], C=C)
    C.copy_(linear(x.T, weight, C))


_FFN_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "silu": activations.swish,
    "gelu": activations.gelu,
    "fastgelu": activations.fast_gelu,
    "swiglu": activations.swiglu,
    "reglu": partial(activations.gated, activation=torch.relu),
}


@reference("torch_npu.npu_ffn")
def npu_ffn(
    x: Tensor,
    weight1: Tensor,
    weight2: Tensor,
    activation: str,
    *,
    expert_tokens: Sequence[int] | None = None,
    expert_tokens_index: Sequence[int] | None = None,
    bias1: Tensor | None = None,
    bias2: Tensor | None = None,
    scale: Tensor | None = None,
    offset: Tensor | None = None,
    deq_scale1: Tensor | None = None,
    deq_scale2: Tensor | None = None,
    antiquant_scale1: Tensor | None = None,
    antiquant_scale2: Tensor | None = None,
    antiquant_offset1: Tensor | None = None,
    antiquant_offset2: Tensor | None = None,
    inner_precise: int | None = None,
    output_dtype: DtypeArgument = None,
) -> Tensor:
    """A feed-forward block: two products with an activation between them.

    Modes: relu, silu, gelu, fastgelu, swiglu and reglu; experts by count or running total; bias.

    Refuses: geglu; quantised operands.
    """
    refuse(scale=scale, offset=offset, deq_scale1=deq_scale1, deq_scale2=deq_scale2)
    refuse(antiquant_scale1=antiquant_scale1, antiquant_scale2=antiquant_scale2)
    refuse(antiquant_offset1=antiquant_offset1, antiquant_offset2=antiquant_offset2)
    refuse(**{"activation=geglu": activation == "geglu"})
    require_choice("activation", activation, _FFN_ACTIVATIONS)
    require_dtype(HALVES, x=x)
    require_dtype([x.dtype], weight1=weight1, weight2=weight2)
    require_rank(2, 8, x=x)
    require(x.dtype == torch.float16 or not activation.endswith("glu"), "a gated unit takes only float16")
    require_choice("inner_precise", inner_precise, [None, 0, 1])
    require_dtype([torch.float16 if x.dtype == torch.float16 else torch.float32], bias1=bias1, bias2=bias2)
    require(weight2.shape[-1] == x.shape[-1], "the second product must restore the hidden size")
    rows, experts = x.flatten(0, -2), expert_tokens or expert_tokens_index
    sizes = group_sizes("expert_tokens", experts or [len(rows)], len(rows), cumulative=not expert_tokens)
    require(sum(sizes) == len(rows), "the experts must take all the tokens")
    require_rank(3 if experts else 2, 3 if experts else 2, weight1=weight1, weight2=weight2)
    if experts:
        require(len(weight1) == len(weight2) == len(experts), "each weight must have a matrix for each expert")
    require_shape([*weight1.shape[:-2], weight1.shape[-1]], bias1=bias1)
    require_shape([*weight2.shape[:-2], weight2.shape[-1]], bias2=bias2)

    def layer(tokens: Tensor, weight: Tensor, bias: Tensor | None, expert: int) -> Tensor:
        if experts:
            weight, bias = weight[expert], None if bias is None else bias[expert]
        return linear(tokens, weight, bias)

    # The gated units and the float16 high-performance mode activate a 16-bit product. GELU is an approximation.
    is_float32 = activation in ("relu", "silu", "fastgelu") and not (x.dtype == torch.float16 and inner_precise == 1)
    outputs = []
    with in_float32_if(is_float32):
        for expert, tokens in enumerate(rows.split(sizes)):
            product = layer(tokens, weight1, bias1, expert)
            hidden = _FFN_ACTIVATIONS[activation](product if is_float32 else product.to(x.dtype))
            outputs.append(layer(hidden.to(x.dtype), weight2, bias2, expert).to(x.dtype))
    return torch.cat(outputs).reshape(x.shape)

"""References for matrix products in which both operands are quantised."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import microscaling, quantisation, widen
from goldenstore.recorders.references.torch_npu import products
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
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.number_formats import FLOAT8, Operand, is_mx_scale, operand
from goldenstore.recorders.references.torch_npu.quantisation import npu_trans_quant_param

_W4A8_GROUP = 256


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
    """A product of quantised matrices, scaled by tensor, channel, token or block.

    Modes: int8, int4 and float8, scaled by tensor, channel and token; int8, int32 and floating results; batches; bias;
    packed scales; float8 scaled by blocks of 128; MXFP8, MXFP4 and MXFP8 by MXFP4; W4A8, by channel or group.

    Refuses: HiFloat8; int8 by int8 or int4 by int4 with scales by group or block; y_scale; empty operands; a bias that
    is not contiguous.
    """
    refuse(y_scale=y_scale, **{"a bias that is not contiguous": bias is not None and not bias.is_contiguous()})
    dtype = chosen_dtype("output_dtype", output_dtype, [torch.int8, torch.int32, *FLOATS])
    require_rank(2, 6, x1=x1, x2=x2)
    left, right = operand("x1", x1, x1_dtype), operand("x2", x2, x2_dtype, quantised=True)
    products.require_inner(left.values, right.values)
    require(not group_sizes or len(group_sizes) == 3, "group_sizes only support input with three elements")
    groups, formats = tuple(group_sizes or (0, 0, 0)), (left.format, right.format)
    if formats == ("int8", "int4"):
        require(bias is None and dtype in HALVES, "int8 by int4 takes no bias, and gives float16 or bfloat16")
        return _w4a8(left, right, pertoken_scale, scale, offset, groups).to(dtype)
    is_integer = left.format in ("int8", "int4")
    is_by_block = pertoken_scale is not None and pertoken_scale.dim() > 1
    refuse(**{"integer operands with scales by group or block": is_integer and is_by_block})
    require(offset is None or dtype == torch.int8, "offset needs an int8 result")
    require(is_integer or dtype in FLOATS, "float8 and float4 operands need a floating output_dtype")
    if is_mx_scale(scale, scale_dtype):
        require(is_mx_scale(pertoken_scale, pertoken_scale_dtype), "MX operands need an E8M0 pertoken_scale")
        assert pertoken_scale is not None
        return _mx(left, right, pertoken_scale, scale, bias, groups, dtype).to(dtype)
    refuse(**{"a stated dtype for a scale that is not E8M0": (scale_dtype, pertoken_scale_dtype) != (None, None)})
    require(left.format == right.format in ("int8", "int4", "float8"), f"{' by '.join(formats)} needs E8M0 scales")
    if is_by_block:
        assert pertoken_scale is not None
        require(bias is None, "float8 operands with scales by block take no bias")
        return _by_block(left, right, pertoken_scale, scale, groups).to(dtype)
    require(groups == (0, 0, 0), "group_sizes needs scales by group or block")
    # torch_npu packs a lone float32 scale, which cuts it to 19 bits, unless the vector unit is to apply it.
    is_applied_later = dtype == torch.int32 or (dtype == torch.bfloat16 and is_integer)
    if scale.dtype == torch.float32 and pertoken_scale is None and not is_applied_later:
        scale = npu_trans_quant_param(scale, offset)
    _check_by_channel(left, right, scale, pertoken_scale, bias, dtype)
    if not is_integer and bias is None and pertoken_scale is not None and pertoken_scale.numel() == scale.numel() == 1:
        scale, pertoken_scale = products.cut_to_19_bits(scale * pertoken_scale), None
    product = products.scaled_product(left.values, right.values, scale, pertoken_scale, bias, dtype)
    return products.narrowed(product, dtype)


def _check_bias_shape(bias: Tensor | None, left: Operand, right: Operand) -> None:
    columns, batch = right.values.shape[-1], torch.broadcast_shapes(left.values.shape[:-2], right.values.shape[:-2])
    shapes = [(columns,), (*batch, 1, columns)] if len(batch) < 2 and left.format != "int4" else [(columns,)]
    require(bias is None or bias.shape in shapes, "bias must have a value for each channel, and may vary by batch")


def _check_by_channel(
    left: Operand, right: Operand, scale: Tensor, token_scale: Tensor | None, bias: Tensor | None, dtype: torch.dtype
) -> None:
    """The dtypes and shapes that some chip takes with scales by tensor, channel and token."""
    if left.format == "float8":
        scales, biases = [torch.int64 if token_scale is None else torch.float32], [torch.float32]
        is_single = token_scale is not None and token_scale.numel() == 1 < left.values.shape[-2]
        require(bias is None or not is_single or scale.numel() == 1, "scales by tensor and channel take no bias")
    elif dtype == torch.int32:
        scales, biases = [torch.float32, torch.bfloat16], [torch.int32]
    elif token_scale is None and (dtype != torch.bfloat16 or not scale.is_floating_point()):
        scales, biases = [torch.int64], [torch.int32]
    else:
        scales = [torch.float32] if dtype == torch.float16 else [torch.float32, torch.bfloat16]
        biases = [torch.int32, torch.float32, dtype]
    require_dtype(scales, scale=scale)
    require_dtype(biases, bias=bias)
    require(scale.shape in ((scale.numel(),), (1, scale.numel())), "scale must be one row")
    require(scale.numel() in (1, right.values.shape[-1]), "scale must have one value, or one per channel")
    _check_bias_shape(bias, left, right)
    if left.format != "float8":
        require(dtype != torch.float32, "integer operands give no float32 result")
        require(token_scale is None or dtype in HALVES, "pertoken_scale needs a float16 or bfloat16 result")
    if left.format == "int4":
        require(not left.transposed and right.values.dim() == 2, "int4 takes a plain x1, and an x2 without a batch")
        require(dtype in (HALVES if token_scale is not None else [torch.float16]), "int4 cannot give this output_dtype")


def _mx(
    left: Operand,
    right: Operand,
    left_scale: Tensor,
    right_scale: Tensor,
    bias: Tensor | None,
    groups: tuple[int, ...],
    dtype: torch.dtype,
) -> Tensor:
    require_rank(3, 7, pertoken_scale=left_scale, scale=right_scale)
    products.require_stored_alike("pertoken_scale", left, left_scale, -3)
    products.require_stored_alike("scale", right, right_scale, -3)
    depth, columns = right.values.shape[-2:]
    # A size of 0 is worked out from the shapes, which can give 32 only if the scales cover the operands exactly.
    is_inferred = groups[2] == 0 and depth % (2 * microscaling.BLOCK) == 0
    require(max(groups[:2]) <= 1 and (groups[2] == 32 or is_inferred), "MX operands need group_sizes [1, 1, 32]")
    if (left.format, right.format) == ("float8", "float4"):
        require(left.values.dtype == torch.float8_e4m3fn and dtype in HALVES, "MXFP4 weights need E4M3 and 16 bits")
        require_rank(2, 2, x1=left.values, x2=right.values)
        require(right.transposed and not left.transposed, "MXFP8 by MXFP4 needs x2, and only x2, to be transposed")
        require(depth % 8 == 0, "MXFP8 by MXFP4 needs an inner dimension that is a multiple of 8")
        require_dtype([dtype], bias=bias)
        require_shape([1, columns], bias=bias)
    else:
        require(left.format == right.format in ("float8", "float4"), "E8M0 scales need float8 or float4 operands")
        require(left.format == "float8" or depth > 2, "MXFP4 needs an inner dimension of more than 2")
        require_dtype([torch.float32], bias=bias)
        _check_bias_shape(bias, left, right)
    return products.mx_product(left.values, right.values, left_scale, right_scale, bias)


def _by_block(
    left: Operand, right: Operand, left_scale: Tensor, right_scale: Tensor, groups: tuple[int, ...]
) -> Tensor:
    require(right_scale.dim() > 1, "a pertoken_scale by block needs a scale by block")
    products.require_stored_alike("pertoken_scale", left, left_scale, -2)
    products.require_stored_alike("scale", right, right_scale, -2)
    require_elements(pertoken_scale=left_scale, scale=right_scale)
    extents = (left.values.shape[-2], right.values.shape[-1], left.values.shape[-1])
    counts = (left_scale.shape[-2], right_scale.shape[-1], left_scale.shape[-1])
    # A size of 0 is worked out from the shapes, which must then divide.
    sizes = [given or extent / count for given, extent, count in zip(groups, extents, counts, strict=True)]
    require_choice("group_sizes", sizes, [[1, 128, 128], [128, 128, 128]])
    return products.block_product(left.values, right.values, left_scale, right_scale, int(sizes[0]))


def _w4a8(
    left: Operand,
    right: Operand,
    token_scale: Tensor | None,
    scale: Tensor,
    correction: Tensor | None,
    groups: tuple[int, ...],
) -> Tensor:
    require(token_scale is not None and correction is not None, "int8 by int4 needs pertoken_scale and offset")
    assert token_scale is not None and correction is not None
    require_rank(2, 2, x1=left.values, x2=right.values)
    require(not left.transposed and not right.transposed, "int8 by int4 takes no transposed operand")
    (rows, depth), is_grouped = left.values.shape, scale.dim() == 2
    require(depth <= 29576, "int8 by int4 takes an inner dimension of at most 29576")
    require(groups == (0, 0, _W4A8_GROUP * is_grouped), "group_sizes must be [0, 0, 256] for a scale by group, else 0")
    require(not is_grouped or depth == _W4A8_GROUP * len(scale), "scale must have a row for each 256 rows of x2")
    require_dtype([torch.float32], pertoken_scale=token_scale)
    require_shape([rows, 1] if is_grouped else [rows], pertoken_scale=token_scale)
    return products.w4a8_product(left.values, right.values, scale, correction) * token_scale.reshape(-1, 1)


@reference("torch_npu.npu_quant_matmul_reduce_sum")
def npu_quant_matmul_reduce_sum(
    x1: Tensor, x2: Tensor, *, x1_scale: Tensor | None = None, x2_scale: Tensor | None = None
) -> Tensor:
    """The sum over a batch of scaled int8 products.

    Refuses: operands that are not contiguous.
    """
    require(x1_scale is not None and x2_scale is not None, "x1_scale and x2_scale must be given")
    assert x1_scale is not None and x2_scale is not None
    require_dtype([torch.int8], x1=x1, x2=x2)
    require_rank(3, 3, x1=x1, x2=x2)
    require_elements(x1=x1, x2=x2)
    refuse(**{"operands that are not contiguous": not (x1.is_contiguous() and x2.is_contiguous())})
    require(len(x1) == len(x2), "x1 and x2 must have the same batch")
    require_dtype([torch.float32], x1_scale=x1_scale)
    require_dtype([torch.bfloat16], x2_scale=x2_scale)
    require_shape(x1.shape[:2], x1_scale=x1_scale)
    require_shape(x2.shape[2:], x2_scale=x2_scale)
    terms = widen(quantisation.integer_matmul(x1, x2)) * x1_scale.unsqueeze(-1) * widen(x2_scale)
    # The kernel adds each product to its bfloat16 result.
    return sum(terms.bfloat16().unbind()[1:], start=terms[0].bfloat16())


@reference("torch_npu.npu_transpose_quant_batchmatmul", intermediates="float32")
def npu_transpose_quant_batchmatmul(
    x1: Tensor,
    x2: Tensor,
    dtype: DtypeArgument,
    *,
    bias: Tensor | None = None,
    x1_scale: Tensor | None = None,
    x2_scale: Tensor | None = None,
    group_sizes: Sequence[int] | None = None,
    perm_x1: Sequence[int] | None = None,
    perm_x2: Sequence[int] | None = None,
    perm_y: Sequence[int] | None = None,
    batch_split_factor: int | None = 1,
    x1_dtype: DtypeArgument = None,
    x2_dtype: DtypeArgument = None,
) -> Tensor:
    """A batched float8 product in which x1 and the result have the batch as their second dimension.

    Modes: float8 scaled by token and channel; MXFP8, with x2 in either order.

    Refuses: HiFloat8.
    """
    refuse(x1_dtype=x1_dtype, x2_dtype=x2_dtype)
    dtype = chosen_dtype("dtype", dtype, HALVES)
    require(bias is None and batch_split_factor in (None, 1), "bias and batch_split_factor are reserved")
    require(x1_scale is not None and x2_scale is not None, "x1_scale and x2_scale must be given")
    assert x1_scale is not None and x2_scale is not None
    is_mx, order = is_mx_scale(x2_scale), list(perm_x2 or [0, 1, 2])
    require_choice("perm_x1", list(perm_x1 or [1, 0, 2]), [[1, 0, 2]])
    require_choice("perm_x2", order, [[0, 1, 2], [0, 2, 1]] if is_mx else [[0, 1, 2]])
    require_choice("perm_y", list(perm_y or [1, 0, 2]), [[1, 0, 2]])
    require_dtype(FLOAT8, x1=x1, x2=x2)
    require_rank(3, 3, x1=x1, x2=x2)
    require_elements(x1=x1, x2=x2)
    left, right = x1.transpose(0, 1), x2.permute(order)
    require_shape([len(left), left.shape[2], right.shape[2]], **{"x2, once permuted,": right})
    if not is_mx:
        require(right.shape[1:] == (512, 128), "scales by token and channel need K to be 512 and N to be 128")
        require_dtype([torch.float32], x2_scale=x2_scale)
        require_shape([len(x1)], x1_scale=x1_scale)
        require_shape([128], x2_scale=x2_scale)
        product = products.scaled_product(left, right, x2_scale, x1_scale, None, dtype)
        return product.transpose(0, 1).to(dtype).contiguous()
    require(is_mx_scale(x1_scale), "MXFP8 needs both scales in float8_e8m0fnu")
    require(left.shape[2] % 64 == 0, "MXFP8 needs K to be a multiple of 64")
    require(group_sizes and max(group_sizes[:2]) <= 1 and group_sizes[2] == 32, "MXFP8 needs group_sizes [1, 1, 32]")
    require_rank(4, 4, x1_scale=x1_scale, x2_scale=x2_scale)
    product = products.mx_product(left, right, x1_scale.transpose(0, 1), x2_scale.permute(*order, 3))
    return product.transpose(0, 1).to(dtype).contiguous()

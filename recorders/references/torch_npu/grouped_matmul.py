"""References for grouped matrix products, in which each expert multiplies its own rows by its own weight."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import activations, quantisation
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    HALVES,
    DtypeArgument,
    chosen_dtype,
    refuse,
    refuse_unless,
    require,
    require_choice,
    require_dtype,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes, pad_rows, split_rows
from goldenstore.recorders.references.torch_npu.matmul import (
    dequantised_weight,
    int4_matrix,
    linear,
    narrowed,
    scaled_product,
)
from goldenstore.recorders.references.unrequested import unrequested

_ACTIVATIONS: dict[int, Callable[[Tensor], Tensor]] = {
    1: torch.relu,
    2: partial(activations.gelu, approximate="tanh"),
    4: activations.fast_gelu,
    5: activations.swish,
}
_SPLIT_K = 2


@reference("torch_npu.npu_grouped_matmul", intermediates="float32")
def npu_grouped_matmul(
    x: Sequence[Tensor],
    weight: Sequence[Tensor],
    *,
    bias: Sequence[Tensor] | None = None,
    scale: Sequence[Tensor] | None = None,
    offset: Sequence[Tensor] | None = None,
    antiquant_scale: Sequence[Tensor] | None = None,
    antiquant_offset: Sequence[Tensor] | None = None,
    per_token_scale: Sequence[Tensor] | None = None,
    group_list: Tensor | Sequence[int] | None = None,
    activation_input: Sequence[Tensor] | None = None,
    activation_quant_scale: Sequence[Tensor] | None = None,
    activation_quant_offset: Sequence[Tensor] | None = None,
    split_item: int | None = 0,
    group_type: int | None = None,
    group_list_type: int | None = 0,
    act_type: int | None = 0,
    tuning_config: Sequence[int] | None = None,
    output_dtype: DtypeArgument = None,
    x_dtype: DtypeArgument = None,
    weight_dtype: DtypeArgument = None,
    scale_dtype: DtypeArgument = None,
    per_token_scale_dtype: DtypeArgument = None,
) -> list[Tensor]:
    """A product for each group of rows, or of the inner dimension.

    Modes: single tensors or lists; groups by running total or count; bias; int8 scaled by channel and token, with an
    activation; int8 and int4 weights under 16-bit activations.

    Refuses: float8, float4 and int4 activations; int8 by int4; offset; group_list_type 2.
    """
    refuse(offset=offset, activation_input=activation_input)
    refuse(activation_quant_scale=activation_quant_scale, activation_quant_offset=activation_quant_offset)
    refuse(x_dtype=x_dtype, weight_dtype=weight_dtype, scale_dtype=scale_dtype)
    refuse(per_token_scale_dtype=per_token_scale_dtype)
    refuse_unless("group_list_type", group_list_type, [None, 0, 1])
    refuse_unless("act_type", act_type, [None, 0, *_ACTIVATIONS])
    require(x and weight, "x and weight must not be empty")
    if not isinstance(group_list, Sequence):
        require(group_type is not None, "Requires manual passing group_type, current is None.")
    require_choice("group_type", group_type, [None, -1, 0, _SPLIT_K])
    require_choice("split_item", split_item, [None, 0, 1, 2, 3])
    if isinstance(group_list, Tensor):
        require_dtype([torch.int64], group_list=group_list)
    integer = not x[0].is_floating_point()
    refuse(**{"int4 operands of an integer product": integer and torch.int32 in (x[0].dtype, weight[0].dtype)})
    require_dtype([*FLOATS, torch.int8], x=x[0])
    dtype = chosen_dtype("output_dtype", output_dtype, [torch.int8, torch.int32, *HALVES] if integer else [x[0].dtype])
    require(not act_type or per_token_scale, "an activation needs per_token_scale")
    require(not integer or scale or dtype == torch.int32, "int8 operands need a scale")

    def sizes(extent: int) -> list[int]:
        assert group_list is not None
        return group_sizes("group_list", group_list, extent, cumulative=not group_list_type)

    if group_type == _SPLIT_K:
        refuse(**{"lists, bias or quantisation with group_type 2": bool(x[1:] or weight[1:] or bias or integer)})
        require(group_list is not None, "group_type 2 needs group_list")
        require(len(weight[0]) == x[0].shape[1], "x and weight must have the same inner dimension")
        require_dtype([dtype], weight=weight[0])
        depths = sizes(x[0].shape[1])
        pairs = zip(split_rows(x[0].T, depths), split_rows(weight[0], depths), strict=True)
        return [torch.stack([linear(left.T, right, None) for left, right in pairs]).to(dtype)]

    stacked = len(weight) == 1 and weight[0].dim() == 3
    count = len(weight[0]) if stacked else len(weight)

    by_expert = {"bias": bias, "scale": scale, "antiquant_scale": antiquant_scale, "antiquant_offset": antiquant_offset}
    for name, tensors in by_expert.items():
        if tensors:
            require(len(tensors[0] if stacked else tensors) == count, f"{name} must have an entry for each weight")
    if scale and scale[0].is_floating_point():
        require_dtype([torch.float32, torch.bfloat16], scale=scale[0])
    if bias and not integer:
        require_dtype([dtype, torch.float32], bias=bias[0])
    if per_token_scale and len(x) == 1:
        require_shape([len(x[0])], per_token_scale=per_token_scale[0])

    def of_group(tensors: Sequence[Tensor] | None, group: int) -> Tensor | None:
        return None if not tensors else tensors[0][group] if stacked else tensors[group]

    def by_rows(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        parts = split_rows(tensors[0], sizes(len(x[0]))) if len(x) == 1 and group_list is not None else tensors
        require(len(parts) == count, f"there are {len(parts)} groups of rows for {count} weights")
        return parts

    token_scales = by_rows(per_token_scale) if per_token_scale else None
    outputs = []
    for group, rows in enumerate(by_rows(x)):
        matrix, shift = of_group(weight, group), of_group(bias, group)
        assert matrix is not None
        if integer:
            token_scale = token_scales[group] if token_scales else None
            product = scaled_product(rows, matrix, of_group(scale, group), token_scale, shift, dtype)
        else:
            if (multiplier := of_group(antiquant_scale, group)) is not None:
                matrix = matrix if matrix.dtype == torch.int8 else int4_matrix(matrix)
                depth = len(matrix) // len(multiplier) if multiplier.dim() == 2 else 0
                matrix = dequantised_weight(matrix, multiplier, of_group(antiquant_offset, group), depth, dtype)
            require_dtype([dtype], weight=matrix)
            product = linear(rows, matrix, shift)
        outputs.append(narrowed(_ACTIVATIONS[act_type](product) if act_type else product, dtype))
    return [pad_rows(torch.cat(outputs), sum(map(len, x)))] if split_item in (2, 3) else outputs


@reference("torch_npu.npu_grouped_matmul_swiglu_quant", intermediates="float32")
def npu_grouped_matmul_swiglu_quant(
    x: Tensor,
    weight: Tensor,
    group_list: Tensor,
    weight_scale: Tensor,
    x_scale: Tensor,
    *,
    bias: Tensor | None = None,
    offset: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each expert's int8 product, then SwiGLU, quantised per token.

    Refuses: int4 weights; weights reshaped to their five NZ dimensions; bias; offset.
    """
    refuse(**{"int4 weights": weight.dtype == torch.int32, "weights of five dimensions": weight.dim() == 5})
    refuse(bias=bias, offset=offset)
    require_dtype([torch.int8], x=x, weight=weight)
    require_rank(2, 2, x=x)
    require_rank(3, 3, weight=weight)
    require_shape([len(weight), weight.shape[2]], weight_scale=weight_scale)
    require_shape([len(weight)], group_list=group_list)
    require_shape([len(x)], x_scale=x_scale)
    require_dtype([torch.int64], group_list=group_list)
    require_dtype([torch.float32], x_scale=x_scale)
    require_dtype(FLOATS, weight_scale=weight_scale)
    require(weight.shape[2] % 2 == 0 and weight.shape[2] <= 10240, "N must be even, and at most 10240")
    sizes = group_sizes("group_list", group_list, len(x), cumulative=True)
    groups = zip(split_rows(x, sizes), weight, weight_scale, split_rows(x_scale, sizes), strict=True)
    product = torch.cat([scaled_product(*group, None, torch.float32) for group in groups])
    values, scale = quantisation.dynamic_quantise(activations.swiglu(product), via_float16=True)
    return pad_rows(values, len(x)), pad_rows(scale, len(x)), unrequested(torch.zeros(()))

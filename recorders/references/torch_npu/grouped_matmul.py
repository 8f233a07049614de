"""References for grouped matrix products, in which each expert multiplies its own rows by its own weight."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import activations, quantisation, widen
from goldenstore.recorders.references.maths.rounding import rounded_to
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    DtypeArgument,
    chosen_dtype,
    refuse,
    refuse_unless,
    require,
    require_choice,
    require_dtype,
    require_elements,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.expert_products import Expert, expert_product
from goldenstore.recorders.references.torch_npu.groups import group_sizes, pad_rows, row_groups, split_rows
from goldenstore.recorders.references.torch_npu.number_formats import Operand, is_mx_scale, operand
from goldenstore.recorders.references.torch_npu.products import linear, narrowed

_ACTIVATIONS: dict[int, Callable[[Tensor], Tensor]] = {
    1: torch.relu,
    2: partial(activations.gelu, approximate="tanh"),
    4: activations.fast_gelu,
    5: activations.swish,
}
_NO_GROUPS, _SPLIT_ROWS, _SPLIT_DEPTH = -1, 0, 2
_COUNTS, _SPARSE = 1, 2
MOST_GROUPS = 1024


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

    Modes: single tensors or lists; groups by running total, by count or as pairs of expert and count; bias; int8 scaled
    by channel and token, with an activation; W4A8 and W4A4; float8 scaled by tensor, channel, token or block; MXFP8,
    MXFP4 and MXFP8 by MXFP4; int8, int4, float8 and MXFP4 weights under 16-bit activations.

    Refuses: HiFloat8; the Ascend 950's W4A8; W4A8 without a bias, with a tuning_config, or with groups other than by
    count; lists, bias or quantisation with group_type 2; a transposed x unless group_type is 2.
    """
    refuse(activation_input=activation_input)
    refuse(activation_quant_scale=activation_quant_scale, activation_quant_offset=activation_quant_offset)
    require_choice("act_type", act_type, [None, 0, *_ACTIVATIONS])
    require_choice("split_item", split_item, [None, 0, 1, 2, 3])
    require_choice("group_list_type", group_list_type, [None, 0, _COUNTS, _SPARSE])
    require(x and weight, "x and weight must not be empty")
    is_joined = split_item in (2, 3)
    if isinstance(group_list, Sequence):
        # This overload calls the first version of CANN's operator, and drops the arguments that it does not have.
        refuse(**{"newer arguments beside a list of groups": bool(per_token_scale or group_list_type or act_type)})
        require(x[0].dtype != torch.float32 and weight[0].dim() == 2, "a list of groups needs 16 bits, and 2-D weights")
        require(not group_list or group_list[-1] == sum(map(len, x)), "group_list must cover all rows")
        group_list, group_type = torch.tensor(group_list) if group_list else None, None
    else:
        require(group_type is not None, "Requires manual passing group_type, current is None.")
        require_choice("group_type", group_type, [_NO_GROUPS, _SPLIT_ROWS, _SPLIT_DEPTH])
        require(group_type != _NO_GROUPS or (group_list is None and not is_joined), "group_type -1 joins nothing")
        require(group_type != _SPLIT_ROWS or is_joined, "group_type 0 needs split_item 2 or 3")
    lefts = [operand("x", one, x_dtype) for one in x]
    rights = [operand("weight", one, weight_dtype, quantised=x[0].dtype != torch.float32) for one in weight]
    refuse(**{"empty operands": not all(one.numel() for one in (*x, *weight))})
    require(len({one.transposed for one in rights}) == 1, "either every weight is transposed, or none")
    dtype = chosen_dtype("output_dtype", output_dtype, [x[0].dtype, torch.int8, torch.int32, *FLOATS])
    by_expert = {"bias": bias, "scale": scale, "offset": offset}
    by_expert |= {"antiquant_scale": antiquant_scale, "antiquant_offset": antiquant_offset}

    if group_type == _SPLIT_DEPTH:
        is_plain = len(x) == len(weight) == 1 and is_joined and not any(by_expert.values()) and not per_token_scale
        refuse(**{"lists, bias or quantisation with group_type 2": not is_plain})
        require(not act_type and group_list_type != _SPARSE, "group_type 2 takes no activation, and no pairs")
        return [_products_by_depth(lefts[0], rights[0], group_list, group_list_type, dtype)]

    refuse(**{"a transposed x": any(left.transposed for left in lefts)})
    formats = (lefts[0].format, rights[0].format)
    is_w4a8 = formats == ("int8", "int4")
    # The W4A8 kernel reads the groups as counts whatever it is told, and tuning_config can choose another formula.
    refuse(**{"W4A8 with groups other than by count": is_w4a8 and group_list_type != _COUNTS})
    refuse(**{"W4A8 with a tuning_config": is_w4a8 and any(tuning_config or ())})
    require(not act_type or (formats == ("int8", "int8") and dtype in FLOATS), "an activation needs int8 operands")
    require(not per_token_scale or len(per_token_scale) == len(x) == 1, "per_token_scale needs a single x")
    token_scale = per_token_scale[0] if per_token_scale else None
    if antiquant_scale:
        is_mx = antiquant_scale[0].element_size() == 1
    else:
        is_mx = is_mx_scale(scale[0] if scale else None, scale_dtype)
    is_token_mx = is_mx_scale(token_scale, per_token_scale_dtype)
    require(token_scale is None or is_token_mx == is_mx, "either both operands have E8M0 scales, or neither")
    refuse(**{"gaps in an E8M0 per_token_scale": token_scale is not None and is_mx and not token_scale.is_contiguous()})

    weights, shares = _shares(rights, by_expert)
    order, lefts = _rows_by_expert(lefts, len(weights), group_list, group_list_type)
    require(is_joined or len(order) == len(weight), "separate results need separate weights")
    by_token = _token_scales(token_scale, len(x[0]), lefts, order, shares)
    outputs = []
    for number, left, row_scale in zip(order, lefts, by_token, strict=True):
        require(not is_joined or left.values.dim() == 2, "a joined result needs an x of 2 dimensions")
        expert = Expert(left, weights[number], is_mx, per_token_scale=row_scale, **shares[number])
        product = expert_product(expert, dtype)
        outputs.append(narrowed(_ACTIVATIONS[act_type](product) if act_type else product, dtype))
    return [pad_rows(torch.cat(outputs), sum(map(len, x)))] if is_joined else outputs


def _products_by_depth(
    x: Operand, weight: Operand, group_list: Tensor | None, list_type: int | None, dtype: torch.dtype
) -> Tensor:
    require(group_list is not None, "group_type 2 needs group_list")
    assert group_list is not None
    require_dtype([torch.int64], group_list=group_list)
    require_rank(1, 1, group_list=group_list)
    require_rank(2, 2, x=x.values, weight=weight.values)
    require(0 < len(group_list) <= MOST_GROUPS, f"there must be 1 to {MOST_GROUPS} groups")
    require(x.transposed and not weight.transposed, "group_type 2 needs x, and only x, to be transposed")
    require(len(weight.values) == x.values.shape[1], "x and weight must have the same inner dimension")
    require_choice("output_dtype", dtype, FLOATS)
    require_dtype([dtype], x=x.values, weight=weight.values)
    depths = group_sizes("group_list", group_list, len(weight.values), cumulative=not list_type)
    pairs = zip(split_rows(x.values.T, depths), split_rows(weight.values, depths), strict=True)
    return torch.stack([linear(left.T, right, None) for left, right in pairs]).to(dtype)


def _shares(
    weights: list[Operand], by_expert: dict[str, Sequence[Tensor] | None]
) -> tuple[list[Operand], list[dict[str, Tensor]]]:
    """Each expert's weight, and its share of the other arguments. They come as lists, or stacked in one tensor each."""
    is_stacked = len(weights) == 1 and weights[0].values.dim() == 3
    if is_stacked:
        weights = [weights[0]._replace(values=matrix) for matrix in weights[0].values]
    require(all(weight.values.dim() == 2 for weight in weights), "each weight of a list must have 2 dimensions")
    require(len(weights) <= MOST_GROUPS, f"there may be at most {MOST_GROUPS} groups")
    given = {name: tensors[0] if is_stacked else tensors for name, tensors in by_expert.items() if tensors}
    for name, entries in given.items():
        require(len(entries) == len(weights), f"{name} must have an entry for each weight")
    return weights, [{name: entries[number] for name, entries in given.items()} for number in range(len(weights))]


def _rows_by_expert(
    x: list[Operand], experts: int, group_list: Tensor | None, list_type: int | None
) -> tuple[list[int], list[Operand]]:
    """The experts in the order of their rows, and those rows."""
    order = list(range(experts))
    if group_list is None:
        require(len(x) == experts, f"there are {len(x)} groups of rows for {experts} weights")
        return order, x
    require_dtype([torch.int64], group_list=group_list)
    require(len(group_list) == experts, f"there are {len(group_list)} groups of rows for {experts} weights")
    require_shape([experts, 2] if list_type == _SPARSE else [experts], group_list=group_list)
    if list_type == _SPARSE:
        order, group_list = group_list[:, 0].tolist(), group_list[:, 1]
        require(sorted(order) == list(range(experts)), "group_list must name each expert once")
        is_busy = (group_list != 0).tolist()
        require(is_busy == sorted(is_busy, reverse=True), "group_list must name the idle experts last")
    rows = [len(one.values) for one in x]
    sizes = group_sizes("group_list", group_list, sum(rows), cumulative=not list_type)
    if len(x) > 1:
        require(sizes == rows, "group_list must give each x its own number of rows")
        return order, x
    return order, [x[0]._replace(values=part) for part in split_rows(x[0].values, sizes)]


def _token_scales(
    scale: Tensor | None, rows: int, x: list[Operand], order: list[int], shares: list[dict[str, Tensor]]
) -> Sequence[Tensor | None]:
    """Each expert's share of `per_token_scale`. Float8 may have one scale for each expert instead of for each row."""
    if scale is None:
        return [None] * len(order)
    by_block = "scale" in shares[0] and shares[0]["scale"].dim() > 1
    by_expert = scale.shape != (rows,) and scale.shape in ((len(order),), (len(order), 1))
    if x[0].format == "float8" and by_expert and not by_block:
        return [scale.flatten()[number] for number in order]
    require(scale.dim() and len(scale) == rows, "per_token_scale must have an entry for each row")
    return split_rows(scale, [len(part.values) for part in x])


@reference("torch_npu.npu_quant_grouped_matmul_dequant", intermediates="float32")
def npu_quant_grouped_matmul_dequant(
    x: Tensor,
    quantized_weight: Tensor,
    weight_scale: Tensor,
    group_list: Tensor,
    *,
    bias: Tensor | None = None,
    x_scale: Tensor | None = None,
    x_offset: Tensor | None = None,
    smooth_scale: Tensor | None = None,
    quant_mode: str | None = "pertoken",
) -> Tensor:
    """Quantises float16 rows to int8, multiplies each expert's by its transposed weight, and scales the result back.

    Modes: scales by token, found or given; one given scale; smoothing.

    Refuses: a packed weight_scale; weights reshaped to their five NZ dimensions; rows after the last group.
    """
    refuse(**{"a packed weight_scale": weight_scale.dtype == torch.int64})
    refuse(**{"weights of five dimensions": quantized_weight.dim() == 5})
    refuse_unless("quant_mode", quant_mode, ["pertoken", "pertensor"])
    require(bias is None and x_offset is None, "bias and x_offset are reserved")
    require(x_scale is not None or quant_mode == "pertoken", "only scales by token can be found")
    require_dtype([torch.float16], x=x, smooth_scale=smooth_scale)
    require_dtype([torch.int8], quantized_weight=quantized_weight)
    require_dtype([torch.float32], weight_scale=weight_scale, x_scale=x_scale)
    require_dtype([torch.int64], group_list=group_list)
    require_rank(2, 2, x=x)
    require_rank(3, 3, quantized_weight=quantized_weight)
    require_elements(x=x, quantized_weight=quantized_weight)
    require(quantized_weight.is_contiguous(), "quantized_weight must be contiguous")
    experts, columns, depth = quantized_weight.shape
    require(depth == x.shape[1] and columns % 16 == depth % 16 == 0, "N and K must be multiples of 16, and K that of x")
    require_shape([experts, columns], weight_scale=weight_scale)
    require_shape([experts], group_list=group_list)
    require_shape([depth], smooth_scale=smooth_scale)
    require_shape([len(x)] if quant_mode == "pertoken" else [1], x_scale=x_scale)
    sizes = group_sizes("group_list", group_list, len(x), cumulative=True)
    refuse(**{"rows after the last group": sum(sizes) != len(x)})
    smoothed = widen(x) if smooth_scale is None else widen(x) * widen(smooth_scale)
    if x_scale is None:
        # The kernel looks for the largest value in float16, but quantises the float32 product.
        x_scale = rounded_to(torch.float16, smoothed).abs().amax(-1) / 127
    values = quantisation.saturate(smoothed / x_scale.masked_fill(x_scale == 0, 1).unsqueeze(-1))
    pairs = zip(split_rows(values, sizes), quantized_weight, strict=True)
    product = torch.cat([quantisation.integer_matmul(rows, matrix.T) for rows, matrix in pairs])
    return (widen(product) * weight_scale[row_groups(sizes)] * x_scale.unsqueeze(-1)).half()

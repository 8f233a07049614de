"""The reference for `npu_ffn`, a transformer's whole feed-forward block."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import activations
from goldenstore.recorders.references.maths.rounding import in_float32_if
from goldenstore.recorders.references.torch_npu.constraints import (
    HALVES,
    DtypeArgument,
    refuse,
    require,
    require_choice,
    require_dtype,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes
from goldenstore.recorders.references.torch_npu.products import linear, require_inner

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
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

    Refuses: geglu; quantised operands; empty operands.
    """
    refuse(scale=scale, offset=offset, deq_scale1=deq_scale1, deq_scale2=deq_scale2)
    refuse(antiquant_scale1=antiquant_scale1, antiquant_scale2=antiquant_scale2)
    refuse(antiquant_offset1=antiquant_offset1, antiquant_offset2=antiquant_offset2)
    refuse(**{"activation=geglu": activation == "geglu"})
    require_choice("activation", activation, _ACTIVATIONS)
    require_dtype(HALVES, x=x)
    require_dtype([x.dtype], weight1=weight1, weight2=weight2)
    require_rank(2, 8, x=x)
    require_choice("inner_precise", inner_precise, [None, 0, 1])
    require(x.dtype == torch.float16 or not inner_precise, "bfloat16 takes only inner_precise 0")
    require(not (expert_tokens and expert_tokens_index), "expert_tokens and expert_tokens_index exclude one another")
    rows, experts = x.flatten(0, -2), expert_tokens or expert_tokens_index
    is_gated = activation.endswith("glu")
    require(not is_gated or (inner_precise == 1 and not experts), "a gated unit needs inner_precise 1, and no experts")
    require_dtype([torch.float16 if x.dtype == torch.float16 else torch.float32], bias1=bias1, bias2=bias2)
    sizes = group_sizes("expert_tokens", experts or [len(rows)], len(rows), cumulative=not expert_tokens)
    require(sum(sizes) == len(rows), "the experts must take all the tokens")
    require_rank(3 if experts else 2, 3 if experts else 2, weight1=weight1, weight2=weight2)
    if experts:
        require(len(weight1) == len(weight2) == len(experts), "each weight must have a matrix for each expert")
        require(len(experts) <= 256, "there may be at most 256 experts")
    require_inner(rows, weight1)
    hidden, inner = x.shape[-1], weight2.shape[-2]
    require(weight2.shape[-1] == hidden, "the second product must restore the hidden size")
    require(weight1.shape[-1] == inner * (2 if is_gated else 1), "weight2 must have a row for each activated value")
    require(max(hidden, inner) < 65536, "both inner dimensions must be less than 65536")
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
            activated = _ACTIVATIONS[activation](product if is_float32 else product.to(x.dtype))
            outputs.append(layer(activated.to(x.dtype), weight2, bias2, expert).to(x.dtype))
    return torch.cat(outputs).reshape(x.shape)

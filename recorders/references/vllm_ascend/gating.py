"""The reference for vllm-ascend's choice of experts."""

from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import widen
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    require_choice,
    require_dtype,
)
from goldenstore.recorders.references.torch_npu.gating import npu_moe_gating_top_k


@reference("torch.ops._C_ascend.moe_gating_top_k", intermediates="float32")
def moe_gating_top_k(
    x: Tensor,
    k: int,
    k_group: int,
    group_count: int,
    group_select_mode: int,
    renorm: int,
    norm_type: int,
    out_flag: bool,
    routed_scaling_factor: float,
    eps: float,
    bias_opt: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """DeepSeek's router, as `npu_moe_gating_top_k`, which can also make the chosen softmax weights sum to one.

    Modes: softmax and sigmoid; renorm; groups ranked by their best one or two; out_flag.
    """
    require_choice("renorm", renorm, [0, 1])
    require_dtype(FLOATS, x=x)
    require_dtype([x.dtype], bias_opt=bias_opt)
    # The operands are widened first, so that the weights come back unrounded.
    weights, experts, everything = npu_moe_gating_top_k(
        widen(x),
        k,
        bias=None if bias_opt is None else widen(bias_opt),
        k_group=k_group,
        group_count=group_count,
        group_select_mode=group_select_mode,
        norm_type=norm_type,
        out_flag=out_flag,
        eps=eps,
    )
    if renorm and norm_type == 0:  # Sigmoid weights always sum to one.
        weights = weights / (weights.sum(-1, keepdim=True) + eps)
    return (weights * routed_scaling_factor).to(x.dtype), experts, everything

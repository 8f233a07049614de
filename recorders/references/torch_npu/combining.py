"""References for the operators that combine the experts' results into one row for each token."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import widen
from goldenstore.recorders.references.maths.rounding import in_float32_if
from goldenstore.recorders.references.torch_npu.constraints import (
    FLOATS,
    refuse,
    refuse_empty,
    require,
    require_choice,
    require_dtype,
    require_rank,
    require_shape,
    require_within,
)
from goldenstore.recorders.references.torch_npu.routing import rows_or_zeros


@reference("torch_npu.npu_moe_token_unpermute", intermediates="float32")
def npu_moe_token_unpermute(
    permuted_tokens: Tensor,
    sorted_indices: Tensor,
    probs: Tensor | None = None,
    padded_mode: bool = False,
    restore_shape: Sequence[int] | None = None,
) -> Tensor:
    """The weighted sum of each token's copies.

    Modes: with or without probs; dropped copies, whose place lies beyond the rows or, on the Ascend950, is -1;
    gradients.

    Refuses: padded_mode; gradients with dropped copies.
    """
    refuse(padded_mode=padded_mode)
    require_dtype(FLOATS, permuted_tokens=permuted_tokens, probs=probs)
    require_dtype([torch.int32], sorted_indices=sorted_indices)
    require_rank(2, 2, permuted_tokens=permuted_tokens)
    require_rank(1, 1, sorted_indices=sorted_indices)
    refuse_empty(permuted_tokens=permuted_tokens, sorted_indices=sorted_indices)
    require_within("sorted_indices", sorted_indices, -1, max(len(sorted_indices), len(permuted_tokens)))
    if permuted_tokens.requires_grad:
        # The backward kernel writes each copy's gradient to its row. It neither adds them up nor clears the other rows.
        is_permutation = sorted(sorted_indices.tolist()) == list(range(len(permuted_tokens)))
        refuse(**{"gradients with dropped or repeated copies": not is_permutation})
    copies = rows_or_zeros(permuted_tokens, sorted_indices)
    if probs is None:
        return copies
    require(probs.dim() == 2 and probs.numel() == len(copies), "probs must have a row for each token")
    require(probs.shape[1] <= 512, "a token may have at most 512 copies")
    return (widen(copies).unflatten(0, probs.shape) * widen(probs).unsqueeze(-1)).sum(1).to(copies.dtype)


@reference("torch_npu.npu_moe_finalize_routing")
def npu_moe_finalize_routing(
    expanded_permuted_rows: Tensor,
    skip1: Tensor | None,
    skip2: Tensor | None,
    bias: Tensor | None,
    scales: Tensor | None,
    expanded_src_to_dst_row: Tensor,
    export_for_source_row: Tensor | None,
    drop_pad_mode: int | None = 0,
    k: int | None = 1,
) -> Tensor:
    """The weighted sum of each token's copies and their experts' biases, plus residuals.

    Modes: indices by column or by row; dropped copies.

    Refuses: k without scales; a bias for dropped copies.
    """
    rows, places, experts = expanded_permuted_rows, expanded_src_to_dst_row, export_for_source_row
    refuse(**{"k without scales": scales is None and k not in (None, 1)})
    require_choice("drop_pad_mode", drop_pad_mode, [None, 0, 1, 2, 3])
    dropping, by_row = drop_pad_mode in (1, 3), drop_pad_mode in (2, 3)
    require_dtype(FLOATS, expanded_permuted_rows=rows, scales=scales)
    require_dtype([rows.dtype], skip1=skip1, skip2=skip2, bias=bias)
    require_dtype([torch.int32], expanded_src_to_dst_row=places, expert_for_source_row=experts)
    require_rank(2 + dropping, 2 + dropping, expanded_permuted_rows=rows)
    require_rank(1, 1, expanded_src_to_dst_row=places)
    refuse_empty(expanded_permuted_rows=rows, expanded_src_to_dst_row=places)
    require(skip1 is not None or skip2 is None, "skip2 needs skip1")
    rows = rows.flatten(0, -2)
    require_within("expanded_src_to_dst_row", places, -1 if dropping else 0, len(rows))
    require(dropping or len(rows) <= places.numel(), "expanded_permuted_rows must have at most a row for each copy")
    k = 1 if scales is None else scales.shape[1]
    places = places.reshape(-1, k) if by_row else places.reshape(k, -1).T
    require_shape(places.shape, scales=scales, expert_for_source_row=experts)
    require_shape([len(places), rows.shape[1]], skip1=skip1, skip2=skip2)
    if bias is not None:
        require(experts is not None, "bias needs expert_for_source_row")
        assert experts is not None
        require(bias.shape[1:] == rows.shape[1:] and len(bias) >= k, "bias must have a row for each expert")
        refuse(**{"a bias for dropped copies": bool((places < 0).any())})
        require_within("expert_for_source_row", experts, 0, len(bias))
    # The float16 kernel rounds every sum and product. The bfloat16 one works in float32.
    working = torch.float32 if rows.dtype == torch.bfloat16 else rows.dtype
    with in_float32_if(working == torch.float32):
        copies = rows_or_zeros(rows, places).to(working)
        if bias is not None and experts is not None:
            copies = copies + bias[experts.long()]
        if scales is not None:
            copies = (copies * scales.unsqueeze(-1)).to(working)
        terms = [*(skip.to(working) for skip in (skip1, skip2) if skip is not None), *copies.unbind(1)]
        return sum(terms[1:], start=terms[0]).to(rows.dtype)

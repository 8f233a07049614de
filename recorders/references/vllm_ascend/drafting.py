"""The reference for the operator that lays out the inputs of an EAGLE draft model in speculative decoding."""

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.torch_npu.constraints import (
    refuse,
    require,
    require_dtype,
    require_elements,
    require_like,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.vllm_ascend.layouts import refuse_strided


@reference("torch.ops._C_ascend.npu_copy_and_expand_eagle_inputs")
def npu_copy_and_expand_eagle_inputs(
    target_token_ids: Tensor,
    target_positions: Tensor,
    next_token_ids: Tensor,
    query_start_loc: Tensor,
    query_end_loc: Tensor,
    padding_token_id: int,
    parallel_drafting_token_id: int,
    num_padding_slots_per_request: int,
    shift_input_ids: bool,
    total_draft_tokens: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Each request's accepted tokens, its next one, slots to draft into, and padding for the rejected ones.

    The results are those tokens, their positions, the masks of padding and of draft slots, where the new tokens are,
    and where each input's hidden state goes.

    Modes: with and without dropping each request's first token.

    Refuses: a request whose last accepted token lies outside it.
    """
    require_dtype([torch.int32], target_token_ids=target_token_ids, next_token_ids=next_token_ids)
    require_like(target_token_ids, target_positions=target_positions)
    require_like(next_token_ids, query_end_loc=query_end_loc)
    require_shape([len(next_token_ids) + 1], query_start_loc=query_start_loc)
    require_dtype([torch.int32], query_start_loc=query_start_loc)
    require_rank(1, 1, target_token_ids=target_token_ids, next_token_ids=next_token_ids)
    require_elements(next_token_ids=next_token_ids)
    refuse_strided(target_token_ids=target_token_ids, target_positions=target_positions, next_token_ids=next_token_ids)
    refuse_strided(query_start_loc=query_start_loc, query_end_loc=query_end_loc)
    slots, shift = num_padding_slots_per_request, int(shift_input_ids)
    require(slots >= 1, "each request needs a slot for its next token")
    ids, positions = (torch.zeros(total_draft_tokens, dtype=torch.int32) for _ in range(2))
    rejected, masked = (torch.zeros(total_draft_tokens, dtype=torch.int8) for _ in range(2))
    new_tokens = torch.zeros(len(next_token_ids), slots, dtype=torch.int32)
    hidden_states = torch.zeros_like(target_token_ids)
    starts = query_start_loc.tolist()
    for request, last in enumerate(query_end_loc.tolist()):
        start, end = starts[request : request + 2]
        refuse(**{"a request whose last accepted token lies outside it": not start <= last < end})
        require(0 <= start < end <= len(target_token_ids), "a request's bounds must lie within the tokens")
        first = start + request * (slots - shift)
        bonus = first + last + 1 - start - shift
        padding, stop = bonus + slots, bonus + slots + end - last - 1
        require(stop <= total_draft_tokens, "total_draft_tokens is too small")
        ids[first:bonus] = target_token_ids[start + shift : last + 1]
        ids[bonus] = next_token_ids[request]
        ids[bonus + 1 : padding], masked[bonus + 1 : padding] = parallel_drafting_token_id, 1
        ids[padding:stop], rejected[padding:stop] = padding_token_id, 1
        positions[first:padding] = target_positions[start] + torch.arange(padding - first)
        new_tokens[request] = torch.arange(bonus, padding)
        if shift:
            hidden_states[start:end] = first + torch.arange(end - start)
    return ids, positions, rejected, masked, new_tokens.flatten(), hidden_states

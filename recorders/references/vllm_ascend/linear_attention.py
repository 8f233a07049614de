"""References for the two stateful steps of a Gated DeltaNet layer in vllm-ascend."""

from itertools import pairwise

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import widen
from goldenstore.recorders.references.torch_npu import linear_attention
from goldenstore.recorders.references.torch_npu.constraints import (
    HALVES,
    INDICES,
    refuse,
    require,
    require_choice,
    require_distinct,
    require_dtype,
    require_elements,
    require_like,
    require_rank,
    require_shape,
    require_within,
)
from goldenstore.recorders.references.vllm_ascend.layouts import refuse_strided


@reference("torch.ops._C_ascend.npu_recurrent_gated_delta_rule", intermediates="float32")
def npu_recurrent_gated_delta_rule(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    state: Tensor,
    *,
    beta: Tensor | None = None,
    scale: float | None = None,
    actual_seq_lengths: Tensor | None = None,
    ssm_state_indices: Tensor | None = None,
    num_accepted_tokens: Tensor | None = None,
    g: Tensor | None = None,
    gk: Tensor | None = None,
) -> Tensor:
    """torch_npu's operator of this name, but actual_seq_lengths starts with the position of the first token.

    Modes: bfloat16 and float32 states; decay by head and by channel; speculative tokens; empty sequences.

    Refuses: a call without beta, scale, actual_seq_lengths or ssm_state_indices; more than 8 tokens in a sequence.
    """
    refuse(**{"a call without lengths or state indices": actual_seq_lengths is None or ssm_state_indices is None})
    assert actual_seq_lengths is not None and ssm_state_indices is not None
    refuse_strided(state=state)
    start, lengths = int(actual_seq_lengths[0]), actual_seq_lengths[1:]
    refuse(**{"more than 8 tokens in a sequence": bool((lengths > 8).any())})
    used = lengths > 0
    refuse(**{"a call without tokens": not used.any()})
    end = start + int(lengths[used].sum())
    require(start >= 0 and end <= len(value), "actual_seq_lengths covers more tokens than there are")

    def tokens(x: Tensor | None) -> Tensor | None:
        return None if x is None else x[start:end]

    output = unspecified(torch.zeros_like(value))
    output[start:end] = linear_attention.npu_recurrent_gated_delta_rule(
        query[start:end],
        key[start:end],
        value[start:end],
        state,
        beta=tokens(beta),
        scale=scale,
        actual_seq_lengths=lengths[used],
        ssm_state_indices=ssm_state_indices[start:end],
        num_accepted_tokens=None if num_accepted_tokens is None else num_accepted_tokens[used],
        g=tokens(g),
        gk=tokens(gk),
    )
    return output


@reference("torch.ops._C_ascend.npu_causal_conv1d_custom", intermediates="float32")
def npu_causal_conv1d_custom(
    output: Tensor,
    x: Tensor,
    weight: Tensor,
    conv_state: Tensor,
    bias_opt: Tensor | None,
    query_start_loc_opt: Tensor | None,
    cache_indices_opt: Tensor | None,
    initial_state_mode_opt: Tensor | None,
    num_accepted_tokens_opt: Tensor | None,
    activation_mode: int,
    pad_slot_id: int,
    run_mode: int,
) -> Tensor:
    """A causal convolution of each channel, into output. conv_state keeps each sequence's last tokens between calls.

    Modes: prefill and decoding; packed and batched sequences; bias; SiLU; padding slots; speculative tokens.

    Refuses: two sequences in one slot.
    """
    require_choice("activation_mode", activation_mode, [0, 1])
    require_choice("run_mode", run_mode, [0, 1])
    require_dtype(HALVES, x=x)
    require_dtype([x.dtype], weight=weight, conv_state=conv_state, bias=bias_opt)
    require_like(x, output=output)
    require_rank(2, 3, x=x)
    require_rank(3, 3, conv_state=conv_state)
    require_elements(x=x, conv_state=conv_state)
    require_dtype(INDICES, query_start_loc=query_start_loc_opt, cache_indices=cache_indices_opt)
    require_dtype(INDICES, num_accepted_tokens=num_accepted_tokens_opt)
    require_dtype([torch.bool, *INDICES], initial_state_mode=initial_state_mode_opt)
    refuse_strided(output=output, conv_state=conv_state)
    width, channels, decoding = len(weight), x.shape[-1], run_mode == 1
    require_choice("the width of weight", width, [2, 3, 4])
    require_shape([width, channels], weight=weight)
    require_shape([channels], bias=bias_opt)
    require(channels % 16 == 0, "the channels must be a multiple of 16")
    require(conv_state.shape[1] >= width - 1 and conv_state.shape[2] == channels, "conv_state does not fit weight")
    require(initial_state_mode_opt is None or not decoding, "initial_state_mode is for prefill alone")
    speculative = num_accepted_tokens_opt is not None
    require(not speculative or (decoding and width == 4), "num_accepted_tokens is for decoding with a width of 4")
    has_room = not speculative or x.dim() == 2 or conv_state.shape[1] >= width - 2 + x.shape[1]
    require(has_room, "conv_state has no room for the speculative tokens")
    bounds = _sequence_bounds(x, query_start_loc_opt, decoding)
    slots = torch.arange(len(bounds)) if cache_indices_opt is None else cache_indices_opt
    require(len(slots) == len(bounds), "cache_indices must have a row for each sequence")
    require_shape([len(bounds)], initial_state_mode=initial_state_mode_opt, num_accepted_tokens=num_accepted_tokens_opt)
    slots = slots if slots.dim() == 1 else slots[:, 0]
    padding = -1 if cache_indices_opt is None else pad_slot_id
    live = [n for n, (start, end) in enumerate(bounds) if end > start and slots[n] != padding]
    require_within("cache_indices", slots[live], 0, len(conv_state))
    require_distinct("cache_indices", slots[live])

    tokens, results = x.reshape(-1, channels), output.view(-1, channels)
    for sequence in live:
        (start, end), state = bounds[sequence], conv_state[int(slots[sequence])]
        # Speculative decoding stored every proposed token, and goes on from the last one that was accepted.
        accepted = 1 if num_accepted_tokens_opt is None else int(num_accepted_tokens_opt[sequence])
        past = state[min(max(accepted - 1, 0), len(state) - width + 1) :][: width - 1]
        resumes = decoding or (initial_state_mode_opt is not None and bool(initial_state_mode_opt[sequence]))
        seen = torch.cat((past if resumes else torch.zeros_like(past), tokens[start:end]))
        y = torch.stack([widen(seen[tap : tap + end - start]) * widen(weight[tap]) for tap in range(width)]).sum(0)
        y = y if bias_opt is None else y + widen(bias_opt)
        results[start:end] = (torch.nn.functional.silu(y) if activation_mode else y).to(x.dtype)
        kept = seen[1:] if speculative and len(seen) - 1 <= len(state) else seen[1 - width :]
        state[: len(kept)] = kept
    return output


@reference("torch.ops._C_ascend.npu_causal_conv1d_310", intermediates="float32")
def npu_causal_conv1d_310(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    conv_states: Tensor,
    query_start_loc: Tensor | None,
    cache_indices: Tensor | None,
    initial_state_mode: Tensor | None,
    num_accepted_tokens: Tensor | None,
    activation_mode: int,
    pad_slot_id: int,
    run_mode: int,
) -> Tensor:
    """The 310P's `npu_causal_conv1d_custom`, in float16. It makes its own output, and leaves padding rows unwritten.

    Modes: prefill and decoding; packed and batched sequences; bias; SiLU; padding slots; speculative tokens.

    Refuses: two sequences in one slot; initial_state_mode when decoding.
    """
    require_dtype([torch.float16], x=x)
    refuse(**{"initial_state_mode when decoding": initial_state_mode is not None and run_mode == 1})
    return npu_causal_conv1d_custom(
        unspecified(x.new_zeros(x.shape)),
        x,
        weight,
        conv_states,
        bias,
        query_start_loc,
        cache_indices,
        initial_state_mode,
        num_accepted_tokens,
        activation_mode,
        pad_slot_id,
        run_mode,
    )


def _sequence_bounds(x: Tensor, starts: Tensor | None, decoding: bool) -> list[tuple[int, int]]:
    """Where each sequence starts and ends among x's tokens."""
    if x.dim() == 3:
        require_shape([len(x) + 1], query_start_loc=starts)
        return [(n * x.shape[1], (n + 1) * x.shape[1]) for n in range(len(x))]
    # With as many sequences as tokens, the decoding kernel gives each one token and does not read query_start_loc.
    if decoding and (starts is None or len(starts) == len(x) + 1):
        return [(n, n + 1) for n in range(len(x))]
    require(starts is not None, "packed sequences need query_start_loc")
    assert starts is not None
    require_within("query_start_loc", starts, 0, len(x) + 1)
    require((starts.diff() >= 0).all(), "query_start_loc must not decrease")
    return list(pairwise(starts.tolist()))

"""References for linear attention, which keeps a recurrent state instead of a key and value cache."""

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import widen
from goldenstore.recorders.references.torch_npu.constraints import (
    refuse,
    require,
    require_distinct,
    require_dtype,
    require_elements,
    require_like,
    require_rank,
    require_shape,
    require_within,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes, pad_rows


@reference("torch_npu.npu_recurrent_gated_delta_rule", intermediates="float32")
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
    """Decoding steps of Gated DeltaNet (arXiv:2412.06464), as in Qwen3-Next. Stores the state after each token.

    Modes: decay by head and by channel; speculative tokens.

    Refuses: a call without beta, scale, actual_seq_lengths or ssm_state_indices.
    """
    needed = {"beta": beta, "scale": scale, "lengths": actual_seq_lengths, "state indices": ssm_state_indices}
    refuse(**{f"a call without {name}": argument is None for name, argument in needed.items()})
    assert beta is not None and scale is not None and actual_seq_lengths is not None and ssm_state_indices is not None
    require_dtype([torch.bfloat16], query=query, value=value, beta=beta)
    # No released CANN takes a float32 state. The next one does, and so does vllm-ascend's copy of the kernel.
    require_dtype([torch.bfloat16, torch.float32], state=state)
    require_rank(3, 3, query=query, value=value)
    require_like(query, key=key)
    require_elements(query=query, value=value, state=state)
    require_rank(1, 1, actual_seq_lengths=actual_seq_lengths)
    require_elements(actual_seq_lengths=actual_seq_lengths)
    require_shape(actual_seq_lengths.shape, num_accepted_tokens=num_accepted_tokens)
    tokens, heads, value_size = value.shape
    require(heads % key.shape[1] == 0, "the key heads must divide the value heads")
    require_shape([len(state), heads, value_size, key.shape[2]], state=state)
    refuse(**{"a state whose matrices have strides, which the kernel ignores": not state[0, 0].is_contiguous()})
    require_shape([tokens, heads], beta=beta, g=g)
    require_shape([tokens, heads, key.shape[2]], gk=gk)
    require(len(key) == tokens, "key and value must have the same number of tokens")
    require(heads <= 256 and max(value_size, key.shape[2]) <= 512, "there may be up to 256 heads of up to 512 values")
    require_dtype([torch.float32], g=g, gk=gk)
    require_dtype([torch.int32], actual_seq_lengths=actual_seq_lengths, ssm_state_indices=ssm_state_indices)
    require_dtype([torch.int32], num_accepted_tokens=num_accepted_tokens)
    require_shape([tokens], ssm_state_indices=ssm_state_indices)
    require_within("actual_seq_lengths", actual_seq_lengths, 1, 9)
    require_within("ssm_state_indices", ssm_state_indices, 0, len(state))
    require_distinct("ssm_state_indices", ssm_state_indices)
    lengths = group_sizes("actual_seq_lengths", actual_seq_lengths, tokens, cumulative=False)
    accepted = [1] * len(lengths) if num_accepted_tokens is None else num_accepted_tokens.tolist()
    slots = ssm_state_indices.tolist()
    queries, keys = (widen(x).repeat_interleave(heads // key.shape[1], dim=1).unsqueeze(2) for x in (query, key))

    outputs: list[Tensor] = []
    for length, resume in zip(lengths, accepted, strict=True):
        require(1 <= resume <= length, "num_accepted_tokens must lie between 1 and the sequence's length")
        first = len(outputs)
        memory = widen(state[slots[first + resume - 1]])
        for token in range(first, first + length):
            if g is not None:
                memory = memory * g[token].exp()[:, None, None]
            if gk is not None:
                memory = memory * gk[token].exp()[:, None]
            surprise = (widen(value[token]) - (memory * keys[token]).sum(-1)) * widen(beta[token])[:, None]
            memory = memory + surprise.unsqueeze(-1) * keys[token]
            state[slots[token]] = memory.to(state.dtype)
            outputs.append((memory * queries[token]).sum(-1) * scale)
    return pad_rows(torch.stack(outputs).to(value.dtype), tokens)

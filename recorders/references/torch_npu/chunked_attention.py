"""The reference for the prefill of Gated DeltaNet (arXiv:2412.06464), which takes a chunk of tokens at a time.

The result is that of the token-by-token recurrence. It is computed here as the kernel computes it, because the kernel
rounds the operands of each matrix product to bfloat16, and those are other values than the recurrence has.
"""

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.maths import widen
from goldenstore.recorders.references.maths.rounding import rounded_to
from goldenstore.recorders.references.torch_npu.constraints import (
    refuse,
    require,
    require_dtype,
    require_elements,
    require_like,
    require_rank,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.groups import group_sizes

_CHUNK = 64


@reference("torch_npu.npu_chunk_gated_delta_rule", intermediates="float32")
def npu_chunk_gated_delta_rule(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    beta: Tensor | None = None,
    initial_state: Tensor | None = None,
    actual_seq_lengths: Tensor | None = None,
    scale: float | None = None,
    g: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Gated DeltaNet over packed sequences, and each sequence's last state.

    Modes: with and without decay; fewer key heads than value heads.

    Refuses: a float32 state, which only the Ascend 950 takes; values outside the ranges that CANN documents.
    """
    needed = {"beta": beta, "initial_state": initial_state, "actual_seq_lengths": actual_seq_lengths, "scale": scale}
    for name, argument in needed.items():
        require(argument is not None, f"{name} cannot be empty")
    assert beta is not None and initial_state is not None and actual_seq_lengths is not None and scale is not None
    refuse(**{"a float32 state": initial_state.dtype == torch.float32})
    require_dtype([torch.bfloat16], query=query, value=value, beta=beta, initial_state=initial_state)
    require_dtype([torch.float32], g=g)
    require_rank(3, 3, query=query, value=value)
    require_like(query, key=key)
    require_elements(query=query, value=value)
    require_dtype([torch.int32], actual_seq_lengths=actual_seq_lengths)
    require_rank(1, 1, actual_seq_lengths=actual_seq_lengths)
    tokens, heads, value_size = value.shape
    require(0 < tokens == len(key), "query, key and value must have the same tokens, and at least one")
    require(heads <= 64 and heads % key.shape[1] == 0, "the key heads must divide at most 64 value heads")
    require(max(value_size, key.shape[2]) <= 128, "a head's size may be at most 128")
    require_shape([tokens, heads], beta=beta, g=g)
    require_shape([len(actual_seq_lengths), heads, value_size, key.shape[2]], initial_state=initial_state)
    lengths = group_sizes("actual_seq_lengths", actual_seq_lengths, tokens, cumulative=False)
    refuse(**{"a sequence without tokens": 0 in lengths})
    require(sum(lengths) == tokens, "actual_seq_lengths must add up to the number of tokens")
    # Outside these ranges the state can grow without bound, and CANN promises nothing.
    refuse(**{"a query or key outside [-1, 1]": not ((query.abs() <= 1) & (key.abs() <= 1)).all()})
    refuse(**{"a beta outside [0, 1]": not ((beta >= 0) & (beta <= 1)).all()})
    refuse(**{"a g that is positive or not finite": g is not None and not ((g <= 0) & g.isfinite()).all()})

    queries, keys = (x.repeat_interleave(heads // key.shape[1], dim=1) for x in (query, key))
    operands = (
        queries,
        keys,
        value,
        beta.unsqueeze(-1),
        (torch.zeros(tokens, heads) if g is None else g).unsqueeze(-1),
    )
    outputs, states, start = [], [], 0
    for length, state in zip(lengths, widen(initial_state), strict=True):
        for first in range(start, start + length, _CHUNK):
            q, k, v, b, log_decay = (
                widen(x[first : min(first + _CHUNK, start + length)]).transpose(0, 1) for x in operands
            )
            output, state = _chunk(q, k, v, b, log_decay, state, scale)
            outputs.append(output.transpose(0, 1))
        states.append(state)
        start += length
    return torch.cat(outputs).to(value.dtype), torch.stack(states).to(initial_state.dtype)


def _chunk(
    query: Tensor, key: Tensor, value: Tensor, beta: Tensor, log_decay: Tensor, state: Tensor, scale: float
) -> tuple[Tensor, Tensor]:
    """One chunk's output, and the state after it. The tokens' operands have the shape (heads, tokens, size)."""
    so_far = log_decay.cumsum(1)
    # Entry (i, j) says how much of token j's write is left at token i.
    decay = (so_far - so_far.mT).tril().exp().tril()
    solver = _bf16(_inverse_of_identity_plus((_bf16(key @ key.mT) * beta * decay).tril(-1)))
    wanted = _bf16(solver @ _bf16(value * beta))
    recalled = _bf16(_bf16(solver @ _bf16(key * beta * so_far.exp())) @ state.mT)
    written = _bf16(wanted - recalled)
    from_state = _bf16(_bf16(query * scale * so_far.exp()) @ state.mT)
    from_chunk = _bf16(_bf16(_bf16(query @ key.mT) * scale * decay) @ written)
    added = _bf16(written.mT @ _bf16(key * (so_far[:, -1:] - so_far).exp()))
    return from_state + from_chunk, _bf16(_bf16(state * so_far[:, -1:].exp()) + added)


def _inverse_of_identity_plus(lower: Tensor) -> Tensor:
    """Inverts `I + lower` by forward substitution. `lower` is zero on and above its diagonal."""
    inverse = torch.eye(lower.shape[-1], dtype=lower.dtype).repeat(len(lower), 1, 1)
    for row in range(1, lower.shape[-1]):
        inverse[:, row : row + 1, :row] = -(lower[:, row : row + 1, :row] @ inverse[:, :row, :row])
    return inverse


def _bf16(x: Tensor) -> Tensor:
    return rounded_to(torch.bfloat16, x)

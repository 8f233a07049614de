"""Plain torch references for the operators that work on sequences, which may be packed end to end."""

import itertools

import torch
import torch.nn.functional as F
from formulas import rotated


def _sequences(x, cu_seqlens):
    """The sequences of a batch, each without the batch axis."""
    return list(x) if cu_seqlens is None else [x[0, a:b] for a, b in itertools.pairwise(cu_seqlens.tolist())]


def causal_conv1d(
    x, weight, bias=None, residual=None, initial_state=None, output_final_state=False, activation=None, cu_seqlens=None
):
    """A depthwise convolution over past tokens. A state holds a sequence's last inputs, one for each tap."""
    width, outputs, states = weight.shape[1], [], []
    for number, tokens in enumerate(_sequences(x.float(), cu_seqlens)):
        past = tokens.new_zeros(weight.shape) if initial_state is None else initial_state[number].float()
        inputs = torch.cat([past, tokens.T], 1)
        outputs.append(sum(inputs[:, 1 + tap : 1 + tap + len(tokens)].T * weight[:, tap] for tap in range(width)))
        states.append(inputs[:, -width:])
    y = torch.cat(outputs).view(x.shape)
    y = y if bias is None else y + bias
    y = y if activation is None else F.silu(y)
    y = y if residual is None else y + residual
    return y.to(x.dtype), torch.stack(states).to(x.dtype) if output_final_state else None


def rotary_embedding(x, cos, sin, interleaved=False, seqlen_offsets=0, cu_seqlens=None):
    assert x.dtype == cos.dtype == sin.dtype and x.shape[-1] <= 256
    outputs = []
    for number, tokens in enumerate(_sequences(x, cu_seqlens)):
        start = seqlen_offsets if isinstance(seqlen_offsets, int) else int(seqlen_offsets[number])
        assert 0 <= start <= len(cos) - len(tokens)
        tables = (table[start : start + len(tokens), None] for table in (cos, sin))
        outputs.append(rotated(tokens, *tables, not interleaved))
    return torch.cat(outputs).view(x.shape)


def greedy_rejection(ends, drafts, targets, bonus, is_greedy=None):
    """For each greedy request, the target's tokens up to the first that its draft missed, or all and the bonus."""
    bounds = list(itertools.pairwise([0, *ends.tolist()]))
    rows = [[-1] * (max(end - start for start, end in bounds) + 1) for _ in bounds]
    drafted, wanted, extra = drafts.tolist(), targets.tolist(), bonus.flatten().tolist()
    greedy = [True] * len(bounds) if is_greedy is None else is_greedy.tolist()
    for number, (start, end) in enumerate(bounds):
        miss = next((place for place in range(start, end) if drafted[place] != wanted[place]), None)
        tokens = [*wanted[start:end], extra[number]] if miss is None else wanted[start : miss + 1]
        if greedy[number]:
            rows[number][: len(tokens)] = tokens
    return torch.tensor(rows, dtype=torch.int32)

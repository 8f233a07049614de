"""The computation that the prompt, incremental and fused inference attention operators share.

`inference_attention` describes each operator's call as an `InferenceCall`, and `inference_limits` checks it first.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references.maths import attention, quantisation, widen
from goldenstore.recorders.references.maths.rounding import in_float32_if, rounded_to
from goldenstore.recorders.references.torch_npu.attention_inputs import (
    batch_lengths,
    corner,
    from_bnsd,
    require_heads,
    to_bnsd,
)
from goldenstore.recorders.references.torch_npu.cache_scales import CacheScale
from goldenstore.recorders.references.torch_npu.caches import read_blocks
from goldenstore.recorders.references.torch_npu.constraints import refuse, require
from goldenstore.recorders.references.torch_npu.groups import group_sizes
from goldenstore.recorders.references.torch_npu.inference_call import InferenceCall

# The fewest keys that the float16 prompt kernel is taken to sum at a time. Shorter tiles round more often.
_FLOAT16_TILE = 256


def infer(call: InferenceCall) -> tuple[Tensor, Tensor]:
    """Computes attention sequence by sequence, and returns the output with its log-sum-exp."""
    key_scale, value_scale = (None, None) if call.cache_scales is None else call.cache_scales[:2]
    queries = _queries(call)
    keys, values = _keys(call, call.key, call.key_rope, key_scale), _keys(call, call.value, None, value_scale)
    require(len(queries) == len(keys), "query and key must have the same number of sequences")
    parts = [_attend(call, index, *sequence) for index, sequence in enumerate(zip(queries, keys, values, strict=True))]
    require(parts, "there must be at least one sequence")

    def joined(sequences: Sequence[Tensor]) -> Tensor:
        rows = [torch.cat(list(sequences), dim=1)] if call.is_packed else sequences
        return torch.stack([_padded(row, call.tokens) for row in rows])

    outputs, log_sum_exps = zip(*parts, strict=True)
    statistics_layout = "TND" if call.is_packed else "BNSD"
    return from_bnsd(joined(outputs), call.result_layout), from_bnsd(joined(log_sum_exps), statistics_layout)


def _unpadded(name: str, x: Tensor, lengths: Sequence[int] | None, is_packed: bool) -> list[Tensor]:
    """Cuts a tensor of (batch, heads, tokens, head size) into its sequences, without their padding."""
    if is_packed:
        return list(x[0].split(group_sizes(name, lengths or [], x.shape[2], cumulative=True), dim=1))
    return [row[:, :size] for row, size in zip(x, batch_lengths(name, lengths, len(x), x.shape[2]), strict=True)]


def _queries(call: InferenceCall) -> list[Tensor]:
    """Returns each sequence's queries as (heads, tokens, head size), with their rotary part appended."""
    x = to_bnsd(call.query, call.source_layout, call.heads)
    if call.query_rope is not None:
        x = _appended(x, to_bnsd(call.query_rope, call.source_layout, call.heads))
    if call.query_scale is not None:
        # The kernel scales the whole score, so the rotary parts come divided by the scales of the query and the key.
        x = x * to_bnsd(call.query_scale.unsqueeze(-1), "TND" if call.is_packed else "BSND", call.heads)
    # A decoding step ignores the query lengths.
    return _unpadded("the query lengths", x, None if call.is_decoding else call.query_lengths, call.is_packed)


def _keys(call: InferenceCall, stored: Tensor, rope: Tensor | None, scale: CacheScale | None) -> list[Tensor]:
    """Returns each sequence's keys or values as (heads, tokens, head size), dequantised if they have a scale."""
    x, table = call.by_token(stored), call.block_table
    if call.is_int4:
        x = quantisation.unpack_int4(x)
    if rope is not None:
        x = _appended(x, call.by_token(rope))
    if table is None:
        sequences = _unpadded("the key lengths", x.transpose(1, 2), call.key_lengths, call.is_packed)
    else:
        # These lengths are not running totals, even when the queries are packed.
        sizes = batch_lengths("the key lengths", call.key_lengths, len(table), call.keys.tokens)
        sequences = [read_blocks(x, row, size).transpose(0, 1) for row, size in zip(table, sizes, strict=True)]
    if scale is None:
        return sequences
    require(len(sequences) == call.batch, "query and key must have the same number of sequences")
    restored = [scale.restored(sequence, index, table) for index, sequence in enumerate(sequences)]
    return restored if call.query.dtype == torch.int8 else [sequence.to(call.query.dtype) for sequence in restored]


def _appended(x: Tensor, rope: Tensor) -> Tensor:
    return torch.cat((x, rope) if x.is_floating_point() else (widen(x), widen(rope)), dim=-1)


def _attend(call: InferenceCall, index: int, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the output and the log-sum-exp of the sequence with this index."""
    require_heads(query, key, value, call.heads)
    size, dtype = (query.shape[1], key.shape[1]), call.query.dtype
    # The high-performance mode keeps its scores in float16 and, for a prompt, its running output too.
    is_fast = call.inner_precise % 2 == 1 and dtype == torch.float16
    float16_tile = _FLOAT16_TILE if is_fast and call.tokens > 1 else 0

    def block(query: Tensor, hidden: Tensor | None, bias: Tensor | None) -> attention.Attention:
        scores = attention.score(query, key, call.scale)
        if is_fast:
            scores = rounded_to(torch.float16, scores)
        if bias is not None:
            scores = scores + widen(bias)
        return attention.weigh(
            scores,
            value,
            hidden=hidden,
            operand_dtype=dtype,
            float16_tile=float16_tile,
            int8_weights=dtype == torch.int8,
        )

    # The kernels for quantised caches restore them in 16 bits, or split the other operand into integer terms.
    with in_float32_if(not float16_tile and (call.cache_scales is None or dtype == torch.int8)):
        bias = None if call.bias is None else corner(call.bias, index, *size)
        part = attention.in_query_blocks(block, query, size[1], call.masking.hidden(index, *size), bias)
        output, log_sum_exp, blind = part.output, part.log_sum_exp, part.row_sum == 0
        if call.sink is not None:
            # A sink is one more score in each row, with no value.
            output = output * torch.sigmoid(log_sum_exp - widen(call.sink).reshape(call.heads, 1, 1))
    if call.output_scale is None:
        output = output.to(torch.bfloat16 if dtype == torch.int8 else dtype)
    else:
        shape = (1, 1, 1) if call.output_scale.numel() == 1 else (call.heads, 1, -1)
        offset = None if call.output_offset is None else call.output_offset.reshape(shape)
        refuse(**{"an offset for the result of a query that sees no key": offset is not None and bool(blind.any())})
        output = quantisation.quantise(output, call.output_scale.reshape(shape), offset, divide=False)
    # Zeros are promised for a sequence with no keys, but not for a query whose keys are all masked.
    return unspecified(output, blind) if key.shape[1] else output, unspecified(log_sum_exp, blind)


def _padded(x: Tensor, tokens: int) -> Tensor:
    """Pads a sequence to `tokens` tokens. The padding is marked as unspecified, so it is not compared."""
    beyond = torch.arange(tokens).unsqueeze(1) >= x.shape[1]
    return x if x.shape[1] == tokens else unspecified(functional.pad(x, (0, 0, 0, tokens - x.shape[1])), beyond)

"""References for the inference attention operators. Each describes its call, has it checked, and runs `infer` on it."""

import dataclasses
from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references import reference
from goldenstore.recorders.references.torch_npu.attention_inputs import UNLIMITED, Masking
from goldenstore.recorders.references.torch_npu.cache_scales import joint_scales, separate_scales
from goldenstore.recorders.references.torch_npu.caches import overwrite_scratch
from goldenstore.recorders.references.torch_npu.constraints import (
    HALVES,
    DtypeArgument,
    refuse,
    refuse_unless,
    require,
    require_like,
)
from goldenstore.recorders.references.torch_npu.inference import infer
from goldenstore.recorders.references.torch_npu.inference_call import InferenceCall
from goldenstore.recorders.references.torch_npu.inference_limits import check_fused, check_incremental, check_prompt
from goldenstore.recorders.references.unrequested import unrequested


def _fused(call: InferenceCall, workspace: Tensor | None, out: Sequence[Tensor] | None) -> tuple[Tensor, Tensor]:
    """Runs either version of the fused operator. `workspace` and `out` belong to its `.out` overload."""
    refuse(**{"the NSD layout": call.layout == "NSD"})
    if call.is_decoding and call.query_rope is None and not (call.is_nz and call.cache_scales is not None):
        call = dataclasses.replace(call, masking=call.masking.for_decoding(call.batch))
    check_fused(call)
    output, log_sum_exp = infer(call)
    if out is None:
        require(workspace is None, "workspace needs out")
        return output, log_sum_exp if call.wants_log_sum_exp else unrequested(torch.zeros(0))
    require(len(out) == 2, "out must hold the output and the log-sum-exp")
    require_like(output, **{"out[0]": out[0]})
    overwrite_scratch(workspace)
    if not call.wants_log_sum_exp:
        # The tensor in the place of the log-sum-exp may have any shape, and it keeps that shape.
        return out[0].copy_(output), unspecified(out[1].zero_())
    require_like(log_sum_exp, **{"out[1]": out[1]})
    return out[0].copy_(output), out[1].copy_(log_sum_exp)


@reference("torch_npu.npu_prompt_flash_attention")
def npu_prompt_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    padding_mask: Tensor | None = None,
    atten_mask: Tensor | None = None,
    pse_shift: Tensor | None = None,
    actual_seq_lengths: Sequence[int] | None = None,
    deq_scale1: Tensor | None = None,
    quant_scale1: Tensor | None = None,
    deq_scale2: Tensor | None = None,
    quant_scale2: Tensor | None = None,
    quant_offset2: Tensor | None = None,
    num_heads: int = 1,
    scale_value: float = 1.0,
    pre_tokens: int = UNLIMITED,
    next_tokens: int = 0,
    input_layout: str = "BSH",
    num_key_value_heads: int = 0,
    actual_seq_lengths_kv: Sequence[int] | None = None,
    sparse_mode: int = 0,
) -> Tensor:
    """Attention over a prompt.

    Modes: BSH, BSND, BNSD, BNSD_BSND and TND; grouped heads; lengths; sparse_mode 0 to 4; pse_shift; int8 results.

    Refuses: int8 queries.
    """
    refuse(padding_mask=padding_mask, deq_scale1=deq_scale1, quant_scale1=quant_scale1, deq_scale2=deq_scale2)
    call = InferenceCall(
        query,
        key,
        value,
        layout=input_layout,
        heads=num_heads,
        key_heads=num_key_value_heads or num_heads,
        scale=scale_value,
        masking=Masking(atten_mask, sparse_mode, pre_tokens, next_tokens),
        bias=pse_shift,
        query_lengths=actual_seq_lengths,
        key_lengths=actual_seq_lengths_kv,
        inner_precise=1 if pse_shift is None else 0,
        output_scale=quant_scale2,
        output_offset=quant_offset2,
    )
    check_prompt(call)
    return infer(call)[0]


@reference("torch_npu.npu_incre_flash_attention")
def npu_incre_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    padding_mask: Tensor | None = None,
    atten_mask: Tensor | None = None,
    pse_shift: Tensor | None = None,
    actual_seq_lengths: Sequence[int] | None = None,
    antiquant_scale: Tensor | None = None,
    antiquant_offset: Tensor | None = None,
    block_table: Tensor | None = None,
    dequant_scale1: Tensor | None = None,
    quant_scale1: Tensor | None = None,
    dequant_scale2: Tensor | None = None,
    quant_scale2: Tensor | None = None,
    quant_offset2: Tensor | None = None,
    kv_padding_size: Tensor | None = None,
    num_heads: int = 1,
    scale_value: float = 1.0,
    input_layout: str = "BSH",
    num_key_value_heads: int = 0,
    block_size: int = 0,
    inner_precise: int = 1,
) -> Tensor:
    """Attention for one new token of each sequence.

    Modes: BSH, BSND and BNSD; grouped heads; lengths; masks; pse_shift; paged, int8 and int4 caches; int8 results.

    Refuses: int8 queries; left padding; NZ caches.
    """
    refuse(padding_mask=padding_mask, kv_padding_size=kv_padding_size)
    refuse(dequant_scale1=dequant_scale1, quant_scale1=quant_scale1, dequant_scale2=dequant_scale2)
    call = InferenceCall(
        query,
        key,
        value,
        layout=input_layout,
        heads=num_heads,
        key_heads=num_key_value_heads or num_heads,
        scale=scale_value,
        masking=Masking(atten_mask).for_decoding(len(query)),
        bias=pse_shift,
        query_lengths=None,
        key_lengths=actual_seq_lengths,
        inner_precise=inner_precise,
        block_table=block_table,
        block_size=block_size,
        cache_scales=joint_scales(antiquant_scale, antiquant_offset),
        output_scale=quant_scale2,
        output_offset=quant_offset2,
    )
    check_incremental(call, atten_mask)
    return infer(call)[0]


@reference("torch_npu.npu_fused_infer_attention_score")
def npu_fused_infer_attention_score(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    pse_shift: Tensor | None = None,
    atten_mask: Tensor | None = None,
    actual_seq_lengths: Sequence[int] | None = None,
    actual_seq_lengths_kv: Sequence[int] | None = None,
    dequant_scale1: Tensor | None = None,
    quant_scale1: Tensor | None = None,
    dequant_scale2: Tensor | None = None,
    quant_scale2: Tensor | None = None,
    quant_offset2: Tensor | None = None,
    antiquant_scale: Tensor | None = None,
    antiquant_offset: Tensor | None = None,
    key_antiquant_scale: Tensor | None = None,
    key_antiquant_offset: Tensor | None = None,
    value_antiquant_scale: Tensor | None = None,
    value_antiquant_offset: Tensor | None = None,
    block_table: Tensor | None = None,
    query_padding_size: Tensor | None = None,
    kv_padding_size: Tensor | None = None,
    key_shared_prefix: Tensor | None = None,
    value_shared_prefix: Tensor | None = None,
    actual_shared_prefix_len: Sequence[int] | None = None,
    query_rope: Tensor | None = None,
    key_rope: Tensor | None = None,
    key_rope_antiquant_scale: Tensor | None = None,
    num_heads: int = 1,
    scale: float = 1.0,
    pre_tokens: int = UNLIMITED,
    next_tokens: int = UNLIMITED,
    input_layout: str = "BSH",
    num_key_value_heads: int = 0,
    sparse_mode: int = 0,
    inner_precise: int = 0,
    block_size: int = 0,
    antiquant_mode: int = 0,
    key_antiquant_mode: int = 0,
    value_antiquant_mode: int = 0,
    softmax_lse_flag: bool = False,
    workspace: Tensor | None = None,
    out: Sequence[Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """Attention for prompts and for decoding, and its log-sum-exp.

    Modes: padded and packed layouts, with a change of layout; grouped heads; lengths; sparse_mode 0 to 4; pse_shift;
    paged caches, also NZ; latent attention with separate rotary parts; int8 and int4 caches, scaled by tensor,
    channel, head or token; int8 results; out and workspace.

    Refuses: int8 queries; float8; the quantised modes that only the Ascend 950 has; left padding; shared prefixes.
    """
    refuse(dequant_scale1=dequant_scale1, quant_scale1=quant_scale1, dequant_scale2=dequant_scale2)
    refuse(query_padding_size=query_padding_size, kv_padding_size=kv_padding_size)
    refuse(key_shared_prefix=key_shared_prefix, value_shared_prefix=value_shared_prefix)
    refuse(actual_shared_prefix_len=actual_shared_prefix_len, key_rope_antiquant_scale=key_rope_antiquant_scale)
    refuse_unless("antiquant_mode", antiquant_mode, [0, 1])
    refuse_unless("key_antiquant_mode", key_antiquant_mode, [0, 1, 2, 3, 4, 5])
    refuse_unless("value_antiquant_mode", value_antiquant_mode, [0, 1, 2, 3, 4, 5])
    refuse(**{"an int8 query": query.dtype == torch.int8})
    cache_scales = separate_scales(
        (key_antiquant_scale, key_antiquant_offset, key_antiquant_mode),
        (value_antiquant_scale, value_antiquant_offset, value_antiquant_mode),
    )
    call = InferenceCall(
        query,
        key,
        value,
        layout=input_layout,
        heads=num_heads,
        key_heads=num_key_value_heads or num_heads,
        scale=scale,
        masking=Masking(atten_mask, sparse_mode, pre_tokens, next_tokens),
        bias=pse_shift,
        query_lengths=actual_seq_lengths,
        key_lengths=actual_seq_lengths_kv,
        inner_precise=inner_precise,
        block_table=block_table,
        block_size=block_size,
        query_rope=query_rope,
        key_rope=key_rope,
        cache_scales=cache_scales or joint_scales(antiquant_scale, antiquant_offset, antiquant_mode),
        output_scale=quant_scale2,
        output_offset=quant_offset2,
        wants_log_sum_exp=softmax_lse_flag,
    )
    return _fused(call, workspace, out)


@reference("torch_npu.npu_fused_infer_attention_score_v2")
def npu_fused_infer_attention_score_v2(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    query_rope: Tensor | None = None,
    key_rope: Tensor | None = None,
    pse_shift: Tensor | None = None,
    atten_mask: Tensor | None = None,
    actual_seq_qlen: Sequence[int] | None = None,
    actual_seq_kvlen: Sequence[int] | None = None,
    block_table: Tensor | None = None,
    dequant_scale_query: Tensor | None = None,
    dequant_scale_key: Tensor | None = None,
    dequant_offset_key: Tensor | None = None,
    dequant_scale_value: Tensor | None = None,
    dequant_offset_value: Tensor | None = None,
    dequant_scale_key_rope: Tensor | None = None,
    quant_scale_out: Tensor | None = None,
    quant_offset_out: Tensor | None = None,
    quant_scale_p: Tensor | None = None,
    learnable_sink: Tensor | None = None,
    num_query_heads: int = 1,
    num_key_value_heads: int = 0,
    softmax_scale: float = 1.0,
    pre_tokens: int = UNLIMITED,
    next_tokens: int = UNLIMITED,
    input_layout: str = "BSH",
    sparse_mode: int = 0,
    block_size: int = 0,
    query_quant_mode: int = 0,
    key_quant_mode: int = 0,
    value_quant_mode: int = 0,
    inner_precise: int = 0,
    return_softmax_lse: bool = False,
    query_dtype: DtypeArgument = None,
    key_dtype: DtypeArgument = None,
    value_dtype: DtypeArgument = None,
    query_rope_dtype: DtypeArgument = None,
    key_rope_dtype: DtypeArgument = None,
    key_shared_prefix_dtype: DtypeArgument = None,
    value_shared_prefix_dtype: DtypeArgument = None,
    dequant_scale_query_dtype: DtypeArgument = None,
    dequant_scale_key_dtype: DtypeArgument = None,
    dequant_scale_value_dtype: DtypeArgument = None,
    dequant_scale_key_rope_dtype: DtypeArgument = None,
    out_dtype: DtypeArgument = None,
    workspace: Tensor | None = None,
    out: Sequence[Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """`npu_fused_infer_attention_score` under newer names, with attention sinks.

    Modes: those of the first version; learnable_sink; latent attention with int8 queries and an int8 NZ cache.

    Refuses: other int8 queries; float8; the quantised modes that only the Ascend 950 has; the dtype arguments;
    a log-sum-exp with sinks.
    """
    refuse(**{name: argument for name, argument in locals().items() if name.endswith("_dtype")})
    refuse(dequant_scale_key_rope=dequant_scale_key_rope, quant_scale_p=quant_scale_p)
    refuse(**{"a log-sum-exp with sinks": return_softmax_lse and learnable_sink is not None})
    refuse_unless("query_quant_mode", query_quant_mode, [0, 3])
    refuse_unless("key_quant_mode", key_quant_mode, [0, 1, 2, 3, 4, 5])
    refuse_unless("value_quant_mode", value_quant_mode, [0, 1, 2, 3, 4, 5])
    if query.dtype == torch.int8:
        refuse(**{"an int8 query without a scale for each token and head": query_quant_mode != 3})
    elif query.dtype in HALVES:
        require(dequant_scale_query is None, "dequant_scale_query needs an int8 query")
    call = InferenceCall(
        query,
        key,
        value,
        layout=input_layout,
        heads=num_query_heads,
        key_heads=num_key_value_heads or num_query_heads,
        scale=softmax_scale,
        masking=Masking(atten_mask, sparse_mode, pre_tokens, next_tokens),
        bias=pse_shift,
        query_lengths=actual_seq_qlen,
        key_lengths=actual_seq_kvlen,
        inner_precise=inner_precise,
        block_table=block_table,
        block_size=block_size,
        query_rope=query_rope,
        key_rope=key_rope,
        query_scale=dequant_scale_query,
        cache_scales=separate_scales(
            (dequant_scale_key, dequant_offset_key, key_quant_mode),
            (dequant_scale_value, dequant_offset_value, value_quant_mode),
        ),
        output_scale=quant_scale_out,
        output_offset=quant_offset_out,
        sink=learnable_sink,
        wants_log_sum_exp=return_softmax_lse,
    )
    return _fused(call, workspace, out)

"""References for the inference attention operators. Each checks its own arguments, then calls `inference.infer`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from goldenstore.recorders.references import reference
from goldenstore.recorders.references.torch_npu.attention_inputs import UNLIMITED, Masking, to_bnsd
from goldenstore.recorders.references.torch_npu.constraints import (
    DtypeArgument,
    refuse,
    refuse_unless,
    require,
    require_choice,
    require_shape,
)
from goldenstore.recorders.references.torch_npu.inference import Scaling, infer, key_and_value_scalings
from goldenstore.recorders.references.unrequested import unrequested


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
    require_choice("input_layout", input_layout, ["BSH", "BSND", "BNSD", "BNSD_BSND", "TND"])
    if input_layout != "TND":
        require_shape(key.shape, value=value)
    return infer(
        query,
        key,
        value,
        layout=input_layout,
        heads=num_heads,
        key_heads=num_key_value_heads,
        scale=scale_value,
        masking=Masking(atten_mask, sparse_mode, pre_tokens, next_tokens),
        bias=pse_shift,
        query_lengths=actual_seq_lengths,
        key_lengths=actual_seq_lengths_kv,
        inner_precise=1 if pse_shift is None else 0,
        output_scaling=Scaling(quant_scale2, quant_offset2),
    )[0]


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

    Modes: BSH, BSND and BNSD; grouped heads; lengths; masks; pse_shift; paged and int8 caches; int8 results.

    Refuses: int8 queries; left padding.
    """
    refuse(padding_mask=padding_mask, kv_padding_size=kv_padding_size)
    refuse(dequant_scale1=dequant_scale1, quant_scale1=quant_scale1, dequant_scale2=dequant_scale2)
    require_choice("input_layout", input_layout, ["BSH", "BSND", "BNSD"])
    require(to_bnsd(query, input_layout, num_heads).shape[2] == 1, "each sequence must have one query")
    require_shape(key.shape, value=value)
    key_scaling, value_scaling = key_and_value_scalings(antiquant_scale, antiquant_offset)
    return infer(
        query,
        key,
        value,
        layout=input_layout,
        heads=num_heads,
        key_heads=num_key_value_heads,
        scale=scale_value,
        masking=Masking(atten_mask),
        bias=pse_shift,
        query_lengths=None,
        key_lengths=actual_seq_lengths,
        inner_precise=inner_precise,
        block_table=block_table,
        block_size=block_size,
        key_scaling=key_scaling,
        value_scaling=value_scaling,
        output_scaling=Scaling(quant_scale2, quant_offset2),
    )[0]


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
) -> tuple[Tensor, Tensor]:
    """Attention for prompts and for decoding, and its log-sum-exp.

    Modes: padded and packed layouts, with a change of layout; grouped heads; lengths; sparse_mode 0 to 4; pse_shift;
    paged caches, also NZ; latent attention with separate rotary parts; int8 caches scaled by tensor or channel;
    int8 results.

    Refuses: int8 queries; int4 caches; scales by token or head; left padding; shared prefixes.
    """
    refuse(dequant_scale1=dequant_scale1, quant_scale1=quant_scale1, dequant_scale2=dequant_scale2)
    refuse(query_padding_size=query_padding_size, kv_padding_size=kv_padding_size)
    refuse(key_shared_prefix=key_shared_prefix, value_shared_prefix=value_shared_prefix)
    refuse(actual_shared_prefix_len=actual_shared_prefix_len, key_rope_antiquant_scale=key_rope_antiquant_scale)
    refuse_unless("antiquant_mode", antiquant_mode, [0])
    refuse_unless("key_antiquant_mode", key_antiquant_mode, [0])
    refuse_unless("value_antiquant_mode", value_antiquant_mode, [0])
    if key_antiquant_scale is None and value_antiquant_scale is None:
        key_scaling, value_scaling = key_and_value_scalings(antiquant_scale, antiquant_offset)
    else:
        key_scaling = Scaling(key_antiquant_scale, key_antiquant_offset)
        value_scaling = Scaling(value_antiquant_scale, value_antiquant_offset)
    output, log_sum_exp = infer(
        query,
        key,
        value,
        layout=input_layout,
        heads=num_heads,
        key_heads=num_key_value_heads,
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
        key_scaling=key_scaling,
        value_scaling=value_scaling,
        output_scaling=Scaling(quant_scale2, quant_offset2),
    )
    return output, log_sum_exp if softmax_lse_flag else unrequested(torch.zeros(0))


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
) -> tuple[Tensor, Tensor]:
    """`npu_fused_infer_attention_score` under newer names, with attention sinks.

    Modes: those of the first version; learnable_sink.

    Refuses: int8 queries; int4 caches; scales by token or head; the dtype arguments; a log-sum-exp with sinks.
    """
    refuse(**{name: argument for name, argument in locals().items() if name.endswith("_dtype")})
    refuse(dequant_scale_query=dequant_scale_query, dequant_scale_key_rope=dequant_scale_key_rope)
    refuse(quant_scale_p=quant_scale_p)
    refuse(**{"a log-sum-exp with sinks": return_softmax_lse and learnable_sink is not None})
    refuse_unless("query_quant_mode", query_quant_mode, [0])
    refuse_unless("key_quant_mode", key_quant_mode, [0])
    refuse_unless("value_quant_mode", value_quant_mode, [0])
    output, log_sum_exp = infer(
        query,
        key,
        value,
        layout=input_layout,
        heads=num_query_heads,
        key_heads=num_key_value_heads,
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
        key_scaling=Scaling(dequant_scale_key, dequant_offset_key),
        value_scaling=Scaling(dequant_scale_value, dequant_offset_value),
        output_scaling=Scaling(quant_scale_out, quant_offset_out),
        sink=learnable_sink,
    )
    return output, log_sum_exp if return_softmax_lse else unrequested(torch.zeros(0))

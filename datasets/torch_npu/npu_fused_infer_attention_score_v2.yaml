op: torch_npu.npu_fused_infer_attention_score_v2
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  # CANN 9.1 is the first to state that the TND layout takes heads of 64.
  - name: models
    requires: {soc: [Ascend910B, Ascend910_93], cann: "9.1"}
    matrix: {model: [{name: gpt-oss, heads: 64, kv: 8}]}
    args:
      - {shape: [40, $model.heads, 64], dtype: bfloat16, normal: [0, 1]}
      - {shape: [200, $model.kv, 64], dtype: bfloat16, normal: [0, 1]}
      - {shape: [200, $model.kv, 64], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      input_layout: TND
      num_query_heads: $model.heads
      num_key_value_heads: $model.kv
      softmax_scale: 0.125
      atten_mask: &triangle {shape: [2048, 2048], dtype: bool, pattern: causal}
      sparse_mode: 4
      pre_tokens: 128
      next_tokens: 0
      actual_seq_qlen: [7, 40]
      actual_seq_kvlen: [7, 200]
      learnable_sink: {shape: [$model.heads], dtype: bfloat16, normal: [2, 2]}
  - name: sinks
    args:
      - {shape: [9, 4, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [21, 2, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [21, 2, 128], dtype: bfloat16, normal: [0, 1]}
    kwargs:
      input_layout: TND
      num_query_heads: 4
      num_key_value_heads: 2
      softmax_scale: 0.0884
      atten_mask: *triangle
      sparse_mode: 3
      actual_seq_qlen: [1, 9]
      actual_seq_kvlen: [4, 21]
      learnable_sink: {shape: [4], dtype: bfloat16, normal: [0, 1]}
  - name: paged
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
    matrix: {dtype: [float16, bfloat16]}
    args:
      - {shape: [2, 4, 1, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [4, 2, 16, 32], dtype: $dtype, normal: [0, 1]}
      # Values with a mean do not cancel, so a wrong scale stands out from bfloat16's rounding.
      - {shape: [4, 2, 16, 32], dtype: $dtype, normal: [1, 1]}
    kwargs:
      input_layout: BNSD
      num_query_heads: 4
      num_key_value_heads: 2
      softmax_scale: 0.18
      block_table: {shape: [2, 2], dtype: int32, pattern: permutation}
      block_size: 16
      actual_seq_kvlen: [17, 7]
      return_softmax_lse: true

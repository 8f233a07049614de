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
  # The Ascend 950 refuses keys and values with strides.
  - name: paged
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
    matrix: {dtype: [float16, bfloat16]}
    # Before CANN 9.1, several queries to a sequence needed blocks of 128, and none took more than 512.
    dims: {queries: {size: 1, min: 1, max: 1}, block: {size: 16, multiple_of: 16, max: 512}}
    args:
      - {shape: [2, 4, $queries, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [4, 2, $block, 32], dtype: $dtype, normal: [0, 1], contiguous: true}
      # Values with a mean do not cancel, so a wrong scale stands out from bfloat16's rounding.
      - {shape: [4, 2, $block, 32], dtype: $dtype, normal: [1, 1], contiguous: true}
    kwargs:
      input_layout: BNSD
      num_query_heads: 4
      num_key_value_heads: 2
      softmax_scale: 0.18
      block_table: {shape: [2, 2], dtype: int32, pattern: permutation}
      block_size: $block
      actual_seq_kvlen: [17, 7]
      return_softmax_lse: true
  # The whole score is scaled, so the query's rotary part is as large as its int8 part.
  - name: models-int8-latent
    matrix: {model: [deepseek-v3]}
    args:
      - {shape: [2, 1, 16, 512], dtype: int8, uniform: [-128, 128]}
      - {shape: [6, 1, 16, 128, 32], dtype: int8, uniform: [-128, 128], buffer: latent}
      - {shape: [6, 1, 16, 128, 32], dtype: int8, buffer: latent}
    kwargs:
      input_layout: BSND_NBSD
      num_query_heads: 16
      num_key_value_heads: 1
      softmax_scale: 0.0722
      query_rope: {shape: [2, 1, 16, 64], dtype: bfloat16, normal: [0, 8000]}
      key_rope: {shape: [6, 1, 4, 128, 16], dtype: bfloat16, normal: [0, 1]}
      block_table: {values: [[2, 0, 5, 3, 4], [1, 0, 0, 0, 0]], dtype: int32}
      block_size: 128
      actual_seq_kvlen: [600, 100]
      query_quant_mode: 3
      dequant_scale_query: {shape: [2, 1, 16], dtype: float32, uniform: [0.01, 0.02]}
      dequant_scale_key: {values: [0.015], dtype: float32}
      dequant_scale_value: {values: [0.02], dtype: float32}
  # The kernel rounds its weights to 127 steps. Values with a mean keep a wrong scale clear of that noise.
  - name: int8-latent
    args:
      - {shape: [2, 1, 2, 512], dtype: int8, uniform: [-128, 128]}
      - {shape: [3, 1, 16, 128, 32], dtype: int8, uniform: [-32, 128], buffer: latent}
      - {shape: [3, 1, 16, 128, 32], dtype: int8, buffer: latent}
    kwargs:
      input_layout: BSND_NBSD
      num_query_heads: 2
      num_key_value_heads: 1
      softmax_scale: 0.04
      query_rope: {shape: [2, 1, 2, 64], dtype: bfloat16, normal: [0, 8000]}
      key_rope: {shape: [3, 1, 4, 128, 16], dtype: bfloat16, normal: [0, 1]}
      block_table: {values: [[2, 0], [1, 0]], dtype: int32}
      block_size: 128
      actual_seq_kvlen: [129, 7]
      query_quant_mode: 3
      dequant_scale_query: {shape: [2, 1, 2], dtype: float32, uniform: [0.01, 0.02]}
      dequant_scale_key: {values: [0.015], dtype: float32}
      dequant_scale_value: {values: [0.02], dtype: float32}

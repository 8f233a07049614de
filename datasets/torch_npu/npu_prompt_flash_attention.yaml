op: torch_npu.npu_prompt_flash_attention
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: llama3-8b, heads: 32, kv: 8}], dtype: [float16, bfloat16]}
    args:
      - {shape: [1, $model.heads, 48, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [1, $model.kv, 48, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [1, $model.kv, 48, 128], dtype: $dtype, normal: [0, 1]}
    kwargs:
      num_heads: $model.heads
      num_key_value_heads: $model.kv
      scale_value: 0.0884
      input_layout: BNSD
      pre_tokens: &unlimited 2147483647  # The default was smaller before CANN 8.5.
      atten_mask: {shape: [48, 48], dtype: bool, pattern: causal}
  - name: layouts
    matrix:
      dtype: [float16, bfloat16]
      layout:
        - {name: BSH, query: [2, 5, 64], key: [2, 19, 32]}
        - {name: BSND, query: [2, 5, 4, 16], key: [2, 19, 2, 16]}
        - {name: BNSD_BSND, query: [2, 4, 5, 16], key: [2, 2, 19, 16]}
    args:
      - {shape: $layout.query, dtype: $dtype, normal: [0, 1]}
      - {shape: $layout.key, dtype: $dtype, normal: [0, 1]}
      - {shape: $layout.key, dtype: $dtype, normal: [0, 1]}
    kwargs:
      {num_heads: 4, num_key_value_heads: 2, scale_value: 0.25, input_layout: $layout.name, pre_tokens: *unlimited}
  - name: lengths
    matrix: {sparse_mode: [2, 3, 4]}
    args: &small
      - {shape: [2, 17, 96], dtype: float16, normal: [0, 1]}
      - {shape: [2, 33, 96], dtype: float16, normal: [0, 1]}
      - {shape: [2, 33, 96], dtype: float16, normal: [0, 1]}
    kwargs:
      num_heads: 3
      scale_value: 0.18
      atten_mask: {shape: [2048, 2048], dtype: bool, pattern: causal}
      sparse_mode: $sparse_mode
      pre_tokens: 5
      actual_seq_lengths: [17, 6]
      actual_seq_lengths_kv: [20, 33]
  - name: bias
    args: *small
    kwargs:
      num_heads: 3
      scale_value: 0.18
      pre_tokens: *unlimited
      pse_shift: {shape: [1, 3, 17, 33], dtype: float16, normal: [0, 1]}
  - name: int8-result
    args: *small
    kwargs:
      num_heads: 3
      scale_value: 0.18
      pre_tokens: *unlimited
      quant_scale2: {shape: [96], dtype: float32, uniform: [50, 100]}
      quant_offset2: {shape: [96], dtype: float32, uniform: [-5, 5]}
  # The 310P takes only float16, and no lengths, bias or sparse mode.
  - name: whole-blocks
    requires: {soc: [Ascend910B, Ascend910_93, Ascend310P]}
    dims:
      b: {size: 1, max: 128}
      heads: 2
      tokens: {size: 128, min: 1, max: 65535}
      d: {size: 64, multiple_of: 16}
      band: {size: 2147483647, min: 2147483647, max: 2147483647}
    args:
      - {shape: [$b, $heads, $tokens, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$b, $heads, $tokens, $d], dtype: float16, normal: [0, 1]}
      - {shape: [$b, $heads, $tokens, $d], dtype: float16, normal: [0, 1]}
    kwargs: {num_heads: $heads, scale_value: 0.125, input_layout: BNSD, pre_tokens: $band, next_tokens: $band}

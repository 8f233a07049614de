op: torch_npu._npu_flash_attention
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: llama3-8b, heads: 32, kv: 8}]}
    args:
      - {shape: [55, $model.heads, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [55, $model.kv, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [55, $model.kv, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [48, 48], dtype: bfloat16, pattern: causal}
      - {values: [48, 7], dtype: int32, host: true}
      - 0.0884
      - $model.heads
      - $model.kv
      - {shape: [55, $model.heads, 128], dtype: bfloat16, fill: .nan}
  - name: awkward
    matrix: {mask: [{name: float16, pattern: causal-bias}, {name: bfloat16, pattern: causal}], dtype: [$mask.name]}
    args:
      - {shape: [23, 6, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [23, 2, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [23, 2, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [17, 17], dtype: $dtype, pattern: $mask.pattern}
      - {values: [1, 17, 5], dtype: int32, host: true}
      - 0.18
      - 6
      - 2
      - {shape: [23, 6, 32], dtype: $dtype, fill: .nan}

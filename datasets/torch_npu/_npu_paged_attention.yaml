op: torch_npu._npu_paged_attention
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: qwen2.5-7b, heads: 28, kv: 4}], dtype: [float16, bfloat16]}
    args:
      - {shape: [3, $model.heads, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [6, 128, $model.kv, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [6, 128, $model.kv, 128], dtype: $dtype, normal: [0, 1]}
      - $model.kv
      - $model.heads
      - 0.0884
      - {shape: [3, 2], dtype: int32, pattern: permutation}
      - {values: [256, 129, 1], dtype: int32, host: true}
      - {shape: [3, $model.heads, 128], dtype: $dtype, fill: .nan}
  - name: awkward
    matrix: {dtype: [float16, bfloat16], kv: [1, 2, 6]}
    args:
      - {shape: [3, 6, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [9, 16, $kv, 32], dtype: $dtype, normal: [0, 1]}
      - {shape: [9, 16, $kv, 32], dtype: $dtype, normal: [0, 1]}
      - $kv
      - 6
      - 0.18
      - {shape: [3, 3], dtype: int32, pattern: permutation}
      - {values: [33, 16, 5], dtype: int32, host: true}
      - {shape: [3, 6, 32], dtype: $dtype, fill: .nan}

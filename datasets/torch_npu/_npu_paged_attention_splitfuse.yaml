op: torch_npu._npu_paged_attention_splitfuse
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: qwen2.5-7b, heads: 28, kv: 4}]}
    args:
      - {shape: [40, $model.heads, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [2, 128, $model.kv, 128], dtype: bfloat16, normal: [0, 1]}
      - {shape: [2, 128, $model.kv, 128], dtype: bfloat16, normal: [0, 1]}
      - {values: [[1, 0]], dtype: int32}
      - {values: [40], dtype: int32, host: true}
      - {shape: [40, 40], dtype: bfloat16, pattern: causal-bias}
      - {values: [40], dtype: int32, host: true}
      - $model.kv
      - $model.heads
      - 0.0884
      - {shape: [40, $model.heads, 128], dtype: bfloat16, fill: .nan}
  - name: awkward
    matrix: {dtype: [float16, bfloat16]}
    dims: {d: {size: 32, multiple_of: 16}}
    args:
      - {shape: [23, 6, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [9, 16, 2, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [9, 16, 2, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 3], dtype: int32, pattern: permutation}
      - {values: [33, 17, 21], dtype: int32, host: true}
      - {shape: [23, 48], dtype: $dtype, normal: [0, 2]}
      - {values: [1, 17, 5], dtype: int32, host: true}
      - 2
      - 6
      - 0.18
      - {shape: [23, 6, $d], dtype: $dtype, fill: .nan}
  - name: nz
    requires: {soc: [Ascend310P]}
    dims: {d: {size: 32, multiple_of: 16}}
    args:
      - {shape: [23, 6, $d], dtype: float16, normal: [0, 1]}
      - {shape: [9, $d/8, 16, 16], dtype: float16, normal: [0, 1], format: FRACTAL_NZ}
      - {shape: [9, $d/8, 16, 16], dtype: float16, normal: [0, 1], format: FRACTAL_NZ}
      - {shape: [3, 3], dtype: int32, pattern: permutation}
      - {values: [33, 17, 21], dtype: int32}
      - {shape: [1, 3, 32, 16], dtype: float16, normal: [0, 2], format: FRACTAL_NZ}
      - {values: [1, 17, 5], dtype: int32, host: true}
      - 2
      - 6
      - 0.18
      - {shape: [23, 6, $d], dtype: float16, fill: .nan}

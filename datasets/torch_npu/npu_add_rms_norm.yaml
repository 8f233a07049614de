op: torch_npu.npu_add_rms_norm
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix:
      model: [{name: llama3-8b, hidden: 4096}, {name: qwen3-32b, hidden: 5120}, {name: deepseek-v3, hidden: 7168}]
      dtype: [float16, bfloat16]
    args:
      - {shape: [16, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [16, $model.hidden], dtype: $dtype, normal: [0, 8]}
      - {shape: [$model.hidden], dtype: $dtype, uniform: [0.5, 1.5]}
  - name: awkward
    matrix: {dtype: [float16, bfloat16, float32], hidden: [1, 17, 129]}
    args:
      - {shape: [3, 5, $hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 5, $hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$hidden], dtype: $dtype, normal: [0, 1]}
      - 0.01
  - name: two-dimensions
    args:
      - {shape: [2, 3, 4, 8], dtype: float16, normal: [0, 1]}
      - {shape: [2, 3, 4, 8], dtype: float16, normal: [0, 1]}
      - {shape: [4, 8], dtype: float16, normal: [0, 1]}

op: torch_npu.npu_moe_token_permute
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: qwen3-30b, hidden: 2048, experts: 128, k: 8}], dtype: [float16, bfloat16]}
    args:
      - {shape: [8, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [8, $model.k], dtype: int32, indices: {below: $model.experts}}
    grad: true
  - name: awkward
    matrix: {dtype: [float16, bfloat16, float32], indices: [[5], [5, 3]]}
    args:
      - {shape: [5, 17], dtype: $dtype, normal: [0, 1]}
      - {shape: $indices, dtype: int64, indices: {below: 4}}
    grad: true
  - name: dropping
    matrix: {kept: [7, -2]}
    args:
      - {shape: [5, 17], dtype: bfloat16, normal: [0, 1]}
      - {shape: [5, 3], dtype: int32, indices: {below: 4}}
      - $kept
  - name: ascend950
    requires: {soc: [Ascend950], cann: "9.0"}
    matrix: {dtype: [bfloat16, float32]}
    args:
      - {shape: [5, 17], dtype: $dtype, normal: [0, 1]}
      - {shape: [5, 3], dtype: int32, indices: {below: 4}}

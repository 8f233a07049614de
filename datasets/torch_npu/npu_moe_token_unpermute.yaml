op: torch_npu.npu_moe_token_unpermute
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: qwen3-30b, hidden: 2048}], dtype: [float16, bfloat16]}
    args:
      - {shape: [64, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [64], dtype: int32, pattern: permutation}
      - {shape: [8, 8], dtype: $dtype, uniform: [0, 0.25]}
    grad: true
  - name: awkward
    matrix:
      dtype: [float16, bfloat16, float32]
      probs: [{name: none, value: null}, {name: given, value: {shape: [5, 3], dtype: $dtype, uniform: [0, 1]}}]
    args:
      - {shape: [15, 17], dtype: $dtype, normal: [0, 1]}
      - {shape: [15], dtype: int32, pattern: permutation}
      - $probs.value
    grad: true

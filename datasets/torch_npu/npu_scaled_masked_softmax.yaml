op: torch_npu.npu_scaled_masked_softmax
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: gpt2, heads: 12, scale: 0.125}], dtype: [float16, bfloat16]}
    args:
      - {shape: [1, $model.heads, 128, 128], dtype: $dtype, normal: [0, 8]}
      - {shape: [1, 1, 128, 128], dtype: bool, pattern: causal}
      - $model.scale
    grad: true
  - name: smallest
    matrix: {dtype: [float16, bfloat16, float32], mask: [[2, 3, 32, 96], [2, 1, 32, 96]]}
    args:
      - {shape: [2, 3, 32, 96], dtype: $dtype, normal: [0, 1]}
      - {shape: $mask, dtype: bool, uniform: [0, 1]}
      - 0.7
    grad: true

op: torch_npu.npu_interleave_rope
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: deepseek-v3, heads: 128}], dtype: [float16, bfloat16]}
    args:
      - {shape: [8, $model.heads, 1, 64], dtype: $dtype, normal: [0, 1]}
      - {shape: [8, 1, 1, 64], dtype: $dtype, uniform: [-1, 1]}
      - {shape: [8, 1, 1, 64], dtype: $dtype, uniform: [-1, 1]}
  - name: awkward
    matrix: {dtype: [float16, bfloat16], angles: [1, 5]}
    args:
      - {shape: [2, 3, 5, 64], dtype: $dtype, normal: [0, 1]}
      - {shape: [2, 1, $angles, 64], dtype: $dtype, uniform: [-1, 1]}
      - {shape: [2, 1, $angles, 64], dtype: $dtype, uniform: [-1, 1]}

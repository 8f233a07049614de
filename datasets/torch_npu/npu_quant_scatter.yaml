op: torch_npu.npu_quant_scatter
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: llama3-8b, hidden: 1024}]}
    args:
      - {shape: [2, 64, $model.hidden], dtype: int8, uniform: [-128, 128]}
      - {values: [63, 5], dtype: int32}
      - {shape: [2, 1, $model.hidden], dtype: bfloat16, normal: [0, 1]}
      - {shape: [1, 1, $model.hidden], dtype: bfloat16, uniform: [0.02, 0.05]}
  - name: zero-points
    args:
      - {shape: [3, 7, 32], dtype: int8, uniform: [-128, 128]}
      - {values: [5, 0, 2], dtype: int32}
      - {shape: [3, 2, 32], dtype: bfloat16, normal: [0, 1]}
      - {shape: [1, 1, 32], dtype: bfloat16, uniform: [0.01, 0.05]}
      - {shape: [1, 1, 32], dtype: bfloat16, uniform: [-9, 9]}

op: torch_npu.npu_quant_scatter
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: llama3-8b, hidden: 1024}]}
    args:
      - {shape: [2, 64, $model.hidden], dtype: int8, uniform: [-128, 128]}
      - {values: [63, 5], dtype: int32}
      - {shape: [2, 1, $model.hidden], dtype: bfloat16, normal: [0, 1]}
      - {shape: [1, 1, $model.hidden], dtype: bfloat16, uniform: [0.02, 0.05]}
    kwargs: &axes {axis: -2, quant_axis: -1}  # The defaults were 0 and 1 before CANN 9.0.
  - name: zero-points
    args:
      - {shape: [3, 7, 32], dtype: int8, uniform: [-128, 128]}
      - {values: [5, 0, 2], dtype: int32}
      - {shape: [3, 2, 32], dtype: bfloat16, normal: [0, 1]}
      - {shape: [1, 1, 32], dtype: bfloat16, uniform: [0.01, 0.05]}
      - {shape: [1, 1, 32], dtype: bfloat16, uniform: [-9, 9]}
    kwargs: *axes
  - name: float16
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950, Ascend310P]}
    args:
      - {shape: [3, 7, 32], dtype: int8, uniform: [-128, 128]}
      - {values: [5, 0, 2], dtype: int32}
      - {shape: [3, 1, 32], dtype: float16, normal: [0, 1]}
      - {shape: [1, 1, 32], dtype: float32, uniform: [0.01, 0.05]}
      - {shape: [1, 1, 32], dtype: int32, uniform: [-9, 9]}
    kwargs: *axes

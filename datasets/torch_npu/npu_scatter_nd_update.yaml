op: torch_npu.npu_scatter_nd_update
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: deepseek-v3, size: 576}]}
    args:
      - {shape: [2, 128, $model.size], dtype: bfloat16, normal: [0, 1]}
      - {values: [[1, 127], [0, 0], [1, 0]], dtype: int64}
      - {shape: [3, $model.size], dtype: bfloat16, normal: [0, 1]}
  - name: awkward
    matrix: {dtype: [float16, float32, int8]}
    args:
      - {shape: [5, 3, 7], dtype: $dtype, uniform: [-99, 99]}
      - {values: [[4], [1]], dtype: int32}
      - {shape: [2, 3, 7], dtype: $dtype, uniform: [-99, 99]}
  # The older chips take neither bfloat16 nor integers.
  - name: rows
    requires: {soc: [Ascend910B, Ascend910_93, Ascend310P, Ascend910A]}
    matrix: {dtype: [float16, float32]}
    args:
      - {shape: [5, 16], dtype: $dtype, normal: [0, 1]}
      - {values: [[4], [1]], dtype: int32}
      - {shape: [2, 16], dtype: $dtype, normal: [0, 1]}

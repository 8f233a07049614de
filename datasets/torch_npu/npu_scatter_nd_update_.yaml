op: torch_npu.npu_scatter_nd_update_
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: deepseek-v3.2-indexer, size: 128}], dtype: [float16, bfloat16]}
    args:
      - {shape: [1024, $model.size], dtype: $dtype, normal: [0, 1]}
      - {values: [[1023], [0], [127], [128], [700]], dtype: int64}
      - {shape: [5, $model.size], dtype: $dtype, normal: [0, 1]}
  - name: slices
    matrix: {dtype: [float16, float32, int8, int64, bool], index: [int32, int64]}
    args:
      - {shape: [4, 5, 7], dtype: $dtype, uniform: [0, 99]}
      - {values: [[3, 4], [0, 0], [1, 3]], dtype: $index}
      - {shape: [3, 7], dtype: $dtype, uniform: [0, 99]}
  - name: elements
    args:
      - {shape: [3, 5], dtype: float32, normal: [0, 1]}
      - {values: [[[2, 4], [0, 1]], [[1, 0], [0, 2]]], dtype: int32}
      - {shape: [2, 2], dtype: float32, normal: [0, 1]}
  # The older chips take neither bfloat16 nor integers.
  - name: rows
    requires: {soc: [Ascend910B, Ascend910_93, Ascend310P, Ascend910A]}
    matrix: {dtype: [float16, float32]}
    args:
      - {shape: [5, 16], dtype: $dtype, normal: [0, 1]}
      - {values: [[4], [1]], dtype: int32}
      - {shape: [2, 16], dtype: $dtype, normal: [0, 1]}

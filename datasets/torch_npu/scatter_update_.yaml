op: torch_npu.scatter_update_
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: llama3-8b, heads: 8}], dtype: [float16, bfloat16]}
    args:
      - {shape: [2, $model.heads, 64, 128], dtype: $dtype, normal: [0, 1]}
      - {values: [63, 5], dtype: int64}
      - {shape: [2, $model.heads, 1, 128], dtype: $dtype, normal: [0, 1]}
      - -2
  - name: awkward
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950, Ascend910A]}
    matrix:
      dtype: [float16, float32, int8]
      indices: [{name: starts, list: [4, 0]}, {name: pairs, list: [[1, 4], [1, 0]]}]
    args:
      - {shape: [2, 3, 7, 32], dtype: $dtype, uniform: [-99, 99]}
      - {values: $indices.list, dtype: int32}
      - {shape: [2, 3, 3, 32], dtype: $dtype, uniform: [-99, 99]}
      - 2

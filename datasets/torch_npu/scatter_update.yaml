op: torch_npu.scatter_update
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: llama3-8b, hidden: 1024}]}
    args:
      - {shape: [2, 64, $model.hidden], dtype: bfloat16, normal: [0, 1]}
      - {values: [63, 5], dtype: int64}
      - {shape: [2, 1, $model.hidden], dtype: bfloat16, normal: [0, 1]}
      - 1
  - name: awkward
    requires: {soc: [Ascend910B, Ascend910_93, Ascend950, Ascend910A]}
    matrix: {dtype: [float16, float32, int8]}
    args:
      - {shape: [3, 7, 2, 32], dtype: $dtype, uniform: [-99, 99]}
      - {values: [5, 0, 2], dtype: int32}
      - {shape: [3, 2, 2, 32], dtype: $dtype, uniform: [-99, 99]}
      - 1

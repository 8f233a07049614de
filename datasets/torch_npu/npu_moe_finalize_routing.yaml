op: torch_npu.npu_moe_finalize_routing
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: deepseek-v3, hidden: 7168}], dtype: [float16, bfloat16]}
    args:
      - {shape: [32, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [4, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - null
      - null
      - {shape: [4, 8], dtype: $dtype, uniform: [0, 0.6]}
      - {shape: [32], dtype: int32, pattern: permutation}
      - null
      - 2
  - name: everything
    matrix: {dtype: [float16, bfloat16, float32], mode: [0, 2]}
    args:
      - {shape: [15, 17], dtype: $dtype, normal: [0, 1]}
      - {shape: [5, 17], dtype: $dtype, normal: [0, 1]}
      - {shape: [5, 17], dtype: $dtype, normal: [0, 1]}
      - {shape: [4, 17], dtype: $dtype, normal: [0, 1]}
      - {shape: [5, 3], dtype: $dtype, uniform: [0, 1]}
      - {shape: [15], dtype: int32, pattern: permutation}
      - {shape: [5, 3], dtype: int32, uniform: [0, 4]}
      - $mode
  - name: dropped-copies
    requires: {soc: [Ascend910B, Ascend910_93]}
    matrix: {mode: [1, 3]}
    args:
      - {shape: [3, 2, 17], dtype: float32, normal: [0, 1]}
      - null
      - null
      - null
      - {shape: [4, 2], dtype: float32, uniform: [0, 1]}
      - {values: [5, -1, 0, 2, -1, 1, 3, -1], dtype: int32}
      - null
      - $mode

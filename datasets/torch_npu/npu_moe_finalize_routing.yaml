op: torch_npu.npu_moe_finalize_routing
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: deepseek-v3, hidden: 7168}], dtype: [float16, bfloat16]}
    dims: {n: {size: 4, min: 1}, k: {size: 8, min: 1}}
    args:
      - {shape: [$n*$k, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$n, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - null
      - null
      - {shape: [$n, $k], dtype: $dtype, uniform: [0, 0.6]}
      - {shape: [$n*$k], dtype: int32, pattern: permutation, indices: {below: $n*$k, distinct: true}}
      - null
      - 2
  - name: everything
    matrix: {dtype: [float16, bfloat16, float32], mode: [0, 2]}
    dims: {n: {size: 5, min: 1}, k: {size: 3, min: 1}, e: {size: 4, min: 1}}
    args:
      - {shape: [$n*$k, 17], dtype: $dtype, normal: [0, 1]}
      - {shape: [$n, 17], dtype: $dtype, normal: [0, 1]}
      - {shape: [$n, 17], dtype: $dtype, normal: [0, 1]}
      - {shape: [$e, 17], dtype: $dtype, normal: [0, 1]}
      - {shape: [$n, $k], dtype: $dtype, uniform: [0, 1]}
      - {shape: [$n*$k], dtype: int32, pattern: permutation, indices: {below: $n*$k, distinct: true}}
      - {shape: [$n, $k], dtype: int32, indices: {below: $e}}
      - $mode
  # There must be at least k experts.
  - name: dropped-copies
    requires: {soc: [Ascend910B, Ascend910_93]}
    matrix: {mode: [1, 3]}
    dims: {e: {size: 3, min: 2}, k: {size: 2, min: 1, max: 2}}
    args:
      - {shape: [$e, 2, 17], dtype: float32, normal: [0, 1]}
      - null
      - null
      - null
      - {shape: [4, $k], dtype: float32, uniform: [0, 1]}
      - {values: [5, -1, 0, 2, -1, 1, 3, -1], dtype: int32}
      - null
      - $mode

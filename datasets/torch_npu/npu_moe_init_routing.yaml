op: torch_npu.npu_moe_init_routing
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: qwen3-30b, hidden: 2048, experts: 128, k: 8}], dtype: [float16, bfloat16]}
    dims: {n: {size: 8, min: 1}, k: {size: $model.k, min: 1}}
    args:
      - {shape: [$n, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$n, $k], dtype: int32, pattern: arange-by-column, indices: {below: $n*$k, distinct: true}}
      - {shape: [$n, $k], dtype: int32, uniform: [0, $model.experts]}
      - $n
  - name: awkward
    matrix: {dtype: [float16, float32], active: [3, 5]}
    dims: {n: {size: 5, min: 1}, k: {size: 3, min: 1}}
    args:
      - {shape: [$n, 17], dtype: $dtype, normal: [0, 1]}
      - {shape: [$n, $k], dtype: int32, pattern: arange-by-column, indices: {below: $n*$k, distinct: true}}
      - {shape: [$n, $k], dtype: int32, uniform: [0, 4]}
      - $active

op: torch_npu.npu_moe_init_routing
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: qwen3-30b, hidden: 2048, experts: 128, k: 8}], dtype: [float16, bfloat16]}
    args:
      - {shape: [8, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [8, $model.k], dtype: int32, pattern: arange-by-column}
      - {shape: [8, $model.k], dtype: int32, uniform: [0, $model.experts]}
      - 8
  - name: awkward
    matrix: {dtype: [float16, float32], active: [3, 5]}
    args:
      - {shape: [5, 17], dtype: $dtype, normal: [0, 1]}
      - {shape: [5, 3], dtype: int32, pattern: arange-by-column}
      - {shape: [5, 3], dtype: int32, uniform: [0, 4]}
      - $active

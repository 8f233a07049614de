op: torch_npu._npu_reshape_and_cache_siso
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: deepseek-v3, size: 576}], dtype: [float16, bfloat16]}
    args:
      - {shape: [6, 1, $model.size], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 128, 1, $model.size], dtype: $dtype, normal: [0, 1]}
      - {values: [383, 0, 127, 128, 200, 201], dtype: int32}
  - name: padding-slots
    args:
      - {shape: [5, 3, 32], dtype: float16, normal: [0, 1]}
      - {shape: [3, 16, 3, 32], dtype: float16, normal: [0, 1]}
      - {values: [46, -1, 0, 16, -1], dtype: int32}

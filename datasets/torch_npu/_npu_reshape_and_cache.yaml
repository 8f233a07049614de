op: torch_npu._npu_reshape_and_cache
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: qwen2.5-7b, heads: 4}], dtype: [float16, bfloat16]}
    args:
      - {shape: [6, $model.heads, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [6, $model.heads, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 128, $model.heads, 128], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 128, $model.heads, 128], dtype: $dtype, normal: [0, 1]}
      - {values: [383, 0, 127, 128, 200, 201], dtype: int32}
  - name: padding-slots
    matrix: {dtype: [float16, bfloat16, int8]}
    args:
      - {shape: [5, 3, 64], dtype: $dtype, uniform: [-99, 99]}
      - {shape: [5, 3, 32], dtype: $dtype, uniform: [-99, 99]}
      - {shape: [3, 16, 3, 64], dtype: $dtype, uniform: [-99, 99]}
      - {shape: [3, 16, 3, 32], dtype: $dtype, uniform: [-99, 99]}
      - {values: [46, -1, 0, 16, -1], dtype: int32}

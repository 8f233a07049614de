op: torch_npu.npu_add_rms_norm_cast
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
cases:
  - name: models
    matrix: {model: [{name: deepseek-v3, hidden: 7168}], dtype: [float16, bfloat16]}
    args:
      - {shape: [16, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [16, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$model.hidden], dtype: $dtype, uniform: [0.5, 1.5]}
  - name: awkward
    matrix: {dtype: [float16, bfloat16], hidden: [17, 129]}
    args:
      - {shape: [3, 5, $hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 5, $hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$hidden], dtype: $dtype, normal: [0, 1]}
      - 0.01

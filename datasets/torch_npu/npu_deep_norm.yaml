op: torch_npu.npu_deep_norm
requires: {soc: [Ascend910B, Ascend910_93]}
cases:
  - name: models
    matrix: {model: [{name: glm-130b, hidden: 12288}], dtype: [float16, bfloat16]}
    args:
      - {shape: [8, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [8, $model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$model.hidden], dtype: $dtype, normal: [0, 1]}
      - {shape: [$model.hidden], dtype: $dtype, uniform: [0.5, 1.5]}
      - 11.83
  - name: awkward
    matrix: {dtype: [float16, bfloat16, float32], gamma: [[33], [5, 33]]}
    args:
      - {shape: [3, 5, 33], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 5, 33], dtype: $dtype, normal: [0, 1]}
      - {shape: $gamma, dtype: $dtype, normal: [0, 1]}
      - {shape: $gamma, dtype: $dtype, normal: [0, 1]}
    grad: true
  # The 310P has no bfloat16, and takes only rows of whole blocks.
  - name: whole-blocks
    requires: {soc: [Ascend910B, Ascend910_93, Ascend310P]}
    matrix: {dtype: [float16, float32]}
    dims: {d: {size: 48, min: 16, multiple_of: 16}}
    args:
      - {shape: [3, 5, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [3, 5, $d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$d], dtype: $dtype, normal: [0, 1]}
      - {shape: [$d], dtype: $dtype, normal: [0, 1]}
